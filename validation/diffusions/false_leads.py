"""How often does `train_diffusion` print a lead on a log whose actions are truly Gaussian?"""

from typing import Any, NamedTuple

import numpy as np

import pp_dts as dts
from tests.cases.awkward import rewards_at
from validation import record, spread

DIM = 4
SEEDS = 4


class Kind(NamedTuple):
    """A kind of log. Its first feature is an intercept, whose mean is `level`."""

    family: dts.RewardFamily
    actions: int
    rows: int  # of each action
    level: float = 0.0
    adaptive: bool = False  # whether an action is dropped once its rewards so far sum below zero
    heavy_tails: bool = False  # whether the noise is Student's t with 3 degrees of freedom


KINDS = {
    "Gaussian rewards": Kind(dts.Gaussian(), 1000, 10),
    "thin": Kind(dts.Gaussian(), 100, 4),
    "adaptively collected": Kind(dts.Gaussian(), 1000, 30, adaptive=True),
    "heavy-tailed noise": Kind(dts.Gaussian(), 1000, 10, heavy_tails=True),
    "rare clicks": Kind(dts.Bernoulli(), 1000, 50, level=-4.0),
    "counts": Kind(dts.Poisson(), 1000, 10),
}


def one_log(name: str, seed: int) -> list[dict[str, Any]]:
    """The diffusion's lead over one Gaussian, in standard errors."""
    family, count, rows, level, adaptive, heavy_tails = KINDS[name]
    rng = np.random.default_rng([list(KINDS).index(name), seed])
    theta = rng.normal(level * np.eye(DIM)[0], 1.0, (count, 1, DIM))
    contexts = rng.uniform(-1, 1, (count, rows, DIM))
    contexts[..., 0] = 1.0
    scores = np.vecdot(contexts, theta)
    rewards = rewards_at(rng, family, scores.ravel()).reshape(scores.shape)
    if heavy_tails:
        rewards = scores + rng.standard_t(3, scores.shape)
    earlier = rewards.cumsum(1) - rewards
    logged = np.logical_and.accumulate((earlier >= 0) | (not adaptive), axis=1)
    log = dts.History(contexts[logged], np.nonzero(logged)[0], rewards[logged])
    table = dts.train_diffusion(log, reward=family, seed=seed, progress=False).likelihoods
    assert table is not None
    lead, error = table.loc["Gaussian", ["lead", "standard_error"]]
    return [{"kind": name, "seed": seed, "lead": lead, "standard_errors": lead / error}]


if __name__ == "__main__":
    plan = [(name, seed) for name in KINDS for seed in range(SEEDS)]
    record("false_leads", spread(one_log, plan))
