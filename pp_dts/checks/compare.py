"""`compare`: how far each method's posterior lies from the true one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.checks.comparison import Comparison
from pp_dts.checks.parts import Parts
from pp_dts.checks.reading import Malformed
from pp_dts.checks.samplers import named
from pp_dts.checks.scores import LEAST_DRAWS
from pp_dts.checks.trial import Attempt, Trial, attempt
from pp_dts.checks.truth import checked_reference, truth_of
from pp_dts.checks.verdict import SCORES, judge
from pp_dts.errors import InputError
from pp_dts.model.history import History, Observations
from pp_dts.model.inputs import check_memory, instance, memory_limit, positive_number, whole_number
from pp_dts.model.model import Model
from pp_dts.model.observing import as_history, observe
from pp_dts.tables.log import Log

SCORED = 4096  # coordinates of θ, where all of them would not fit in memory
TRUTH = 2**25  # numbers of θ, beyond which the reference is thinned to about `draws`
COLUMNS = [
    *("method", "ran", "verdict", "reason", "error", "error_low", "error_high"),
    *("centre_error", "tried_error", "untried_error", "spread_ratio", "distance"),
    *("distance_floor", "choice_tv", "seconds", "first_seconds", "warning"),
    *("part", "coordinate", "latent_error", "cpu_seconds"),
]
WORDS = dict.fromkeys(["ran", "part", "coordinate"], "")  # where a row has nothing to say


def compare(
    model: Model,
    history: History | Log,
    methods: Sequence[Any] | Mapping[str, Any] = ("paper", "auto"),
    seed: int = 0,
    tolerance: float = 0.1,
    draws: int = 4000,
    reference: Any = "reference",
    *,
    actions: Any = None,
) -> Comparison:
    """Judge methods by the truth: `agrees`, `differs`, `inconclusive`, `failed` or `no reference`.

    Args:
        model: the `Model`.
        history: the `History` or `Log`.
        methods: a list, or a mapping from names. Each is a method of `fit`, or a function
            `(model, history, draws, seed)`. That returns θ as an array (draws, K, d), or a Dataset
            or a dict that holds `theta` and perhaps `centre` and `psi`.
        seed: for the reference and the methods.
        tolerance: the error that still counts as agreement, in posterior standard deviations.
        draws: from each method.
        reference: "reference", "nuts", "smc", a `Nuts`, an `Smc` or "exact"; or what `fit`
            returned for one of those on this same model and history. Or your own truth: draws, in
            a sampler's forms or ArviZ's, or the `Mixture` that is one action's posterior.
        actions: the labels of the actions to score. By default all, or a sample of them if their
            draws would not fit in memory. Every posterior is of the whole history either way.

    A fast method is fitted four times, with different seeds, for a quarter of the draws each. Where
    only some actions are scored, a function may be called several times, for a few draws each. A
    Dataset's labelled axes may be in any order. The ψ of the chain "moments" are not the model's,
    and are not scored. The noise in a level of ψ never makes a verdict `inconclusive` by itself.
    """
    instance(model, "model", Model)
    judged = named(methods, model)
    trial = prepare(model, history, seed, tolerance, draws, actions)
    reference = checked_reference(reference, trial)
    # The methods go first, so that a malformed one is refused before the reference is waited for.
    attempts = {}
    for name, method in judged.items():
        attempts[name] = attempt(name, method, trial)
        error = attempts[name].error
        if isinstance(error, Malformed):
            raise error
    return conclude(trial, attempts, reference)


def prepare(
    model: Model,
    history: History | Log,
    seed: int,
    tolerance: float,
    draws: int,
    actions: Any = None,
) -> Trial:
    """Check the arguments of `compare`, and choose the actions to score."""
    history = as_history(history, model) if isinstance(history, Log) else history
    data = observe(model, history)
    tolerance = positive_number(tolerance, "tolerance")
    draws = whole_number(draws, "draws", LEAST_DRAWS)
    seed = whole_number(seed, "seed", least=0)
    each = numbers_each(model)
    if actions is not None:
        kept = np.unique(model.actions.positions(actions, "actions"))
    elif max(draws, 4000) * len(model.actions) * each > memory_limit():
        kept = sample_of_actions(model, data, seed)
    else:
        kept = np.arange(len(model.actions))
    if not len(kept):
        raise InputError("actions must hold at least one label.")
    check_memory(draws * len(kept) * each, "The draws", "Take fewer draws or actions")
    return Trial(model, history, data, kept, draws, tolerance, seed)


def conclude(trial: Trial, attempts: dict[str, Attempt], reference: Any) -> Comparison:
    """Judge what the methods gave by a `checked_reference`."""
    model = trial.model
    most = max(trial.draws, TRUTH // (len(trial.kept) * numbers_each(model)))
    truth = truth_of(reference, trial, most)
    parts = Parts(model, trial.kept, np.isin(trial.kept, trial.data.actions))
    rows = []
    details = []
    blamed = {}
    for name, found in attempts.items():
        row = {"verdict": "no reference", "reason": "; ".join(truth.faults)}
        if found.scored is not None and not truth.faults:
            row, scores, place = judge(found.scored, truth, parts, trial)
            details += scores.assign(method=name).to_dict("records")
            if place is not None:
                blamed[name] = place
        rows.append({"method": name} | WORDS | row | found.about)
    return Comparison(
        table=pd.DataFrame(rows, columns=COLUMNS),
        details=pd.DataFrame(details, columns=["method", *SCORES]),
        reference=truth.source,
        draws={name: one.draws for name, one in attempts.items() if one.draws is not None},
        tried=model.actions.array()[np.unique(trial.data.actions)],
        scored=trial.labels,
        truth=truth.draws,
        errors={name: one.error for name, one in attempts.items() if one.error is not None},
        _parts=parts,
        _blamed=blamed,
        _converged=not truth.faults,
    )


def sample_of_actions(model: Model, data: Observations, seed: int) -> np.ndarray:
    """Positions worth `SCORED` coordinates: the busiest actions, other tried ones and untried."""
    quarter = max(1, SCORED // numbers_each(model) // 4)
    counts = np.bincount(data.actions, minlength=len(model.actions))
    shuffled = np.random.default_rng([seed, 2]).permutation(len(counts))
    tried = shuffled[counts[shuffled] > 0]
    untried = shuffled[counts[shuffled] == 0]
    busiest = tried[np.argsort(-counts[tried], kind="stable")[:quarter]]
    return np.unique(np.concatenate([busiest, tried[: 2 * quarter], untried[:quarter]]))


def numbers_each(model: Model) -> int:
    """How many numbers an action may add to a draw: its θ, and the latents of its own group."""
    return model.prior.dim * (model.prior.levels + 2 if model.grouping.several else 1)
