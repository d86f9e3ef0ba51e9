"""When a log cannot tell a policy's value, and what to say."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from pp_dts.agent.agent import Agent
from pp_dts.agent.arguments import Arguments
from pp_dts.evaluation.intervals import effective_size
from pp_dts.evaluation.sample import Sample
from pp_dts.model.by_group import part_of
from pp_dts.model.rewards import noise_sd
from pp_dts.tables.log import Log

FEWEST_ROWS = 100  # effective ones
FEWEST_TERMS = 10  # effective ones, behind a standard error
FEWEST_UNITS = 10  # effective ones
LEAST_BLIND = 5e-4  # the share of a policy's choices that is worth a word if none is logged
FALSE_ALARMS = 1e-4  # the chance that a test of right propensities fails


def of_size(sample: Sample, weights: np.ndarray, name: str) -> Iterator[str]:
    """Too few rows or units count, or too few of those that do have an unusual reward."""
    rows = effective_size(weights * sample.rounds)
    units = effective_size(sample.totals(weights))
    squares = (sample.rewards - np.median(sample.rewards)) ** 2
    variances = (weights * sample.rounds) ** 2 * squares
    # The second is for clicks that the heavy rows might have had, and by chance did not.
    row_terms = min(effective_size(variances), rows * effective_size(squares) / len(weights))
    # Units count by their standard deviations. By their variances a few heavy users would outweigh
    # all the rest, and the interval allows for those already.
    unit_terms = effective_size(np.sqrt(np.bincount(sample.units, variances)))
    if rows < FEWEST_ROWS:
        yield (
            f"The log cannot tell: for {name}, its {len(weights):,} rows are worth {rows:.0f} at "
            "most. Log more rounds, or explore more while logging."
        )
    elif units < FEWEST_UNITS:
        yield (
            f"The log cannot tell: for {name}, its {sample.units.max() + 1:,} units are worth "
            f"{units:.1f} of equal size. Log more units."
        )
    elif row_terms < FEWEST_TERMS:
        yield (
            f"The log cannot tell: the interval of {name} rests on about {row_terms:.0f} of its "
            "rows, as when clicks are rare or a few weights are large, so it may be far too narrow."
        )
    elif unit_terms < FEWEST_TERMS:
        yield (
            f"The log cannot tell: the interval of {name} rests on about {unit_terms:.1f} of its "
            "units, as when few users ever click, so it may be far too narrow. Log more units."
        )


def of_blind_choices(share: float) -> Iterator[str]:
    """A `share` of the policy's choices is never logged, and nothing limits what they earn."""
    if share >= LEAST_BLIND:
        yield (
            f"The log cannot tell: in {share:.1%} of rounds the policy makes a choice that the log "
            "never shows, which could earn anything. If you know its limits, give reward_range."
        )


def of_weights(sample: Sample, weights: np.ndarray) -> Iterator[str]:
    """The weights average 1, if the log's policy could do all that the new one does."""
    mean = sample.mean(weights)
    if abs(mean.value - 1) > 0.01 - special.stdtrit(mean.freedom, FALSE_ALARMS / 2) * mean.error:
        other = ", or the policy picks actions that were seldom or never logged in those contexts"
        yield (
            f"The weights should average 1, but average {mean.value:.3g} ± {mean.error:.2g}. "
            f"The propensities are wrong{other if mean.value < 1 else ''}."
        )


def of_propensities(log: Log, sample: Sample, contexts: np.ndarray) -> Iterator[str]:
    """An action's 1 / propensity sums, on average, to the number of rounds that offered it.

    So it cannot be far more than all the rounds, of the log or of either half of any feature.
    """
    assert log.propensities is not None
    codes, labels = pd.factorize(log.actions)
    inverses = 1 / log.propensities.clip(1e-100)
    groups = {"": np.ones(len(log), bool)}
    for name, column in zip(log.features, contexts.T, strict=False):
        values = np.unique(column)
        if len(values) > 1:
            cut = min(np.median(column), values[-2])
            high = column > cut
            groups |= {f" with {name} > {cut:g}": high, f" with {name} ≤ {cut:g}": ~high}
    limit = -special.ndtri(FALSE_ALARMS / len(groups) / len(labels))
    cells, pairs = pd.factorize(sample.units * len(labels) + codes)
    cell_units, cell_actions = np.divmod(pairs, len(labels))
    for where, among in groups.items():
        rows = among * sample.rounds
        sums = np.bincount(cells, rows * inverses)
        sizes = np.bincount(sample.units, rows)
        total = np.bincount(cell_actions, sums)
        # Each unit's sum for an action has the unit's size as its mean, however the propensities
        # came about. So the variance is Σ (sum - size)², where most sums are 0.
        variance = sizes @ sizes + np.bincount(cell_actions, sums * (sums - 2 * sizes[cell_units]))
        excess = total - 1.01 * rows.sum() - limit * np.sqrt(variance.clip(0))
        worst = excess.argmax()
        if excess[worst] > 0:
            yield (
                f"The propensities are wrong, or the log was filtered: in the rows{where}, the "
                f"action {labels[worst]!r} is logged {total[worst] / rows.sum():.3g} times as "
                "often as they say."
            )
            return


def of_reuse(agent: Agent, log: Log, rounds: np.ndarray) -> Iterator[str]:
    """The agent has learned from just these rows, to judge by their Σ reward · context."""
    record = agent.__getstate__().record
    if record.rounds != len(log):
        return
    own = rounds * log.rewards @ Arguments(record).rounds(log)
    held = np.zeros(record.model.prior.dim)
    for group, memory in record.memories.items():
        dispersions = memory.dispersions(part_of(record.model, group))
        fixed = memory.fixed.raised(dispersions[memory.fixed.actions]).values
        rows = memory.observations
        aside = memory.archive.aside
        held += fixed[:, -2] @ fixed[:, :-2] * noise_sd(record.model.reward) ** 2
        held += rows.weights * dispersions[rows.actions] * rows.rewards @ rows.contexts
        held += aside.weights * aside.rewards @ aside.contexts
    if own.any() and np.abs(held[: len(own)] - own).max() <= 1e-8 * np.abs(own).max():
        yield (
            "The agent has learned from this very log, so the estimates flatter it. Learn from the "
            "earlier rows, log[:n], and evaluate on the later, log[n:]."
        )
