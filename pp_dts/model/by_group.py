"""Groups are independent instances of (1), so a posterior is a loop over theirs."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.actions import Actions
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.draws import FEWER_ACTIONS, chosen, dataset
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations, take
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model, one_group
from pp_dts.progress import ticker

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")
UNTRIED = -1  # among several groups, stands for every one that has no data
LEAST_IS_WORST = "ess_bulk", "ess_tail", "particle_ess"

# One group's draws of θ, the centre and ψ.
JointSample = tuple[
    Float[Array, "*draws K d"], Float[Array, "*draws d"], Float[Array, "*draws L d"]
]


def blank_group(model: Model) -> int:
    """The group that a posterior has even without data: the `UNTRIED`, or else the only one."""
    return UNTRIED if model.grouping.several else 0


def fit_each(
    model: Model, data: Observations, fit: Callable[[Model, Observations, int], T], seed: int
) -> dict[int, T]:
    """`fit`, with a seed of its own, for each group that has data and once for all the others."""
    groups, places = model.grouping.locate(data.actions)
    tick = ticker()
    parts = {}
    rows = {blank_group(model): np.zeros(0, int)} | dict(rows_by(groups))
    for group, own in rows.items():
        part = take(data, own)._replace(actions=places[own])
        parts[group] = fit(part_of(model, group), part, seed_of(seed, group))
        tick(f"Group {len(parts)} of {len(rows)}")
    return parts


def part_of(model: Model, group: int) -> Model:
    """The model of one group. That of the `UNTRIED` is as large as any."""
    if not model.grouping.several:
        return model
    sizes = model.grouping.sizes
    if group == UNTRIED:
        return one_group(model, int(sizes.max()))
    dispersion = model.dispersion
    if dispersion.ndim:
        dispersion = dispersion[model.grouping.of_action == group]
    return one_group(model, int(sizes[group]), dispersion)


def seed_of(seed: int, group: int) -> int:
    """A seed for one group, so that the groups' draws are independent. The first keeps `seed`."""
    return (seed + group * 0x9E3779B97F4A7C15) % 2**63  # steps of the golden ratio


def group_number(model: Model, label: Any) -> int:
    """The number of the group that has this label."""
    labels = Actions(model.grouping.labels)
    number = labels.find(label, "group")
    if number < 0:
        raise InputError(f"There is no group {label!r}: the model has {labels!r}.")
    return number


def in_group(model: Model, group: int, words: str, others: int = 0) -> str:
    """Words about one of several groups, with its name and how many `others` they apply to."""
    if not model.grouping.several:
        return words
    if group == UNTRIED:
        name = "In the groups that have no data"
    else:
        name = f"In the group {model.grouping.labels[group : group + 1].tolist()[0]!r}"
    return name + f", as in {others} more" * bool(others) + f": {words}"


class ByGroup:
    """What a posterior does alike, whatever its groups' own are.

    Attributes:
        parts: from `fit_each`. Each has `mean` and `covariance` of the places of its actions,
            `monte_carlo` and `diagnostics`.
    """

    def __init__(self, model: Model, parts: dict[int, Any]) -> None:
        self.model = model
        self.parts = parts
        self.monte_carlo = any(part.monte_carlo for part in parts.values())
        found: dict[str, list[float]] = {}
        for part in parts.values():
            for name, value in part.diagnostics.items():
                found.setdefault(name, []).append(value)
        self.diagnostics = {
            name: (min if name in LEAST_IS_WORST else max)(values) for name, values in found.items()
        }

    def mean(self, actions: Any = None) -> Float[np.ndarray, "K d"]:
        """E[θ_i | history], (K, d), for all actions or for the labels in `actions`."""
        positions = chosen(self.model, actions)
        means = np.empty((len(positions), self.model.prior.dim))
        for part, at, places in self.split(positions):
            means[at] = part.mean(places)
        return means

    def covariance(self, actions: Any = None) -> Float[np.ndarray, "K d d"]:
        """Cov[θ_i | history], (K, d, d), with the latents integrated out."""
        positions = chosen(self.model, actions)
        dim = self.model.prior.dim
        check_memory(len(positions) * dim**2, "The covariances", FEWER_ACTIONS)
        covariances = np.empty((len(positions), dim, dim))
        for part, at, places in self.split(positions):
            covariances[at] = part.covariance(places)
        return covariances

    def split(
        self, positions: Int[Array, "K"]
    ) -> Iterator[tuple[Any, Int[Array, "_"], Int[Array, "_"]]]:
        """Each part, where its actions stand among `positions`, and their places within it."""
        groups, places = self.model.grouping.locate(positions)
        for group, at in rows_by(np.where(np.isin(groups, list(self.parts)), groups, UNTRIED)):
            yield self.parts[group], at, places[at]

    def _part(self, group: int) -> Any:
        return self.parts[group if group in self.parts else UNTRIED]

    def _joined(
        self,
        shape: tuple[int, int],
        seed: int,
        positions: Int[Array, "K"],
        draw: Callable[[Any, Int[Array, "_"], int], JointSample],
    ) -> "xr.Dataset":
        """Joint draws, so many chains of so many, from `draw(part, places, seed)` of each group."""
        prior = self.model.prior
        groups, places = self.model.grouping.locate(positions)
        members = dict(rows_by(groups))
        if not self.model.grouping.several:  # whose latents are drawn even if no action is
            members.setdefault(0, places)
        seed = whole_number(seed, "seed", 0)
        size = math.prod(shape) * (len(positions) + len(members) * prior.levels) * prior.dim
        check_memory(size, f"{math.prod(shape)} draws", f"{FEWER_ACTIONS}, take fewer draws")
        theta = np.empty((*shape, len(positions), prior.dim))
        centre = np.empty((*shape, len(members), prior.dim))
        psi = np.empty((*shape, len(members), prior.levels, prior.dim))
        tick = ticker()
        for column, (group, at) in enumerate(members.items()):
            drawn = draw(self._part(group), places[at], seed_of(seed, group))
            theta[:, :, at], centre[:, :, column], psi[:, :, column] = drawn
            tick(f"Drawing group {column + 1} of {len(members)}")
        columns = slice(None) if self.model.grouping.several else 0
        return dataset(self.model, theta, centre[:, :, columns], psi[:, :, columns], positions)

    def _named(self, said: Callable[[Any], list[str]]) -> list[str]:
        """What is `said` of the first group that has anything, with how many others have."""
        groups = [group for group, part in self.parts.items() if said(part)]
        if not groups:
            return []
        first = groups[0]
        return [
            in_group(self.model, first, each, len(groups) - 1) for each in said(self._part(first))
        ]
