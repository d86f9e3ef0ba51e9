"""`compare`: how far each method's posterior lies from the one that NUTS finds."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pp_dts.checks.samplers import Draws, Judged, named, read_draws
from pp_dts.checks.scores import BATCHES, score_choice, score_part, standardise
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.inference.fit import fit
from pp_dts.inference.reference import Nuts, NutsPosterior, check_size
from pp_dts.model.history import History, Observations
from pp_dts.model.inputs import check_memory, instance, positive_number, whole_number
from pp_dts.model.model import Model, observe

CHAINS = 4  # independent fits of a fast method, so that one set of particles is not the verdict
CONTEXTS = 16
LEAST_DRAWS = 5 * BATCHES
WORST_FACTOR = 5  # one coordinate may be off by this many tolerances
MARGINALS = ("centre", "tried", "untried")
DETAILS = ["method", "part", "measure", "estimate", "low", "high", "floor", "tolerance"]
COLUMNS = [
    *("method", "ran", "verdict", "reason", "error", "error_low", "error_high"),
    *("centre_error", "tried_error", "untried_error", "spread_ratio", "distance"),
    *("distance_floor", "choice_tv", "seconds", "first_seconds"),
]


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`.

    Attributes:
        table: one row for each method, with its `verdict`.
        details: every distance behind the verdicts, with its interval and floor.
        reference: the `NutsPosterior`.
        draws: each method's draws, as a Dataset.
        tried: the labels of the actions that have data.
    """

    table: pd.DataFrame
    details: pd.DataFrame
    reference: NutsPosterior
    draws: dict[str, xr.Dataset]
    tried: np.ndarray

    def plot(self) -> Any:
        """Each method's marginals over those of NUTS, for a few coordinates. Returns the Figure."""
        from pp_dts.report.figures import overlays

        model, truth = self.reference.model, self.reference.draws
        sets = {name: read_draws(d, model, name, 1) for name, d in self.draws.items()}
        tried = model.actions.positions(self.tried, "tried")
        untried = np.setdiff1d(np.arange(len(model.actions)), tried)
        shown = {"centre": lambda draws: draws.centre} | {
            f"{kind} action {model.actions[i]}": lambda draws, i=i: draws.theta[:, i]
            for kind, positions in (("tried", tried[:2]), ("untried", untried[:1]))
            for i in positions
        }
        label = "NUTS" if self.reference.converged else "NUTS (not converged)"
        sets = {label: read_draws(truth, model, label, 1)} | sets
        parts = {title: {name: get(d) for name, d in sets.items()} for title, get in shown.items()}
        return overlays(parts, truth["feature"].to_numpy().tolist())

    def __repr__(self) -> str:
        shown = ["method", "verdict", "error", "spread_ratio"]
        shown += ["distance", "distance_floor", "seconds"]
        return self.table[shown].to_string(index=False, float_format="{:.3f}".format)


def compare(
    model: Model,
    history: History,
    methods: Sequence[Judged] | Mapping[str, Judged] = ("paper", "auto"),
    seed: int = 0,
    tolerance: float = 0.1,
    draws: int = 4000,
    reference: Nuts | NutsPosterior | None = None,
) -> Comparison:
    """Judge methods against NUTS: `agrees`, `differs`, `inconclusive` or `no reference`.

    Args:
        model: the `Model`.
        history: the `History`.
        methods: a list, or a mapping from names. Each is a method of `fit`, or a function
            `(model, history, draws, seed) -> Dataset` that gives `theta` and perhaps `centre`.
        seed: for NUTS and the methods.
        tolerance: the error that still counts as agreement, in posterior standard deviations.
        draws: from each method.
        reference: settings for NUTS, or its result on this same model and history.
    """
    data, judged = observe(model, history), named(methods, model)
    tolerance = positive_number(tolerance, "tolerance")
    draws = whole_number(draws, "draws", LEAST_DRAWS)
    rng = np.random.default_rng(whole_number(seed, "seed", least=0))
    reference = Nuts(target_ess=2000) if reference is None else reference
    if isinstance(reference, NutsPosterior):
        if not reference._is_of(model, data):
            raise InputError("reference was fitted to another model or history.")
    else:
        instance(reference, "reference", Nuts)
        check_size(model, data, reference)
    check_memory(draws * len(model.actions) * model.prior.dim, "The draws", "Take fewer draws")

    # The methods go first, so that a broken sampler is refused before NUTS is waited for.
    seeds = [int(one) for one in rng.integers(2**31, size=CHAINS)]
    runs = {name: _run(method, model, history, draws, seeds) for name, method in judged.items()}
    samples = {name: read_draws(run[0], model, name, LEAST_DRAWS) for name, run in runs.items()}
    if isinstance(reference, Nuts):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AccuracyWarning)  # the verdict says it
            reference = fit(model, data, reference, seed)
    truth = read_draws(reference.draws, model, "nuts", 1)

    rows, details = [], []
    for name, sample in samples.items():
        row: dict[str, Any] = {"verdict": "no reference", "reason": "; ".join(reference.faults)}
        if reference.converged:
            scores, ratio = _score(sample, truth, data, tolerance, seed)
            row = _summarise(scores) | {"spread_ratio": ratio}
            details += [{"method": name} | score for score in scores.to_dict("records")]
        rows.append({"method": name} | row | runs[name][1])
    return Comparison(
        pd.DataFrame(rows, columns=COLUMNS),
        pd.DataFrame(details, columns=DETAILS),
        reference,
        {name: run[0] for name, run in runs.items()},
        model.actions.array()[np.unique(data.actions)],
    )


