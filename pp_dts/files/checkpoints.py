"""Saved objects: one safetensors file, with a JSON description in its header. No pickle.

    format, version   "pp-dts", and `VERSION`
    kind              "prior", "agent" or "reference"
    description       JSON text
    sha256            of the description, and of each array's name, type, shape and bytes

Those are the header's fields. The description and the arrays of each kind are laid out in
`files/priors.py`, `agent/checkpoint.py` and `bench/references.py`. An array that is said to be JSON
holds the bytes of that text. Every earlier version must still open: see `agent/migrations.py`.
"""

import functools
import hashlib
import json
import os
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from pp_dts.errors import InputError
from pp_dts.files.atomic import as_path, replacing

VERSION = 4


class Entries(dict[str, Any]):
    """A file's arrays, or a part of its description."""

    def __init__(self, path: str | os.PathLike[str], entries: dict[str, Any]) -> None:
        super().__init__(entries)
        self._path = path

    def __missing__(self, name: str) -> None:
        raise InputError(f"{self._path} is incomplete: it lacks {name!r}.")


def write(
    path: str | os.PathLike[str],
    kind: str,
    description: dict[str, Any],
    arrays: dict[str, np.ndarray],
) -> None:
    """Write a `kind` of object atomically."""
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    text = json.dumps(description)
    header = {"format": "pp-dts", "version": str(VERSION), "kind": kind, "description": text}
    with replacing(path) as temporary:
        temporary.write_bytes(
            safetensors.numpy.save(arrays, header | {"sha256": _digest(text, arrays)})
        )


def read(path: str | os.PathLike[str], kind: str) -> tuple[Entries, Entries, int]:
    """The description, arrays and version of a `kind` of object, or why the file is not one."""
    if not as_path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safetensors.safe_open(path, "np") as file:
            header = file.metadata() or {}
            _check_header(path, header, kind)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is truncated, or is not a file saved by pp-dts ({error})."
        ) from None
    if _digest(header.get("description", ""), arrays) != header.get("sha256"):
        raise InputError(f"{path} is damaged: its contents do not match their checksum.")
    text = Entries(path, header)["description"]
    description = json.loads(text, object_hook=functools.partial(Entries, path))
    return description, Entries(path, arrays), int(header["version"])


def as_array(value: Any) -> np.ndarray:
    """JSON text as an array, for what may be long: a header cannot pass 100 MB."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_array(array: np.ndarray) -> Any:
    """The value that `as_array` stored."""
    return json.loads(array.tobytes())


def _check_header(path: str | os.PathLike[str], header: dict[str, str], kind: str) -> None:
    if header.get("format") != "pp-dts" or not header.get("version", "").isdecimal():
        raise InputError(f"{path} is a safetensors file, but not one saved by pp-dts.")
    if int(header["version"]) > VERSION:
        raise InputError(
            f"{path} has format version {header['version']}, which is newer than this release "
            f"reads ({VERSION}). Upgrade pp-dts."
        )
    if header.get("kind") != kind:
        raise InputError(f"{path} holds a saved {header.get('kind')}, not a saved {kind}.")


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
