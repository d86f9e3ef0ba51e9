"""The tables and the pictures of docs/results/samplers.md."""

from pandas import DataFrame

from pp_dts.report import bench
from pp_dts.report.style import as_file, colour, grid
from validation import FIGURES
from validation.cells import by, number, numbers, of, picture_of, tally, wide, with_error


@of("suite")
def suite(found: DataFrame) -> DataFrame:
    columns = {
        "Verdicts": ("verdict", tally),
        "Distance": ("distance", lambda values: number(values.median())),
        "ms": ("cpu_seconds", lambda values: number(1000 * values.median())),
    }
    return by(found, {"method": "Sampler"}, columns)


@picture_of("suite")
def verdicts_and_regret(found: DataFrame) -> None:
    """Two of the pictures of `Benchmark.plot`."""
    figures = {"suite": bench.verdicts(found), "suite-regret": bench.regret(found, 0.1)}
    for name, figure in figures.items():
        (FIGURES / f"{name}.png").write_bytes(as_file(figure, "png", 90))


@of("planted")
def planted(found: DataFrame) -> DataFrame:
    own = (found["part"] == "psi_" + found["level"].astype(str)) & (found["verdict"] == "differs")
    fault = found["fault"].str.replace("_", " ").where(found["level"] > 0, "six others")
    columns = {
        "Verdicts": ("verdict", tally),
        "Blamed rightly": ("own", lambda values: str(values.sum() or "")),
    }
    found = found.assign(fault=fault, own=own).sort_values("level", ascending=False, kind="stable")
    return by(found, {"fault": "Fault"}, columns)


@of("power")
def power(found: DataFrame) -> DataFrame:
    kind = found["sampler"].where(found["sampler"].isin(["correct", "sticky"]), "faulty")
    counted = ["agrees", "inconclusive", "differs", "calibration failed"]
    sums = found[counted].groupby(kind.rename("Sampler"), sort=False).sum(min_count=1)
    return sums.map("{:.0f}".format, "ignore").rename(columns=str.capitalize).reset_index()


@of("many_modes")
def many_modes(found: DataFrame) -> DataFrame:
    cells = with_error(found["distance"], found["distance_se"], 2)
    cells += (" (" + numbers(found["seconds"]) + ")").where(found["seconds"].notna(), "")
    return wide(found["method"], "d = " + found["dim"].astype(str), cells, "Sampler")


@picture_of("many_modes")
def distance_against_time(found: DataFrame) -> None:
    """A panel for each d. What takes no time is a line."""
    figure, axes = grid(1, found["dim"].nunique(), 4.8, 4.0)
    for ax, (dim, part) in zip(axes[0], found.groupby("dim"), strict=True):
        for row in part.dropna(subset="seconds").itertuples():
            style = {"fmt": "x" if row.method == "fast" else "o", "color": colour(row.method)}
            ax.errorbar(row.seconds, row.distance, row.distance_se, label=row.method, **style)
        for row, line in zip(part[part["seconds"].isna()].itertuples(), ("--", ":"), strict=True):
            ax.axhline(row.distance, color=colour("prior"), linestyle=line, label=row.method)
        ax.set(xscale="log", yscale="log", title=f"d = {dim}", xlim=(0.1, 100), ylim=(0.015, 15))
        ax.set(xlabel="processor seconds", ylabel="sliced Wasserstein distance (± 1 s.e.)")
    named = axes[0, 0].get_legend_handles_labels()
    figure.legend(*named, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(FIGURES / "many-modes.png", dpi=90)
