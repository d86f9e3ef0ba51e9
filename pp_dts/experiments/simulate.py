"""Policies played against each other on common problems, for the Bayes regret (2)."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.agent.agent import Agent
from pp_dts.agent.features import without_spares
from pp_dts.agent.pooled import Pooled
from pp_dts.checks.samplers import as_function, check_method, name_of
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.experiments import policies as library
from pp_dts.experiments.environment import Environment, Run, reward_at
from pp_dts.experiments.players import (
    AgentPlayer,
    Entrant,
    Player,
    SamplerPlayer,
    of_jax_policy,
    schedule,
)
from pp_dts.inference.method import RULES, Method
from pp_dts.model.actions import Actions
from pp_dts.model.inputs import check_memory, instance, one_of, whole_number
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model, dispersions_of, only, under
from pp_dts.model.prior import with_schema
from pp_dts.model.tracing import as_seed
from pp_dts.progress import Report, ticker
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

    An `Agent`'s actions are matched to the environment's by label. A reference that does not
    converge at some refits plays on, with a warning.
    """
    instance(environment, "environment", Environment)
    rounds = whole_number(rounds, "rounds")
    runs = whole_number(runs, "runs")
    named = _named(environment.model, policies, schedule(refit, rounds))
    actions = len(environment.model.actions)
    dim = environment.model.prior.dim
    scored = environment.pool_size or 0 if environment.contexts == "per-action" else 0
    check_memory(actions * max(dim, scored), "One problem", "Use fewer actions or a smaller pool")
    check_memory(rounds * max(runs * len(named), dim), "The results", "Play fewer rounds or runs")

    regret = np.empty((len(named), runs, rounds))
    tick = ticker()
    converged: dict[str, list[Any]] = {}
    for number in range(runs):
        run = Run(environment, as_seed(seed), number)
        own = int(np.random.default_rng([seed, 6, number]).integers(2**63))
        players = {name: _started(entrant, run, own, rounds) for name, entrant in named.items()}
        regret[:, number] = play(run, players, rounds, f"Run {number + 1} of {runs}", tick)
        for name, player in players.items():
            if isinstance(player, SamplerPlayer) and player.converged:
                converged.setdefault(name, []).append(player.converged)
    for name, found in converged.items():
        failures = np.size(found) - np.sum(found)
        if failures:
            message = f"{name!r} did not converge in {failures} of {np.size(found)} refits"
            warnings.warn(f"{message}, so its regret is not the truth's.", AccuracyWarning, 2)
    curves = dict(zip(named, regret.cumsum(axis=2), strict=True))
    return Simulation(curves, {name: np.array(found) for name, found in converged.items()})


@np.errstate(over="ignore", invalid="ignore")  # what is not finite is refused
def play(run: Run, players: dict[str, Player], rounds: int, title: str, tick: Report) -> np.ndarray:
    """One run: each player's regret in each round, (players, rounds)."""
    family = run.environment.model.reward
    scores = np.empty((1 + len(players), rounds))
    for at, (context, best, noise) in zip(range(rounds), run.rounds(), strict=False):
        scores[0, at] = best
        for row, (name, player) in enumerate(players.items(), 1):
            action = _select(player, context)
            if not 0 <= action < len(run.theta):
                last = len(run.theta) - 1
                raise InputError(f"{name!r} chose {action}, a position outside 0 .. {last}.")
            own = context.pool[context.picks[action]] if isinstance(context, Pooled) else context
            scores[row, at] = score = own.dot(run.theta[action])
            player.update(own, action, reward_at(family, score, noise))
        tick(f"{title}: round {at + 1}")
    means = likelihood_of(family).mean(scores)
    if not np.isfinite(means).all():
        raise InputError("The regret is not finite: the environment's mean reward overflowed.")
    return np.maximum(means[0] - means[1:], 0.0)


def _started(entrant: Entrant, run: Run, seed: int, rounds: int) -> Player:
    player = entrant.start(run, seed, rounds)
    family = run.environment.model.reward
    return AgentPlayer(player, family) if isinstance(player, Agent) else player


def _select(player: Player, context: np.ndarray | Pooled) -> Any:
    """A player's choice. Only an agent takes pooled contexts as they are."""
    if isinstance(player, AgentPlayer):
        return player.select(context)
    return player.select(context.contexts() if isinstance(context, Pooled) else context)


def _named(model: Model, policies: Any, refits: list[int]) -> dict[str, Entrant]:
    mapped = isinstance(policies, Mapping)
    listed = list(policies.values()) if mapped else policies
    if not isinstance(listed, list | tuple) or isinstance(listed, Entrant) or not listed:
        raise InputError("policies must be a list or a mapping with at least one policy.")
    entrants = [_entrant(model, policy, refits) for policy in listed]
    for name, _, own in entrants:
        given = model.prior.dim, len(model.actions)
        if own and (sizes := (own.prior.dim, len(own.actions))) != given:
            raise InputError(f"{name} has (d, K) = {sizes}, but the environment has {given}.")
    names = list(map(str, policies)) if mapped else [entrant.name for entrant in entrants]
    if len(set(names)) < len(names):
        raise InputError("Two policies have one name; pass a mapping that gives each its own.")
    return dict(zip(names, entrants, strict=True))


def _entrant(model: Model, policy: Any, refits: list[int]) -> Entrant:
    if isinstance(policy, Entrant):
        return policy
    if isinstance(policy, Agent):
        return _resumed(policy, model.actions)
    if isinstance(policy, Method) and callable(policy.chain):
        policy = as_function(policy)
    if isinstance(policy, Method) or (isinstance(policy, str) and policy in RULES):
        return library.dts(model, policy)
    if isinstance(policy, str) and not is_reference(policy):
        known = [*RULES, *NAMES, *library.BASELINES]
        return getattr(library, one_of(policy, "a policy", known))(model)
    if isinstance(policy, type):
        raise InputError(f"A policy is an object, not a class: pass {policy.__name__}().")
    if all(callable(getattr(policy, part, None)) for part in ("init", "select", "update")):
        return of_jax_policy(policy)
    if not (callable(policy) or is_reference(policy)):
        raise InputError(f"A policy needs init, select and update, which {policy!r:.60} lacks.")
    check_method(policy, model)
    name = name_of(policy)
    return Entrant(name, functools.partial(SamplerPlayer, policy, name, refits))


def _resumed(agent: Agent, actions: Actions) -> Entrant:
    """Copies of an agent, whose actions are matched to the environment's by label."""
    snapshot = agent.__getstate__()
    own = agent.model
    record = without_spares(snapshot.record)
    if set(own.actions) == set(actions):
        order = own.actions.positions(actions, "actions")
        groups = own.grouping.of(order)
        dispersions = dispersions_of(own, order)
        record = record.renumbered(Model(own.prior, own.reward, actions, groups, dispersions))
    elif actions != Actions(len(own.actions)):  # a count names none, and goes by position
        raise InputError(
            f"The agent has the actions {own.actions!r}, but the environment has {actions!r}. "
            "Use add_actions and remove_actions, or Environment(agent.model)."
        )
    prior = with_schema(own.prior, None)
    counted = only(under(record.model, prior), np.arange(len(actions)))
    record = record._replace(model=counted)

    def start(run: Run, seed: int, rounds: int) -> Agent:
        return Agent._of(snapshot._replace(record=record, seed=seed, turns=0))

    return Entrant("agent", start, record.model)
