"""A reference as a file. It holds no model: a loaded one is proved against the model given.

Its description has only `proved`: whether it passed its proof when saved. It has these arrays, of
which `load_reference` first checks the problem's.

    contexts, actions, rewards, weights   the observations
    sizes                                 K, d and L
    groups                                each action's group
    parts                                 JSON: for each group that has data, its `diagnostics`, its
                                          `faults` and the attributes in `SAVED`
    parts.N.values, .log_density          the `Chains` of entry N: its draws, and their density
    parts.N.tried, .gain, .offset,        its `Completion`: the way from those draws to θ
        .root, .seen
"""

import os
from typing import Any

import numpy as np

from pp_dts.errors import InputError
from pp_dts.files import checkpoints
from pp_dts.model.by_group import UNTRIED, fit_each
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.observing import Data, observe
from pp_dts.model.tracing import float64
from pp_dts.reference.grouped import GroupedReference, Untried
from pp_dts.reference.posterior import Reference, describe, observations_of, restore
from pp_dts.reference.proof import gap_faults


def save_reference(path: str | os.PathLike[str], reference: Reference) -> None:
    """Write the draws of each group that has data. The others' are drawn afresh from the prior."""
    parts = reference.parts if isinstance(reference, GroupedReference) else {0: reference}
    if isinstance(reference, Untried):
        raise InputError("A group with no data holds no draws. Save the whole reference.")
    arrays = _problem(reference.model, observations_of(reference))
    descriptions: list[dict[str, Any]] = []
    for part in (part for group, part in parts.items() if group != UNTRIED):
        description, own = describe(part)
        arrays |= {f"parts.{len(descriptions)}.{name}": array for name, array in own.items()}
        descriptions.append(description)
    arrays["parts"] = checkpoints.as_array(descriptions)
    proved = not gap_faults(reference.diagnostics["program_gap"])
    checkpoints.write(path, "reference", {"proved": proved}, arrays)


@float64
def load_reference(
    path: str | os.PathLike[str], model: Model, history: Data, prove: bool = True
) -> Reference:
    """Read a reference, unless it is of another problem. Only to `prove` it checks the prior."""
    data = observe(model, history)
    description, arrays, _ = checkpoints.read(path, "reference")
    another = f"{path} holds the reference of another model or history"
    for name, array in _problem(model, data).items():
        if not _same(array, arrays[name]):
            raise InputError(f"{another}: the {name} differ.")
    saved = enumerate(checkpoints.from_array(arrays["parts"]))

    def of_group(part: Model, rows: Observations, seed: int) -> Reference:
        if part is not model and not len(rows.actions):
            return Untried(part)
        index, own = next(saved)
        prefix = f"parts.{index}."
        held = {k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)}
        return restore(part, rows, own, checkpoints.Entries(path, held), prove)

    parts = fit_each(model, data, of_group, 0)
    reference = GroupedReference(model, data, parts) if UNTRIED in parts else parts[0]
    if description["proved"] and gap_faults(reference.diagnostics["program_gap"]):
        raise InputError(f"{another}: the prior or the reward family differs.")
    reference.history = history
    return reference


def _problem(model: Model, data: Observations) -> dict[str, Any]:
    """What is checked before the proof, which then checks the prior and the reward family."""
    sizes = np.array([len(model.actions), model.prior.dim, model.prior.levels])
    return {"sizes": sizes, "groups": model.grouping.of_action} | data._asdict()


def _same(ours: np.ndarray, saved: np.ndarray) -> bool:
    """Whether two arrays are equal, but for the rounding of another machine."""
    return ours.shape == saved.shape and np.allclose(ours, saved, rtol=1e-12, atol=0)
