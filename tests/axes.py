"""Hold the package to the axes in its annotations, which `pp_dts/model/axes.py` explains.

jaxtyping judges each array. Its own import hook is not used, since that would check every call,
leave the fields of named tuples alone, and refuse "d+1" until another argument had given d.
"""

import ast
import collections
import functools
import importlib.machinery
import inspect
import itertools
import re
import sys
import types
from collections.abc import Iterator
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
from jaxtyping import AbstractArray, TypeCheckError, jaxtyped

PACKAGES = (
    "pp_dts.model.",
    "pp_dts.montecarlo.",
    "pp_dts.inference.",
    "pp_dts.reference.",
    "pp_dts.refinement.",
    "pp_dts.files.",
    "pp_dts.learning.",
    "pp_dts.agent.",
)
FIRST, THEN_EVERY = 20, 199  # of a function's calls in one test, those that are checked
ITEMS = 4  # that are checked of a list or a dictionary
calls = collections.Counter()


def install():
    """Decorate each function of `PACKAGES` with `checked`, as its module is imported."""
    assert not any(name.startswith(PACKAGES) for name in sys.modules), "imported too soon"
    sys.meta_path.insert(0, _Hook)


class _Hook(importlib.machinery.SourceFileLoader):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if not name.startswith(PACKAGES):
            return None
        if spec := importlib.machinery.PathFinder.find_spec(name, path):
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module):
        tree = ast.parse(self.get_data(self.path))
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):  # innermost, so that it is inside any `jit`
                name = ast.Name("_axes_checked", ast.Load())
                node.decorator_list.append(ast.copy_location(name, node))
        module._axes_checked = checked
        exec(compile(tree, self.path, "exec"), vars(module))


def checked(function):
    """`function`, but with its arguments and its result held to their annotations."""
    hints = {name: hint for name, hint in function.__annotations__.items() if _has_axes(hint)}
    if not hints:
        return function
    signature, name = inspect.signature(function), function.__qualname__
    place, result_hint = (function.__module__, name), hints.pop("return", None)

    @functools.wraps(function)
    def wrapped(*args, **kwargs):
        calls[place] = count = calls[place] + 1
        if count > FIRST and count % THEN_EVERY:
            return function(*args, **kwargs)

        sizes = {}
        with jaxtyped("context"):
            for key, value in signature.bind(*args, **kwargs).arguments.items():
                if key == "self":
                    _check_fields(value, sizes, f"{name}: self")
                elif key in hints:
                    many = signature.parameters[key].kind is inspect.Parameter.VAR_POSITIONAL
                    _check(value, list[hints[key]] if many else hints[key], sizes, f"{name}: {key}")
            result = function(*args, **kwargs)
            if get_origin(result_hint) is Iterator:
                return _each_checked(result, *get_args(result_hint), sizes, f"{name}: an item")
            _check(result, result_hint, sizes, f"{name}: the result")
        return result

    return wrapped


def _each_checked(items, hint, sizes, where):
    for item in items:
        with jaxtyped("context"):
            _check(item, hint, sizes, where)
        yield item


def _is_array(hint):
    return isinstance(hint, type) and issubclass(hint, AbstractArray)


@functools.cache
def _fields(kind):
    """The annotations that have axes, in a class of the package and in its bases."""
    own = [base for base in kind.__mro__ if base.__module__.startswith(PACKAGES)]
    hints = [pair for base in own for pair in inspect.get_annotations(base).items()]
    return {name: hint for name, hint in hints if _has_axes(hint)}


def _has_axes(hint):
    if isinstance(hint, str):  # a class that names itself
        return hint.isidentifier()
    if isinstance(hint, type):
        return _is_array(hint) or bool(_fields(hint))
    return any(map(_has_axes, get_args(hint)))


def _check(value, hint, sizes, where):
    """`sizes` holds d and L, once known. jaxtyping's context holds the other axes."""
    origin, parts = get_origin(hint), get_args(hint)
    if hint == type(value).__name__:
        hint = type(value)
    if not _has_axes(hint):
        return
    if _is_array(hint):
        _check_array(value, hint, sizes, where)
    elif origin is Annotated:  # `Resized`
        _check(value, parts[0], {}, where)
    elif origin in (Union, types.UnionType):
        classes = [
            part for part in parts if isinstance(part, type) and issubclass(type(value), part)
        ]
        _check(value, (classes or parts)[0], sizes, where)
    elif origin is tuple and parts[-1] is not ...:
        if len(value) != len(parts):
            raise TypeCheckError(f"{where} has {len(value)} entries, not {len(parts)}.")
        for index, (item, part) in enumerate(zip(value, parts, strict=True)):
            _check(item, part, sizes, f"{where}[{index}]")
    elif origin and isinstance(value, list | tuple | dict):
        items, part = (value.values(), parts[1]) if origin is dict else (value, parts[0])
        for item in itertools.islice(items, ITEMS):
            _check(item, part, sizes, f"{where}[...]")
    elif isinstance(hint, type) and isinstance(value, hint):
        with jaxtyped("context"):
            _check_fields(value, sizes, where)


def _check_fields(value, sizes, where):
    for name, hint in _fields(type(value)).items():
        if (field := getattr(value, name, None)) is not None:
            _check(field, hint, sizes, f"{where}.{name}")


def _check_array(value, hint, sizes, where):
    value = np.float64(value) if type(value) in (int, float) else value
    shape = getattr(value, "shape", ())
    for place, name, more in _shared(hint.dim_str):
        if -len(shape) <= place < len(shape):
            sizes.setdefault(name, shape[place] - more)
    if not isinstance(value, _with_sizes(hint.dtype, hint.dim_str, **sizes)):
        found = f"{value.dtype}{list(shape)}" if hasattr(value, "dtype") else type(value).__name__
        known = "".join(f", with {name} = {size}" for name, size in sizes.items())
        raise TypeCheckError(f"{where} is {found}, not {hint.__name__}{known}.")


@functools.cache
def _shared(axes):
    """For each axis such as "d" or "L+1": its place, its name and what is added to that."""
    found, start = [], 0
    for place, axis in enumerate(axes.split()):
        if axis.startswith(("*", "#*", "...")):  # the later ones count from the end
            start = -len(axes.split())
        elif match := re.fullmatch(r"([dL])(\+\d)?", axis):
            found.append((start + place, match[1], int(match[2] or 0)))
    return found


@functools.cache
def _with_sizes(dtype, axes, **sizes):
    return dtype[Any, re.sub(r"\b[dL]\b", lambda name: str(sizes.get(name[0], name[0])), axes)]
