"""A model within an agent's file: its prior, its reward family, its labels and its groups.

Code is never stored. Of a user's own family, its values at a few points are, so that a different
one is noticed when it is passed again.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from pp_dts.errors import InputError
from pp_dts.files.checkpoints import as_array, from_array
from pp_dts.files.links import PROBES, Arrays, Description, same_values
from pp_dts.files.priors import describe_prior, restore_prior
from pp_dts.model.inputs import instance
from pp_dts.model.model import Model
from pp_dts.model.rewards import FAMILIES, RewardFamily, sample_reward
from pp_dts.model.tracing import key_from


def describe(model: Model) -> tuple[Description, Arrays]:
    """A model's part of an agent's file."""
    description, arrays = describe_prior(model.prior)
    family = next((name for name, cls in FAMILIES.items() if type(model.reward) is cls), None)
    if family is None:
        scores = jnp.linspace(-3.0, 3.0, PROBES)
        rewards = sample_reward(model.reward, key_from(0), scores)
        table = scores, rewards, model.reward.log_likelihood(scores, rewards)
        arrays["probe.rewards"] = np.array(table)
        description["own_probes"] = True
    settings = {name: float(value) for name, value in vars(model.reward).items()} if family else {}
    counted = model.actions.labels == range(len(model.actions))
    arrays["labels"] = as_array(len(model.actions) if counted else list(model.actions.labels))
    arrays["groups"] = as_array(model.groups)
    arrays["dispersions"] = model.dispersion
    return description | {"family": family, "settings": settings}, arrays


def restore(
    description: Description,
    arrays: Arrays,
    links: Any,
    reward: RewardFamily | None,
    version: int,
    predictor: Any,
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
        # Files without "own_probes" may hold the values of a parent's log-likelihood.
        authors = type(reward).__mro__[: 1 if "own_probes" in description else None]
        probed = (each.log_likelihood for each in authors if issubclass(each, RewardFamily))
        if not (
            reward.allows(np.asarray(rewards)).all()
            and any(same_values(own(reward, scores, rewards), saved) for own in probed)
        ):
            raise InputError(
                f"{reward!r} is a different reward family from the one that was saved."
            )
    labels = from_array(arrays["labels"])
    groups = from_array(arrays["groups"]) if version >= 3 else "all"
    dispersions = arrays["dispersions"] if version >= 4 else 1.0
    prior = restore_prior(description, arrays, links, version, predictor)
    return Model(prior, reward, labels, groups, dispersions)
