"""Is an imported DDPM the prior that its makers' own sampler draws from?

A small PyTorch network is trained on two clusters in the plane with the `DDPMScheduler` of
diffusers (von Platen et al., 2022), at its defaults, under each schedule and convention. This needs
`torch` and `diffusers`, which the package does not.
"""

import itertools
from typing import Any

import numpy as np
import torch
from diffusers import DDPMScheduler

import pp_dts as dts
from validation import record

SCHEDULES = {"linear": "linear", "cosine": "squaredcos_cap_v2"}
CONVENTIONS = {"noise": "epsilon", "clean": "sample", "velocity": "v_prediction"}
STEPS = 1500  # of Adam
LEVELS = 50
DRAWS = 20_000
HISTORY = dts.History([[1.0, 0.0], [0.5, 1.0], [1.0, -1.0]], [0, 1, 0], [0.9, 0.4, 0.2])


class Network(torch.nn.Module):
    """Takes a batch of points and their steps."""

    def __init__(self) -> None:
        super().__init__()
        layers = torch.nn.Linear(10, 32), torch.nn.Linear(32, 32), torch.nn.Linear(32, 2)
        self.layers = torch.nn.Sequential(
            layers[0], torch.nn.SiLU(), layers[1], torch.nn.SiLU(), layers[2]
        )

    def forward(self, points: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
        """The prediction, in whichever convention it was trained."""
        angles = steps.expand(len(points))[:, None] / 1000 * 2.0 ** torch.arange(1, 5)
        return self.layers(torch.hstack([points, angles.sin(), angles.cos()]))


def train(scheduler: DDPMScheduler, predicts: str) -> Network:
    """The usual loop."""
    network = Network()
    adam = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(STEPS):
        clean = torch.randn(256, 1).sign() * torch.tensor([0.6, 0.4]) + 0.15 * torch.randn(256, 2)
        noise = torch.randn(256, 2)
        steps = torch.randint(1000, (256,))
        velocity = scheduler.get_velocity(clean, noise, steps)
        target = {"noise": noise, "clean": clean, "velocity": velocity}[predicts]
        loss = ((network(scheduler.add_noise(clean, noise, steps), steps) - target) ** 2).mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
    return network.requires_grad_(False)


def one_model(schedule: str, predicts: str) -> dict[str, Any]:
    """The largest gap between five moments, in standard errors, and the verdict on "auto"."""
    torch.manual_seed(0)
    scheduler = DDPMScheduler(
        beta_schedule=SCHEDULES[schedule], prediction_type=CONVENTIONS[predicts]
    )
    network = train(scheduler, predicts)

    def predictor(points: np.ndarray, step: int) -> np.ndarray:
        return network(torch.tensor(points, dtype=torch.float32), torch.tensor(step)).numpy()

    options: dict[str, Any] = {"predicts": predicts, "clip": 1, "variance": "small"}
    prior = dts.prior_from_noise_predictor(
        predictor, scheduler.betas.numpy(), 2, 0.1, levels=LEVELS, batched=True, **options
    )
    model = dts.Model(prior, dts.Gaussian(), 2)
    ours = (
        dts.fit(model, None, "paper").sample(DRAWS)["centre"].to_numpy()[0]
    )  # with no data, exact

    scheduler.set_timesteps(LEVELS)
    points = torch.randn(DRAWS, 2)
    for step in scheduler.timesteps:
        points = scheduler.step(network(points, step), step, points).prev_sample

    first, second = (np.c_[x, x**2, x.prod(1)] for x in (ours, points.numpy().astype(float)))
    errors = np.sqrt((first.var(0) + second.var(0)) / DRAWS)
    gap = np.abs((first.mean(0) - second.mean(0)) / errors).max()
    judged = dts.compare(model, HISTORY, ["auto"]).table.iloc[0]
    about = {"schedule": schedule, "predicts": predicts, "standard_errors": gap}
    return about | {"verdict": judged["verdict"], "error": judged["error"]}


if __name__ == "__main__":
    plan = itertools.product(SCHEDULES, CONVENTIONS)
    record("imported", list(itertools.starmap(one_model, plan)))
