"""How often "auto" refines on the atlas's problems, and its log evidence beside SMC's."""

from typing import Any

import pp_dts as dts
from validation import record, spread
from validation.atlas import CELLS, problem

SMC = dts.Smc(particles=512)


def one_cell(number: int) -> list[dict[str, Any]]:
    """A row for each problem of a cell."""
    rows = []
    for seed in range(CELLS[number].problems):
        model, history = problem(CELLS[number], seed)
        auto, truth = dts.fit(model, history, "auto", seed), dts.fit(model, history, SMC, seed)
        assert auto.log_evidence is not None
        flags = {"refined": auto.method.refine, "warned": not auto.converged}
        errors = {"error": abs(auto.log_evidence - truth.log_evidence), "se": truth.log_evidence_se}
        rows.append(flags | errors | {"reference": truth.converged})
    return rows


if __name__ == "__main__":
    found = spread(one_cell, [(number,) for number in range(len(CELLS))])
    summary = found.groupby(["reference", "refined", "warned"], as_index=False).agg(
        problems=("error", "size"),
        evidence_error=("error", "median"),
        worst_evidence_error=("error", "max"),
        worst_smc_se=("se", "max"),
    )
    record("false_alarms", summary)
