"""An agent as a file: its model, its method and every array of its belief."""

import dataclasses
import os
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from pp_dts.files import checkpoints
from pp_dts.inference.method import Method
from pp_dts.inference.online import Belief, Learner
from pp_dts.model import storage
from pp_dts.model.model import Model
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.tracing import key_from


class Snapshot(NamedTuple):
    """Everything that an agent is."""

    model: Model
    learner: Learner
    belief: Belief
    seed: int
    turns: int  # choices made, which number the random keys
    room: int  # observations that the belief's arrays can take


def save(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Write the file. The names of the arrays are part of its format."""
    model, learner, belief, seed, turns, room = snapshot
    description, arrays = storage.describe_model(model)
    description |= {
        "method": dataclasses.asdict(learner.method),
        "seed": seed,
        "turns": turns,
        "room": room,
    }
    learned = {"belief": belief, "matched": learner.matched, "start": learner.start}
    arrays |= {
        _name(place): np.asarray(array) for place, array in jax.tree.leaves_with_path(learned)
    }
    checkpoints.write(path, "agent", description, arrays)


def load(path: str | os.PathLike[str], links: Any, reward: RewardFamily | None) -> Snapshot:
    """Read the file, with the user's own links and reward family if it names any."""
    description, arrays = checkpoints.read(path, "agent")
    model = storage.restore_model(description, arrays, links, reward)
    learner = Learner(model.prior, model.reward, Method(**description["method"]))
    blank = jax.eval_shape(lambda key: learner.init(key, 1, 1), key_from(0))
    learned = {"belief": blank, "matched": learner.matched, "start": learner.start}
    learned = jax.tree.map_with_path(lambda place, _: arrays[_name(place)], learned)
    # The matched chain comes from seeded draws, which another release may make differently.
    learner = eqx.tree_at(
        lambda x: (x.matched, x.start), learner, (learned["matched"], learned["start"])
    )
    return Snapshot(
        model, learner, learned["belief"], *(description[k] for k in ("seed", "turns", "room"))
    )


def _name(place: Any) -> str:
    return jax.tree_util.keystr(place, simple=True, separator=".")
