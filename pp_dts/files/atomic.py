"""Writing a file so that a reader, or a crash, finds either the old one or the whole new one."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from pp_dts.errors import InputError


def as_path(path: object) -> Path:
    """Refuse what cannot name a file."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a string or a Path, not {path!r:.60}.")
    return Path(path)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path beside `path`, and move it into place once it is written.

    A symbolic link stays, and its file is replaced. That keeps its permissions, and its owner and
    group where this process may set them.
    """
    target = Path(os.path.realpath(as_path(path)))
    temporary = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        old = target.stat() if target.is_file() else None
        temporary.touch(0o600 if old else 0o666)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if old:
            for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
                with contextlib.suppress(OSError):
                    os.chown(temporary, *owner)
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def make_folder(path: str | os.PathLike[str]) -> Path:
    """Make an output folder, and find out before any long work whether it can be written."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write to the folder {folder}: permission denied.")
    return folder


def output_folder(out: str | os.PathLike[str], patterns: Iterable[str], *inputs: object) -> Path:
    """The folder `out`, unless files of these names would overwrite one of the `inputs`."""
    folder = make_folder(out)
    given = [Path(file).expanduser() for file in inputs if isinstance(file, str | os.PathLike)]
    for written in (file for pattern in patterns for file in folder.glob(pattern)):
        if any(map(written.samefile, given)):
            raise InputError(f"The results would overwrite {written}; choose another --out.")
    return folder


def write_all(folder: Path, contents: dict[str, bytes]) -> None:
    """Write each of these files into `folder`, atomically."""
    for name, content in contents.items():
        with replacing(folder / name) as file:
            file.write_bytes(content)
