"""When a fast posterior is not to be trusted, and what to say. `fit` and the agent share this."""

from typing import Any

from pp_dts.inference.chain.fallback import degenerate, falls_back
from pp_dts.inference.method import Method
from pp_dts.inference.rewards import ep

LOOSEST = 0.1  # of `strain.looseness`; at 0.3 the mean was off by 0.1 standard deviations
MOST_UNEVEN = 6.0  # of `strain.unevenness`, where EP's widths are about 5% too small
MOST_DRIFT = 6.0  # of `strain.drift`, which chance all but never reaches
SHARPEST = 1e14  # n·xᵀΣ_1x / σ², past which the ledger's variances are mostly rounding
REMEDY = "Its intervals may be too narrow or misplaced; use fit(model, history, 'reference')."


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
    if (looseness := diagnostics.get("looseness", 0.0)) > LOOSEST:
        found["looseness"] = (
            "The particles degenerated, so one Gaussian stands in for the centre's prior, and the "
            f"data do not pin the centre down: in one direction it keeps {looseness:.0%} of its "
            f"prior width. {REMEDY}"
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
            "cannot be refitted: it comes from single_pass, keep or a file of format 1. Start "
            "another agent from the whole log, or call forget."
        )
    if diagnostics.get("blurred"):
        found["blurred"] = (
            "These contexts make Σ_1 so much wider than the reward noise that the agent's "
            "choices lose their precision. Rescale the contexts, or narrow Σ_1."
        )
    return found
