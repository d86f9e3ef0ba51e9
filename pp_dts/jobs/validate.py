"""`pp-dts validate`: judge the fast posteriors by the truth, play them, and write the report."""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from pp_dts.bench.benchmark import CACHE, benchmark
from pp_dts.checks.compare import compare, numbers_each, sample_of_actions
from pp_dts.checks.comparison import Comparison
from pp_dts.checks.scores import LEAST_DRAWS
from pp_dts.errors import InputError
from pp_dts.experiments.environment import Environment
from pp_dts.experiments.simulate import simulate
from pp_dts.files.atomic import make_folder, output_folder, replacing, write_all
from pp_dts.files.priors import load_prior
from pp_dts.fitting import fit_quietly
from pp_dts.inference.method import setting
from pp_dts.jobs import Progress, logs
from pp_dts.learning.empirical_bayes import empirical_bayes
from pp_dts.model.history import History
from pp_dts.model.inputs import one_of, positive_number, whole_number
from pp_dts.model.model import Model
from pp_dts.model.observing import as_history, observe
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.problems import SETTINGS, SIZES, paper_problem, uniform_history, unit_gain_prior
from pp_dts.model.rewards import Bernoulli, Gaussian, is_gaussian
from pp_dts.report.page import Section, render
from pp_dts.report.tables import as_csv
from pp_dts.tables.log import Log
from pp_dts.tables.names import plain

# The examples, and their bandits.
DIM = 3
LEVELS = 2
ACTIONS = 20
TRIED = 15
LOGGED = 120
ROUNDS = 200
RUNS = 10
PAPER_RUNS = 3  # of the paper's, which last as long as their histories
ALL_SCORED = 8192  # coordinates of θ; beyond that, a sample of the actions is scored
METHODS = {"paper": "paper", "auto": "auto"}
OUTPUTS = ("report.html", "comparison.csv", "actions.csv", "draws-*.nc")


class Problem(NamedTuple):
    """One thing to judge. `features` is None for a simulated one, which also has a regret."""

    model: Model
    history: History
    features: tuple[str, ...] | None = None
    rounds: int = ROUNDS
    runs: int = RUNS
    plays: str = "auto"  # or "fast", where refining in every run would take hours


class Validation(NamedTuple):
    """What the command prints."""

    table: pd.DataFrame
    notes: list[str]


def validate(
    out: str | os.PathLike[str],
    source: dict[str, Any] | None = None,
    family: str | None = None,
    prior_file: Path | None = None,
    tolerance: float = 0.1,
    seed: int = 0,
    progress: Progress = lambda *_: None,
    size: str | None = None,
    learning: dict[str, Any] | None = None,
    samplers: dict[str, Any] | None = None,
    draws: int | None = None,
) -> Validation:
    """Write the report to `out`. `source` holds the arguments of `read_log`, if there is a log.

    With a `size`, the problems are the paper's, and otherwise four tiny examples. Any `samplers`
    are judged beside "paper" and "auto".
    """
    samplers = samplers or {}
    for name, sampler in samplers.items():
        if name == "posterior" or METHODS.get(name, sampler) != sampler:
            raise InputError(
                f"The report has its own use for the name {name!r}; rename the sampler."
            )
    if size is not None and (source is not None or prior_file):
        raise InputError("--size picks the paper's own problems, so it takes no --log or --prior.")
    if learning and prior_file:
        raise InputError(
            f"--{next(iter(learning))} is for learning a prior, so it takes no --prior."
        )
    positive_number(tolerance, "--tolerance")
    judging = {"tolerance": tolerance} | _draws(draws)
    whole_number(seed, "--seed", least=0)
    prior, origin = load_prior(prior_file) if prior_file else (None, {})
    if family and origin.get("family", family.lower()) != family.lower():
        raise InputError(f"--family is {family}, but the prior is for {origin['family']} rewards.")
    family = family or origin.get("family")
    if source is None:
        notes = list[str]()
        sigma = origin.get("sigma", 1.0)
        problems = _papers(size, family, seed) if size else _examples(prior, family, sigma, seed)
        folder = output_folder(out, OUTPUTS, prior_file)
    else:
        reward = logs.family_named(family)
        log = logs.read(source, reward)
        if prior is not None:
            _check_features(prior, origin, log.features)
        folder = output_folder(out, OUTPUTS, prior_file, source["source"], source.get("items"))
        progress("Learning the prior", 0, 2)
        problem, notes = _from_log(log, reward, learning or {}, prior, seed)
        problems = [problem]

    sections = []
    done = itertools.count(0 if source is None else 1)

    def announce(stage: str) -> None:
        progress(stage, next(done), 2 * len(problems))

    for problem in problems:
        section, comparison = _judge(problem, METHODS | samplers, judging, seed, announce)
        _write_draws(folder / f"draws-{section.name}.nc", comparison)
        sections.append(section)

    table = pd.concat([s.table.assign(problem=s.name) for s in sections], ignore_index=True)
    table = table[["problem", *table.columns.drop("problem")]]
    files = {
        "comparison.csv": as_csv(table),
        "report.html": render("page.html", sections=sections, notes=notes, tolerance=tolerance),
    }
    if sections[0].estimates is not None:
        files["actions.csv"] = as_csv(sections[0].estimates)
    write_all(folder, files)
    shown = ["problem", "method", "ran", "verdict", "error", "spread_ratio"]
    shown += ["regret", "regret_se"]
    return Validation(
        table[[column for column in shown if column in table]], notes + _failures(table)
    )


