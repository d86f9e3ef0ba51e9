"""Which actions share a draw from the chain. Each group is a whole, independent instance of (1)."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.model.actions import Actions, Label, label_array
from pp_dts.model.axes import Array, Int, Shaped

RULES = "all", "each"


class Groups:
    """The groups of a model's actions, numbered in the order in which they first appear.

    Attributes:
        given: "all", "each", or a tuple with each action's group label.
    """

    given: str | tuple[Label, ...]

    def __init__(self, groups: Any, actions: Actions) -> None:
        if isinstance(groups, str) and groups not in RULES:
            raise InputError(
                f"groups must be 'all', 'each' or a label for each action, not {groups!r:.60}."
            )
        self.given = groups if isinstance(groups, str) else labels_of(groups, actions)
        self._actions = actions
        self._hash = hash(self.given)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Groups) and self.given == other.given

    @functools.cached_property
    def labels(self) -> Shaped[Array, "G"]:
        """Each group's label. Under "each" that is its action's."""
        if isinstance(self.given, tuple):
            return label_array(list(dict.fromkeys(self.given)), "groups")
        return self._actions.array() if self.given == "each" else np.array(["all"], object)

    @functools.cached_property
    def several(self) -> bool:
        """Whether there is more than one, so that draws of the latents have an axis for them."""
        return len(self.labels) > 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The axis that the groups add to arrays of the latents: (G,), or none if there is one."""
        return (len(self.labels),) if self.several else ()

    @functools.cached_property
    def of_action(self) -> Int[Array, "actions"]:
        """The number of each action's group."""
        if isinstance(self.given, tuple):
            return pd.factorize(np.array(self.given, object))[0]
        return np.arange(len(self._actions)) * (self.given == "each")

    @functools.cached_property
    def sizes(self) -> Int[Array, "G"]:
        """How many actions each group has."""
        return np.bincount(self.of_action)

    @functools.cached_property
    def places(self) -> Int[Array, "actions"]:
        """Each action's position within its group."""
        return pd.Series(self.of_action).groupby(self.of_action).cumcount().to_numpy()

    def locate(self, positions: Int[Array, "n"]) -> tuple[Int[Array, "n"], Int[Array, "n"]]:
        """The group of each of some actions, and its place there. Under "all" that is free of K."""
        if not self.several:
            return np.zeros(len(positions), int), positions
        return self.of_action[positions], self.places[positions]

    def of(self, positions: Int[Array, "n"]) -> str | list[Label]:
        """The `groups` of a model that has only these actions."""
        given = self.given
        return given if isinstance(given, str) else [given[position] for position in positions]


def labels_of(groups: Any, actions: Actions) -> tuple[Label, ...]:
    """A label for each action: in their order, or by the keys of a mapping or a labelled Series.

    A Series is labelled if its index has a name or holds text, as for an item table.
    """
    index = groups.index if isinstance(groups, pd.Series) else pd.RangeIndex(0)
    keyed = index.name is not None or not pd.api.types.is_numeric_dtype(index)
    reordered = set(index) == set(actions) and list(index) != list(actions)
    if reordered and not (keyed or isinstance(index, pd.RangeIndex)):
        raise InputError(
            "The index of groups may be the actions' labels or old row numbers. Pass "
            "groups.to_dict() for the first, or groups.to_numpy() to go by position."
        )
    keys = list(groups.keys()) if keyed or isinstance(groups, Mapping) else None
    if isinstance(groups, set | frozenset):
        raise InputError("groups must have a label for each action, in their order, not be a set.")
    labels = label_array(list(groups.values()) if isinstance(groups, Mapping) else groups, "groups")
    if len(labels) != len(actions):
        raise InputError(
            f"groups must have a label for each of the {len(actions)} actions, not {len(labels)}."
        )
    return tuple((labels if keys is None else labels[actions.ordering(keys, "groups")]).tolist())


def rows_by(codes: Int[Array, "n"]) -> Iterator[tuple[int, Int[Array, "_"]]]:
    """Each distinct code, in order, with the rows that have it."""
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
