"""A prior as a file of its own, or as part of an agent's.

Its description has these entries.

    links            each link's structure, as in `files/links.py`
    groups           the default of `Model`
    named, learned   whether it has the arrays `schema` and `learned.*`
    features         only from `pp-dts train`, as are a log's `family` and any `sigma`

And it has these arrays.

    covariances      Σ_1 .. Σ_{L+1}
    roots            theirs, which keep digits that a covariance may lose
    links.I.*        the arrays of link I, from 0. One that several links share is kept once
    probe.points     if a link or a predictor is a user's own: some points at each level
    probe.values     each link's values there
    probe.outputs.I  what a user's predictor returns there, within link I
    learned.*        the fields of `Learned`: the standard coordinates, the last scales in them, the
                     bounds of values that are not wild, and the common dispersion. `layout` is JSON
    schema           JSON: the columns' names, their levels, their counts of spare features for
                     later levels, the interactions and the items' labels
    schema.items     the items' features

Format 1 has no schema, and formats 1 and 2 have no `roots`, `groups` or `learned.*`. Format 3 has
only the fields `LEARNED_3`, and `links_to_format_4` converts a trained diffusion's links.
"""

import os
from typing import Any

import numpy as np

from pp_dts.files import checkpoints
from pp_dts.files.links import (
    PROBES,
    Arrays,
    Description,
    describe_links,
    links_to_format_4,
    restore_links,
)
from pp_dts.model.axes import Array, Float
from pp_dts.model.learned import Learned
from pp_dts.model.prior import DiffusionPrior, draw_latents, replaced, with_roots, with_schema
from pp_dts.model.tracing import float64, key_from
from pp_dts.tables.schema import Schema

# The fields of `Learned`, whose names are part of the file format.
LEARNED_3 = "constant", "means", "sds", "scales", "varies", "root", "offset", "unit", "weight"
LEARNED = (*LEARNED_3, "shared", "bounds", "dispersion", "kurtosis")


@float64
def save_prior(path: str | os.PathLike[str], prior: DiffusionPrior, **origin: Any) -> None:
    """Write a prior, with what is known of its `origin`: `features`, `family` and `sigma`."""
    description, arrays = describe_prior(prior)
    checkpoints.write(path, "prior", description | origin, arrays)


@float64
def load_prior(
    path: str | os.PathLike[str], links: Any = None, predictor: Any = None
) -> tuple[DiffusionPrior, Description]:
    """Read a prior, and a description that holds its origin."""
    description, arrays, version = checkpoints.read(path, "prior")
    if version == 1:
        description["named"] = False
    return restore_prior(description, arrays, links, version, predictor), description


def describe_prior(prior: DiffusionPrior) -> tuple[Description, Arrays]:
    """A prior's part of a file."""

    def probe_points() -> Float[Array, "L m d"]:
        psi, _ = draw_latents(prior, key_from(0), PROBES)
        return np.asarray(psi).swapaxes(0, 1)

    description, arrays = describe_links(prior.links, probe_points)
    description |= {"named": prior.schema is not None, "learned": prior.learned is not None}
    description["groups"] = prior.groups
    if prior.learned:
        arrays |= _describe_learned(prior.learned)
    if prior.schema:
        arrays["schema"] = checkpoints.as_array(prior.schema.as_data())
        arrays["schema.items"] = prior.schema.item_rows(prior.schema.labels)
    return description, arrays | {"covariances": prior.covariances, "roots": prior.roots}


def restore_prior(
    description: Description, arrays: Arrays, links: Any, version: int, predictor: Any
) -> DiffusionPrior:
    """The prior that `describe_prior` described. `links` or `predictor` is a user's own code."""
    if version < 4:
        links_to_format_4(description, arrays)
    restored = restore_links(description, arrays, links, predictor)
    prior = DiffusionPrior(restored, list(arrays["covariances"]))
    if version >= 3:
        learned = _restore_learned(arrays, version) if description["learned"] else None
        prior = with_roots(prior, arrays["roots"])
        prior = replaced(prior, learned=learned, groups=description["groups"])
    if not description["named"]:
        return prior
    data = checkpoints.from_array(arrays["schema"])
    return with_schema(prior, Schema.from_data(data, arrays["schema.items"]))


def _describe_learned(learned: Learned) -> Arrays:
    arrays = {name: np.asarray(getattr(learned, name)) for name in LEARNED}
    arrays["layout"] = checkpoints.as_array(learned.layout.as_data() | {"labels": ()})
    return {f"learned.{name}": array for name, array in arrays.items()}


def _restore_learned(arrays: Arrays, version: int) -> Learned:
    layout = Schema.from_data(checkpoints.from_array(arrays["learned.layout"]), np.zeros((0, 0)))
    saved = {name: arrays[f"learned.{name}"] for name in (LEARNED if version > 3 else LEARNED_3)}
    fields = {name: array if array.ndim else array.item() for name, array in saved.items()}
    return Learned.unlearned(layout, **fields)
