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
INTERVAL = 5.0  # seconds between lines, which go to the logger "pp_dts"


def ticker(interval: float | None = None) -> Report:
    """Call the result often with the state of the work, and now and then it logs that."""
    started, last = time.monotonic(), 0.0

    def tick(state: str) -> None:
        nonlocal last
        now = time.monotonic()
        last = last or now  # compiling alone makes no run long
        if now - last >= (INTERVAL if interval is None else interval):
            last, line = now, f"{state} ({now - started:.0f} s)"
            logging.getLogger("pp_dts").warning(line)  # the least level shown by default

    return tick


def run_all(work: Callable[[int, Report], T], count: int, name: str) -> list[T]:
    """`work(index, report)` for each index. An interrupt or error stops all at a report."""
    tick, stopped = ticker(), threading.Event()

    @float64
    def one(index: int) -> T:
        def report(state: str) -> None:
            if stopped.is_set():
                raise CancelledError
            tick(f"{name} {index + 1} of {count}, {state}")

        return work(index, report)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        try:
            return list(threads.map(one, range(count)))
        finally:
            stopped.set()
