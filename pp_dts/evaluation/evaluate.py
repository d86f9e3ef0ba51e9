"""`evaluate`: would this policy have earned more than the one that made the log?"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.agent.agent import Agent
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.evaluation import doubts
from pp_dts.evaluation.design import ROUNDING, Design
from pp_dts.evaluation.estimators import Comparison
from pp_dts.evaluation.intervals import Bounded
from pp_dts.evaluation.offers import Offers
from pp_dts.evaluation.overlap import Overlap, holds_clicks, reward_limits
from pp_dts.evaluation.predictions import Predictor
from pp_dts.evaluation.replay import Replay
from pp_dts.evaluation.result import Evaluation
from pp_dts.evaluation.sample import Sample
from pp_dts.evaluation.targets import TargetPolicy
from pp_dts.model.inputs import whole_number
from pp_dts.model.rates import per_round
from pp_dts.tables.log import Log

AT_ONCE = 2**22  # probabilities in memory


def evaluate(
    policy: Any,
    log: Log,
    seed: int = 0,
    *,
    replay: bool = False,
    predictions: Any = None,
    actions: Any = None,
    eligible: Any = None,
    reward_range: tuple[float, float] | None = None,
) -> Evaluation:
    """Estimate a policy's mean reward from another's log. Each doubt raises an `AccuracyWarning`.

    Args:
        policy: an `Agent`, which is judged as it stands and is not changed. Or a policy's
            probability of each action in each round, as an array (n, K) or a frame whose
            columns are actions.
        log: a `Log` with propensities, which the policy was not learned from. A row is one choice.
            Rows are taken to be independent, unless it was read with a `unit`.
        seed: fixes the draws behind an agent's probabilities, and those of replay.
        replay: also judge a copy of the agent that learns as it goes.
        predictions: each action's expected reward in each round, (n, K), for the doubly robust
            estimate. By default a linear model is cross-fitted to the log.
        actions: the labels of an array's columns. By default 0 .. K-1 if the log's labels are
            among those, and otherwise the log's labels, sorted.
        eligible: whether each action was on offer in each round, as booleans (n, K) or a frame
            whose columns are actions. An agent chooses among those, and a table's probabilities
            of them are scaled to sum to 1.
        reward_range: the least and the most that any action earns on average in any context. It
            bounds what the policy earns where the log is blind. By default it is 0 to 1 for
            clicks. Otherwise it is a standard deviation beyond the logged rewards, and a policy
            that takes an action which the log never shows gets no verdict.

    An agent needs the log's context columns, in any order, and no item table. A row whose action
    the policy lacks gets no weight. A pandas table is matched to a pandas log by its index. A row
    of the log that has a `weight` counts as that many rounds in a value, but as one in its
    interval, and cannot be replayed. Replay keeps about n times the least propensity of the rows.

    Each of these is a doubt, which makes the verdict "cannot tell".

    - The rows are worth fewer than 100 rounds, or the units fewer than 10 of equal size.
    - An interval rests on fewer than 10 rows or units, as when clicks are rare.
    - The policy takes an action that the log never shows, unless rewards are clicks or you give
      `reward_range`.
    - The weights do not average 1, as under wrong propensities or when `eligible` is left out.
    - An action is logged more often than its propensities allow, overall or in half of a feature's
      range.
    - The agent has learned from exactly these rows.
    """
    seed = whole_number(seed, "seed", least=0)
    _check(policy, log, replay)
    model = policy.model if isinstance(policy, Agent) else None
    log = per_round(log, model.reward, model.prior.schema) if model else per_round(log, None)
    assert log.propensities is not None
    sample = Sample.of(log)
    limits = reward_limits(log, reward_range)
    target = TargetPolicy.of(policy, log, actions)
    logged = target.logged(log)
    count = len(target.actions)
    offers = Offers.of(eligible, log, target.actions)
    contexts = log.contexts[:, : log.schema.own if log.schema else None]
    design = Design.of(log, sample, logged, contexts, offers)
    if predictions is None:
        predict: Any = Predictor.of(
            contexts, logged, log.rewards, sample.rounds, sample.units, count
        )
    else:
        predict = target.table(predictions, log, "predictions")

    parts = []
    for rows in np.array_split(np.arange(len(log)), min(len(log), len(log) * count // AT_ONCE + 1)):
        chances = target.chances(log, rows, offers, seed)
        parts.append(
            _Rows.of(chances, predict(rows), design, rows, logged[rows], log.propensities[rows])
        )
    each = _Rows(*np.concatenate(parts, axis=1))
    overlap = Overlap.of(each.weight, each.blind, sample.rounds, each.chance, each.propensity)
    found = Comparison(sample, limits)
    weights = overlap.weights
    found.add_ips(overlap)
    found.add_snips(overlap)
    found.add_dr(overlap, each.predicted, each.expected, each.if_blind)

    # Where the design shows which choices are blind, those are no sign of wrong propensities.
    blind = overlap.blind if design.known else 0.0
    said = [*doubts.of_propensities(log, sample, contexts)]
    said += doubts.of_weights(sample, weights + blind)
    said += doubts.of_size(sample, weights, "this policy")
    unlogged = sample.mean(each.unlogged).value
    if isinstance(policy, Agent):
        said += doubts.of_reuse(policy, log, sample.rounds)
    replayed = None
    if replay:
        runs = Replay(policy, log, logged, offers, seed)
        overlap = runs.overlap(design)
        replayed = round(runs.kept.sum(1).mean())
        found.add_snips(overlap, "replay", runs.variance)
        said += doubts.of_size(sample, runs.kept[0] * 1.0, "replay")
        unlogged = max(unlogged, runs.unlogged(design).mean())
    if reward_range is None and not holds_clicks(log):
        said += doubts.of_blind_choices(unlogged)
    for doubt in said:
        warnings.warn(doubt, AccuracyWarning, stacklevel=2)

    table = _table(found.values, design, limits)
    gain = _table(found.gains, design, limits - table.loc["logged", ["high", "low"]].to_numpy())
    if np.allclose(weights * log.propensities, log.propensities, rtol=ROUNDING, atol=1e-4):
        # It may be the logging policy itself, in other decimals, and then the gain is exactly 0.
        same = gain.index != "replay"
        gain.loc[same, "low"] = gain.low.clip(None, 0)
        gain.loc[same, "high"] = gain.high.clip(0)
    low, high = (0.0, 0.0) if said else gain.iloc[-1][["low", "high"]]
    return Evaluation(
        table,
        gain,
        "better" if low > 0 else "worse" if high < 0 else "cannot tell",
        sample.effective_rounds(weights),
        weights,
        replayed,
        tuple(said),
        design.name,
        tuple(_notes(design, unlogged, limits, eligible is not None)),
    )


class _Rows(NamedTuple):
    """All that the estimates need of the (n, K) tables, as one number for each row."""

    weight: np.ndarray
    predicted: np.ndarray  # the model's reward for the logged action
    expected: np.ndarray  # and for the policy's choice
    unlogged: np.ndarray  # the policy's probability of a choice that the log never shows
    blind: np.ndarray  # and of any choice to which the log is blind
    if_blind: np.ndarray  # the part of `expected` that comes from those
    chance: np.ndarray  # the policy's probability of the action that would weigh most
    propensity: np.ndarray  # and the logging policy's

    @classmethod
    def of(
        cls,
        chances: np.ndarray,
        rewards: np.ndarray,
        design: Design,
        rows: np.ndarray,
        logged: np.ndarray,
        propensities: np.ndarray,
    ) -> "_Rows":
        """From the policy's `chances` and the model's `rewards` in some `rows` of the log."""
        index = np.arange(len(rows))
        weight = chances[index, logged] * (logged >= 0) / propensities
        predicted = rewards[index, logged]
        expected = np.einsum("nk,nk->n", chances, rewards)
        least = design.least(rows)
        unseen = chances * (least == 0)
        unlogged = unseen.sum(1)
        if design.known:
            blind = unlogged
            if_blind = np.einsum("nk,nk->n", unseen, rewards)
            chances = chances - unseen
            least = np.where(least > 0, least, 1.0)
            heaviest = index, (chances / least).argmax(1)
            chance = chances[heaviest]
            propensity = least[heaviest]
        else:
            # The weights count every choice that the log can show, so their shortfall is the rest.
            # The logged rows stand for the logging policy, each as one round to the policy's w.
            blind = 1 - weight
            if_blind = expected - weight * predicted
            chance = weight
            propensity = np.ones(len(rows))
        return cls(weight, predicted, expected, unlogged, blind, if_blind, chance, propensity)


def _check(policy: Any, log: Log, replay: bool) -> None:
    if not isinstance(log, Log) or log.propensities is None:
        raise InputError("log must be a Log with propensities: read_log(..., propensity=COLUMN).")
    if len(log) < 2:
        raise InputError(f"log must have two rows at least, and has {len(log)}.")
    if log.weights is not None and not log.weights.any():
        raise InputError("Every row of the log has a weight of 0, so it holds no round.")
    if log.units is not None and (log.units == log.units[0]).all():
        raise InputError(
            "Every row of the log has the same unit, and an interval needs several. Name a column "
            "that tells users apart, or leave out unit if the rows are independent."
        )
    if replay and not isinstance(policy, Agent):
        raise InputError("replay needs an Agent, since a table of probabilities cannot learn.")
    if replay and log.weights is not None:
        raise InputError("replay needs a row for each round, and this log has weights.")


def _table(found: dict[str, Bounded], design: Design, limits: np.ndarray) -> pd.DataFrame:
    """A row for each estimate. An interval reaches past the `limits` only to hold its estimate."""
    rows = []
    for name, each in found.items():
        value = each.estimate.value
        error = each.estimate.error
        # Adaptive logging makes the weights erratic, and the logged value has none.
        ends = each.interval(design.adaptive and name != "logged")
        rows.append((value, error, *ends.clip(min(limits[0], value), max(limits[1], value))))
    index = pd.Index(list(found), name="estimator")
    return pd.DataFrame(rows, index, ["value", "value_se", "low", "high"])


def _notes(design: Design, unlogged: float, limits: np.ndarray, has_offers: bool) -> Iterator[str]:
    """Why the intervals are wider than the standard errors suggest."""
    anything = f"a mean reward from {limits[0]:.3g} to {limits[1]:.3g}"
    if not design.known:
        yield (
            "The propensities vary, so the logging policy may have adapted, and may never make "
            "some of this policy's choices. The intervals allow for both, and give such choices "
            f"{anything}. If you know closer limits, give reward_range."
        ) + ("" if has_offers else " If actions were not always on offer, give eligible.")
    elif design.adaptive:
        yield "The logging policy is epsilon-greedy. The intervals allow that it may have adapted."
    if unlogged >= doubts.LEAST_BLIND:
        yield (
            f"In {unlogged:.1%} of rounds the policy makes a choice that the log never shows. The "
            f"intervals give those {anything}. If you know closer limits, give reward_range."
        )
