"""A line now and then from work that takes long."""

import logging
import time
from collections.abc import Callable

Report = Callable[[str], None]
INTERVAL = 5.0  # seconds between lines, which go to the logger "pp_dts"


def ticker(interval: float | None = None) -> Report:
    """Call the result often with the state of the work, and now and then it logs that."""
    started = time.monotonic()
    last = 0.0

    def tick(state: str) -> None:
        nonlocal last
        now = time.monotonic()
        last = last or now  # compiling alone makes no run long
        if now - last >= (INTERVAL if interval is None else interval):
            last = now
            line = f"{state} ({now - started:.0f} s)"
            logging.getLogger("pp_dts").warning(line)  # the least level shown by default

    return tick
