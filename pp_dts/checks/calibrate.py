"""`calibrate`: simulation-based calibration, which needs no MCMC and so reaches any scale.

Draw parameters and data from the model, and fit. If the sampler is right, the true parameters
are one more posterior draw, so their rank among the draws is uniform for any test quantity.
"""

import functools
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from pp_dts.checks.ranks import Uniformity, uniformity
from pp_dts.checks.samplers import Judged, check_method, name_of, read_draws
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.inference.chain import match
from pp_dts.inference.fit import fit
from pp_dts.inference.grouping import Groups, group
from pp_dts.inference.method import Method, resolve
from pp_dts.inference.particles import Particles, least_ess
from pp_dts.inference.solve import draw_actions, gather, searches_converged, solve
from pp_dts.model.history import History, Observations, check_history
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model, observe
from pp_dts.model.problems import draw_rewards
from pp_dts.model.tracing import float64, key_from, to_numpy

LEVEL = 0.05  # the chance of flagging a correct sampler
COVERAGE = 0.9
RANKED = 3  # features of each part whose ranks are tested


@dataclass(frozen=True)
class Calibration:
    """The result of `calibrate`.

    Attributes:
        table: for each test quantity, its `p_value` and whether it is `calibrated`.
        intervals: for each part, the `coverage` of the central 90% intervals and their
            `interval_score` (lower is better), each with its standard error.
        ranks: of the true values among the draws, one row for each problem.
        unconverged: how many fits were not converged. They are counted all the same.
    """

    table: pd.DataFrame
    intervals: pd.DataFrame
    ranks: pd.DataFrame
    unconverged: int
    _name: str
    _bands: Uniformity

    @property
    def passed(self) -> bool:
        """Whether no quantity is flagged. A correct sampler fails at most one time in 20."""
        return bool(self.table["calibrated"].all())

    def plot(self) -> Any:
        """Each quantity's rank distribution, within its simultaneous band. Returns the Figure."""
        from pp_dts.report.figures import rank_ecdfs

        return rank_ecdfs(self._name, list(self.ranks), *self._bands[:4])

    def __repr__(self) -> str:
        flagged = ", ".join(self.table["quantity"][~self.table["calibrated"]])
        verdict = "calibrated" if self.passed else f"not calibrated: {flagged}"
        intervals = self.intervals.to_string(index=False, float_format="{:.3g}".format)
        return f"{self._name} is {verdict}\n{intervals}"


class _Outcome(NamedTuple):
    """One problem. Each dictionary has an entry for each part."""

    ranks: dict[str, Array]
    covered: dict[str, Array]
    score: dict[str, Array]


