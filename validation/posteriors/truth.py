"""Verdicts on the paper's own problems: three of each setting at its scale, from a uniform log."""

import resource
import time
from typing import Any

import pp_dts as dts
from pp_dts.model.problems import SETTINGS
from validation import record, spread

SEEDS = range(3)
FIGURES = ["method", "ran", "verdict", "centre_error", "tried_error", "spread_ratio", "reason"]


def rows_of(comparison: dts.Comparison) -> list[dict[str, Any]]:
    """Each method's figures, with the reference's."""
    truth, table = comparison.reference, comparison.table
    about = {"reference": truth.method, "converged": truth.converged} | truth.diagnostics
    about |= {"log_evidence": truth.log_evidence, "log_evidence_se": truth.log_evidence_se}
    return table[FIGURES].assign(warned=table["warning"] != "", **about).to_dict("records")


def judge(size: str, setting: str, seed: int) -> list[dict[str, Any]]:
    """One `compare`, with its time and the most memory that its process has yet used."""
    started, used = time.perf_counter(), time.process_time()
    problem = dts.paper_problem(setting, size, seed)
    rows = rows_of(dts.compare(problem.model, problem.history, ["paper", "auto"], seed))
    cost = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - used}
    cost["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return [{"size": size, "setting": setting, "seed": seed} | row | cost for row in rows]


if __name__ == "__main__":
    record("truth", spread(judge, [("large", name, seed) for seed in SEEDS for name in SETTINGS]))
