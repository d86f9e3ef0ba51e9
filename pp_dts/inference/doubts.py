"""When a fast posterior is not to be trusted, and what to say. `fit` and the agent share this."""

from typing import Any

from pp_dts.inference.chain.fallback import PRECISE, degenerate, falls_back
from pp_dts.inference.method import WEIGHTED, Method
from pp_dts.inference.rewards import ep

LOOSEST = 0.01  # of `signs.looseness`; at 0.025 the mean was off by 0.18 standard deviations
MOST_SHIFT = 0.3  # of `local_shift`, which overstates the error
MOST_UNEVEN = 3.0  # of `signs.unevenness`; at 4, EP's widths can be 10% too small
MOST_ERROR = (
    PRECISE**-0.5
)  # of the particles' mean, in standard deviations; few families understate it
REMEDY = "Its intervals may be too narrow or misplaced; the method 'auto' refines it."
FELL_BACK = "The particles degenerated, so one Gaussian stands in for the centre's prior"
BEYOND_EP = "EP is outside what it can do"

# For each sign of error, the largest value that is no doubt, and the words for a larger one.
SIGNS = {
    "surprise": (
        3.0,
        "The particles explain the data poorly: their log evidence is {:.2g} below a Gaussian "
        f"prior's. A mode far out in the prior may explain them better. {REMEDY}",
    ),
    "looseness": (
        LOOSEST,
        f"{FELL_BACK}, and the data do not pin the centre down: in one direction it keeps "
        f"{{:.0%}} of its prior width. {REMEDY}",
    ),
    "local_shift": (
        MOST_SHIFT,
        f"{FELL_BACK}, but near the data the true prior moves the centre by {{:.2g}} standard "
        f"deviations. {REMEDY}",
    ),
    "ep_misshapen": (
        0.15,  # at 0.35 the posterior's shape was off by 0.26 standard deviations
        f"{BEYOND_EP}: one score's posterior lies {{:.2g}} standard deviations from its Gaussian, "
        f"as after an outlier or under a wide prior. {REMEDY}",
    ),
    "ep_misplaced": (
        0.12,  # at 0.16 it was off by 0.1
        f"{BEYOND_EP}: the links lead the centre away from where its sites were fitted, and there "
        f"they miss the log-likelihood by {{:.2g}}. {REMEDY}",
    ),
    "ep_unevenness": (
        MOST_UNEVEN,
        f"{BEYOND_EP}: the posterior is far from Gaussian, as under rare or separable rewards and "
        f"a wide prior. Its curvature varies by {{:.3g}} times its own size. {REMEDY}",
    ),
    "drift": (
        6.0,  # which chance all but never reaches
        "The posterior has moved {:.3g} standard deviations from where some evidence was fitted, "
        "as happens when rows are sorted or the world changes. That evidence cannot be refitted: "
        "it comes from single_pass, keep or a file of format 1. Fit the whole log with "
        "method='auto', start another agent from it, or call forget.",
    ),
    "mle_failures": (
        0,
        "{} searches for a maximum likelihood estimate did not converge. Rescale the contexts, "
        "raise the ridge, or use method='auto'.",
    ),
}


def doubts(method: Method, diagnostics: dict[str, Any]) -> dict[str, str]:
    """For each diagnostic that is out of bounds, what it means and the remedy."""
    found = {}
    change = diagnostics.get("ep_change", 0.0)
    if not change <= ep.TOLERANCE:
        found["ep_change"] = (
            f"EP did not converge in {diagnostics['ep_sweeps']} sweeps: the last moved a score by "
            f"{change:.2g} standard deviations. Raise Method(sweeps=...)."
        )
    ess = diagnostics.get("particle_ess", method.particles)
    if method.chain in WEIGHTED and degenerate(method, ess) and not falls_back(method, ess):
        found["particle_ess"] = (
            f"The {method.chain} are degenerate: they are worth {ess:.0f} draws. "
            "Use more particles, or chain='moments'."
        )
    allowed = max(MOST_ERROR, 1.8 / method.particles**0.5)  # who asks for few expects less
    error = diagnostics.get("particle_error", 0.0)
    if error > allowed:
        found["particle_error"] = (
            f"The {method.chain} are worth only {error**-2:.0f} draws, so they may have "
            f"missed a tail or a mode. {REMEDY}"
        )
    for name, (most, words) in SIGNS.items():
        if diagnostics.get(name, 0) > most:
            found[name] = words.format(diagnostics[name])
    return found
