"""The result of `benchmark`: its table, its pictures, and the files that they are saved in."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pp_dts.checks.comparison import Comparison
from pp_dts.errors import InputError
from pp_dts.experiments.simulate import Simulation
from pp_dts.files.atomic import as_path, make_folder, write_all
from pp_dts.model.inputs import one_of
from pp_dts.report.tables import as_csv, tally

PICTURES = "verdicts", "cost", "regret"
FORMATS = "pdf", "png"


@dataclass(frozen=True, repr=False)
class Benchmark:
    """The result of `benchmark`.

    Attributes:
        table: a row for each `problem` and `method`, with the columns of `compare`. With `rounds`
            it also has the `regret`, its `regret_se`, and the `uniform_regret` of chance.
        comparisons: each problem's `Comparison`, whose `plot` shows where a sampler went wrong.
        simulations: each problem's `Simulation`, if the samplers played.
    """

    table: pd.DataFrame
    comparisons: dict[str, Comparison]
    simulations: dict[str, Simulation]
    _reasons: dict[str, str]
    _tolerance: float

    @property
    def summary(self) -> pd.DataFrame:
        """For each sampler: how often it got each verdict, and its median distance and seconds."""
        return tally(self.table)

    def plot(self, kind: str = "verdicts") -> Any:
        """One picture of all the samplers. Returns the Figure.

        Args:
            kind: "verdicts", for every sampler on every problem; "cost", for error against time;
                or "regret", for regret against error.
        """
        from pp_dts.report import bench

        one_of(kind, "kind", PICTURES)
        if kind == "verdicts":
            return bench.verdicts(self.table)
        if kind == "cost":
            return bench.cost(self.table, self._tolerance)
        if "regret" not in self.table:
            raise InputError("The samplers did not play. Run benchmark with rounds=100, say.")
        return bench.regret(self.table, self._tolerance)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `report.html`, `benchmark.csv`, `details.csv`, and each picture as PDF and PNG.

        Returns the path of the page, which needs no other file.
        """
        from pp_dts.report.page import render
        from pp_dts.report.style import as_file

        folder = make_folder(as_path(folder).expanduser())
        kinds = [kind for kind in PICTURES if kind != "regret" or "regret" in self.table]
        figures = {kind: self.plot(kind) for kind in kinds}
        details = [
            {"problem": name} | row
            for name, comparison in self.comparisons.items()
            for row in comparison.details.to_dict("records")
        ]
        columns = ["problem", *next(iter(self.comparisons.values())).details]
        files = {
            f"{kind}.{form}": as_file(figure, form)
            for kind, figure in figures.items()
            for form in FORMATS
        }
        files["benchmark.csv"] = as_csv(self.table)
        files["details.csv"] = as_csv(pd.DataFrame(details, columns=columns))
        files["report.html"] = render(
            "benchmark.html",
            table=self.table,
            summary=self.summary,
            figures=figures,
            faults=self._faults(),
            problems=self._about(),
            tolerance=self._tolerance,
        )
        write_all(folder, files)
        return folder / "report.html"

    def __repr__(self) -> str:
        lines = [self.summary.to_string(index=False, float_format="{:.3g}".format)]
        for row in self._first_of("differs", "failed").itertuples():
            lines.append(f"{row.method} first {row.verdict} on {row.problem}: {row.reason}")
        return "\n".join(lines)

    def _first_of(self, *verdicts: str) -> pd.DataFrame:
        """Each sampler's first row with each of these verdicts. In the suite it is the simplest."""
        rows = self.table[self.table["verdict"].isin(verdicts)]
        return rows.drop_duplicates(["method", "verdict"])

    def _faults(self) -> list[tuple[Any, Any]]:
        """For each sampler that differs, its first such row and a picture of what is blamed."""
        rows = self._first_of("differs").itertuples()
        return [(row, self.comparisons[row.problem].plot(methods=[row.method])) for row in rows]

    def _about(self) -> dict[str, tuple[str, str]]:
        """Why each problem is there, and what its truth is."""
        about = {}
        for name, comparison in self.comparisons.items():
            reference = comparison.reference
            own = "the closed form" if hasattr(reference, "method") else "the one that was given"
            about[name] = self._reasons[name], getattr(reference, "why", own)
        return about
