"""The default estimate: the scales' posterior mode under the weak prior.

One action that differs among many that are alike hardly moves that mode, and would be predicted as
one of them. So Σ_1 is at last widened until no action's own rewards contradict it.
"""

import dataclasses

import numpy as np

from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.rewards import mle
from pp_dts.inference.scores import posterior_scores
from pp_dts.learning import contradiction, standard
from pp_dts.learning.dispersion import Dispersions
from pp_dts.learning.held import Held, Totals
from pp_dts.learning.hyperprior import SHARED, WeakPrior
from pp_dts.learning.search import Effort, Found, Problem, by_ep, gaussian_rows, with_noise
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Float
from pp_dts.model.covariances import lower_root
from pp_dts.model.history import Observations, join
from pp_dts.model.learned import Learned
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.rates import split_in_turn, split_rates
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian
from pp_dts.progress import Report

BEYOND_CHANCE = 16.0  # of a contradiction, over the 2 log n that the worst of n rows has by chance
ALLOWED = 9.0  # what is left of it once Σ_1 has been widened


def posterior_mode(
    learned: Learned,
    family: RewardFamily,
    held: Held,
    dispersions: Dispersions,
    sites: Sites | None,
    tally: Tally,
    effort: Effort,
    say: Report,
) -> tuple[Learned, Found]:
    """Go on from `learned`, the `dispersions` and any `sites`. The `tally` is of all rewards."""
    gaussian = is_gaussian(family)
    offset = tally.mean if gaussian else _typical_score(family, held.data, learned.offset)
    offset *= bool(learned.constant.any())
    squares = tally.squares + tally.weight * (tally.mean - offset) ** 2
    varied = tally._replace(squares=squares).varied
    unit = 1.0
    if gaussian:
        unit = (squares / tally.weight if varied else dispersions.common) ** 0.5
    learned = dataclasses.replace(learned, offset=offset, unit=unit, weight=tally.weight)

    # Correlations among q effects take more than q actions, and a reward for each pair.
    tried = len(np.unique(np.append(held.data.actions, held.fixed.actions)))
    own = standard.coordinates(learned, learned.varies)
    prior = standard.weak_prior(learned, min(tried, tally.weight**0.5) > len(own.names))
    family = Gaussian(1.0) if gaussian else family
    centre = standard.typical_centre(learned)
    problem = Problem(family, held, unit * own.basis, centre, prior, disperses=True).where_seen()

    found = Found(prior.pack(standard.scales_of(learned)), dispersions, sites)
    if not gaussian:
        found = by_ep(problem, found, effort, say)
    elif varied:  # rewards that are all the same say nothing of any scale
        found = with_noise(problem, found, unit, effort, say)
    found = _uncontradicted(problem, prior, found, effort, say)
    learned = dataclasses.replace(
        standard.with_scales(learned, prior.unpack(found.numbers)),
        dispersion=1.0 if gaussian else found.dispersions.common,
        kurtosis=found.dispersions.kurtosis,
    )
    return learned, found


def _uncontradicted(
    problem: Problem, prior: WeakPrior, found: Found, effort: Effort, say: Report
) -> Found:
    """With a multiple of the typical Σ_1 added, if some action's rewards call for that."""
    family = problem.family
    dispersions = found.dispersions
    held = problem.held
    if is_gaussian(family):
        rows = gaussian_rows(held, dispersions)[0]
    else:
        assert found.sites is not None
        data, fixed = dispersions.applied(held)
        rows = join(fixed, Rows.of(split_in_turn(family, data)[0], found.sites)).folded()
    # A folded row is a context too, times the root of its action's weight.
    totals = held.totals.plus(Totals.none())
    weights = totals.weights[totals.actions.searchsorted(held.fixed.actions)].clip(1e-300)
    contexts = np.vstack([held.data.contexts, held.fixed.raised(1 / weights).values[:, :-2]])
    actions = np.append(held.data.actions, held.fixed.actions)
    tails = (dispersions.kurtosis - 3) / dispersions.own[actions]

    def contradictions(numbers: Float[Array, "P"]) -> Float[Array, "_"]:
        root, centre = problem.roots(numbers)
        scores, evidence = posterior_scores(rows, root, contexts, actions)
        mean = centre.given(evidence).mean
        return contradiction.of_effects(family, contexts, scores, mean, root, tails)

    worst = contradictions(found.numbers) > BEYOND_CHANCE + 2 * np.log(max(len(actions), 1))
    if not worst.any():
        return found
    scales = prior.unpack(found.numbers)
    least = (np.linalg.norm(scales.root, axis=1) / prior.typical).min()
    for multiple in least * 2.0 ** np.arange(30):
        root = lower_root(np.hstack([scales.root, multiple * np.diag(prior.typical)]))
        found = found._replace(numbers=prior.pack(scales._replace(root=root)))
        if contradictions(found.numbers)[worst].max() <= ALLOWED:
            break
    if is_gaussian(family):
        return found._replace(dispersions=problem.dispersions(found, rows))
    return by_ep(problem, found, effort._replace(rounds=0), say)


def _typical_score(family: RewardFamily, data: Observations, otherwise: float) -> float:
    """The one score that fits all the rewards best, drawn a little towards zero."""
    if not len(data.rewards):
        return otherwise
    pooled = split_rates(family, data._replace(contexts=np.ones((len(data.rewards), 1))))
    return float(mle.maximise(likelihood_of(family), pooled, SHARED**-2, np.zeros(1))[0][0])
