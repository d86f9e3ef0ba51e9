"""Refinement that needs no Markov moves. It is far the quickest, where it is precise enough."""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from pp_dts.inference.chain.draws import COUNTS, evenly_by
from pp_dts.inference.chain.fallback import FOR_CHOICES, PRECISE
from pp_dts.inference.chain.moments import match
from pp_dts.inference.chain.particles import Particles, twist
from pp_dts.inference.normal import Normal
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.recursion import Evidence, conditional, cross
from pp_dts.model.draws import FEWER_ACTIONS, chosen, dataset
from pp_dts.model.groups import rows_by
from pp_dts.model.inputs import check_memory, memory_limit, whole_number
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.prior import shared_draws
from pp_dts.model.rewards import log_normaliser
from pp_dts.progress import ticker
from pp_dts.reference.diagnostics import LEAST_ESS

ENOUGH = 1.6 * PRECISE  # effective draws; an estimate from uneven weights tends to be too high
RUNS = 4, 64  # of particles, the fewest and the most
KEPT = 8  # of a run's particles, for each draw that they are worth; more only fill the memory
LARGEST = 2**24  # draws times rows, beyond which Markov moves cost no more
AT_ONCE = 64  # rows
DEFENSIVE = 0.25  # of the draws of θ, which come from the prior