def on_suite(
    out: str | os.PathLike[str],
    samplers: dict[str, Any],
    problems: list[str] | None,
    cache: Path | None,
    rounds: int | None,
    tolerance: float,
    seed: int,
    progress: Progress,
    draws: int | None = None,
) -> Validation:
    """Write the report of `benchmark` to `out`. Without `samplers` it is of "paper" and "auto"."""
    folder = make_folder(out)
    result = benchmark(
        samplers or METHODS,
        problems,
        cache=cache or CACHE,
        rounds=rounds,
        tolerance=tolerance,
        seed=seed,
        progress=progress,
        **_draws(draws),
    )
    result.save(folder)
    shown = ["problem", "method", "verdict", "distance", "part", "coordinate"]
    shown += ["regret", "regret_se"] if rounds else []
    return Validation(result.table[shown], _failures(result.table))


def _failures(table: pd.DataFrame) -> list[str]:
    """Each distinct error of a method, with the first problem that it came on."""
    failed = table[table["verdict"] == "failed"].drop_duplicates(["method", "reason"])
    return [f"{row.method} failed on {row.problem}: {row.reason}" for row in failed.itertuples()]


def _examples(
    prior: DiffusionPrior | None, family: str | None, sigma: float, seed: int
) -> list[Problem]:
    priors = (
        [prior] if prior else [unit_gain_prior(seed, DIM, LEVELS, kind) for kind in (True, False)]
    )
    rewards = [logs.family_named(family)] if family else [Gaussian(), Bernoulli()]
    rewards = [Gaussian(sigma) if is_gaussian(reward) else reward for reward in rewards]
    models = [Model(prior, reward, ACTIONS) for prior in priors for reward in rewards]
    return [Problem(model, uniform_history(model, LOGGED, seed, TRIED)) for model in models]


def _papers(size: str, family: str | None, seed: int) -> list[Problem]:
    one_of(size, "--size", list(SIZES))
    letters = {"gaussian": "L", "bernoulli": "N"}
    wanted = (
        letters[one_of(family.lower(), "With --size, --family", list(letters))] if family else "LN"
    )
    drawn = [paper_problem(name, size, seed) for name in SETTINGS if name[1] in wanted]
    return [Problem(p.model, p.history, None, len(p.history), PAPER_RUNS, "fast") for p in drawn]


def _check_features(
    prior: DiffusionPrior, origin: dict[str, Any], features: tuple[str, ...]
) -> None:
    trained_on = origin.get("features") or []
    old = list(map(plain, trained_on))
    new = list(map(plain, features))
    # A log's columns must be the same ones. Estimates may be named freely, but not be reordered.
    moved = any(name in old and old.index(name) != place for place, name in enumerate(new))
    if prior.dim != len(features) or moved or ("family" in origin and old != new):
        raise InputError(
            f"The prior is for {', '.join(trained_on) if trained_on else f'{prior.dim} features'}, "
            f"but the log's are {', '.join(features)}. Check --context and --no-intercept."
        )


