"""The panels of `networks` again, against the baselines that the paper cites, which know no prior.

The runs are the same, so the regrets stand beside that study's.
"""

from typing import Any

from pp_dts.jobs.experiments import Panel, play
from pp_dts.model.problems import SIZES
from validation import record, spread

RUNS = 50
POLICIES = {"NL": ("cited_linucb",), "NN": ("cited_glm_ts", "cited_ucb_glm")}


def one_run(size: str, setting: str, run: int) -> list[dict[str, Any]]:
    """Each policy's final regret."""
    panel = Panel(setting, "per-action", POLICIES[setting], **SIZES[size])
    about = {"setting": setting, "actions": panel.actions}
    curves = play(panel, 0, run)
    return [about | {"policy": name, "final": curve[-1]} for name, curve in curves.items()]


if __name__ == "__main__":
    plan = [(size, name, run) for size in SIZES for name in POLICIES for run in range(RUNS)]
    finals = spread(one_run, plan).groupby(["setting", "actions", "policy"], sort=False)["final"]
    summary = finals.agg(runs="size", regret="mean", standard_error="sem", median="median")
    record("baselines", summary.reset_index())