@float64
def calibrate(
    model: Model,
    method: Judged = "auto",
    design: int | History = 100,
    problems: int = 200,
    draws: int = 199,
    seed: int = 0,
) -> Calibration:
    """Check a method on problems drawn from the model itself.

    Args:
        model: the `Model`.
        method: a method of `fit`, or a function `(model, history, draws, seed) -> Dataset`,
            whose draws should be nearly independent.
        design: a `History` whose contexts and actions every problem shares, or a number of
            rounds, with actions chosen uniformly and contexts uniform in [-1, 1]^d.
        problems: how many to draw.
        draws: from each posterior.
        seed: fixes the problems and the draws.
    """
    data = _design(model, design, seed)
    check_method(method, model)
    problems, draws = whole_number(problems, "problems", 10), whole_number(draws, "draws", 19)

    # Actions without data are all alike, so one of them is enough.
    tried, slots, counts = np.unique(data.actions, return_inverse=True, return_counts=True)
    kept = np.append(tried, np.setdiff1d(np.arange(len(tried) + 1), tried)[0])[: len(model.actions)]
    small, rows = Model(model.prior, model.reward, len(kept)), data._replace(actions=slots)
    busiest = np.argsort(-counts, kind="stable")[0]
    watched = {"tried": busiest} | ({"untried": len(tried)} if len(kept) > len(tried) else {})
    if len(kept) > 1:
        watched["other"] = (busiest + 1) % len(kept)
    floats = max(draws, model.prior.dim) * max(len(kept), len(slots)) * model.prior.dim
    check_memory(floats, "One problem's draws", "Use a shorter design or fewer draws")

    keys = jax.random.split(key_from(seed, 8), problems)
    fast = isinstance(method, str | Method) and method != "nuts"
    if fast and not (resolved := resolve(method, model)).single_pass:  # type: ignore[arg-type]
        arguments = small, match(model.prior)[0], rows, group(rows)[0], watched, keys
        batch = max(1, min(10, 2**22 // floats))
        outcomes, sound = _vectorised(*arguments, resolved, draws, batch)
    else:
        results = [
            _one(model, method, small, data, rows, kept, watched, key, draws) for key in keys
        ]
        outcomes, sound = jax.tree.map(lambda *leaves: np.stack(leaves), *results)
    return _conclude(name_of(method), to_numpy(outcomes), int((~np.asarray(sound)).sum()), draws)


def _design(model: Model, design: int | History, seed: int) -> Observations:
    if not np.isscalar(design):
        check_history(design, "design")
    if isinstance(design, History):
        if not len(design):
            raise InputError("design must have at least one round.")
        data = observe(model, design)
    else:
        observe(model, None)
        rng = np.random.default_rng(whole_number(seed, "seed", 0))
        rounds = whole_number(design, "design")
        contexts = rng.uniform(-1, 1, (rounds, model.prior.dim))
        data = Observations(
            contexts, rng.integers(len(model.actions), size=rounds), np.zeros(rounds)
        )
    order = np.argsort(data.actions, kind="stable")
    return Observations(*(column[order] for column in data))


@functools.partial(jax.jit, static_argnames=("method", "draws", "batch"))
def _vectorised(
    model: Model,
    matched: Any,
    rows: Observations,
    groups: Groups,
    watched: dict[str, Any],
    keys: Array,
    method: Method,
    draws: int,
    batch: int,
) -> tuple[_Outcome, Array]:
    def one(key: Array) -> tuple[_Outcome, Array]:
        world, fitting, above, below, ties = jax.random.split(key, 5)
        centre, theta, rewards = draw_rewards(model, world, rows.contexts, rows.actions)
        padded = groups._replace(rewards=jnp.resize(rewards, groups.rewards.shape))
        evidence, diagnostics = gather(model.prior, model.reward, matched, padded, method)
        solution = solve(model.prior, matched, evidence, fitting, method)
        centres, sound = solution.latents.draw(above, draws)[1], searches_converged(diagnostics)
        if isinstance(solution.latents, Particles):
            healthy = solution.latents.ess >= least_ess(method.particles)
            if solution.fallback is None:
                sound &= healthy
            else:
                centres = jnp.where(healthy, centres, solution.fallback.draw(above, draws)[1])
        thetas = draw_actions(solution.conditionals, jnp.arange(len(theta)), below, centres)
        seen, sample = rows._replace(rewards=rewards), (thetas.swapaxes(0, 1), centres)
        return _outcome(model, seen, watched, (theta, centre), sample, ties), sound

    batch = max(size for size in range(1, batch + 1) if len(keys) % size == 0)
    return jax.lax.map(one, keys, batch_size=batch if batch > 1 else None)


def _one(
    model: Model,
    method: Judged,
    small: Model,
    data: Observations,
    rows: Observations,
    kept: np.ndarray,
    watched: dict[str, Any],
    key: Array,
    draws: int,
) -> tuple[_Outcome, bool]:
    world, fitting, _, _, ties = jax.random.split(key, 5)
    centre, theta, rewards = draw_rewards(small, world, rows.contexts, rows.actions)
    history = History(data.contexts, model.actions.array()[data.actions], rewards)
    seed, sound = int(jax.random.randint(fitting, (), 0, 2**31)), True
    if callable(method):
        returned = method(model, history, draws, seed)
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AccuracyWarning)  # they are counted
            posterior: Any = fit(model, history, method, seed)
        returned, sound = posterior.sample(draws, seed), posterior.converged
    thetas, centres = read_draws(returned, model, name_of(method), draws)
    taken = np.arange(draws) * len(thetas) // draws
    sample = thetas[taken][:, kept], None if centres is None else centres[taken]
    seen = rows._replace(rewards=rewards)
    return _outcome(small, seen, watched, (theta, centre), sample, ties), sound


@jax.jit
def _outcome(
    model: Model, rows: Observations, watched: dict[str, Any], truth: Any, sample: Any, key: Array
) -> _Outcome:
    """Rank the true (θ, centre) among the sampled ones, and score their intervals."""

    def quantities(theta: Array, centre: Array) -> dict[str, Array]:
        scores = (rows.contexts * theta[rows.actions]).sum(1)
        parts = {part: theta[slot] for part, slot in watched.items() if part != "other"}
        # Only a quantity that depends on the data can catch a sampler that ignores them.
        parts["log-likelihood"] = model.reward.log_likelihood(scores, rows.rewards).sum()[None]
        if "other" in watched:
            parts["contrast"] = theta[watched["tried"]] - theta[watched["other"]]
            parts["average"] = theta.mean(0)
        return parts if sample[1] is None else parts | {"centre": centre}

    outcome, true, drawn = _Outcome({}, {}, {}), quantities(*truth), jax.vmap(quantities)(*sample)
    for index, (part, value) in enumerate(true.items()):
        ordered, share = jnp.sort(drawn[part], axis=0), jax.random.fold_in(key, index)
        below, equal = (ordered < value).sum(0), (ordered == value).sum(0)
        rank = below + jax.random.randint(share, value.shape, 0, equal + 1)
        outcome.ranks[part] = jnp.where(jnp.isnan(ordered).any(0), -1, rank)[:RANKED]
        if part != "log-likelihood":
            cut = round((len(ordered) + 1) * (1 - COVERAGE) / 2)
            low, high = ordered[cut - 1], ordered[-cut]
            miss = jnp.maximum(low - value, 0) + jnp.maximum(value - high, 0)
            outcome.covered[part] = (miss == 0).mean(dtype=float)
            outcome.score[part] = (high - low + 2 / (1 - COVERAGE) * miss).mean()
    return outcome


def _conclude(name: str, outcomes: _Outcome, unconverged: int, draws: int) -> Calibration:
    ranks = pd.DataFrame(
        {
            part if part == "log-likelihood" else f"{part}[{feature}]": column
            for part, values in outcomes.ranks.items()
            for feature, column in enumerate(values.T)
        }
    )
    if (ranks < 0).any(axis=None):
        raise InputError(
            f"{name} gave NaN: a link or the reward family overflows under this prior."
        )
    bands = uniformity(ranks.to_numpy(), draws, LEVEL)
    table = {
        "quantity": list(ranks),
        "p_value": bands.p_values,
        "calibrated": bands.p_values > LEVEL,
    }
    covered, score = pd.DataFrame(outcomes.covered), pd.DataFrame(outcomes.score)
    summary = {"coverage": covered.mean(), "coverage_se": covered.sem()}
    summary |= {"interval_score": score.mean(), "interval_score_se": score.sem()}
    intervals = pd.DataFrame(summary).rename_axis("part").reset_index()
    return Calibration(pd.DataFrame(table), intervals, ranks, unconverged, name, bands)
