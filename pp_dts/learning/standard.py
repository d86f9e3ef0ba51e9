"""Standard coordinates, in which a weak prior means the same whatever the columns' units.

A numeric column is centred and divided by its standard deviation, or by its range if it has only
two values. The numbers of an embedding share one divisor, since they share a unit. Every level of a
categorical column has a coordinate, the first too, so that all are alike. An interaction is the
product of its columns' coordinates. The model keeps the user's own features: these coordinates only
give its covariances their roots.

A term is the coordinates of the intercept, of one column or of one interaction, and they are
numbered in that order. All the coordinates of a term have one scale.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pp_dts.inference.normal import Normal
from pp_dts.learning.hyperprior import (
    INTERCEPT,
    SHARED,
    SHARED_INTERCEPT,
    SLOPES,
    Nested,
    Scales,
    WeakPrior,
)
from pp_dts.model.axes import Array, Bool, Float, Int, Resized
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
    terms: Int[Array, "q"]  # the number of each one's term

    @property
    def typical(self) -> Float[Array, "q"]:
        """The actions' standard deviations in these, at their prior's mode."""
        return np.where(self.terms == 0, INTERCEPT, SLOPES / self.size**0.5)


class Term(NamedTuple):
    """One column's coordinates, as affine functions of its features."""

    names: list[str]
    matrix: Float[Array, "_ q"]  # the constants, and then a row for each feature
    size: float


def plain_layout(dim: int) -> Schema:
    """That of an array, in which every feature is a numeric column."""
    return Schema(False, tuple(Variable(str(place)) for place in range(dim)))


def unlearned(
    layout: Schema,
    constant: Float[Array, "d"],
    found: Float[Array, "3 d"],
    varies: Bool[Array, "d"],
) -> Learned:
    """From the features' `moments`, with the Σ_1 that its prior expects."""
    means, sds, scales = found
    fields = {"constant": constant, "means": means, "sds": sds, "scales": scales, "varies": varies}
    learned = Learned.unlearned(layout, root=np.zeros((0, 0)), **fields)
    return dataclasses.replace(learned, root=np.diag(coordinates(learned, varies).typical))


def coordinates(learned: Learned, chosen: Bool[Array, "d"]) -> Coordinates:
    """Those of the `chosen` features. They are centred only if the intercept is among them."""
    learned = _with_shared_units(learned)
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
        block = np.outer(constant, term.matrix[0])
        block[places] += term.matrix[1:]
        blocks.append(block)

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
    numbers = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return Coordinates(names, np.hstack(blocks), centred, max(size, 1.0), numbers)


def _with_shared_units(learned: Learned) -> Learned:
    """With one scale for all the numbers of each embedding: the root mean square of theirs."""
    layout = learned.layout
    scales = learned.scales.copy()
    for name in [*layout.encoder.embeddings, *layout.item_encoder.embeddings]:
        own = scales[layout.features_of[name]]
        scales[layout.features_of[name]] = np.sqrt(np.mean(own**2)) * (own > 0)
    return dataclasses.replace(learned, scales=scales)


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


def _all(learned: Learned) -> Coordinates:
    """The coordinates of the shared effects."""
    return coordinates(learned, np.ones(len(learned.varies), bool))


def weak_prior(learned: Learned, correlated: bool) -> WeakPrior:
    """The prior of the scales. The blocks are the rounds' columns, the items', and interactions."""
    layout = learned.layout
    sizes = 1, len(layout.columns), len(layout.item_columns), len(layout.interactions)
    blocks = np.repeat([-1, 0, 1, 2], sizes)
    own = coordinates(learned, learned.varies)
    shared = _all(learned).terms
    return WeakPrior(
        own.typical,
        Nested.of(own.terms, blocks[own.terms]),
        Nested.of(shared - 1, blocks[shared]),  # the shared intercept's prior stays wide
        correlated,
    )


def scales_of(learned: Learned) -> Scales:
    """Its scales, for each coordinate."""
    return Scales(learned.root, learned.shared[_all(learned).terms])


def with_scales(learned: Learned, scales: Scales) -> Learned:
    """The inverse of `scales_of`."""
    shared = learned.shared.copy()
    shared[_all(learned).terms] = scales.shared
    return dataclasses.replace(learned, root=scales.root, shared=shared)


