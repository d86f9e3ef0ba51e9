"""`compare`: how far each method's posterior lies from the true one."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_dts.checks import closed_form
from pp_dts.checks.samplers import Draws, Judged, call, enough, flatten, named
from pp_dts.checks.scores import BATCHES, score_choice, score_part, standardise
from pp_dts.errors import InputError
from pp_dts.fitting import fit, fit_quietly
from pp_dts.inference.posterior import Posterior
from pp_dts.model.history import History, Observations
from pp_dts.model.inputs import check_memory, instance, memory_limit, positive_number, whole_number
from pp_dts.model.model import Model
from pp_dts.model.observing import as_history, observe, undispersed
from pp_dts.reference.choose import NAMES, is_reference
from pp_dts.reference.nuts import Nuts, check_size
from pp_dts.reference.posterior import Reference
from pp_dts.reference.smc import Smc
from pp_dts.tables.log import Log

SCORED = 4096  # coordinates of θ, where all of them would not fit in memory
TRUTH = 2**25  # numbers of θ, beyond which the reference is thinned to about `draws`
CHAINS = 4  # independent fits of a fast method, so that one set of particles is not the verdict
CONTEXTS = 16
LEAST_DRAWS = 5 * BATCHES
WORST_FACTOR = 5  # one coordinate may be off by this many tolerances
MARGINALS = ("centre", "tried", "untried")
DETAILS = ["method", "part", "measure", "estimate", "low", "high", "floor", "tolerance"]
COLUMNS = [
    *("method", "ran", "verdict", "reason", "error", "error_low", "error_high"),
    *("centre_error", "tried_error", "untried_error", "spread_ratio", "distance"),
    *("distance_floor", "choice_tv", "seconds", "first_seconds", "warning"),
]


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes:
        table: one row for each method, with its `verdict`.
        details: every distance behind the verdicts, with its interval and floor.
        reference: the `Reference`, or the exact `Posterior`.
        draws: each method's draws for the scored actions, as a Dataset.
        tried: the labels of the actions that have data.
        scored: the labels of the actions whose θ was scored.
        truth: the reference's draws for those.
    """

    table: pd.DataFrame
    details: pd.DataFrame
    reference: Any
    draws: dict[str, xr.Dataset]
    tried: np.ndarray
    scored: np.ndarray
    truth: xr.Dataset

    def plot(self) -> Any:
        """Each method's marginals over the true ones, for a few coordinates. Returns the Figure."""
        from pp_dts.report.figures import overlays

        has_data = pd.Index(self.scored).isin(self.tried)
        first = (
            f"centre of {self.truth['group'].item(0)}" if "group" in self.truth.dims else "centre"
        )
        shown = {first: lambda draws: draws.centre_of(0)} | {
            f"{kind} action {self.scored[i]}": lambda draws, i=i: draws.theta[:, i]
            for kind, among, count in (("tried", has_data, 2), ("untried", ~has_data, 1))
            for i in np.flatnonzero(among)[:count]
        }
        label = "truth" if self.reference.converged else "reference (not converged)"
        sets = {name: flatten(draws) for name, draws in ({label: self.truth} | self.draws).items()}
        parts = {title: {name: get(d) for name, d in sets.items()} for title, get in shown.items()}
        return overlays(parts, self.truth["feature"].to_numpy().tolist())

    def __repr__(self) -> str:
        shown = ["method", "verdict", "error", "spread_ratio"]
        shown += ["distance", "distance_floor", "seconds"]
        return self.table[shown].to_string(index=False, float_format="{:.3f}".format)