def _from_log(
    log: Log, reward: Any, learning: dict[str, Any], prior: DiffusionPrior | None, seed: int
) -> tuple[Problem, list[str]]:
    history = as_history(log)
    features = log.features
    if prior is None:
        learned = empirical_bayes(log, reward, **learning)
        model = learned.model
        notes = logs.describe(learned, features)
    else:
        model = Model(prior, reward, pd.unique(history.actions))
        if is_gaussian(reward):
            noise = empirical_bayes(history, actions=model.actions).model
            reward = noise.reward
            model = Model(prior, reward, model.actions, dispersions=noise.dispersions)
        notes = [
            f"The prior is the one in the file, with L = {prior.levels}, for "
            f"{', '.join(features)}. The rewards are {reward!r}"
            + (", with the noise fitted to the log." if is_gaussian(reward) else ".")
        ]
    model, history, subset = logs.within_reach(model, history, seed)
    return Problem(model, history, features), notes + subset


def _draws(draws: int | None) -> dict[str, Any]:
    """The argument for --draws. Without that, `compare` and `benchmark` have their own defaults."""
    return {} if draws is None else {"draws": whole_number(draws, "--draws", LEAST_DRAWS)}


def _judge(
    problem: Problem,
    methods: dict[str, Any],
    judging: dict[str, Any],
    seed: int,
    announce: Callable[[str], None],
) -> tuple[Section, Comparison]:
    model, history, features, rounds, runs, plays = problem
    name = setting(model)
    announce(f"{name}: running the reference and the fast methods")
    scored = model.actions.array()
    if len(scored) * numbers_each(model) > ALL_SCORED:
        scored = scored[sample_of_actions(model, observe(model, history), seed)]
    comparison = compare(model, history, methods, seed, actions=scored, **judging)
    truth = comparison.reference
    if features:
        for draws in (comparison.truth, *comparison.draws.values()):
            draws["feature"] = list(features)
    sizes = {"actions": len(model.actions), "tried": len(comparison.tried), "rows": len(history)}
    sizes |= {"dim": model.prior.dim, "levels": model.prior.levels}
    about = sizes | {"linear": model.prior.linear, "family": type(model.reward).__name__}
    about |= {"scored": len(scored), "why": truth.why}
    table = comparison.table.assign(
        reference=truth.method,
        **truth.diagnostics,
        log_evidence=truth.log_evidence,
        log_evidence_se=truth.log_evidence_se,
    )
    section = Section(name, about, table, truth.faults, comparison.plot())
    if features:
        return section._replace(
            estimates=_estimates(comparison, history, features, seed)
        ), comparison

    announce(f"{name}: playing the bandit")
    exact = name == "dTS-LL"  # there "auto" is the paper's sampler
    players = [
        "paper",
        *[plays] * (not exact),
        "lints" if is_gaussian(model.reward) else "glm_ts",
        "uniform",
    ]
    played = simulate(Environment(model, "per-action"), players, rounds, runs, seed)
    policies = table["method"].map({"paper": name, "auto": name if exact else "dTS auto"})
    table[["regret", "regret_se"]] = played.table.set_index("policy").reindex(policies).to_numpy()
    bandit = {"table": played.table, "figure": played.plot(), "rounds": rounds, "runs": runs}
    bandit["gain"] = None if exact else played.difference(name, f"dTS {plays}")
    bandit["plays"] = plays
    return section._replace(table=table, bandit=bandit), comparison


def _estimates(
    comparison: Comparison, history: History, features: tuple[str, ...], seed: int
) -> pd.DataFrame:
    """Every action's coefficients, by the reference and by each method."""
    truth = comparison.reference
    model = comparison.reference.model
    # The columns are named for NUTS whichever reference ran, since programs read them by name.
    columns = {
        "nuts_mean": truth.mean(),
        "nuts_sd": np.diagonal(truth.covariance(), 0, 1, 2) ** 0.5,
    }
    for name in METHODS:
        if name in comparison.errors:
            columns[f"{name}_mean"] = np.full_like(columns["nuts_mean"], np.nan)
        else:
            columns[f"{name}_mean"] = fit_quietly(model, history, name, seed).mean()
    index = pd.MultiIndex.from_product(
        [model.actions.array(), features], names=["action", "feature"]
    )
    table = pd.DataFrame({name: c.ravel() for name, c in columns.items()}, index).reset_index()
    table.insert(
        1,
        "rows",
        table["action"].map(pd.Series(history.actions).value_counts()).fillna(0).astype(int),
    )
    return table.assign(converged=np.bool_(comparison.reference.converged))


def _write_draws(path: Path, comparison: Comparison) -> None:
    groups = {"posterior": comparison.truth} | comparison.draws
    with replacing(path) as file:
        xr.DataTree.from_dict(groups).to_netcdf(file, engine="h5netcdf")
