"""A prior's links as a JSON description and named arrays.

Code is never stored. Of a user's own link, its values at a few points are, so that a different
one is noticed when it is passed again.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float
from pp_dts.model.denoiser import Denoiser, NoiseNetwork
from pp_dts.model.links import Affine, Links, Network, as_link, probe

Description = dict[str, Any]
Arrays = dict[str, np.ndarray]

# The keys, and the classes' field names, are part of the file format.
PARTS: dict[str, Any] = {
    "affine": Affine,
    "network": Network,
    "denoiser": Denoiser,
    "noise_network": NoiseNetwork,
}
PROBES = 64


class _Foreign(Exception):
    """A link holds a user's code."""


def describe_links(
    links: Links, draw: Callable[[], Float[Array, "L m d"]]
) -> tuple[Description, Arrays]:
    """Each link is a tree of known parts, or None for a user's own.

    `draw` gives each level's `PROBES` points, at which a user's own are probed.
    """
    arrays: Arrays = {}
    names: dict[Any, str] = {}

    def describe(part: Any, name: str) -> Any:
        if isinstance(part, np.ndarray | np.number | jax.Array):
            array = np.asarray(part)  # the levels of a diffusion share one network: keep it once
            name = names.setdefault((array.shape, array.dtype, array.tobytes()), name)
            arrays[name] = array
            return name
        kind = next((kind for kind, cls in PARTS.items() if type(part) is cls), None)
        if kind is None:
            raise _Foreign
        fields = [field.name for field in dataclasses.fields(part)]
        return {"kind": kind} | {f: describe(getattr(part, f), f"{name}.{f}") for f in fields}

    parts = []
    for index, link in enumerate(links):
        try:
            parts.append(describe(link, f"links.{index}"))
        except _Foreign:
            parts.append(None)
    if None in parts:
        points = draw()
        values = [probe(links[i], at, f"links[{i}]") for i, at in enumerate(points)]
        arrays |= {"probe.points": points, "probe.values": np.stack(values)}
    return {"links": parts}, arrays


def restore_links(description: Description, arrays: Arrays, links: Any) -> list[Any]:
    """`links` is the list that the prior was built from, needed for functions."""

    def restore(part: Any) -> Any:
        if isinstance(part, str):
            return arrays[part]
        return PARTS[part["kind"]](**{f: restore(p) for f, p in part.items() if f != "kind"})

    levels = len(description["links"])
    links = [None] * levels if links is None else links
    if not hasattr(links, "__len__") or len(links) != levels:
        raise InputError(f"links must list all {levels} entries; None will do for a matrix.")

    def link_at(index: int) -> Any:
        part = description["links"][index]
        given = links[index]
        name = f"links[{index}]"
        if part and given is None:
            return restore(part)
        if given is None:
            raise InputError(
                f"{name} is a function of your own, and code is never saved. Pass links=[...] "
                f"again, with all {levels} entries; None will do for a matrix."
            )
        link = as_link(given, name)
        if part:
            points = np.random.default_rng(0).normal(size=(PROBES, arrays["covariances"].shape[1]))
            saved = probe(restore(part), points, name)
        else:
            points = arrays["probe.points"][index]
            saved = arrays["probe.values"][index]
        if not same_values(probe(link, points, name), saved):
            raise InputError(f"{name} is a different function from the one that was saved.")
        return restore(part) if part else link

    return list(map(link_at, range(levels)))


def same_values(now: Any, saved: Any) -> bool:
    """Whether a function gives what it gave when saved."""
    return bool(np.allclose(now, saved, rtol=1e-7, atol=1e-7 * np.std(np.asarray(saved))))
