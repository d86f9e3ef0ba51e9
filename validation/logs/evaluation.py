"""How often `evaluate` gives a wrong verdict, and its 95% intervals cover, on simulated logs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import pp_dts as dts
from tests.cases.trials import KINDS, OTHERS, read, trial_of
from validation import record, spread

LOGS = 500


def coverage(name: str, logs: int = LOGS) -> list[dict[str, Any]]:
    """A row for each estimator. The one that decides also has the shares of the verdicts."""
    results, truths = [], []
    with warnings.catch_warnings(action="ignore", category=dts.AccuracyWarning):
        for seed in range(logs):
            trial = trial_of(name, seed)
            results.append(
                dts.evaluate(trial.policy, read(trial.frame), seed, **trial.options or {})
            )
            truths.append((trial.value, trial.logged))

    # The truth is over all the logs' rounds, except that an adaptive logger has its own in each.
    values, logged = np.transpose(truths)
    adaptive = name in KINDS and KINDS[name].adaptive
    value, gain = values.mean(), (values - logged if adaptive else np.mean(values - logged))
    right = np.select([gain > 0, gain < 0], ["better", "worse"], "")
    verdicts, said = np.array([r.verdict for r in results]), [" ".join(r.doubts) for r in results]

    rows = []
    for estimator in ["replay"] if results[0].replayed else ["ips", "snips", "dr"]:
        table = pd.DataFrame([result.table.loc[estimator] for result in results])
        gains = pd.DataFrame([result.gain.loc[estimator] for result in results])
        rows.append(
            {
                "scenario": name,
                "estimator": estimator,
                "true_gain": np.mean(gain),
                "coverage": ((table.low <= value) & (value <= table.high)).mean(),
                "gain_coverage": ((gains.low <= gain) & (gain <= gains.high)).mean(),
                "gain_width": (gains.high - gains.low).median(),
                "rmse": np.sqrt(((table.value - value) ** 2).mean()),
            }
        )
    rows[-1] |= {
        "right_verdicts": np.mean(verdicts == right),
        "wrong_verdicts": np.mean((verdicts != right) & (verdicts != "cannot tell")),
        "doubts": np.mean([bool(doubt) for doubt in said]),
        "false_alarms": np.mean(["propensities are wrong" in doubt for doubt in said]),
    }
    return rows


if __name__ == "__main__":
    record("evaluation", spread(coverage, [(name,) for name in [*KINDS, *OTHERS]]))
