"""The tables and the picture of docs/results/speed.md."""

from pandas import DataFrame

from validation.cells import dots, numbers, of, picture_of, table


@of("rounds")
def rounds(found: DataFrame) -> DataFrame:
    columns = {
        "Contender": found["what"],
        "Mean ms": numbers(found["mean_ms"]),
        "Worst ms": numbers(found["worst_ms"]),
        "Time over LinTS's": numbers(1 / found["mean_speed_up"]),
    }
    return table(columns)


@picture_of("rounds")
def times(found: DataFrame) -> None:
    """Of a decision."""
    both = found.set_index("what")[["median_ms", "mean_ms"]].set_axis(["median", "mean"], axis=1)
    dots("speed", both, "ms for a decision", xscale="log")


@of("growth")
def growth(found: DataFrame) -> DataFrame:
    return table({"Work": found["what"], "ms": numbers(found["ms"]), "MB": numbers(found["mb"])})


@of("waits")
def waits(found: DataFrame) -> DataFrame:
    return table({"Work": found["work"], "Seconds": numbers(found["seconds"])})


@of("devices")
def devices(found: DataFrame) -> DataFrame:
    seconds = {
        title: numbers(found[f"{name}_second"]) + " (" + numbers(found[f"{name}_first"]) + ")"
        for name, title in {"cpu": "CPU only", "default": f"With an {found['gpu'][0]}"}.items()
    }
    ratios = {"Times as fast": numbers(found["cpu_second"] / found["default_second"])}
    return table({"Work": found["work"]} | seconds | ratios)