def _run(
    method: Judged, model: Model, history: History, draws: int, seeds: list[int]
) -> tuple[xr.Dataset, dict[str, Any]]:
    """A method's draws, what ran, and the time of its first call and of its quickest."""
    if callable(method) or isinstance(method, Nuts) or method == "nuts":
        started = time.perf_counter()
        if callable(method):
            result, ran = method(model, history, draws, seeds[0]), "a function"
        else:
            result, ran = fit(model, history, method, seeds[0]).draws, "nuts"  # type: ignore[union-attr]
        seconds = time.perf_counter() - started
        return result, {"ran": ran, "seconds": seconds, "first_seconds": seconds}

    chains, times, parts = [], [], dict[str, None]()
    for index, seed in enumerate(seeds):
        started = time.perf_counter()
        posterior = fit(model, history, method, seed)
        chains.append(posterior.sample(-(-draws // CHAINS), seed).assign_coords(chain=[index]))
        times.append(time.perf_counter() - started)
        parts[str(posterior.method) + ("" if posterior.converged else ", not converged")] = None
    about = {"ran": " or ".join(parts), "seconds": min(times), "first_seconds": times[0]}
    return xr.concat(chains, "chain"), about


def _score(
    sample: Draws, truth: Draws, data: Observations, tolerance: float, seed: int
) -> tuple[pd.DataFrame, float]:
    """Every distance, and the geometric mean ratio of spreads in the part where it is worst."""
    rng, tried = np.random.default_rng([seed, 1]), np.unique(data.actions)
    untried = np.setdiff1d(np.arange(truth.theta.shape[1]), tried)
    parts = {
        "centre": lambda draws: draws.centre,
        "tried": lambda draws: draws.theta[:, tried],
        "untried": lambda draws: draws.theta[:, untried],
        # Right marginals can hide a wrong dependence between actions; these two cannot.
        "average": lambda draws: draws.theta.mean(1),
        "contrasts": lambda draws: np.diff(draws.theta[:, [*tried, *untried[:2]]], axis=1),
    }
    sizes, rows, ratios = np.abs(truth.theta).max(axis=(0, 1)), [], [1.0]
    for part, take in parts.items():
        if (ours := take(sample)) is None or not ours.size:
            continue
        ours, theirs = (values.reshape(len(values), -1) for values in (ours, take(truth)))
        ours, theirs = standardise(ours, theirs, np.resize(sizes, ours.shape[1]))
        if ours.size:
            ratios.append(np.exp(np.log(np.maximum(ours.std(0), 1e-3)).mean()))
            for measure, score in score_part(ours, theirs, rng).items():
                allowed = tolerance * (WORST_FACTOR if measure == "worst mean" else 1)
                rows.append((part, measure, *score, allowed))

    contexts = data.contexts if len(data.contexts) else rng.uniform(-1, 1, (CONTEXTS, len(sizes)))
    contexts = rng.choice(contexts, CONTEXTS)
    choice = score_choice(sample.theta, truth.theta, contexts, tried, rng)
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