def typical_centre(learned: Learned) -> Normal:
    """The centre's prior at the typical scales. Its root has a column for each coordinate."""
    found = _all(learned)
    sds = np.where(found.terms == 0, SHARED_INTERCEPT, SHARED / found.size**0.5)
    return Normal(learned.offset * learned.constant, learned.unit * sds * found.basis)


def prior_of(learned: Learned, schema: Schema | None) -> DiffusionPrior:
    """The prior that `learned` now stands for."""
    own = learned.unit * coordinates(learned, learned.varies).basis @ learned.root
    mean, root = typical_centre(learned)
    return two_levels(own, Normal(mean, root * scales_of(learned).shared), schema, learned)


def unseen_variance(learned: Learned, contexts: Float[Array, "n d"]) -> Float[Array, "n"]:
    """What levels that have no coordinate add to the variance of each context's score.

    Such a level stands as the average of the m known ones. Its own effect differs from that by
    the variance of its term, and by an m-th as much again for the error of the average.
    """
    layout = learned.layout
    variables = layout.columns + layout.item_columns
    unseen = np.zeros((len(variables), len(contexts)))
    for column, (variable, places) in enumerate(zip(variables, layout.places, strict=True)):
        if variable.levels:
            averaged = (contexts[:, places] % 1).any(1)
            unseen[column] = averaged * (1 + 1 / len(variable.levels))
    if not unseen.any():
        return unseen.sum(0)

    variances = (learned.shared * SHARED) ** 2 / _all(learned).size + _own_sds(learned) ** 2
    alike = _with_shared_units(learned)
    everything = np.ones(len(learned.varies), bool)
    squares = np.zeros_like(unseen)  # of each column's coordinates
    for column, places in enumerate(layout.places):
        matrix = _term(alike, column, everything, bool(learned.constant.any())).matrix
        squares[column] = ((matrix[0] + contexts[:, places] @ matrix[1:]) ** 2).sum(1)
    found = variances[1 : 1 + len(variables)] @ unseen
    for term, (own, item) in enumerate(layout.interactions, 1 + len(variables)):
        pair = [own, len(layout.columns) + item]
        found += variances[term] * ((squares + unseen)[pair].prod(0) - squares[pair].prod(0))
    return learned.unit**2 * found


def _own_sds(learned: Learned) -> Float[Array, "terms"]:
    """The actions' standard deviation in each term, or 0 where they do not differ."""
    terms = coordinates(learned, learned.varies).terms
    squares = np.bincount(terms, (learned.root**2).sum(1), len(learned.shared))
    return np.sqrt(squares / np.bincount(terms, minlength=len(squares)).clip(1))


def two_levels(
    own: Float[Array, "d _"], centre: Normal, schema: Schema | None, learned: Learned
) -> DiffusionPrior:
    """The prior with this root of Σ_1, and this prior of the centre."""
    roots = np.array([lower_root(own), lower_root(centre.root)])
    prior = DiffusionPrior([Affine(np.eye(len(own)), centre.mean)], list(roots @ roots.mT))
    return replaced(with_roots(prior, roots), schema=schema, learned=learned)


def over(learned: Learned, layout: Schema) -> Resized[Learned]:
    """For a `layout` with other levels. A new one varies if its column's others do."""
    old = pd.Index(learned.layout.features).get_indexer(pd.Index(layout.features))
    names = "constant", "means", "sds", "scales"
    arrays: dict[str, Any] = {
        name: np.where(old < 0, 0.0, getattr(learned, name)[old]) for name in names
    }
    varies = learned.varies[old] & (old >= 0)
    for before, now in zip(
        learned.layout.places, layout.places[: len(layout.columns)], strict=False
    ):
        varies[now] |= (old[now] < 0) & learned.varies[before].all()
    arrays["varies"] = varies
    arrays["bounds"] = np.where(old < 0, [[-np.inf], [np.inf]], learned.bounds[:, old])
    return carried(learned, dataclasses.replace(learned, layout=layout, **arrays))


def carried(old: Resized[Learned], new: Learned) -> Learned:
    """`new` with the Σ_1 of `old`, where a new coordinate has its term's scale or a typical one."""
    before = coordinates(old, old.varies)
    now = coordinates(new, new.varies)
    if before.names == now.names:
        return new
    sds = _own_sds(old)[now.terms]
    root = np.diag(np.where(sds > 0, sds, now.typical))
    origins = pd.Index(before.names).get_indexer(pd.Index(now.names))
    kept = origins >= 0
    root[np.ix_(kept, kept)] = lower_root(old.root[origins[kept]])
    return dataclasses.replace(new, root=root)
