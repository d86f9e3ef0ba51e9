"""The tables and the picture of docs/results/agent.md."""

from pandas import DataFrame

from validation.cells import (
    by,
    dots,
    numbers,
    of,
    picture_of,
    shares,
    span,
    table,
    tally,
    with_error,
)

PLAYERS = {"ours": "Agent.start", "LinUCB": "LinUCB", "VW": "VW", "VW SquareCB": "SquareCB"}
PLAYERS |= {"mabwiser": "mabwiser"}


@of("race")
def race(found: DataFrame) -> DataFrame:
    average = found.loc[found["set"] == "average", list(PLAYERS)]
    return average.map("{:.3f}".format).rename(columns=PLAYERS)


@picture_of("race")
def rewards(found: DataFrame) -> None:
    """Each player's, on each set."""
    dots("race", found.set_index("set")[list(PLAYERS)].rename(columns=PLAYERS), "mean reward")


@of("worlds")
def worlds(found: DataFrame) -> DataFrame:
    columns = {
        "World": found["kind"],
        "Locked": found["locked"].astype(int),
        "Covered early": shares(found["covered_early"]),
        "Covered late": shares(found["covered"]),
    }
    return table(columns)


@of("floor")
def floor(found: DataFrame) -> DataFrame:
    columns = {
        "K": found["actions"],
        "Spread": numbers(found["spread"]),
        "Regret with it, over without": with_error(found["ratio"], found["ratio_se"], 2),
    }
    return table(columns)


@of("differences")
def differences(found: DataFrame) -> DataFrame:
    coverage = {"Coverage, %": ("coverage", lambda values: span(100 * values))}
    found = found.assign(estimate=found["estimate"].replace("posterior", "the default"))
    return by(found, {"estimate": "Estimate"}, coverage)


@of("own_histories")
def own_histories(found: DataFrame) -> DataFrame:
    columns = {"Verdicts": ("verdict", tally), "Error": ("centre_error", span)}
    return by(found, {"method": "Posterior"}, columns)
