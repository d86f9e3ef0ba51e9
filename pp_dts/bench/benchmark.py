"""`benchmark`: every sampler on every problem, against references that are computed once."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from pp_dts.bench import play
from pp_dts.bench.cache import reference_of
from pp_dts.bench.result import Benchmark
from pp_dts.bench.suite import SuiteProblem, suite
from pp_dts.checks.compare import COLUMNS, conclude, prepare
from pp_dts.checks.samplers import named
from pp_dts.checks.scores import LEAST_DRAWS
from pp_dts.checks.trial import Trial, attempt
from pp_dts.checks.truth import checked_reference
from pp_dts.errors import InputError
from pp_dts.files.atomic import as_path, make_folder
from pp_dts.model.inputs import instance, positive_number, whole_number
from pp_dts.model.model import Model
from pp_dts.progress import ticker
from pp_dts.reference.choose import is_reference

CACHE = "~/.cache/pp-dts/references"
Stages = Callable[[str, int, int], None]


def benchmark(
    samplers: Sequence[Any] | Mapping[str, Any] | Callable[..., Any] = ("paper", "auto"),
    problems: Any = None,
    *,
    cache: str | os.PathLike[str] | None = CACHE,
    reference: Any = "reference",
    rounds: int | None = None,
    runs: int = 10,
    draws: int = 8000,
    tolerance: float = 0.1,
    seed: int = 0,
    progress: bool | Stages = True,
) -> Benchmark:
    """Judge samplers on many problems, as `compare` does on one.

    Each reference is saved as soon as it is computed, so a benchmark that was stopped resumes. The
    samplers always run afresh. One that fails on a problem gets the verdict `failed` there.

    Args:
        samplers: a list, or a mapping from names, of what `compare` takes. A function is called
            three more times, for a quarter of the draws, so that its time leaves out compiling.
        problems: by default the whole `suite`. Or some of its names, or a mapping from your own
            names to problems. Each has a `model` and a `history`, or is a pair of those.
        cache: the folder for the references, or None to keep none. A change to the problem, to the
            reference's settings or to the release makes a new entry. A damaged one is made again.
        reference: the settings of every reference, as in `compare`. Or a mapping from some of the
            problems' names to whatever `compare` takes.
        rounds: if given, each sampler also plays a bandit this long on each problem's model.
        runs: of each bandit.
        draws: from each sampler on each problem.
        tolerance: the error that still counts as agreement, in posterior standard deviations.
        seed: for the samplers and the bandits. The references have one of their own.
        progress: whether to log each stage, or a function of (stage, done, total).
    """
    judged = named(samplers, None)
    rounds = None if rounds is None else whole_number(rounds, "rounds")
    runs = whole_number(runs, "runs")
    draws = whole_number(draws, "draws", LEAST_DRAWS)
    tolerance = positive_number(tolerance, "tolerance")
    seed = whole_number(seed, "seed", least=0)
    folder = None if cache is None else make_folder(as_path(cache).expanduser())
    given = _problems(problems)
    references = _references(reference, list(given))

    # Everything is checked before anything is waited for.
    trials = {}
    for name, problem in given.items():
        try:
            trials[name] = _trial(problem, seed, tolerance, draws)
            references[name] = checked_reference(references[name], trials[name])
        except InputError as error:
            raise InputError(f"In the problem {name!r}: {error}") from None

    report = progress if callable(progress) else _logger() if progress else lambda *_: None
    steps = 2 * len(trials)

    def announce(name: str, done: int, stage: str) -> None:
        report(f"{name}: {stage}", done, steps)

    # The references go first, so that one which is refused costs no sampler's work.
    for done, (name, trial) in enumerate(trials.items()):
        if is_reference(references[name]):
            say = functools.partial(announce, name, done)
            own = not isinstance(given[name], SuiteProblem)
            problem = trial.model, trial.data
            references[name] = reference_of(*problem, references[name], folder, own, say)

    comparisons = {}
    simulations = {}
    rows = []
    for done, (name, trial) in enumerate(trials.items(), len(trials)):
        announce(name, done, "judging")
        attempts = {key: attempt(key, one, trial, timed_alike=True) for key, one in judged.items()}
        comparisons[name] = conclude(trial, attempts, references[name])
        played: dict[str, dict[str, Any]] = {}
        if rounds and len(trial.model.actions) > 1:
            announce(name, done, "playing")
            able = {key: one for key, one in judged.items() if attempts[key].error is None}
            simulations[name], played = play.play(trial.model, able, rounds, runs, seed)
        for row in comparisons[name].table.to_dict("records"):
            rows.append({"problem": name} | row | played.get(row["method"], {}))

    table = pd.DataFrame(rows, columns=["problem", *COLUMNS, *(play.COLUMNS if rounds else [])])
    reasons = {name: getattr(problem, "reason", "") for name, problem in given.items()}
    return Benchmark(table, comparisons, simulations, reasons, tolerance)


def _problems(problems: Any) -> dict[str, Any]:
    """The problems by name."""
    if problems is None or isinstance(problems, str):
        return suite(problems)
    if isinstance(problems, Mapping):
        found = {str(name): problem for name, problem in problems.items()}
        if len(found) < len(problems):
            raise InputError("Two problems have one name.")
    elif hasattr(problems, "model"):
        found = {"problem 1": problems}
    elif isinstance(problems, list | tuple):
        found = {}
        for number, one in enumerate(problems, 1):
            found |= suite(one) if isinstance(one, str) else {f"problem {number}": one}
    else:
        raise InputError(
            "problems must be a list of names from the suite, or a mapping from names to "
            f"problems, not {problems!r:.60}."
        )
    if not found:
        raise InputError("problems must hold at least one problem.")
    return found


def _references(reference: Any, names: list[str]) -> dict[str, Any]:
    """What is to be the truth of each problem."""
    if not isinstance(reference, dict):
        if len(names) > 1 and not (isinstance(reference, str) or is_reference(reference)):
            raise InputError("A reference is of one problem; give them as {name: reference}.")
        return dict.fromkeys(names, reference)
    own = {str(name): one for name, one in reference.items()}
    for name in own:
        if name not in names:
            raise InputError(f"reference names {name!r}, which is not among the problems {names}.")
    return dict.fromkeys(names, "reference") | own


def _trial(problem: Any, seed: int, tolerance: float, draws: int) -> Trial:
    if hasattr(problem, "model") and hasattr(problem, "history"):
        problem = problem.model, problem.history
    if not isinstance(problem, tuple | list) or len(problem) != 2:
        raise InputError(
            f"it must have a model and a history, or be a pair of those, not {problem!r:.60}."
        )
    model, history = problem
    instance(model, "model", Model)
    return prepare(model, history, seed, tolerance, draws)


def _logger() -> Stages:
    """Logs a line for every stage."""
    tick = ticker(0.0)
    return lambda stage, done, total: tick(f"[{done + 1}/{total}] {stage}")
