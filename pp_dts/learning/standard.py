"""Standard coordinates, in which a weak prior means the same whatever the columns' units.

A numeric column is centred and divided by its standard deviation, or by its range if it has only
two values. Every level of a categorical column has a coordinate, the first too, so that all are
alike. An interaction is the product of its columns' coordinates. The model keeps the user's own
features: these coordinates only give its covariances their roots.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import pandas as pd

from pp_dts.inference.normal import Normal
from pp_dts.learning.hyperprior import SHARED, SHARED_INTERCEPT, WeakPrior
from pp_dts.model.axes import Array, Bool, Float, Int, Resized, Shaped
from pp_dts.model.covariances import lower_root
from pp_dts.model.learned import Learned
from pp_dts.model.links import Affine
from pp_dts.model.prior import DiffusionPrior, replaced, with_roots
from pp_dts.tables.schema import Schema
from pp_dts.tables.variables import Variable


class Coordinates(NamedTuple):
    """θ = basis @ φ. If they are `centred`, the first of φ is the score at the mean context."""

    names: list[str]
    basis: Float[Array, "d q"]
    centred: bool
    size: float  # the mean square of a context in the others, and at least 1

    def weak_prior(self) -> WeakPrior:
        """The prior of a Σ_1 in these coordinates."""
        return WeakPrior(len(self.names), self.centred, self.size)


class Term(NamedTuple):
    """One column's coordinates, as affine functions of its features."""

    names: list[str]
    matrix: Float[Array, "_ q"]  # the constants, and then a row for each feature
    size: float


def plain_layout(dim: int) -> Schema:
    """That of an array, in which every feature is a numeric column."""
    return Schema(False, tuple(Variable(str(place)) for place in range(dim)))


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


def unlearned(
    layout: Schema,
    constant: Float[Array, "d"],
    found: Float[Array, "3 d"],
    varies: Bool[Array, "d"],
) -> Learned:
    """From the features' `moments`, with the Σ_1 that its prior expects."""
    means, sds, scales = found
    learned = Learned(layout, constant, means, sds, scales, varies, np.zeros((0, 0)))
    return dataclasses.replace(learned, root=coordinates(learned, varies).weak_prior().typical)


def coordinates(learned: Learned, chosen: Bool[Array, "d"]) -> Coordinates:
    """Those of the `chosen` features. They are centred only if the intercept is among them."""
    layout = learned.layout
    constant = learned.constant
    dim = len(chosen)
    centred = bool(constant.any() and chosen[constant != 0].all())
    names = ["intercept"] * centred
    blocks = [constant[:, None][:, :centred]]
    terms = [_term(learned, column, chosen, centred) for column in range(len(layout.places))]
    size = sum(term.size for term in terms)
    for term, places in zip(terms, layout.places, strict=True):
        names += term.names
        blocks.append(np.column_stack([constant, np.eye(dim)[:, places]]) @ term.matrix)

    first = dim - len(layout.factors)  # of an interaction's products
    for own, item in layout.interactions if chosen[first:].all() else ():
        other = len(layout.columns) + item
        left = terms[own]
        right = terms[other]
        products = _products(constant, layout.places[own], layout.places[other], first)
        blocks.append((left.matrix.T @ products @ right.matrix).reshape(dim, -1))
        names += [f"{one}:{two}" for one in left.names for two in right.names]
        size += left.size * right.size
        first += len(layout.places[own]) * len(layout.places[other])
    return Coordinates(names, np.hstack(blocks), centred, max(size, 1.0))


def _products(
    constant: Float[Array, "d"], left: range, right: range, first: int
) -> Float[Array, "d left right"]:
    """Which θ scores each product of (1, the `left` features) and (1, the `right` features).

    The products of two features are features themselves, from the place `first` on.
    """
    thetas = np.zeros((len(constant), 1 + len(left), 1 + len(right)))
    count = len(left) * len(right)
    thetas[:, 0, 0] = constant
    thetas[left, 1:, 0] = np.eye(len(left))
    thetas[right, 0, 1:] = np.eye(len(right))
    thetas[first : first + count, 1:, 1:] = np.eye(count).reshape(count, len(left), len(right))
    return thetas


