"""The means and units of numeric columns: from some examples, and later from the rows so far."""

import dataclasses

import numpy as np

from pp_dts.learning import wild
from pp_dts.learning.held import Held
from pp_dts.learning.standard import carried
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.learned import Learned

REVISED_FROM = 100  # rows, which then say more than the examples did


def moments(
    contexts: Float[Array, "n d"], weights: Float[Array, "n"] | None = None
) -> Float[Array, "3 d"]:
    """The features' means, standard deviations and scales."""
    low = contexts.min(0)
    high = contexts.max(0)
    means = low + np.average(contexts - low, 0, weights)
    sds = np.sqrt(np.average((contexts - means) ** 2, 0, weights))
    two_values = ((contexts == low) | (contexts == high)).all(0)
    return np.array([means, sds, np.where(two_values, high - low, sds)])


def constant_of(contexts: Float[Array, "n d"]) -> Float[Array, "d"]:
    """The θ that gives every one of `contexts` a score of 1, or zeros if there is none."""
    steady = (contexts == contexts[0]).all(0) & (contexts[0] != 0)
    if steady.any():
        first = steady.argmax()
        return np.eye(len(steady))[first] / contexts[0, first]
    scale = np.abs(contexts).max(0).clip(1e-100)  # the levels of a category may sum to 1
    found = np.linalg.lstsq(contexts / scale, np.ones(len(contexts)))[0].round(9) / scale
    return found * np.allclose(contexts @ found, 1, rtol=0, atol=1e-8)


def unscaled(learned: Learned) -> Int[Array, "places"]:
    """The places of the numeric columns that have not varied yet, and so have no coordinate."""
    places = _numeric(learned)
    return places[learned.scales[places] == 0]


def _numeric(learned: Learned) -> Int[Array, "places"]:
    """The places of the numeric columns, but for any that stand in for an intercept."""
    layout = learned.layout
    columns = zip(layout.columns + layout.item_columns, layout.places, strict=True)
    places = np.array([at[0] for column, at in columns if column.levels is None], int)
    return places[learned.constant[places] == 0]


def deviations(
    learned: Learned, rows: Float[Array, "n d"], places: Int[Array, "places"]
) -> Float[Array, "n places"]:
    """Some columns of `rows` less their means, or zero where that is rounding."""
    expected = np.outer(rows @ learned.constant, learned.means[places])
    if not learned.constant.any():
        expected = expected + learned.means[places]
    found = rows[:, places] - expected
    return found * (np.abs(found) > 1e-12 * np.abs(expected))


def rescaled(
    learned: Learned, places: Int[Array, "places"], scales: Float[Array, "places"]
) -> Learned:
    """With these `scales` for the features at some `places`."""
    sds = learned.sds.copy()
    all_scales = learned.scales.copy()
    sds[places] = all_scales[places] = scales
    return carried(learned, dataclasses.replace(learned, sds=sds, scales=all_scales))


def revised(learned: Learned, held: Held, weight: float) -> Learned:
    """With the means and units that the rounds' numeric columns have in rows of this `weight`.

    Folded rows keep the contexts' sums of squares and products, which is all that this needs.
    An item's columns keep the units of their table, since choices favour a few items.
    """
    data = held.data
    rows = np.vstack([held.fixed.values[:, :-2], np.sqrt(data.weights)[:, None] * data.contexts])
    places = _numeric(learned)
    places = places[(places < learned.layout.own) | (learned.scales[places] == 0)]
    ones = rows @ learned.constant
    means = learned.means.copy()
    means[places] = ones @ rows[:, places] / (ones @ ones or np.inf)
    squares = deviations(dataclasses.replace(learned, means=means), rows, places) ** 2
    found = np.sqrt(squares.sum(0) / (ones @ ones or weight))

    # A column that has not varied in these rows keeps what it had.
    varied = np.zeros(len(means), bool)
    varied[places] = found > 0
    sds = learned.sds.copy()
    sds[varied] = found[found > 0]
    scales = sds
    if len(data.rewards) and learned.constant.any():
        _, own_sds, own_scales = moments(data.contexts)
        ranges = np.where(own_sds > 0, own_scales * (own_scales > own_sds), learned.scales)
        scales = np.maximum(ranges, sds)  # a flag that is rare may not show among these rows
    new = dataclasses.replace(
        learned,
        means=np.where(varied, means, learned.means),
        sds=sds,
        scales=np.where(varied, scales, learned.scales),
    )
    return carried(learned, new)


def bounded(learned: Learned, contexts: Float[Array, "n d"]) -> Learned:
    """With bounds that hold all but the wild ones of these contexts too."""
    bounds = wild.bounds_of(contexts, learned.layout.own)
    return dataclasses.replace(learned, bounds=wild.widest(learned.bounds, bounds))
