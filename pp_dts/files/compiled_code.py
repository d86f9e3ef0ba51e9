"""Compiled code on disk. This is the only call that changes a global JAX setting."""

import os

import jax
from jax.experimental.compilation_cache import compilation_cache

from pp_dts.files.atomic import as_path, make_folder


def cache_compiled_code(folder: str | os.PathLike[str] = "~/.cache/pp-dts") -> None:
    """Keep compiled code in `folder`, so that later processes which call this start sooner.

    This turns on JAX's persistent cache, for all of the process's JAX code. What is in the folder
    gets run, so let no one else write to it. It may be deleted at any time.
    """
    compilation_cache.reset_cache()
    compilation_cache.set_cache_dir(str(make_folder(as_path(folder).expanduser())))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