def _term(learned: Learned, column: int, chosen: Bool[Array, "d"], centred: bool) -> Term:
    layout = learned.layout
    variable = (layout.columns + layout.item_columns)[column]
    places = layout.places[column]
    if variable.levels is None:
        mean, sd, scale = (each[places[0]] for each in (learned.means, learned.sds, learned.scales))
        if not centred:
            mean, sd, scale = 0.0, np.hypot(mean, sd), np.hypot(mean, scale)
        if not (scale and chosen[places[0]]):
            return Term([], np.zeros((2, 0)), 0.0)
        return Term([variable.name], np.array([[-mean], [1.0]]) / scale, (sd / scale) ** 2)

    # A first level that has no feature is 1 less all the others.
    indicators = np.eye(1 + len(places))
    indicators[1:, 0] = -1.0
    kept = (
        np.append(
            variable.dropped and centred and len(places) and chosen[places].all(), chosen[places]
        )
        > 0
    )
    names = np.array([f"{variable.name}[{variable.levels[0]}]", *variable.features], object)
    return Term(list(names[kept]), indicators[:, kept], float(kept.any()))


def shared_prior(learned: Learned) -> Normal:
    """The centre's prior. Its root has a column for each standard coordinate."""
    _, basis, centred, size = coordinates(learned, np.ones(len(learned.varies), bool))
    sds = np.where(np.arange(basis.shape[1]) < centred, SHARED_INTERCEPT, SHARED / size**0.5)
    return Normal(learned.offset * learned.constant, learned.unit * sds * basis)


def prior_of(learned: Learned, schema: Schema | None) -> DiffusionPrior:
    """The prior that `learned` now stands for."""
    own = learned.unit * coordinates(learned, learned.varies).basis @ learned.root
    return two_levels(own, shared_prior(learned), schema, learned)


def two_levels(
    own: Float[Array, "d _"], centre: Normal, schema: Schema | None, learned: Learned
) -> DiffusionPrior:
    """The prior with this root of Σ_1, and this prior of the centre."""
    roots = np.array([lower_root(own), lower_root(centre.root)])
    prior = DiffusionPrior([Affine(np.eye(len(own)), centre.mean)], list(roots @ roots.mT))
    return replaced(with_roots(prior, roots), schema=schema, learned=learned)


def unscaled(learned: Learned) -> Int[Array, "places"]:
    """The places of the numeric columns that have not varied yet, and so have no coordinate."""
    layout = learned.layout
    columns = zip(layout.columns + layout.item_columns, layout.places, strict=True)
    places = np.array([at[0] for column, at in columns if column.levels is None], int)
    return places[(learned.scales[places] == 0) & (learned.constant[places] == 0)]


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
    return _carried(learned, dataclasses.replace(learned, sds=sds, scales=all_scales))


def widened(learned: Learned, layout: Schema) -> Resized[Learned]:
    """For a `layout` with more levels. Each varies between actions if its column's others do."""
    old = pd.Index(layout.features).get_indexer(pd.Index(learned.layout.features))
    arrays: dict[str, Shaped[Array, d]] = {}
    for name in ("constant", "means", "sds", "scales", "varies"):
        arrays[name] = np.zeros(len(layout.features), getattr(learned, name).dtype)
        arrays[name][old] = getattr(learned, name)
    for before, now in zip(
        learned.layout.places[: len(layout.columns)], layout.places, strict=False
    ):
        arrays["varies"][now[len(before) :]] = learned.varies[before].all()
    return _carried(learned, dataclasses.replace(learned, layout=layout, **arrays))


def _carried(old: Resized[Learned], new: Learned) -> Learned:
    """`new` with the Σ_1 of `old`, and its prior's in any coordinate that is new."""
    before = coordinates(old, old.varies)
    now = coordinates(new, new.varies)
    if before.names == now.names:
        return new
    root = now.weak_prior().typical
    kept = [now.names.index(name) for name in before.names]
    root[np.ix_(kept, kept)] = old.root
    return dataclasses.replace(new, root=root)