def compare(
    model: Model,
    history: History | Log,
    methods: Sequence[Any] | Mapping[str, Any] = ("paper", "auto"),
    seed: int = 0,
    tolerance: float = 0.1,
    draws: int = 4000,
    reference: str | Nuts | Smc | Reference | Posterior = "reference",
    *,
    actions: Any = None,
) -> Comparison:
    """Judge methods against the truth: `agrees`, `differs`, `inconclusive` or `no reference`.

    Args:
        model: the `Model`.
        history: the `History` or `Log`.
        methods: a list, or a mapping from names. Each is a method of `fit`, or a function
            `(model, history, draws, seed) -> Dataset` that gives `theta` and perhaps `centre`.
        seed: for the reference and the methods.
        tolerance: the error that still counts as agreement, in posterior standard deviations.
        draws: from each method.
        reference: "reference", "nuts", "smc", a `Nuts`, an `Smc` or "exact"; or what `fit`
            returned for one of those on this same model and history.
        actions: the labels of the actions to score. By default all, or a sample of them if their
            draws would not fit in memory. Every posterior is of the whole history either way.
    """
    instance(model, "model", Model)
    history = as_history(history, model) if isinstance(history, Log) else history
    data = observe(model, history)
    judged = named(methods, model)
    tolerance = positive_number(tolerance, "tolerance")
    draws = whole_number(draws, "draws", LEAST_DRAWS)
    rng = np.random.default_rng(whole_number(seed, "seed", least=0))
    reference = _check_reference(reference, model, data)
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

    # The methods go first, so that a broken sampler is refused before the reference is waited for.
    seeds = [int(one) for one in rng.integers(2**31, size=CHAINS)]
    runs = {name: _run(m, model, history, draws, seeds, kept) for name, m in judged.items()}
    samples = {name: enough(flatten(run[0]), LEAST_DRAWS, name) for name, run in runs.items()}
    if is_reference(reference):
        reference = fit_quietly(model, data, reference, seed)  # the verdict says if it is doubtful
    labels = model.actions.array()[kept]
    batches = BATCHES
    if isinstance(reference, Posterior):
        truth = reference.sample(draws, int(rng.integers(2**31)), labels)
        faults = closed_form.faults_of(reference, model, data)
    else:
        most = max(draws, TRUTH // (len(kept) * each))
        truth = reference.chains(labels, most)
        faults = reference.faults
        # The particles of one run of SMC share their errors.
        batches = truth.sizes["chain"] if reference.method == "smc" else BATCHES

    rows = []
    details = []
    for name, sample in samples.items():
        if not faults:
            scores, ratio = _score(sample, flatten(truth), batches, data, kept, tolerance, seed)
            row = _summarise(scores) | {"spread_ratio": ratio}
            details += [{"method": name} | score for score in scores.to_dict("records")]
        else:
            row = {"verdict": "no reference", "reason": "; ".join(faults)}
        rows.append({"method": name} | row | runs[name][1])
    return Comparison(
        pd.DataFrame(rows, columns=COLUMNS),
        pd.DataFrame(details, columns=DETAILS),
        reference,
        {name: run[0] for name, run in runs.items()},
        model.actions.array()[np.unique(data.actions)],
        labels,
        truth,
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


def _check_reference(reference: Any, model: Model, data: Observations) -> Any:
    """Refuse at once what could be no truth for this problem."""
    if is_reference(reference):
        settings = NAMES.get(reference, reference)
        if isinstance(settings, Nuts) and not settings.collapsed and not model.grouping.several:
            check_size(model, data, settings)
        return reference
    if isinstance(reference, str) and reference == "exact":
        return fit(model, data, "exact")
    if isinstance(reference, Reference):
        same = reference.is_of(model, data)
    elif isinstance(reference, Posterior) and str(reference.method) == "exact+exact":
        same = closed_form.is_close(reference, fit(model, data, "exact"))
    else:
        raise InputError(
            "reference must be 'reference', 'nuts', 'smc', 'exact', a Nuts or an Smc, or a fit "
            f"by one of those, not {reference!r:.60}. An approximation is no truth."
        )
    if not same:
        raise InputError("reference was fitted to another model or history.")
    return reference


def _run(
    method: Judged, model: Model, history: History, draws: int, seeds: list[int], kept: np.ndarray
) -> tuple[xr.Dataset, dict[str, Any]]:
    """A method's draws, what ran, its doubts, and the time of its first call and its quickest."""
    labels = model.actions.array()[kept]
    once = callable(method) or is_reference(method)
    chains = []
    times = []
    parts = dict[str, None]()
    doubts = list[str]()
    for index, seed in enumerate(seeds[:1] if once else seeds):
        started = time.perf_counter()
        if callable(method):
            chains.append(call(method, *undispersed(model, history), draws, seed, kept))
            parts["a function"] = None
        else:
            posterior = fit_quietly(model, history, method, seed)
            chains.append(
                posterior.chains(labels, draws)
                if isinstance(posterior, Reference)
                else posterior.sample(-(-draws // CHAINS), seed, labels).assign_coords(
                    chain=[index]
                )
            )
            parts[str(posterior.method) + ("" if posterior.converged else ", not converged")] = None
            doubts = doubts or posterior.doubts
        times.append(time.perf_counter() - started)
    about = {"ran": " or ".join(parts), "seconds": min(times), "first_seconds": times[0]}
    return chains[0] if once else xr.concat(chains, "chain"), about | {"warning": " ".join(doubts)}


def _score(
    sample: Draws,
    truth: Draws,
    batches: int,
    data: Observations,
    kept: np.ndarray,
    tolerance: float,
    seed: int,
) -> tuple[pd.DataFrame, float]:
    """Every distance, and the geometric mean ratio of widths in the part where it is worst."""
    rng = np.random.default_rng([seed, 1])
    tried = np.flatnonzero(np.isin(kept, data.actions))
    untried = np.setdiff1d(np.arange(truth.theta.shape[1]), tried)
    parts = {
        "centre": lambda draws: draws.centre,
        "tried": lambda draws: draws.theta[:, tried],
        "untried": lambda draws: draws.theta[:, untried],
        # Right marginals can hide a wrong dependence between actions; these two cannot.
        "average": lambda draws: draws.theta.mean(1),
        "contrasts": lambda draws: np.diff(draws.theta[:, [*tried, *untried[:2]]], axis=1),
    }
    sizes = np.abs(truth.theta).max(axis=(0, 1))
    rows = []
    ratios = [1.0]
    for part, take in parts.items():
        ours = take(sample)
        if ours is None or not ours.size:
            continue
        ours, theirs = (values.reshape(len(values), -1) for values in (ours, take(truth)))
        ours, theirs = standardise(ours, theirs, np.resize(sizes, ours.shape[1]))
        if ours.size:
            ratios.append(np.exp(np.log(np.maximum(ours.std(0), 1e-3)).mean()))
            for measure, score in score_part(ours, theirs, rng, batches).items():
                allowed = tolerance * (WORST_FACTOR if measure == "worst mean" else 1)
                rows.append((part, measure, *score, allowed))

    contexts = data.contexts if len(data.contexts) else rng.uniform(-1, 1, (CONTEXTS, len(sizes)))
    contexts = rng.choice(contexts, CONTEXTS)
    choice = score_choice(sample.theta, truth.theta, contexts, tried, rng, batches)
    rows.append(("choice", "variation", *choice, tolerance))
    return pd.DataFrame(rows, columns=DETAILS[1:]), max(ratios, key=lambda r: abs(np.log(r)))


def _summarise(scores: pd.DataFrame) -> dict[str, Any]:
    """The verdict and the headline figures."""
    beyond = scores[scores["low"] > scores["tolerance"]]
    # With many actions the choice is too noisy to clear a sampler, though it can condemn one.
    unsure = scores[(scores["high"] > scores["tolerance"]) & (scores["part"] != "choice")]
    row: dict[str, Any] = {"verdict": "agrees", "reason": "every error is within the tolerance"}
    for verdict, found, bound in (("inconclusive", unsure, "high"), ("differs", beyond, "low")):
        if len(found):
            worst = found.loc[(found[bound] / found["tolerance"]).idxmax()]
            reason = "{part} {measure}: {estimate:.2f}, between {low:.2f} and {high:.2f}"
            row = {"verdict": verdict, "reason": reason.format(**worst)}

    means = scores[(scores["measure"] == "mean") & scores["part"].isin(MARGINALS)]
    row |= {
        f"{part}_error": error for part, error in zip(means["part"], means["estimate"], strict=True)
    }
    if len(means):
        row |= {
            "error": means["estimate"].max(),
            "error_low": means["low"].max(),
            "error_high": means["high"].max(),
        }
        shape = scores.loc[scores["estimate"].where(scores["measure"] == "shape").idxmax()]
        row |= {"distance": shape["estimate"], "distance_floor": shape["floor"]}
    return row | {"choice_tv": scores["estimate"].iloc[-1]}
