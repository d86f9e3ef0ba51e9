"""`calibrate`: simulation-based calibration, which needs no MCMC and so reaches any scale.

Draw parameters and data from the model, and fit. If the sampler is right, the true parameters
are one more posterior draw, so their rank among the draws is uniform for any test quantity.

The method is that of Cook, Gelman and Rubin (2006) and Talts et al. (2018). The log-likelihood is a
test quantity, as in Modrák et al. (2025).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from pp_dts.checks.ranks import Uniformity, uniformity
from pp_dts.checks.reading import flatten
from pp_dts.checks.samplers import Judged, call, enough, name_of, named
from pp_dts.errors import InputError
from pp_dts.fitting import fit_quietly
from pp_dts.model.compiling import jit
from pp_dts.model.history import History, Observations
from pp_dts.model.inputs import check_memory, instance, whole_number
from pp_dts.model.model import Model, only, with_dispersions
from pp_dts.model.observing import as_history, observe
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
            `interval_score` (lower is better), each with its standard error. The score is an
            interval's length, plus 20 times any distance by which it misses. Coverage alone proves
            nothing, since the prior has it too.
        ranks: of the true values among the draws, one row for each problem.
        unconverged: how many fits would have warned. They are counted all the same.
        problems: for each problem, whether its fit `converged`, and each part's coverage.
    """

    table: pd.DataFrame
    intervals: pd.DataFrame
    ranks: pd.DataFrame
    unconverged: int
    problems: pd.DataFrame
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


class Calibrations(dict[str, Calibration]):
    """The result of `calibrate` for several methods: a `Calibration` for each name."""

    @property
    def table(self) -> pd.DataFrame:
        """Every method's `intervals`, with whether it `passed` and its `unconverged` fits."""
        tables = {
            name: one.intervals.assign(passed=one.passed, unconverged=one.unconverged)
            for name, one in self.items()
        }
        return pd.concat(tables, names=["method"]).reset_index("method").reset_index(drop=True)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))


class _Outcome(NamedTuple):
    """One problem. Each dictionary has an entry for each part."""

    ranks: dict[str, Array]
    covered: dict[str, Array]
    score: dict[str, Array]


@float64
def calibrate(
    model: Model,
    method: Judged | Sequence[Judged] | Mapping[str, Judged] = "auto",
    design: int | History = 100,
    problems: int = 200,
    draws: int = 199,
    seed: int = 0,
) -> Any:
    """Check a method on problems drawn from the model itself.

    Args:
        model: the `Model`.
        method: a method of `fit`, or a function such as `compare` takes, whose draws should be
            nearly independent. Or a list of them, or a mapping from names.
        design: a `History` whose contexts and actions every problem shares, or a number of
            rounds, with actions chosen uniformly and contexts uniform in [-1, 1]^d.
        problems: how many to draw.
        draws: from each posterior.
        seed: fixes the problems and the draws.

    Returns:
        A `Calibration`, or for a list or a mapping `Calibrations`, all on the same problems.
    """
    instance(model, "model", Model)
    model = with_dispersions(model, 1.0)  # since the rewards that it draws are the family's own
    data = _design(model, design, seed)
    judged = named(method, model)
    problems = whole_number(problems, "problems", 10)
    draws = whole_number(draws, "draws", 19)

    # One action without data stands for them all: one whose group has data, if there is any.
    tried, slots, counts = np.unique(data.actions, return_inverse=True, return_counts=True)
    untried = np.setdiff1d(np.arange(len(model.actions)), tried)
    of_action = model.grouping.of_action
    kept = np.append(
        tried,
        untried[np.argsort(~np.isin(of_action[untried], of_action[tried]), kind="stable")[:1]],
    )
    small = only(model, kept)
    rows = data._replace(actions=slots)
    busiest = np.argsort(-counts, kind="stable")[0]
    watched = {"tried": busiest} | ({"untried": len(tried)} if len(kept) > len(tried) else {})
    if len(kept) > 1:
        watched["other"] = (busiest + 1) % len(kept)
    # Of several groups' centres, that of the busiest action is watched.
    groups = of_action[kept]
    true_column = small.grouping.of_action[busiest]
    column = (np.unique(groups) < groups[busiest]).sum()
    floats = draws * max(len(kept), len(slots)) * model.prior.dim
    check_memory(floats, "One problem's draws", "Use a shorter design or fewer draws")

    def attempt(method: Judged, key: Array) -> tuple[_Outcome, bool]:
        world, fitting, _, _, ties = jax.random.split(key, 5)
        _, centre, theta, rewards = draw_rewards(small, world, rows.contexts, rows.actions)
        history = History(data.contexts, labels[slots], rewards)
        own_seed = int(jax.random.randint(fitting, (), 0, 2**31))
        sound = True
        if callable(method):
            returned = call(method, model, history, draws, own_seed, kept)
        else:
            posterior = fit_quietly(model, history, method, own_seed)
            returned = posterior.sample(draws, own_seed, labels)
            sound = posterior.converged
        found = enough(flatten(returned), draws, name_of(method))
        thetas = found.theta
        centres = found.centre_of(column)
        centre = jnp.atleast_2d(centre)[true_column]
        taken = np.arange(draws) * len(thetas) // draws
        sample = thetas[taken], None if centres is None else centres[taken]
        seen = rows._replace(rewards=rewards)
        return to_numpy(_outcome(small, seen, watched, (theta, centre), sample, ties)), sound

    keys = jax.random.split(key_from(seed, 8), problems)
    labels = model.actions.array()[kept]
    results = Calibrations()
    for name, one in judged.items():
        found = [attempt(one, key) for key in keys]
        outcomes, sound = jax.tree.map(lambda *leaves: np.stack(leaves), *found)
        results[name] = _conclude(name, outcomes, sound, draws)
    return results if isinstance(method, list | tuple | Mapping) else results[name]


