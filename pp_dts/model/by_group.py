"""A posterior of several groups, which are independent and so each have their own."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.actions import Actions
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.draws import DIMS, FEWER_ACTIONS, chosen, dataset
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations, take
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model, one_group
from pp_dts.progress import ticker

if TYPE_CHECKING:
    import xarray as xr

UNTRIED = -1  # stands for every group that has no data
LEAST_IS_WORST = "ess_bulk", "ess_tail", "particle_ess"


def fit_each(
    model: Model, data: Observations, fit: Callable[[Model, Observations, int], Any], seed: int
) -> dict[int, Any]:
    """`fit`, with a seed of its own, for each group that has data and once for all the others."""
    groups = model.grouping
    tick = ticker()
    parts = {}
    rows = dict(rows_by(groups.of_action[data.actions]))
    for group, own in ({UNTRIED: np.zeros(0, int)} | rows).items():
        part = take(data, own)._replace(actions=groups.places[data.actions[own]])
        parts[group] = fit(part_of(model, group), part, seed_of(seed, group))
        tick(f"Group {len(parts) - 1} of {len(rows)}")
    return parts


def part_of(model: Model, group: int) -> Model:
    """The model of one group. That of the `UNTRIED` is as large as any."""
    sizes = model.grouping.sizes
    return one_group(model, int(sizes.max() if group == UNTRIED else sizes[group]))


def seed_of(seed: int, group: int) -> int:
    """A seed for one group, so that the groups' draws are independent."""
    return (seed + (group + 2) * 0x9E3779B97F4A7C15) % 2**63  # steps of the golden ratio


class OneGroup:
    """What a `Posterior` and a `Reference` have in common."""

    model: Model

    def group(self, label: Any) -> Any:
        """One group's own posterior. Among several groups, its actions are numbered from 0."""
        labels = self.model.grouping.labels
        number = Actions(labels).find(label, "group")
        if number < 0:
            raise InputError(f"There is no group {label!r}: the model has {Actions(labels)!r}.")
        return self._part(number)

    def _part(self, group: int) -> Any:
        return self


class ByGroup(OneGroup):
    """The same, for several groups."""

    def __init__(self, model: Model, parts: dict[int, Any]) -> None:
        """`parts` are from `fit_each`."""
        self.model = model
        self._parts = parts
        self.monte_carlo = any(part.monte_carlo for part in parts.values())
        found: dict[str, list[float]] = {}
        for part in parts.values():
            for name, value in part.diagnostics.items():
                found.setdefault(name, []).append(value)
        self.diagnostics = {
            name: (min if name in LEAST_IS_WORST else max)(values) for name, values in found.items()
        }

    def _part(self, group: int) -> Any:
        part = self._parts.get(group)
        if part is None:
            part = copy.copy(self._parts[UNTRIED])
            part.model = part_of(self.model, group)
        return part

    def mean(self, actions: Any = None) -> Float[np.ndarray, "K d"]:
        """E[θ_i | history], (K, d), for all actions or for the labels in `actions`."""
        positions = chosen(self.model, actions)
        means = np.empty((len(positions), self.model.prior.dim))
        for part, at, places in self._split(positions):
            means[at] = part.mean(places)
        return means

    def covariance(self, actions: Any = None) -> Float[np.ndarray, "K d d"]:
        """Cov[θ_i | history], (K, d, d)."""
        positions = chosen(self.model, actions)
        dim = self.model.prior.dim
        check_memory(len(positions) * dim**2, "The covariances", FEWER_ACTIONS)
        covariances = np.empty((len(positions), dim, dim))
        for part, at, places in self._split(positions):
            covariances[at] = part.covariance(places)
        return covariances

    def _split(
        self, positions: Int[Array, "K"]
    ) -> Iterator[tuple[Any, Int[Array, "_"], Int[Array, "_"]]]:
        """Each part, where its actions stand among `positions`, and their places within it."""
        groups = self.model.grouping
        own = groups.of_action[positions]
        for group, at in rows_by(np.where(np.isin(own, list(self._parts)), own, UNTRIED)):
            yield self._parts[group], at, groups.places[positions[at]]

    def _joined(
        self,
        shape: tuple[int, int],
        seed: int,
        positions: Int[Array, "K"],
        draw: Callable[[Any, Int[Array, "_"], int], "xr.Dataset"],
    ) -> "xr.Dataset":
        """Joint draws, so many chains of so many, from `draw(part, places, seed)` for each group.

        The untried groups have one part, whose particles would keep them in step unless shuffled.
        """
        prior = self.model.prior
        groups = self.model.grouping
        members = dict(rows_by(groups.of_action[positions]))
        seed = whole_number(seed, "seed", 0)
        size = math.prod(shape) * (len(positions) + len(members) * (prior.levels + 1)) * prior.dim
        check_memory(size, f"{math.prod(shape)} draws", f"{FEWER_ACTIONS}, take fewer draws")
        theta, centre = (np.empty((*shape, len(each), prior.dim)) for each in (positions, members))
        psi = np.empty((*shape, len(members), prior.levels, prior.dim))
        tick = ticker()
        for column, (group, at) in enumerate(members.items()):
            part = self._parts.get(group, self._parts[UNTRIED])
            own = seed_of(seed, group)
            drawn = draw(part, groups.places[positions[at]], own)
            shuffled = np.random.default_rng(own).permutation(shape[1])
            order = slice(None) if group in self._parts else shuffled
            arrays = (drawn[name].to_numpy()[:, order] for name in DIMS)
            theta[:, :, at], centre[:, :, column], psi[:, :, column] = arrays
            tick(f"Drawing group {column + 1} of {len(members)}")
        return dataset(self.model, theta, centre, psi, positions)

    def _named(self, said: Callable[[Any], list[str]]) -> list[str]:
        """What is `said` of the first group that has anything, with how many others have."""
        found = {group: words for group, part in self._parts.items() if (words := said(part))}
        if not found:
            return []
        group, words = next(iter(found.items()))
        others = len(found) - 1
        name = in_group(self.model, group) + f", as in {others} more" * bool(others)
        return [f"{name}: {each}" for each in words]


def in_group(model: Model, group: int) -> str:
    """Words that say which group is meant."""
    if group == UNTRIED:
        return "In the groups that have no data"
    return f"In the group {model.grouping.labels[group : group + 1].tolist()[0]!r}"
