"""Rows that stand for many rounds: a click rate with its impressions, or events with exposure.

The Bernoulli and Poisson log-likelihoods are linear in the reward. So a rate that lies between two
outcomes says exactly what a mix of those does: 0.03 of weight 1000 is thirty 1s and 970 0s.
"""

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Int
from pp_dts.model.history import Observations, join, take
from pp_dts.model.rewards import Bernoulli, Poisson, RewardFamily
from pp_dts.tables.log import Log, as_rates
from pp_dts.tables.schema import Schema


def takes_rates(family: RewardFamily | None) -> bool:
    """Whether a rate is a mix of outcomes. A subclass may have changed the likelihood."""
    return type(family) in (Bernoulli, Poisson)


def per_round(log: Log, family: RewardFamily | None, known: Schema | None = None) -> Log:
    """A log whose rewards are means, if its whole numbers were counts.

    They are if the log behind the `known` schema held counts, or if some are too large for clicks.
    """
    if not log.may_count:
        return log
    assert log.schema is not None
    clicks = type(family) is Bernoulli
    if takes_rates(family) and ((known and known.counts) or (clicks and log.schema.counts)):
        return as_rates(log)
    may_be_clicks = (clicks or family is None) and _may_be_single_clicks(log)
    if type(family) is Poisson or (family is None and log.schema.counts) or may_be_clicks:
        raise InputError(
            "The log's rewards are whole numbers beside weights, which is ambiguous. If 1 with a "
            "weight of 7 means 1 in all, read it with counts=True (--counts). If it means 1 each, "
            "give counts=False (--no-counts)."
        )
    return log


def _may_be_single_clicks(log: Log) -> bool:
    """Whether some 1 stands beside several impressions. Fractional weights are no impressions."""
    assert log.weights is not None
    return bool(not (log.weights % 1).any() and (log.rewards * log.weights > 1).any())


def split_rates(family: RewardFamily, data: Observations) -> Observations:
    """Each rate as the outcome below it, and as one more row, after all others, for that above."""
    if not takes_rates(family) or not (share := data.rewards % 1).any():
        return data
    below = data._replace(rewards=data.rewards - share, weights=data.weights * (1 - share))
    above = data._replace(rewards=np.ceil(data.rewards), weights=data.weights * share)
    return join(below, take(above, share > 0))


def split_in_turn(family: RewardFamily, data: Observations) -> tuple[Observations, Int[Array, "_"]]:
    """`split_rates` with a rate's two outcomes side by side, and the row that each came from.

    More rows then only add to the end of the result, as an agent needs.
    """
    split = split_rates(family, data)
    origins = np.arange(len(data.rewards))
    if split is data:
        return data, origins
    origins = np.append(origins, np.flatnonzero(data.rewards % 1))
    order = np.argsort(origins, kind="stable")
    return take(split, order), origins[order]
