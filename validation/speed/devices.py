"""What a GPU gains, by default, over the same machine's CPU. Without one, this measures nothing."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import pp_dts as dts
from validation import record
from validation.speed.timing import apart, seconds

DIM = 32
ROWS = 16


def works() -> dict[str, Callable[[], Any]]:
    """From many tiny steps to a few large ones."""
    prior = dts.DiffusionPrior([np.eye(2)], [1.0, 1.0])
    readme = dts.Model(prior, dts.Bernoulli(), 3)
    clicks = dts.History([[1, 0.5], [1, -1], [1, 0]], [0, 0, 2], [1, 0, 1])
    small = dts.paper_problem("NL", "small", 0)
    large = dts.paper_problem("NN", "large", 0)

    points = PCA(DIM, svd_solver="full").fit_transform(load_digits().data)
    points /= points.std()
    rng = np.random.default_rng(0)
    contexts = rng.uniform(-1, 1, (ROWS, DIM))
    looks = dts.History(contexts, np.zeros(ROWS, int), rng.normal(contexts @ points[0]))
    models = []

    def train() -> None:
        trained = dts.train_diffusion(points[1:], spread=0.1, progress=False)
        models.append(dts.Model(trained.prior, dts.Gaussian(), 1))

    def pool() -> None:
        posterior = dts.fit(models[0], looks)
        assert posterior.converged and posterior.method.refine, posterior

    world = dts.Environment(small.model)
    return {
        "The README's `compare`": lambda: dts.compare(readme, clicks, ["paper", "auto"]),
        '200 rounds of `"paper"` under networks': lambda: dts.simulate(world, ["paper"], 200, 2),
        "The reference on small NL": lambda: dts.fit(small.model, small.history, "reference"),
        f"`train_diffusion` at d = {DIM}": train,
        '`"auto"` by pooled particles under that diffusion': pool,
        '`"auto"` on large NN': lambda: dts.fit(large.model, large.history),
    }


def measure(on_cpu: bool) -> dict[str, tuple[float, float]]:
    """Each work's seconds at the first call, which compiles, and at the second."""
    warnings.simplefilter("ignore", dts.AccuracyWarning)  # of the paper's sampler
    with jax.default_device("cpu") if on_cpu else contextlib.nullcontext():
        return {name: (seconds(work), seconds(work)) for name, work in works().items()}


def gpu_name() -> str | None:
    """That of the device that JAX prefers, unless it is the CPU."""
    device = jax.devices()[0]
    return None if device.platform == "cpu" else device.device_kind


def main() -> None:
    """Each setting has a process of its own."""
    gpu = apart(gpu_name)
    if gpu is None:
        print("There is no GPU here, so the table stays as it is.")
        return
    cpu = apart(measure, True)
    default = apart(measure, False)
    columns = "cpu_first", "cpu_second", "default_first", "default_second"
    rows = [
        {"work": work, "gpu": gpu} | dict(zip(columns, cpu[work] + default[work], strict=True))
        for work in cpu
    ]
    record("devices", rows)


if __name__ == "__main__":
    main()
