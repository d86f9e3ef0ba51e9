"""Whether independent chains or runs agree well enough to be taken as the truth."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy import stats

from pp_dts.model.axes import Array, Float, Int

LEAST_ESS = 400
MAX_R_HAT = 1 + 4 / LEAST_ESS  # both limit the variance between runs (Vehtari et al., 2021)
LEAST_DRAWS = 1024  # that a reference holds from each independent run
EXAMINED = 1600  # coordinates; beyond that, quicker diagnostics pick the worst for ArviZ

Draws = Float[Array, "chains m values"]
Measures = tuple[float, float, float]  # R-hat, and the effective sizes of the bulk and the tail


@dataclass(frozen=True)
class Diagnostics:
    """The worst value over all coordinates, and the number of divergent transitions."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int

    def shortfall(self) -> float:
        """How many times too few effective draws there are to have converged, by R-hat or size."""
        by_r_hat = (self.r_hat**2 - 1) / (MAX_R_HAT**2 - 1)
        return max(by_r_hat, LEAST_ESS / max(min(self.ess_bulk, self.ess_tail), 1.0))

    def faults(self) -> list[str]:
        """Each reason, in words, not to take these draws as the truth."""
        ess = min(self.ess_bulk, self.ess_tail)
        checks = {
            f"R-hat is {self.r_hat:.3f}, not below {MAX_R_HAT:g}": self.r_hat < MAX_R_HAT,
            f"the effective sample size is {ess:.0f}, below {LEAST_ESS}": ess >= LEAST_ESS,
            f"{self.divergences} transitions diverged": not self.divergences,
        }
        return [fault for fault, passed in checks.items() if not passed]


def diagnose(values: Draws, divergences: int) -> Diagnostics:
    """Judge Markov chains by ArviZ's diagnostics."""
    return _judge(_by_arviz, values, divergences)


def agreement(values: Draws) -> Diagnostics:
    """Judge independent runs, each given as a chain, by the variance between their moments.

    A run's draws depend on each other in no order, so only other runs can tell its precision.
    As in ArviZ, the bulk is the mean of normal scores; the tail is their mean absolute value.
    """
    return _judge(_between_runs, values, 0)


def _judge(measure: Callable[[Draws], Measures], values: Draws, divergences: int) -> Diagnostics:
    if not np.isfinite(values).all():
        return Diagnostics(np.inf, 0.0, 0.0, divergences)
    high = values.max(axis=(0, 1))
    low = values.min(axis=(0, 1))
    varies = high - low > 1e-13 * np.maximum(high, -low)  # the model fixes the others
    if not varies.any():
        return Diagnostics(1.0, values[..., 0].size, values[..., 0].size, divergences)
    with np.errstate(all="ignore"):  # a stuck chain divides by zero
        r_hat, bulk, tail = map(float, measure(values if varies.all() else values[..., varies]))
    return Diagnostics(r_hat, bulk, tail, divergences)


def _by_arviz(values: Draws) -> Measures:
    from arviz_stats.base import array_stats  # slow to import, and only chains need it

    if values.shape[-1] > EXAMINED:
        values = values[..., _worst(values)]
    axes = {"chain_axis": 0, "draw_axis": 1}
    r_hat = array_stats.rhat(values, **axes)
    bulk = array_stats.ess(values, method="bulk", **axes)
    tail = array_stats.ess(values, method="tail", prob=(0.05, 0.95), **axes)
    worst_r_hat = np.where(np.isnan(r_hat), np.inf, r_hat).max()
    return worst_r_hat, np.nan_to_num(bulk).min(), np.nan_to_num(tail).min()


def _worst(values: Draws) -> Int[Array, "_"]:
    """The coordinates whose means or widths mix worst."""
    badness = []
    for part in np.array_split(values, values.shape[-1] // 256, axis=-1):
        both = part, np.abs(part - part.mean(axis=(0, 1)))
        badness.append([*map(split_gelman_rubin, both), *(-effective_sample_size(x) for x in both)])
    return np.unique(np.argsort(np.hstack(badness), axis=1)[:, -EXAMINED // 16 :])


def _between_runs(values: Draws) -> Measures:
    pooled = values.reshape(-1, values.shape[-1])
    scores = stats.norm.ppf((stats.rankdata(pooled, axis=0) - 0.5) / len(pooled))
    bulk, tail = (
        (x.mean(1).var(0, ddof=1) / x.var(1).mean(0)).max()
        for x in (scores.reshape(values.shape), np.abs(scores).reshape(values.shape))
    )
    sizes = (np.fmin(len(values) / ratio, len(pooled)) for ratio in (bulk, tail))
    return np.sqrt(1 + max(bulk, tail)), *sizes
