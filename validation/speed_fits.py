"""1000 draws from "fast", against the time that NUTS takes for 1000 effective ones.

Both are timed compiled, on the atlas's usual problems. NUTS is charged its warm-up and credited
with its worst bulk effective size. "reference" is the package's own, whitened and on two cores;
"plain" is NumPyro's NUTS on `program` with its defaults, as a user would run it.
"""

import functools
import warnings
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpyro.infer import MCMC, NUTS

import pp_dts as dts
from pp_dts.model.model import observe
from pp_dts.model.tracing import float64
from pp_dts.reference.diagnostics import diagnose
from validation import record
from validation.atlas import Cell, problem
from validation.timing import quickest, seconds

PROBLEMS = 10  # of each family


@jax.jit
def plain(model: dts.Model, data: Any) -> Any:
    """θ from four chains of 1000 draws."""
    mcmc = MCMC(
        NUTS(dts.program),
        num_warmup=500,
        num_samples=1000,
        num_chains=4,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), model, data)
    return mcmc.get_samples(group_by_chain=True)["theta"].reshape(4, 1000, -1)


@float64
def measure(cell: Cell, seed: int) -> dict[str, float]:
    """Seconds on one problem. "fast" gets a new prior each time, so nothing is remembered."""
    model, history = problem(cell, seed)
    fresh = [problem(cell, seed)[0] for _ in range(2)]
    kept: dict[str, Any] = {}
    fast = quickest(
        {"": lambda: dts.fit(fresh.pop(), history, "fast").sample(1000)}, 2 if seed else 1
    )[""]
    reference = seconds(lambda: kept.update(nuts=dts.fit(model, history, dts.Nuts(attempts=1))))
    ordinary = seconds(lambda: kept.update(plain=np.asarray(plain(model, observe(model, history)))))
    return {
        "fast": fast,
        "reference": reference * (1000 / kept["nuts"].diagnostics["ess_bulk"] if seed else 1),
        "plain": ordinary * (1000 / diagnose(kept["plain"], 0).ess_bulk if seed else 1),
    }


def study(cell: Cell) -> dict[str, Any]:
    """The first call's seconds, and then medians over the other problems."""
    jax.clear_caches()
    first, *rest = map(functools.partial(measure, cell), range(PROBLEMS + 1))
    times = pd.DataFrame(rest)
    ratios = {
        f"{name}_ratio": (times[name] / times["fast"]).median() for name in ("reference", "plain")
    }
    about = {"links": "non-linear" if cell.bend else "linear", "family": cell.family}
    medians = {f"{name}_ms": 1e3 * times[name].median() for name in times}
    return about | medians | ratios | {f"{name}_first_s": value for name, value in first.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", dts.AccuracyWarning)
    cells = Cell("bernoulli"), Cell("poisson"), Cell("gaussian", 1.0), Cell("bernoulli", 1.0)
    record("speed_fits", [study(cell) for cell in cells])
