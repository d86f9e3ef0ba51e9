"""Independent chains or runs on all the cores that this process may use."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from pp_dts.model.tracing import float64
from pp_dts.progress import Report, ticker

T = TypeVar("T")


def run_all(work: Callable[[int, Report], T], count: int, name: str) -> list[T]:
    """`work(index, report)` for each index. An interrupt or error stops all at a report."""
    from dask.system import cpu_count  # which heeds affinity and a container's quota

    tick = ticker()
    stopped = threading.Event()

    @float64
    def one(index: int) -> T:
        def report(state: str) -> None:
            if stopped.is_set():
                raise CancelledError
            tick(f"{name} {index + 1} of {count}, {state}")

        return work(index, report)

    with ThreadPoolExecutor(cpu_count()) as threads:
        try:
            return list(threads.map(one, range(count)))
        finally:
            stopped.set()
