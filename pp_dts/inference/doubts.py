"""When a fast posterior is not to be trusted, and what to say. `fit` and the agent share this."""

from typing import Any, NamedTuple

from pp_dts.inference.rewards import ep

LOOSEST = 0.01  # of `signs.looseness`; at 0.025 the mean was off by 0.18 standard deviations
MOST_SHIFT = 0.3  # of `local_shift`, which overstates the error
MOST_UNEVEN = 3.0  # of `signs.unevenness`; at 4, EP's widths can be 10% too small
REFINE = "Its intervals may be too narrow or misplaced; the method 'auto' refines it."
FAILED = "Refinement failed, so its intervals may be too narrow or misplaced"
FELL_BACK = "The particles degenerated, so one Gaussian stands in for the centre's prior"
BEYOND_EP = "EP is outside what it can do"


class Doubt(NamedTuple):
    """One reason not to trust a posterior."""

    cause: str  # the diagnostic that is out of bounds
    words: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.words} {self.remedy}"


class Sign(NamedTuple):
    """A diagnostic that shows an error where it is above `most`, or is NaN."""

    most: float
    words: str  # a format of its value, and of the other diagnostics by name
    remedy: str = REFINE


SIGNS = {
    "ep_change": Sign(
        ep.TOLERANCE,
        "EP did not converge in {ep_sweeps} sweeps: the last moved a score by {:.2g} standard "
        "deviations.",
        "Raise Method(sweeps=...).",
    ),
    "surprise": Sign(
        3.0,
        "The particles explain the data poorly: their log evidence is {:.2g} below a Gaussian "
        "prior's. A mode far out in the prior may explain them better.",
    ),
    "looseness": Sign(
        LOOSEST,
        f"{FELL_BACK}, and the data do not pin the centre down: in one direction it keeps "
        "{:.0%} of its prior width.",
    ),
    "local_shift": Sign(
        MOST_SHIFT,
        f"{FELL_BACK}, but near the data the true prior moves the centre by {{:.2g}} standard "
        "deviations.",
    ),
    "no_gradient": Sign(
        0,
        f"{FELL_BACK}, and JAX cannot take the links' gradients to check that near the data.",
        "Write the links or the predictor with jax.numpy, with no while loop or batched=True.",
    ),
    "ep_misshapen": Sign(
        0.15,  # at 0.35 the posterior's shape was off by 0.26 standard deviations
        f"{BEYOND_EP}: one score's posterior lies {{:.2g}} standard deviations from its Gaussian, "
        "as after an outlier or under a wide prior.",
    ),
    "ep_misplaced": Sign(
        0.12,  # at 0.16 it was off by 0.1
        f"{BEYOND_EP}: the links lead the centre away from where its sites were fitted, and there "
        "they miss the log-likelihood by {:.2g}.",
    ),
    "ep_unevenness": Sign(
        MOST_UNEVEN,
        f"{BEYOND_EP}: the posterior is far from Gaussian, as under rare or separable rewards and "
        "a wide prior. Its curvature varies by {:.3g} times its own size.",
    ),
    "drift": Sign(
        6.0,  # which chance all but never reaches
        "The posterior has moved {:.3g} standard deviations from where some evidence was fitted, "
        "as happens when rows are sorted or the world changes. That evidence cannot be refitted: "
        "it comes from single_pass, keep or a file of format 1.",
        "Fit the whole log with method='auto', start another agent from it, or call forget.",
    ),
    "mle_failures": Sign(
        0,
        "{} searches for a maximum likelihood estimate did not converge.",
        "Rescale the contexts, raise the ridge, or use method='auto'.",
    ),
}


def doubts_of(diagnostics: dict[str, Any], precision: float) -> list[Doubt]:
    """Those of a fast posterior, whose weighted draws must be worth `precision` if it has any."""
    too_few = Sign(
        precision**-0.5,
        "The particles are worth only {particle_ess:.0f} draws, so they may have missed a tail or "
        "a mode.",
    )
    found = []
    for cause, sign in ({"particle_error": too_few} | SIGNS).items():
        value = diagnostics.get(cause, 0)
        if not value <= sign.most:
            found.append(Doubt(cause, sign.words.format(value, **diagnostics), sign.remedy))
    return found


def doubts_of_refined(ess: float, precision: float) -> list[Doubt]:
    """Those of draws of the true posterior, which can only be too few."""
    if ess >= precision:
        return []
    words = f"{FAILED}: its effective sample size is {ess:.0f}, below {precision:.0f}."
    return [Doubt("refinement", words, "More data, or a narrower prior, make it easier.")]
