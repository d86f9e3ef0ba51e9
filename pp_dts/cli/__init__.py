"""The `pp-dts` command: argument parsing only. Each job is imported when it is run."""

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from pp_dts.cli import options
from pp_dts.cli.compiler import quick_flags
from pp_dts.cli.console import progress_bar, show
from pp_dts.errors import InputError

app = typer.Typer(
    help="Diffusion Thompson sampling, with every fast posterior checked against MCMC.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def validate(
    out: Annotated[Path, typer.Option(help="Folder for the report.")] = Path("pp-dts-report"),
    size: Annotated[
        str | None, typer.Option(help="Judge the paper's own problems: small or large.")
    ] = None,
    sampler: Annotated[
        list[str] | None,
        typer.Option(help="Judge module:function, or a method such as fast. It may be repeated."),
    ] = None,
    suite: Annotated[
        bool, typer.Option("--suite", help="Judge on the fixed suite of problems.")
    ] = False,
    problems: Annotated[
        str | None, typer.Option(help="Some of the suite's names, separated by commas.")
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(help="For the suite's references; by default in ~/.cache/pp-dts.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(help="Also play each sampler on the suite, for so many rounds.")
    ] = None,
    log: options.Log = None,
    action: options.Action = None,
    reward: options.Reward = None,
    context: options.Context = None,
    categorical: options.Categorical = None,
    items: options.Items = None,
    item_features: options.ItemFeatures = None,
    interactions: options.Interactions = None,
    weight: options.Weight = None,
    counts: options.Counts = None,
    varying: options.Varying = None,
    estimate: options.Estimate = None,
    family: options.Family = None,
    intercept: options.Intercept = True,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
    encoding: options.Encoding = None,
    prior: Annotated[
        Path | None, typer.Option(help="A prior from 'pp-dts train', in place of a learned one.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(help="The error that still agrees, in posterior standard deviations.")
    ] = 0.1,
    draws: Annotated[
        int | None, typer.Option(help="From each sampler. More may settle an inconclusive verdict.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Judge samplers by the truth, on examples, the suite, the paper's problems or a log."""
    given = dict(locals())
    source = options.log_source(given)
    learning = options.learning(given)
    if suite and (source or learning or size or prior or family):
        raise InputError(
            "--suite has its own problems, so it takes no --log, --size, --prior or --family."
        )
    if not suite and (problems, cache, rounds) != (None, None, None):
        raise InputError("--problems, --cache and --rounds go with --suite.")
    os.environ.setdefault("XLA_FLAGS", quick_flags())
    from pp_dts.jobs import validate as job
    from pp_dts.jobs.samplers import find_samplers

    samplers = find_samplers(sampler or [])
    with progress_bar() as progress:
        if suite:
            names = None if problems is None else options.columns(problems)
            result = job.on_suite(
                out, samplers, names, cache, rounds, tolerance, seed, progress, draws
            )
        else:
            result = job.validate(
                out,
                source,
                family,
                prior,
                tolerance,
                seed,
                progress,
                size,
                learning,
                samplers,
                draws,
            )
    for note in result.notes:
        print(note)
    show(result.table)
    print(f"Errors are in posterior standard deviations. The report is {out / 'report.html'}")


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("prior.safetensors"),
    estimates: Annotated[
        Path | None, typer.Option(help="A table of parameter estimates, to train a diffusion on.")
    ] = None,
    features: Annotated[
        str | None, typer.Option(help="The estimates' columns, separated by commas.")
    ] = None,
    catalogue: Annotated[
        str | None, typer.Option(help="The column that says which catalogue an estimate is of.")
    ] = None,
    spread: Annotated[
        float | None, typer.Option(help="The variance between actions, if not to be estimated.")
    ] = None,
    levels: Annotated[
        int | None, typer.Option(help="Of the diffusion; by default 20, or 40 for centres.")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(help="Of training, at most; by default 20,000.")
    ] = None,
    log: options.Log = None,
    diffusion: Annotated[
        bool, typer.Option("--diffusion", help="Learn a diffusion from the log, not a Gaussian.")
    ] = False,
    action: options.Action = None,
    reward: options.Reward = None,
    context: options.Context = None,
    categorical: options.Categorical = None,
    items: options.Items = None,
    item_features: options.ItemFeatures = None,
    interactions: options.Interactions = None,
    weight: options.Weight = None,
    counts: options.Counts = None,
    varying: options.Varying = None,
    estimate: options.Estimate = None,
    family: options.Family = None,
    intercept: options.Intercept = True,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
    encoding: options.Encoding = None,
    seed: Annotated[int | None, typer.Option(help="Of training; by default 0.")] = None,
) -> None:
    """Learn a prior: a Gaussian or a diffusion from a log, or a diffusion from estimates."""
    given = dict(locals())
    dialect = {name: given[name] for name in options.DIALECT}
    if (log is None) == (estimates is None):
        raise InputError("Give either --log or --estimates.")
    of_log = action, reward, context, categorical, items, item_features, varying, family
    of_rows = interactions, weight, counts, estimate
    if estimates is not None and (not features or any(of_log + of_rows)):
        raise InputError(
            "--estimates takes --features and perhaps --catalogue, not a log's columns."
        )
    if log is not None and (features or catalogue or spread is not None):
        raise InputError("--features, --catalogue and --spread go with --estimates.")
    if diffusion and estimate:
        raise InputError("--estimate is for a Gaussian prior, so it takes no --diffusion.")
    settings = {"spread": spread, "levels": levels, "steps": steps, "seed": seed}
    settings = {name: value for name, value in settings.items() if value is not None}
    if log is not None and not diffusion:
        if settings.pop("seed", None) is not None:
            print("Note: --seed changes nothing without --diffusion, as no random number is drawn.")
        if settings:
            raise InputError("--levels and --steps go with --estimates or --diffusion.")
    from pp_dts.jobs import train as job

    with progress_bar() as progress:
        if estimates is None:
            source = options.log_source(given) or {}
            settings |= options.learning(given)
            summary = job.from_log(out, source, family, progress, diffusion, **settings)
        else:
            columns = options.columns(features)
            summary = job.from_estimates(
                out, estimates, columns, catalogue, dialect, progress, **settings
            )
    print(f"{summary}\nThe prior is {out}")


@app.command()
def evaluate(
    log: options.Log,
    propensity: Annotated[
        str, typer.Option(help="The column of the logging policy's probability of its action.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for the report and the agent.")] = Path(
        "pp-dts-evaluation"
    ),
    split: Annotated[float, typer.Option(help="The share of the rows to learn from.")] = 0.5,
    replay: Annotated[
        bool, typer.Option("--replay", help="Judge an agent that goes on learning.")
    ] = False,
    explore: Annotated[
        str, typer.Option(help="The agent's rule: thompson or optimistic.")
    ] = "thompson",
    reward_range: Annotated[
        tuple[float, float] | None,
        typer.Option(help="The least and the most mean reward of any action, in any context."),
    ] = None,
    unit: options.Unit = None,
    eligible: options.Eligible = None,
    action: options.Action = None,
    reward: options.Reward = None,
    context: options.Context = None,
    categorical: options.Categorical = None,
    items: options.Items = None,
    item_features: options.ItemFeatures = None,
    interactions: options.Interactions = None,
    weight: options.Weight = None,
    counts: options.Counts = None,
    varying: options.Varying = None,
    estimate: options.Estimate = None,
    family: options.Family = None,
    intercept: options.Intercept = True,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    skip_rows: options.SkipRows = None,
    encoding: options.Encoding = None,
    seed: options.Seed = 0,
) -> None:
    """Learn an agent from a log's first rows, and see from the rest whether it would earn more."""
    given = dict(locals())
    source = options.log_source(given) or {}
    learning = options.learning(given)
    os.environ.setdefault("XLA_FLAGS", quick_flags())
    from pp_dts.jobs import evaluate as job

    with progress_bar() as progress, warnings.catch_warnings(record=True) as raised:
        result = job.run(
            out,
            source,
            family,
            learning,
            split,
            replay,
            explore,
            seed,
            progress,
            eligible=eligible,
            reward_range=reward_range,
        )
    for warning in dict.fromkeys(str(each.message) for each in raised):
        if warning not in result.doubts:
            print(f"Warning: {warning}", file=sys.stderr)
    print(f"{result}\nThe report is {out / 'report.html'}, beside the agent.")


@app.command()
def reproduce(
    out: Annotated[Path, typer.Option(help="Folder for the runs and figures.")] = Path(
        "pp-dts-paper"
    ),
    figures: Annotated[str, typer.Option(help="Which, separated by commas.")] = "2,4,3,5,small",
    contexts: Annotated[str, typer.Option(help="Which context modes.")] = "per-action,shared",
    quick: Annotated[bool, typer.Option("--quick", help="Small problems and 4 runs.")] = False,
    runs: Annotated[int | None, typer.Option(help="Runs of each panel; by default 50.")] = None,
    policy: Annotated[
        list[str] | None, typer.Option(help="Add module:function, which maps a model to a policy.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="Address of a dask scheduler.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Local workers; by default one a core.")
    ] = None,
    seed: options.Seed = 0,
) -> None:
    """Regenerate the paper's figures. Run it again to resume."""
    from pp_dts.jobs import reproduce as job

    chosen = options.columns(figures), options.columns(contexts)
    with progress_bar() as progress:
        table = job.reproduce(
            out, *chosen, quick, runs, seed, policy or (), scheduler, workers, progress
        )
    panel = ["figure", "setting", "contexts", "actions", "dim", "levels"]
    show(table[[*panel, "policy", "regret", "standard_error"]])
    print(f"The figures and regret.csv are in {out}")


def main() -> None:
    """Run the command, with bad input and warnings as one plain line each."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and hold up XLA's
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
