"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pp_dts.errors import InputError


def _of_log(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Your own data")


Log = Annotated[Path | None, _of_log("A CSV, TSV or Parquet file with one row for each round.")]
Action = Annotated[str | None, _of_log("The column of action labels.")]
Reward = Annotated[str | None, _of_log("The column of rewards.")]
Context = Annotated[str | None, _of_log("The columns of the context, separated by commas.")]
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


def log_source(
    log: Path | None,
    action: str | None,
    reward: str | None,
    context: str | None,
    intercept: bool,
    sep: str | None,
    decimal: str | None,
    skip_rows: int | None,
    encoding: str | None,
) -> dict[str, Any] | None:
    """The arguments of `read_log`, or None if there is no log."""
    given = {"action": action, "reward": reward, "context": context, "sep": sep, "decimal": decimal}
    arguments: dict[str, Any] = given | {"skip_rows": skip_rows, "encoding": encoding}
    if log is None:
        stray = [name for name, value in arguments.items() if value is not None]
        if stray := stray + ["no_intercept"] * (not intercept):
            raise InputError(
                f"--{stray[0].replace('_', '-')} describes a log, so it needs --log FILE."
            )
        return None
    for name in ("action", "reward"):
        if given[name] is None:
            raise InputError(f"--log needs --{name} COLUMN.")
    return arguments | {"source": log, "context": columns(context), "intercept": intercept}
