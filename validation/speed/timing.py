"""What the benchmarks share. Run them on a quiet machine."""

import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any


def seconds(call: Callable[[], Any]) -> float:
    """The wall time of one call."""
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def quickest(calls: dict[str, Callable[[], Any]], repeats: int = 3) -> dict[str, float]:
    """Each call's least time. They take turns, so that a slow spell falls on all alike."""
    turns = [{name: seconds(call) for name, call in calls.items()} for _ in range(repeats)]
    return {name: min(turn[name] for turn in turns) for name in calls}


def peak_megabytes() -> float:
    """The peak memory so far of this process, or of one that it ran, on Linux."""
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return max(resource.getrusage(one).ru_maxrss for one in whose) / 1000


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()
