"""Which check catches each planted fault, and how often a correct sampler is flagged."""

from collections import Counter
from typing import Any

import pp_dts as dts
from tests.cases import faults
from tests.cases.faults import FAULTS, folded, linear
from validation import record, spread

REPEATS = 40  # of a correct sampler, each on a problem of its own
FAULTY_REPEATS = 10


def trial(make: Any, repeats: dict[Any, int], by_calibration: set[Any]) -> list[dict[str, Any]]:
    """Each sampler's verdicts and calibrations, counted over its repeats."""
    tallies: dict[Any, Counter[str]] = {sampler: Counter() for sampler in repeats}
    for seed in range(max(repeats.values())):
        model, history = make(seed)
        due = [sampler for sampler, count in repeats.items() if seed < count]
        for sampler, verdict in zip(
            due, dts.compare(model, history, due, seed).table["verdict"], strict=True
        ):
            tallies[sampler][verdict] += 1
            if sampler in by_calibration:
                method = "auto" if sampler is faults.correct else sampler
                tallies[sampler]["calibration failed"] += not dts.calibrate(
                    model, method, history, seed=seed
                ).passed

    verdicts = ("agrees", "inconclusive", "differs", "no reference")
    return [
        {"problem": make.__name__, "sampler": sampler.__name__, "repeats": repeats[sampler]}
        | {verdict: tally[verdict] for verdict in verdicts}
        | {"calibration failed": tally["calibration failed"] if sampler in by_calibration else None}
        for sampler, tally in tallies.items()
    ]


def one(problem: str) -> list[dict[str, Any]]:
    """The samplers that suit a problem."""
    if problem == "folded":
        both = dict.fromkeys((faults.correct, faults.one_mode), FAULTY_REPEATS)
        return trial(folded, both, set(both))
    sound = dict.fromkeys((faults.correct, faults.sticky), REPEATS)
    return trial(linear, sound | dict.fromkeys(FAULTS, FAULTY_REPEATS), {faults.correct, *FAULTS})


if __name__ == "__main__":
    record("power", spread(one, [("linear",), ("folded",)]))