def more_particles(fast: Posterior) -> Posterior | None:
    """Independent runs of particles, pooled until they are precise. None if that is out of reach.

    Each run's weights estimate the evidence, so pooling them needs no correction. Unlike Markov
    moves, which seldom cross between modes, it makes the modes' weights precise too.
    """
    prior = fast.model.prior
    solution = fast._solution
    count = fast.method.particles
    each = solution.particle_ess or 0.0
    kept = int(min(count, KEPT * each))
    if not RUNS[1] * each >= ENOUGH:
        return None
    most = int(min(RUNS[1], memory_limit() // (kept * prior.levels * prior.dim)))
    runs = list[Particles]()
    tick = ticker()
    for seed in np.random.SeedSequence([fast._seed, 17]).generate_state(most).tolist():
        run = twist(seed, prior, match(prior)[0], solution.centre_evidence, count)
        runs.append(run if kept == count else _thinned(run, kept))
        tick(f"Refining the posterior: run {len(runs)} of particles")
        if len(runs) >= RUNS[0] and (ess := _pooled_ess(runs)) >= ENOUGH:
            paths = map(np.concatenate, zip(*(run[:3] for run in runs), strict=True))
            pooled = Particles(*paths, ess, *runs[0][4:])  # type: ignore[arg-type, call-arg]
            method = dataclasses.replace(
                fast.method, chain="particles", particles=len(runs) * count
            )
            return fast._with(solution._replace(method=method, latents=pooled, particle_ess=ess))
    return None


def _thinned(run: Particles, count: int) -> Particles:
    """So many particles by their weights, each with the mean weight."""
    at = evenly_by(special.softmax(run.log_weights), count)
    mean = special.logsumexp(run.log_weights) - np.log(len(run.log_weights))
    return run._replace(psi=run.psi[at], centres=run.centres[at], log_weights=np.full(count, mean))


def _pooled_ess(runs: list[Particles]) -> float:
    """What the runs' own families say, or less if their means are further apart than that."""
    shares = special.softmax([special.logsumexp(run.log_weights) for run in runs])
    within = 1 / (shares**2 @ [1 / run.ess for run in runs])
    means, roots = map(np.array, zip(*(run.centre(0) for run in runs), strict=True))
    squares = (means - shares @ means) ** 2
    variance = shares @ ((roots**2).sum(2) + squares)
    error = shares**2 @ squares
    varies = error > 1e-24 * (means**2).max(0)
    between = np.median(variance[varies] / error[varies]) if varies.any() else np.inf
    return float(min(within, between * (1 - shares @ shares)))


class Reweighed(Posterior):
    """The shared draws of the prior, each with a θ for every tried action, by the true likelihood.

    The evidence and conditionals are still those of the fast fit.

    Attributes:
        centres: equally weighted draws, (N, d).
        theta: the same draws of θ, by the position of each tried action.
    """

    def __init__(self, fast: Posterior, count: int) -> None:
        """The first `count` of the shared draws are weighed."""
        vars(self).update(vars(fast))
        model = fast.model
        data = fast._data
        rng = np.random.default_rng([fast._seed, 18])
        centres = shared_draws(model.prior)[1][:count]
        log_weights = np.zeros(count)
        theta = {}
        for action, own in rows_by(data.actions):
            theta[action], log_ratios = _proposed(fast, action, centres, rng)
            log_weights -= log_ratios
            for some in np.array_split(own, len(own) // AT_ONCE + 1):
                scores = theta[action] @ data.contexts[some].T
                logs = likelihood_of(model.reward).log(scores, data.rewards[some])
                log_weights += np.where(np.isnan(logs), -np.inf, logs) @ data.weights[some]

        weights = special.softmax(log_weights)
        self._places = rng.permutation(evenly_by(weights, 2 * fast.method.particles))
        self.centres = centres[self._places]
        self.theta = {action: drawn[self._places] for action, drawn in theta.items()}
        self.method = dataclasses.replace(fast.method, refine=True)
        self.monte_carlo = True
        self.diagnostics = fast.diagnostics | {
            "particle_ess": _least_ess(weights, centres, *theta.values())
        }
        constant = log_normaliser(model.reward, data.rewards, data.weights) - np.log(count)
        self.log_evidence = float(special.logsumexp(log_weights) + constant)
        self._doubts = {}

    def mean(self, actions: Any = None) -> np.ndarray:
        return np.array([own.mean for own in self._moments()])[self._slots(actions)]

    def covariance(self, actions: Any = None) -> np.ndarray:
        covariances = np.array([own.root @ own.root.T for own in self._moments()])
        covariances[-1] += self.model.prior.covariances[0]
        return covariances[self._slots(actions)]

    def sample(self, draws: int = 1000, seed: int = 0, actions: Any = None) -> xr.Dataset:
        prior = self.model.prior
        positions = chosen(self.model, actions)
        size = whole_number(draws, "draws") * (len(positions) + prior.levels) * prior.dim
        check_memory(size, f"{draws} draws", f"{FEWER_ACTIONS}, take fewer draws")
        rng = np.random.default_rng([whole_number(seed, "seed", least=0), 19])
        at = np.resize(rng.permutation(len(self.centres)), draws)
        distinct, back = np.unique(positions, return_inverse=True)
        theta = (
            self.centres[at]
            + rng.standard_normal((len(distinct), draws, prior.dim)) @ prior.roots[0].T
        )
        for row in np.flatnonzero(np.isin(distinct, self._tried)):
            theta[row] = self.theta[distinct[row]][at]
        psi = shared_draws(prior)[0][self._places[at]]
        return dataset(
            self.model,
            theta[back].swapaxes(0, 1)[None],
            self.centres[at][None],
            psi[None],
            positions,
        )

    def _moments(self) -> list[Normal]:
        """Those of each tried action's θ, and last the centre's."""
        return [Normal.of(drawn) for drawn in (*self.theta.values(), self.centres)]


def _least_ess(weights: np.ndarray, *draws: np.ndarray) -> float:
    """Kish's effective size, or less if large weights in a tail make a mean or a width unsure."""
    values = np.hstack(draws)
    deviations = values - weights @ values
    variance = weights @ deviations**2
    squares = (deviations**2 / variance)[:, variance > 1e-24 * (values**2).max(0)]
    errors = weights**2 @ np.column_stack([np.ones(len(weights)), squares, (squares - 1) ** 2 / 2])
    return float(1 / errors.max())


def _proposed(
    fast: Posterior, action: int, centres: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A θ for each centre, and the log of its proposal's density over the prior's.

    Most come from the fast fit's conditional. Its tails are too light where EP has a doubt, so
    some come from the prior, which bounds every weight (Hesterberg's defensive mixture).
    """
    rows = fast._solution.rows
    root = fast.model.prior.roots[0]
    noise = rng.standard_normal(centres.shape)
    evidence = Evidence.of(rows.values[rows.actions == action, :-1])
    defensive = rng.random((len(centres), 1)) < DEFENSIVE
    theta = np.where(
        defensive, centres + noise @ root.T, conditional(evidence, root).draw(centres, noise)
    )
    crossing = cross(evidence, root)
    on_average = crossing.log_normaliser + crossing.evidence.log_likelihood(centres)
    of_fit = np.log1p(-DEFENSIVE) + evidence.log_likelihood(theta) - on_average
    return theta, np.logaddexp(of_fit, np.log(DEFENSIVE))


@np.errstate(all="ignore")  # weights that are not finite are not enough
def reweighed(fast: Posterior, for_choices: bool) -> Posterior | None:
    """`Reweighed`, or None if that is not precise enough.

    Only choices may rest on the first of the draws, since a few that miss a tail look precise.
    """
    counts = COUNTS if for_choices else COUNTS[1:]
    size = len(fast._data.rewards) + len(fast._tried) * fast.model.prior.dim
    for count in (count for count in counts if count * size <= LARGEST):
        found = Reweighed(fast, count)
        if found.diagnostics["particle_ess"] >= (4 * FOR_CHOICES if for_choices else LEAST_ESS):
            return found
    return None
