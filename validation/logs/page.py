"""The tables and the picture of docs/results/logs.md."""

from pandas import DataFrame

from validation.cells import by, dots, numbers, of, picture_of, span, table, wide, with_error


@of("evaluation")
def evaluation(found: DataFrame) -> DataFrame:
    least = found.groupby("scenario")[["coverage", "gain_coverage"]].min().min(axis=1)
    found = found.dropna(subset="wrong_verdicts")
    kind = (found["true_gain"].round(9) == 0).map({True: "none", False: "some"})
    kind = kind.mask(found["scenario"].str.endswith("is never logged"), "hidden")
    found = found.assign(kind=kind, least=found["scenario"].map(least))
    columns = {
        "Scenarios": ("scenario", "size"),
        "Most wrong verdicts": ("wrong_verdicts", lambda values: f"{values.max():.1%}"),
        "Least coverage": ("least", lambda values: f"{values.min():.0%}"),
    }
    return by(found, {"kind": "True difference"}, columns)


@picture_of("evaluation")
def verdicts(found: DataFrame) -> None:
    """How often they are right and wrong, in each scenario."""
    shares = found.set_index("scenario")[["right_verdicts", "wrong_verdicts"]].dropna()
    percent = 100 * shares.set_axis(["right", "wrong"], axis=1)
    dots("evaluation", percent, "% of logs with such a verdict", 5)


@of("open_bandit")
def open_bandit(found: DataFrame) -> DataFrame:
    rates = found[["logged", "value", "low", "high"]].map("{:.2%}".format)
    columns = {
        "Logging": found["what"],
        "Its click rate": rates["logged"],
        "The agent's": rates["value"] + " (" + rates["low"] + " to " + rates["high"] + ")",
        "Verdict": found["verdict"],
        "Seconds": numbers(found["seconds"]),
    }
    return table(columns)


@of("mixed_models")
def mixed_models(found: DataFrame) -> DataFrame:
    found = found.assign(family=found["family"].str.title(), time=found["seconds"] / found["lme4"])
    columns = {
        "Sets": ("data", "size"),
        "Shared effects": ("effect", lambda values: f"{values.max():.3f}"),
        "Σ₁": ("covariance", lambda values: f"{values.max():.1%}"),
        "Time over lme4's": ("time", span),
    }
    return by(found, {"family": "Rewards"}, columns)


@of("new_items")
def new_items(found: DataFrame) -> DataFrame:
    after = found["rounds"].map("{} rounds".format)
    return wide(found["added"], after, found["rating"].map("{:.2f}".format), "Added")


@of("interactions")
def interactions(found: DataFrame) -> DataFrame:
    gains = with_error(found["gain"], found["gain_se"], 2)
    return table({"`explore`": found["explore"], "Stars gained": gains})
