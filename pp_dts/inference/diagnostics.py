"""Whether MCMC has converged, by ArviZ's diagnostics."""

import warnings
from dataclasses import dataclass

import numpy as np
import xarray as xr

MAX_R_HAT = 1.01
LEAST_ESS = 400


@dataclass(frozen=True)
class Diagnostics:
    """The worst value over all coordinates, and the number of divergent transitions."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergences: int

    def faults(self) -> list[str]:
        """Each reason, in words, not to take these draws as the truth."""
        ess = min(self.ess_bulk, self.ess_tail)
        checks = {
            f"R-hat is {self.r_hat:.3f}, not below {MAX_R_HAT}": self.r_hat < MAX_R_HAT,
            f"the effective sample size is {ess:.0f}, below {LEAST_ESS}": ess >= LEAST_ESS,
            f"{self.divergences} transitions diverged": not self.divergences,
        }
        return [fault for fault, passed in checks.items() if not passed]


def diagnose(values: np.ndarray, divergences: int) -> Diagnostics:
    """Judge `values` (chain, draw, coordinate), apart from coordinates that the model fixes."""
    if not np.isfinite(values).all():
        return Diagnostics(np.inf, 0.0, 0.0, divergences)
    varies = np.ptp(values, axis=(0, 1)) > 1e-13 * np.abs(values).max(axis=(0, 1))
    if not varies.any():
        return Diagnostics(1.0, values[..., 0].size, values[..., 0].size, divergences)
    draws = xr.Dataset({"x": (("chain", "draw", "coordinate"), values[..., varies])})

    # ArviZ is slow to import and announces its next version; a stuck chain divides by zero.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
        import arviz as az

        r_hat = az.rhat(draws)["x"].fillna(np.inf).max()
        bulk = az.ess(draws, method="bulk")["x"].fillna(0).min()
        tail = az.ess(draws, method="tail", prob=(0.05, 0.95))["x"].fillna(0).min()
    return Diagnostics(float(r_hat), float(bulk), float(tail), divergences)
