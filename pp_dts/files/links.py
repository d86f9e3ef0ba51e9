"""A prior's links as a JSON description and named arrays.

Code is never stored. Of a user's own link or predictor, its values at a few points are, so that a
different one is noticed when it is passed again.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float
from pp_dts.model.denoiser import Denoiser, Departure, MixturePredictor, TrainedPredictor
from pp_dts.model.host import HostFunction
from pp_dts.model.links import Affine, Links, Network, as_link, probe
from pp_dts.model.predictor import ImportedPredictor

Description = dict[str, Any]
Arrays = dict[str, np.ndarray]

# To build in a link, so that it is saved, make it an `equinox.Module` and list it here.
# The keys, and the classes' field names, are part of the file format.
PARTS: dict[str, Any] = {
    "affine": Affine,
    "network": Network,
    "denoiser": Denoiser,
    "trained_predictor": TrainedPredictor,
    "mixture_predictor": MixturePredictor,
    "departure": Departure,
    "imported_predictor": ImportedPredictor,
}
PROBES = 64
PREDICTOR_TOLERANCE = 1e-4  # a float32 network rounds otherwise on another machine


class _Foreign(Exception):
    """A link holds a user's code."""


def describe_links(
    links: Links, draw: Callable[[], Float[Array, "L m d"]]
) -> tuple[Description, Arrays]:
    """Each link is a tree of known parts, or None for a user's own.

    In a tree, a string names an array, a "setting" holds a plain value, and a "predictor" stands
    for a user's network.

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
        if isinstance(part, str | None):
            return {"kind": "setting", "value": part}
        if name.endswith(".predictor.network") and type(part) is not TrainedPredictor:
            return {"kind": "predictor", "batched": isinstance(part, HostFunction)}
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
    imported = [index for index, part in enumerate(parts) if _needs_predictor(part)]
    if None in parts or imported:
        points = draw()
        values = [probe(links[i], at, f"links[{i}]") for i, at in enumerate(points)]
        arrays |= {"probe.points": points, "probe.values": np.stack(values)}
        arrays |= {f"probe.outputs.{i}": _outputs(links[i], points[i]) for i in imported}
    return {"links": parts}, arrays


def restore_links(
    description: Description, arrays: Arrays, links: Any, predictor: Any
) -> list[Any]:
    """`links` is the list that the prior was built from, needed for functions.

    For the links of an imported diffusion, its `predictor` does as well.
    """
    if predictor is not None and not any(map(_needs_predictor, description["links"])):
        raise InputError(
            "This file has no place for a predictor. Leave it out. If an earlier release saved "
            "an imported diffusion here, import it again as then, and pass links=prior.links."
        )
    on_host = HostFunction(predictor)  # one for all levels, which are then compiled as one

    def restore(part: Any) -> Any:
        if isinstance(part, str):
            return arrays[part]
        if part["kind"] == "setting":
            return part["value"]
        if part["kind"] == "predictor":
            return on_host if part["batched"] else predictor
        return PARTS[part["kind"]](**{f: restore(p) for f, p in part.items() if f != "kind"})

    levels = len(description["links"])
    links = [None] * levels if links is None else links
    if not hasattr(links, "__len__") or len(links) != levels:
        raise InputError(f"links must list all {levels} entries; None will do for a matrix.")

    def link_at(index: int) -> Any:
        part = description["links"][index]
        given = links[index]
        name = f"links[{index}]"
        if _needs_predictor(part):
            if given is None:
                return _with_same_predictor(restore(part), predictor, arrays, index)
            part = None  # the whole link was given, and is checked as any of a user's own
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


def links_to_format_4(description: Description, arrays: Arrays) -> None:
    """Format 3 held a trained network's departure from one Gaussian N(0, C), as a "noise_network".

    Its `linear[step]` was that Gaussian's predictor, √(1 - ᾱ) (ᾱ C + (1 - ᾱ) I)⁻¹.
    """
    arrays["identity"] = np.eye(arrays["covariances"].shape[1])
    for index, link in enumerate(description["links"]):
        if not (link and link["kind"] == "denoiser"):
            continue
        network = link["predictor"]
        linear = arrays[network.pop("linear")]
        alpha_bar = arrays[link["alpha_bar"]]
        gains, axes = np.linalg.eigh(linear[arrays[link["step"]]][None])
        gaussian = {
            "alpha_bars": np.full(len(linear), alpha_bar),
            "log_weights": np.zeros(1),
            "means": np.zeros_like(gains),
            "axes": axes,
            "variances": ((1 - alpha_bar) ** 0.5 / gains - (1 - alpha_bar)) / alpha_bar,
        }
        names = {field: f"links.{index}.predictor.mixture.{field}" for field in gaussian}
        arrays.update({names[field]: array for field, array in gaussian.items()})
        link["predictor"] = {
            "kind": "trained_predictor",
            "mixture": names | {"kind": "mixture_predictor"},
            "departure": network | {"kind": "departure"},
            "basis": "identity",
            "whitener": "identity",
        }


def _needs_predictor(part: Description | None) -> bool:
    """Whether a link's description holds a user's network."""
    return (part or {}).get("predictor", {}).get("network", {}).get("kind") == "predictor"


def _outputs(link: Any, points: Float[Array, "m d"]) -> Float[Array, "m d"]:
    """What the network of an imported link returns. The link itself may clip or dampen that."""
    return np.asarray(link.predictor.outputs((points - link.origin) / link.scale, link.step))


def _with_same_predictor(link: Denoiser, predictor: Any, arrays: Arrays, index: int) -> Denoiser:
    """The link, unless its `predictor` is missing or is not the one that was saved."""
    if predictor is None:
        raise InputError(
            "The prior holds a predictor of your own, and code is never saved. Pass predictor= "
            "again, as you gave it to prior_from_noise_predictor."
        )
    different = "predictor is a different function from the one that was saved"
    try:
        outputs = _outputs(link, arrays["probe.points"][index])
    except Exception as error:
        raise InputError(f"{different}: it raised {type(error).__name__}: {error}") from error
    if not same_values(outputs, arrays[f"probe.outputs.{index}"], PREDICTOR_TOLERANCE):
        raise InputError(f"{different}: it gives other values at step {link.step}.")
    return link


def same_values(now: Any, saved: Any, tolerance: float = 1e-7) -> bool:
    """Whether a function gives what it gave when saved."""
    return bool(np.allclose(now, saved, rtol=tolerance, atol=tolerance * np.std(np.asarray(saved))))
