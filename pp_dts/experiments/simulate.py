"""Policies played against each other on common problems, for the Bayes regret (2)."""

import os
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import pandas as pd

from pp_dts.agent.agent import Agent
from pp_dts.checks.samplers import check_method, name_of
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.experiments import policies as library
from pp_dts.experiments.environment import Environment
from pp_dts.experiments.play import Player, play
from pp_dts.experiments.refitting import Refitted, schedule
from pp_dts.experiments.resumed import resume
from pp_dts.inference.method import RULES, Method
from pp_dts.model.inputs import check_memory, instance, one_of, whole_number
from pp_dts.model.tracing import float64, key_from
from pp_dts.reference.choose import NAMES, is_reference
from pp_dts.report import tables


@dataclass(frozen=True)
class Simulation:
    """The result of `simulate`.

    Attributes:
        regret: for each policy's name, its cumulative regret, (runs, rounds).
        converged: for each reference's name, whether each refit converged, (runs, refits).
    """

    regret: dict[str, np.ndarray]
    converged: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """Each policy's mean final `regret` and its `standard_error`."""
        return tables.final_regret(self.regret)

    def difference(self, first: str, second: str) -> tuple[float, float]:
        """The first policy's final regret less the second's, and its paired standard error."""
        for name in (first, second):
            one_of(name, "a policy's name", list(self.regret))
        mean, error = tables.mean_and_error(self.regret[first][:, -1] - self.regret[second][:, -1])
        return float(mean), float(error)

    def plot(self, ax: Any = None) -> Any:
        """Mean regret by round, with bands of one standard error. Returns the Figure."""
        from pp_dts.report.figures import regret_curves

        return regret_curves(self.regret, ax)

    def __repr__(self) -> str:
        return self.table.to_string(index=False)


def simulate(
    environment: Environment,
    policies: Sequence[Any] | Mapping[str, Any],
    rounds: int = 5000,
    runs: int = 50,
    seed: int = 0,
    *,
    refit: int | Sequence[int] | None = None,
) -> Simulation:
    """Play every policy on the same `runs` problems, with the same contexts and noise.

    Args:
        environment: an `Environment`.
        policies: a list, or a mapping from names. Each is a policy, a method of dTS such as
            "auto" or "paper", or the name of a baseline in `policies`, such as "lints". Or it is
            any other sampler that `compare` takes: a function, or a reference such as
            "reference". Those believe the environment's model. Or it is an `Agent`, which starts
            each run from what it has learned, and is itself left unchanged.
        rounds: n.
        runs: how many problems to draw.
        seed: fixes the problems and all the policies' draws.
        refit: when functions and references see the history anew: every so many rounds, or after
            each of a list of round counts. By default, whenever the history has grown by a tenth.
            In between, each round takes its own draw from the last fit.
    """
    instance(environment, "environment", Environment)
    rounds, runs = whole_number(rounds, "rounds"), whole_number(runs, "runs")
    named = _named(environment, policies, rounds)
    actions, dim = len(environment.model.actions), environment.model.prior.dim
    scored = environment.pool_size or 0 if environment.contexts == "per-action" else 0
    check_memory(actions * max(dim, scored), "One problem", "Use fewer actions or a smaller pool")
    check_memory(rounds * max(runs * len(named), dim), "The results", "Play fewer rounds or runs")

    refits = schedule(refit, rounds)
    slow = {name: policy for name, policy in named.items() if isinstance(policy, Refitted)}
    fast = {name: Player.of(policy) for name, policy in named.items() if name not in slow}

    @float64
    def key(run: int) -> Any:
        return jax.random.fold_in(key_from(seed, 5), run)

    @float64
    def one(run: int) -> np.ndarray:
        return np.asarray(play(environment, list(fast.values()), key(run), np.int64(run), rounds))

    regret, converged = {}, {}
    # One after another, since a user's function need not be safe in threads.
    for name, policy in slow.items():
        found = [policy.play(environment, key(run), run, refits) for run in range(runs)]
        regret[name], sound = map(np.stack, zip(*found, strict=True))
        if is_reference(policy.sampler):
            converged[name] = sound
        if not sound.all():
            message = f"{name!r} did not converge in {(~sound).sum()} of {sound.size} refits"
            warnings.warn(f"{message}, so its regret is not the truth's.", AccuracyWarning, 2)
    if fast:
        results = [one(0)]  # compiles, so that the threads do not each do it
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            played = np.stack([*results, *threads.map(one, range(1, runs))])
        regret |= {name: played[:, :, index] for index, name in enumerate(fast)}
    for name in named:
        if not np.isfinite(regret[name]).all():
            raise InputError(
                f"The regret of {name!r} is not finite: it chose a position outside 0 .. "
                f"{actions - 1}, or its scores or the environment's mean reward overflowed."
            )
    return Simulation({name: regret[name].cumsum(axis=1) for name in named}, converged)


def _named(environment: Environment, policies: Any, rounds: int) -> dict[str, Any]:
    model = environment.model

    def build(policy: Any) -> Any:
        if isinstance(policy, Agent):
            policy = resume(policy._record, model.actions, rounds)
        if is_reference(policy):
            return Refitted(policy, name_of(policy))
        if isinstance(policy, str) and policy not in RULES:
            known = [*RULES, *NAMES, *library.BASELINES]
            return getattr(library, one_of(policy, "a policy", known))(model)
        if isinstance(policy, str | Method):
            return library.dts(model, policy)
        if isinstance(policy, type):
            raise InputError(f"A policy is an object, not a class: pass {policy.__name__}().")
        if not all(callable(getattr(policy, part, None)) for part in ("init", "select", "update")):
            if not callable(policy):
                raise InputError(
                    f"A policy needs init, select and update, which {policy!r:.60} lacks."
                )
            check_method(policy, model)
            return Refitted(policy, name_of(policy))
        if isinstance(policy, library.Thompson):
            own = policy.learner.prior.dim, policy.actions
            given = model.prior.dim, len(model.actions)
            if own != given:
                raise InputError(
                    f"{policy.name} has (d, K) = {own}, but the environment has {given}."
                )
        return policy

    if not isinstance(policies, Mapping | list | tuple) or not policies:
        raise InputError("policies must be a list or a mapping with at least one policy.")
    if isinstance(policies, Mapping):
        return {str(name): build(policy) for name, policy in policies.items()}
    named = {getattr(p, "name", type(p).__name__): p for p in map(build, policies)}
    if len(named) < len(policies):
        raise InputError("Two policies have one name; pass a mapping that gives each its own.")
    return named
