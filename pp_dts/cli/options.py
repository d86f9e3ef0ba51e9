"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pp_dts.errors import InputError

DIALECT = ("sep", "decimal", "skip_rows", "encoding")
LISTS = ("context", "categorical", "item_features")
ROLES = ("action", "reward", "items", "propensity", "unit", "interactions", "weight", "counts")
OF_LOG = (*ROLES, *LISTS, *DIALECT)


def _of_log(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Your own data")


Log = Annotated[
    Path | None, _of_log("A CSV, TSV, Parquet or Excel file with one row for each round.")
]
Action = Annotated[str | None, _of_log("The column of action labels.")]
Reward = Annotated[str | None, _of_log("The column of rewards.")]
Context = Annotated[str | None, _of_log("The columns of the context, separated by commas.")]
Categorical = Annotated[str | None, _of_log("Those that hold categories, separated by commas.")]
Items = Annotated[Path | None, _of_log("A file of features, with one row for each action.")]
ItemFeatures = Annotated[str | None, _of_log("Its columns to use; by default all.")]
Interactions = Annotated[
    str | None, _of_log("Pairs of a context's column and an item's, as in age:price, or 'all'.")
]
Weight = Annotated[str | None, _of_log("The column of each row's impressions or exposure.")]
Counts = Annotated[bool | None, _of_log("Whether the reward is a sum over those, not a mean.")]
Unit = Annotated[str | None, _of_log("The column of who a row belongs to, such as a user id.")]
Eligible = Annotated[
    str | None, _of_log("The column that lists the actions on offer in each row, as in a|b|c.")
]
Varying = Annotated[
    str | None, _of_log("The features whose effects differ between actions, such as 'intercept'.")
]
Estimate = Annotated[str | None, _of_log("The spread's: posterior (the default), or lme4's reml.")]
Family = Annotated[str | None, _of_log("gaussian (the default), bernoulli or poisson.")]
Intercept = Annotated[bool, _of_log("Put a constant first in each context.")]
Sep = Annotated[str | None, _of_log("The separator of columns, if it is not detected.")]
Decimal = Annotated[str | None, _of_log("The decimal mark, '.' or ','.")]
SkipRows = Annotated[int | None, _of_log("Lines above the header.")]
Encoding = Annotated[str | None, _of_log("The text encoding, if it is not UTF-8.")]
Seed = Annotated[int, typer.Option(help="Fixes every random draw.")]


def columns(listed: str | None) -> list[str]:
    """Split a list at its commas."""
    return [name.strip() for name in listed.split(",")] if listed else []


def learning(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `empirical_bayes` that are among a command's own."""
    arguments = {name: given[name] for name in ("varying", "estimate") if given[name] is not None}
    return arguments | ({"varying": columns(given["varying"])} if "varying" in arguments else {})


def log_source(given: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments of `read_log` among a command's own, or None if there is no log."""
    arguments = {name: given[name] for name in OF_LOG if given.get(name) is not None}
    if given["log"] is None:
        stray = [*arguments, *learning(given)]
        stray = stray + ["no_intercept"] * (not given["intercept"])
        if stray:
            raise InputError(
                f"--{stray[0].replace('_', '-')} describes a log, so it needs --log FILE."
            )
        return None
    for name in ("action", "reward"):
        if name not in arguments:
            raise InputError(f"--log needs --{name} COLUMN.")
    lists = {name: columns(arguments[name]) for name in LISTS if name in arguments}
    if arguments.get("interactions", "all") != "all":
        pairs = (pair.split(":") for pair in columns(arguments["interactions"]))
        arguments["interactions"] = [tuple(map(str.strip, pair)) for pair in pairs]
    return arguments | lists | {"source": given["log"], "intercept": given["intercept"]}
