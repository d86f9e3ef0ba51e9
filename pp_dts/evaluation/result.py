"""What `evaluate` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, repr=False)
class Evaluation:
    """The result of `evaluate`. A value is a mean reward per round.

    Attributes:
        table: a row for "logged", the logging policy's own value, and for each estimate of the new
            policy's: "ips", "snips", "dr" and, if asked for, "replay". The columns are `value`,
            `value_se` and the 95% interval, `low` to `high`.
        gain: the same for each estimate less the logged value, paired by row or unit.
        verdict: "better", "worse" or "cannot tell", by the interval of the last gain. Any doubt
            makes it "cannot tell".
        ess: the effective sample size: how many of the policy's own rounds the log is worth, if
            those were independent.
        weights: (n,), the policy's probability of each logged action over the logged one.
        replayed: how many rows a run of replay kept on average, or None.
        doubts: each reason, in words, not to trust the estimates.
        design: the logging policy, as far as its propensities show it: "uniform", "fixed",
            "epsilon-greedy" or "unknown". The last two widen the intervals.
        notes: what the intervals allow for beside noise, in words.

    Among K eligible actions, a design is "uniform" if every propensity is 1 / K. It is "fixed" if
    each action has one propensity, overall or in each context, and those sum to 1. It is
    "epsilon-greedy" if each is ε / K or 1 - ε + ε / K, for one ε. The log is blind to an action
    that it never shows. The exception is a large catalogue under the first or the third design,
    where the many actions that are logged only once speak for those that chance left out.

    A few heavy users widen the intervals, and more so if the arms are of unequal size. For a
    sharper answer, split the users evenly, or draw the action anew in each round.
    """

    table: pd.DataFrame
    gain: pd.DataFrame
    verdict: str
    ess: float
    weights: np.ndarray
    replayed: int | None
    doubts: tuple[str, ...]
    design: str
    notes: tuple[str, ...]

    def plot(self, ax: Any = None) -> Any:
        """Each value with its interval, against the logging policy's. Returns the Figure."""
        from pp_dts.report.figures import intervals

        return intervals(self.table, ax)

    def __repr__(self) -> str:
        last = self.gain.iloc[-1]
        kept = "" if self.replayed is None else f" A run of replay kept about {self.replayed:,}."
        summary = (
            f"The log's {len(self.weights):,} rows are worth {self.ess:,.0f}.{kept}\n"
            f"Verdict: {self.verdict}. The gain by {last.name} is {last['value']:.3g}, "
            f"from {last['low']:.3g} to {last['high']:.3g}."
        )
        table = self.table.to_string(float_format="{:.4g}".format, index_names=False)
        return "\n".join([table, summary, *self.notes, *self.doubts])
