"""Priors and models as a JSON description and named arrays.

Code is never stored. Of a user's own link or reward family, its values at a few points are, so
that a different one is noticed when it is passed again.
"""

import dataclasses
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.errors import InputError
from pp_dts.files import checkpoints
from pp_dts.model.denoiser import Denoiser, NoiseNetwork
from pp_dts.model.inputs import instance
from pp_dts.model.links import Affine, Network, as_link, probe
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior, draw_latents
from pp_dts.model.rewards import FAMILIES, RewardFamily, sample_reward
from pp_dts.model.tracing import float64, key_from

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


@float64
def save_prior(path: str | os.PathLike[str], prior: DiffusionPrior, **origin: Any) -> None:
    """Write a prior, with what is known of its `origin`: `features`, `family` and `sigma`."""
    description, arrays = describe_prior(prior)
    checkpoints.write(path, "prior", description | origin, arrays)


@float64
def load_prior(
    path: str | os.PathLike[str], links: Any = None
) -> tuple[DiffusionPrior, Description]:
    """Read a prior, and a description that holds its origin."""
    description, arrays = checkpoints.read(path, "prior")
    return restore_prior(description, arrays, links), description


def describe_prior(prior: DiffusionPrior) -> tuple[Description, Arrays]:
    """Each link is a tree of known parts, or None for a user's own."""
    arrays: Arrays = {"covariances": prior.covariances}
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

    links = []
    for index in range(prior.levels):
        try:
            links.append(describe(prior.links[index], f"links.{index}"))
        except _Foreign:
            links.append(None)
    if None in links:
        points = np.asarray(draw_latents(prior, key_from(0), PROBES)[0]).swapaxes(0, 1)
        values = [probe(prior.links[i], at, f"links[{i}]") for i, at in enumerate(points)]
        arrays |= {"probe.points": points, "probe.values": np.stack(values)}
    return {"links": links}, arrays


def restore_prior(description: Description, arrays: Arrays, links: Any) -> DiffusionPrior:
    """Rebuild a prior. `links` is the list that it was built from, needed for functions."""

    def restore(part: Any) -> Any:
        if isinstance(part, str):
            return arrays[part]
        return PARTS[part["kind"]](**{f: restore(p) for f, p in part.items() if f != "kind"})

    levels = len(description["links"])
    links = [None] * levels if links is None else links
    if not hasattr(links, "__len__") or len(links) != levels:
        raise InputError(f"links must list all {levels} entries; None will do for a matrix.")

    def link_at(index: int) -> Any:
        part, given, name = description["links"][index], links[index], f"links[{index}]"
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
            points, saved = arrays["probe.points"][index], arrays["probe.values"][index]
        if not _same(probe(link, points, name), saved):
            raise InputError(f"{name} is a different function from the one that was saved.")
        return restore(part) if part else link

    return DiffusionPrior(list(map(link_at, range(levels))), list(arrays["covariances"]))


def describe_model(model: Model) -> tuple[Description, Arrays]:
    """The prior, the reward family and the labels."""
    description, arrays = describe_prior(model.prior)
    family = next((name for name, cls in FAMILIES.items() if type(model.reward) is cls), None)
    if family is None:
        scores = jnp.linspace(-3.0, 3.0, PROBES)
        rewards = sample_reward(model.reward, key_from(0), scores)
        table = scores, rewards, model.reward.log_likelihood(scores, rewards)
        arrays["probe.rewards"] = np.array(table)
    settings = {name: float(value) for name, value in vars(model.reward).items()} if family else {}
    counted = model.actions.labels == range(len(model.actions))
    actions = len(model.actions) if counted else list(model.actions)
    return description | {"family": family, "settings": settings, "actions": actions}, arrays


def restore_model(
    description: Description, arrays: Arrays, links: Any, reward: RewardFamily | None
) -> Model:
    """Rebuild a model. `reward` is needed only where the saved family was a user's own."""
    if description["family"]:
        built = FAMILIES[description["family"]](**description["settings"])
        if reward is not None and (type(reward) is not type(built) or vars(reward) != vars(built)):
            raise InputError(f"{reward!r} is a different reward family from the saved {built!r}.")
        reward = built
    elif reward is None:
        raise InputError(
            "The reward family is your own, and code is never saved. Pass reward=... again."
        )
    else:
        instance(reward, "reward", RewardFamily)
        scores, rewards, saved = map(jnp.asarray, arrays["probe.rewards"])
        if not (
            reward.allows(np.asarray(rewards)).all()
            and _same(reward.log_likelihood(scores, rewards), saved)
        ):
            raise InputError(
                f"{reward!r} is a different reward family from the one that was saved."
            )
    return Model(restore_prior(description, arrays, links), reward, description["actions"])


def _same(now: Any, saved: Any) -> bool:
    return bool(np.allclose(now, saved, rtol=1e-7, atol=1e-7 * np.std(np.asarray(saved))))
