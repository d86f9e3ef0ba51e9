"""The one rule by which a column is found: by its exact name, or else by its `plain` one."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from pp_dts.errors import InputError


@functools.lru_cache(maxsize=4096)  # a choice from a raw row asks for the same ones each round
def plain(name: str) -> str:
    """A column's name without letter case, spaces and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).casefold()


def match_columns(names: Sequence[str], wanted: Sequence[str], source: str) -> list[int]:
    """The position among `names` of each wanted column, or -1 where there is none."""
    return list(_matched(tuple(names), tuple(wanted), source))


@functools.lru_cache(maxsize=64)  # each round's row has the same columns as the last
def _matched(names: tuple[str, ...], wanted: tuple[str, ...], source: str) -> list[int]:
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        loose.setdefault(plain(name), []).append(position)
    positions: list[int] = []
    for name in wanted:
        found = exact.get(name) or loose.get(plain(name), [])
        if len(found) > 1:
            listed = " and ".join(f"{names[i]!r} (column {i + 1})" for i in found)
            raise InputError(f"{source}: {name!r} could mean {listed}. Give each its own name.")
        if found and found[0] in positions:
            raise InputError(f"{source}: column {name!r} is used twice. Name each column once.")
        positions.append(found[0] if found else -1)
    return positions


def has_columns(table: Any, wanted: Sequence[str], source: str) -> bool:
    """Whether a mapping, Series or DataFrame has all the wanted columns."""
    return -1 not in match_columns(list(map(str, table.keys())), wanted, source)


def column_keys(table: Any, wanted: Sequence[str], source: str) -> list[Any]:
    """The keys under which a mapping, Series or DataFrame holds the wanted columns."""
    keys = list(table.keys())
    positions = match_columns(list(map(str, keys)), wanted, source)
    if -1 in positions:
        raise InputError(
            f"The column {wanted[positions.index(-1)]!r} is missing from {source}, which has "
            f"{keys[:50]} and needs {list(wanted[:50])}. Rename its columns, or give an array "
            "to go by position."
        )
    return [keys[position] for position in positions]