def _design(model: Model, design: int | History, seed: int) -> Observations:
    if not np.isscalar(design):
        design = as_history(design, model, "design")
    if isinstance(design, History):
        if not len(design):
            raise InputError("design must have at least one round.")
        if (design.weights != 1).any():
            raise InputError("design must have no weights: the model cannot simulate them.")
        data = observe(model, design)
    else:
        rng = np.random.default_rng(whole_number(seed, "seed", 0))
        rounds = whole_number(design, "design")
        contexts = rng.uniform(-1, 1, (rounds, model.prior.dim))
        actions = rng.integers(len(model.actions), size=rounds)
        data = Observations(contexts, actions, np.zeros(rounds), np.ones(rounds))
    return data


@jit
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

    outcome = _Outcome({}, {}, {})
    true = quantities(*truth)
    drawn = jax.vmap(quantities)(*sample)
    for index, (part, value) in enumerate(true.items()):
        ordered = jnp.sort(drawn[part], axis=0)
        share = jax.random.fold_in(key, index)
        below = (ordered < value).sum(0)
        equal = (ordered == value).sum(0)
        rank = below + jax.random.randint(share, value.shape, 0, equal + 1)
        outcome.ranks[part] = jnp.where(jnp.isnan(ordered).any(0), -1, rank)[:RANKED]
        if part != "log-likelihood":
            cut = round((len(ordered) + 1) * (1 - COVERAGE) / 2)
            low = ordered[cut - 1]
            high = ordered[-cut]
            miss = jnp.maximum(low - value, 0) + jnp.maximum(value - high, 0)
            outcome.covered[part] = (miss == 0).mean(dtype=float)
            outcome.score[part] = (high - low + 2 / (1 - COVERAGE) * miss).mean()
    return outcome


def _conclude(name: str, outcomes: _Outcome, sound: np.ndarray, draws: int) -> Calibration:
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
    covered = pd.DataFrame(outcomes.covered)
    score = pd.DataFrame(outcomes.score)
    summary = {"coverage": covered.mean(), "coverage_se": covered.sem()}
    summary |= {"interval_score": score.mean(), "interval_score_se": score.sem()}
    intervals = pd.DataFrame(summary).rename_axis("part").reset_index()
    each = covered.assign(converged=sound)
    return Calibration(
        pd.DataFrame(table), intervals, ranks, int((~sound).sum()), each, name, bands
    )
