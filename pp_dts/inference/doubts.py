"""When a fast posterior is not to be trusted, and what to say. `fit` and the agent share this."""

from typing import Any

from pp_dts.inference.chain.fallback import degenerate, falls_back
from pp_dts.inference.method import Method
from pp_dts.inference.rewards import ep

LOOSEST = 0.01  # of `strain.looseness`; at 0.025 the mean was off by 0.18 standard deviations
MOST_SHIFT = 0.3  # of `local_shift`, which overstates the error
MOST_UNEVEN = 3.0  # of `strain.unevenness`; at 4, EP's widths can be 10% too small
MOST_MISSHAPEN = 0.15  # of `strain.misshapen`; at 0.35 the posterior's shape was off by 0.26
MOST_MISPLACED = 0.12  # of `strain.misplaced`; at 0.14 it was off by 0.1
MOST_ERROR = 0.04  # of the particles' mean, in standard deviations; few families understate it
MOST_SURPRISE = 3.0  # of `log_evidence.surprise`
MOST_DRIFT = 6.0  # of `strain.drift`, which chance all but never reaches
SHARPEST = 1e14  # n·xᵀΣ_1x / σ², past which the ledger's variances are mostly rounding
REMEDY = "Its intervals may be too narrow or misplaced; fit(model, history, 'auto') refines it."


def doubts(method: Method, diagnostics: dict[str, Any]) -> dict[str, str]:
    """For each diagnostic that is out of bounds, what it means and the remedy."""
    found = {}
    if failures := diagnostics.get("mle_failures"):
        found["mle_failures"] = (
            f"{failures} searches for a maximum likelihood estimate did not converge. Rescale the "
            "contexts, raise the ridge, or use method='auto'."
        )
    if not (change := diagnostics.get("ep_change", 0.0)) <= ep.TOLERANCE:
        found["ep_change"] = (
            f"EP did not converge in {diagnostics['ep_sweeps']} sweeps: the last moved a score by "
            f"{change:.2g} standard deviations. Raise Method(sweeps=...)."
        )
    ess = diagnostics.get("particle_ess", method.particles)
    if method.chain == "particles" and degenerate(method, ess) and not falls_back(method, ess):
        found["particle_ess"] = (
            f"The particles are degenerate: {method.particles} of them are worth {ess:.0f} draws. "
            "Use more, or chain='moments'."
        )
    if (error := diagnostics.get("particle_error", 0.0)) > max(
        MOST_ERROR, 1.8 / method.particles**0.5
    ):
        found["particle_error"] = (
            f"{method.particles} particles are worth only {error**-2:.0f} draws, so they may have "
            f"missed a tail or a mode. {REMEDY}"
        )
    if (surprise := diagnostics.get("surprise", 0.0)) > MOST_SURPRISE:
        found["surprise"] = (
            f"The particles explain the data poorly: their log evidence is {surprise:.2g} below a "
            f"Gaussian prior's. A mode far out in the prior may explain them better. {REMEDY}"
        )
    if (looseness := diagnostics.get("looseness", 0.0)) > LOOSEST:
        found["looseness"] = (
            "The particles degenerated, so one Gaussian stands in for the centre's prior, and the "
            f"data do not pin the centre down: in one direction it keeps {looseness:.0%} of its "
            f"prior width. {REMEDY}"
        )
    if not (shift := diagnostics.get("local_shift", 0.0)) <= MOST_SHIFT:
        found["local_shift"] = (
            "The particles degenerated, so one Gaussian stands in for the centre's prior, but near "
            f"the data the true prior moves the centre by {shift:.2g} standard deviations. {REMEDY}"
        )
    if (distance := diagnostics.get("ep_misshapen", 0.0)) > MOST_MISSHAPEN:
        found["ep_misshapen"] = (
            f"EP is outside what it can do: one score's posterior lies {distance:.2g} standard "
            f"deviations from its Gaussian, as after an outlier or under a wide prior. {REMEDY}"
        )
    if (distance := diagnostics.get("ep_misplaced", 0.0)) > MOST_MISPLACED:
        found["ep_misplaced"] = (
            "EP is outside what it can do: the links lead the centre away from where its sites "
            f"were fitted, and there they miss the log-likelihood by {distance:.2g}. {REMEDY}"
        )
    if (uneven := diagnostics.get("ep_unevenness", 0.0)) > MOST_UNEVEN:
        found["ep_unevenness"] = (
            "EP is outside what it can do: the posterior is far from Gaussian, as under rare or "
            f"separable rewards and a wide prior. Its curvature varies by {uneven:.3g} times "
            f"its own size. {REMEDY}"
        )
    if (drift := diagnostics.get("drift", 0.0)) > MOST_DRIFT:
        found["drift"] = (
            f"The posterior has moved {drift:.3g} standard deviations from where some evidence "
            "was fitted, as happens when rows are sorted or the world changes. That evidence "
            "cannot be refitted: it comes from single_pass, keep or a file of format 1. Fit the "
            "whole log with method='auto', start another agent from it, or call forget."
        )
    if diagnostics.get("blurred"):
        found["blurred"] = (
            "These contexts make Σ_1 so much wider than the reward noise that the agent's "
            "choices lose their precision. Rescale the contexts, or narrow Σ_1."
        )
    return found
