"""Independent chains or runs on all cores, with a line now and then if they take long."""

import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from pp_dts.model.tracing import float64

T = TypeVar("T")
Report = Callable[[str], None]
INTERVAL = 20.0  # seconds between lines, which go to the logger "pp_dts"


def run_all(work: Callable[[int, Report], T], count: int, name: str) -> list[T]:
    """`work(index, report)` for each index. An interrupt or error stops all at a report."""
    started, last = time.monotonic(), 0.0
    stopped = threading.Event()

    @float64
    def one(index: int) -> T:
        def report(state: str) -> None:
            nonlocal last
            if stopped.is_set():
                raise CancelledError
            now = time.monotonic()
            last = last or now  # compiling alone makes no run long
            if now - last >= INTERVAL:
                last = now
                line = f"{name} {index + 1} of {count}, {state} ({now - started:.0f} s)"
                logging.getLogger("pp_dts").warning(line)  # the least level shown by default

        return work(index, report)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        try:
            return list(threads.map(one, range(count)))
        finally:
            stopped.set()
