"""Algorithm 1 as an object that an application calls."""

import functools
import os
import threading
import warnings
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import jax
import numpy as np
import pandas as pd

from pp_dts.agent import checkpoint
from pp_dts.agent.arguments import Arguments, named_by, with_actions
from pp_dts.agent.checkpoint import Snapshot
from pp_dts.agent.decisions import Decisions
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.experiments import policies
from pp_dts.files.logs import Log
from pp_dts.inference.doubts import SHARPEST, doubts
from pp_dts.inference.method import Method
from pp_dts.inference.online.cache import Cache, advance
from pp_dts.inference.online.reading import posterior_of
from pp_dts.inference.online.record import Record, Settled
from pp_dts.inference.online.settle import settle
from pp_dts.inference.posterior import Posterior
from pp_dts.model.actions import Label
from pp_dts.model.history import History
from pp_dts.model.inputs import real_array, whole_number
from pp_dts.model.model import Model, as_history
from pp_dts.model.prior import with_schema
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.tracing import as_seed, float64

P = ParamSpec("P")
T = TypeVar("T")


def _call(method: Callable[Concatenate["Agent", P], T]) -> Callable[Concatenate["Agent", P], T]:
    """A public call: one at a time, in float64, and followed by a warning of any new doubt."""

    @functools.wraps(method)
    def wrapped(agent: "Agent", /, *args: P.args, **kwargs: P.kwargs) -> T:
        with agent._lock, jax.enable_x64(True):
            result = method(agent, *args, **kwargs)
            new = agent._new_doubts()
        for doubt in new:
            warnings.warn(doubt, AccuracyWarning, stacklevel=2)
        return result

    return wrapped


class Agent:
    """Diffusion Thompson sampling, one call at a time.

    Args:
        model: the `Model`.
        method: "auto", "fast", "paper", "exact" or a `Method`. It is resolved once, into
            `method`. An agent does not refine, so "auto" is "fast" here, and warns of a doubt.
        seed: fixes every choice.
        history: a `History` or `Log` to start from.
        keep: under EP, the most observations to keep for refitting. Older ones stay as evidence
            that is no longer refitted. By default all are kept.

    A context is (d,), or (K, d) with one row for each action in the model's order. A
    DataFrame's rows are matched by its index instead, unless that only counts them. If the model
    was learned from a `Log`, a context may be a dict, Series or DataFrame of its raw columns.
    `eligible` is a sequence of labels.

    Threads may share an agent. A call that is refused or interrupted has happened in whole or not
    at all.
    """

    _record: Record  # all that has been learned; a call replaces it last, by one assignment
    _cache: Cache | None  # the same, in the form that chooses; None while in use, or if lost
    _seed: int  # of the choices
    _turns: int  # calls that chose, which number their streams of draws

    def __init__(
        self,
        model: Model,
        method: str | Method = "auto",
        seed: int = 0,
        *,
        history: History | Log | None = None,
        keep: int | None = None,
    ) -> None:
        if isinstance(method, History | Log):
            raise InputError("Give an agent its history by name: Agent(model, history=history).")
        learner, seed = policies.dts(model, method).learner, as_seed(seed)
        if isinstance(history, Log) and len(history.features) == model.prior.dim:
            prior = with_schema(model.prior, model.prior.schema or history.schema)
            model = Model(prior, model.reward, model.actions)
        model = with_actions(model, list(model.actions)) if model.prior.schema else model
        log = History([], [], []) if history is None else as_history(history, model)
        nothing = Settled.none(model.prior.dim)
        record = Record(model, learner, seed, None, nothing)
        self.__setstate__(Snapshot(record.keeping(keep), seed, 0))
        Agent.update(self, log)

    def __repr__(self) -> str:
        return f"Agent({self.model!r}, {self.method}, {self.rounds} rounds)"

    @property
    def model(self) -> Model:
        """With the actions that it has now."""
        return self._record.model

    @property
    def method(self) -> Method:
        """As resolved. `posterior.method` says whether particles have given way to moments."""
        return self._record.learner.method

    @property
    def rounds(self) -> int:
        """How many observations it has been given."""
        return self._record.rounds

    @_call
    def select(self, context: Any, eligible: Any = None) -> Label:
        """Draw from the posterior, and return the label of the best action under that draw."""
        checks, record = self._arguments(), self._record
        context = checks.context(context)
        if not (self._lazy and record.recent and eligible is None):
            return self._choose(context[None], eligible)[0]
        self._turns += 1
        cache, self._cache = self._cache, None
        cache, last = advance(cache, record, leave=1)
        belief, position = self._decisions.fused(cache.belief, self._turns, last, context)
        self._cache = Cache(belief, *cache[1:])
        return checks.labels[position]

    @_call
    def select_many(self, contexts: Any, eligible: Any = None) -> list[Label]:
        """`select` for m rounds at once, each under its own independent draw.

        `contexts` is (m, d), (m, K, d), a frame or list of m raw rows, or a `Log`. `eligible` holds
        for them all. The labels are distributed as those of m calls, but are other draws.
        """
        return self._choose(self._arguments().rounds(contexts), eligible)

    @_call
    def top_k(self, context: Any, k: int, eligible: Any = None) -> list[Label]:
        """The k best actions under one draw, best first."""
        checks = self._arguments()
        context, mask = checks.context(context), checks.mask(eligible)
        if whole_number(k, "k") > (most := len(checks.labels) if mask is None else mask.sum()):
            raise InputError(f"k is {k}, but only {most} actions are eligible.")
        self._turns += 1
        belief = self._cached(self._record).belief
        best = self._decisions.rank(belief, self._turns, context, k, mask)
        return [checks.labels[position] for position in best]

    @_call
    def propensities(
        self, context: Any, eligible: Any = None, draws: int | None = None, errors: bool = False
    ) -> pd.Series | pd.DataFrame:
        """The probability that `select` returns each action. No eligible one's is 0.

        Returns a Series (K,) by label or, with `errors`, a DataFrame of `propensity` and
        `standard_error`. Each action's own score is integrated over, and the rest averaged over
        `draws`, by default 64 to 4000, aiming at an error of 2%. It changes no later choice.
        """
        context, mask = self._arguments().context(context), self._arguments().mask(eligible)
        draws = None if draws is None else whole_number(draws, "draws")
        chances = self._decisions.chances(self._cached(self._record).belief, self._seed)
        share, error = chances.of(context, mask, draws)
        index = pd.Index(self.model.actions.array(), name="action")
        if errors:
            return pd.DataFrame({"propensity": share, "standard_error": error}, index)
        return pd.Series(share, index, name="propensity")

    @_call
    def propensities_many(
        self, contexts: Any, draws: int | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """`propensities` of many rounds, (n, K), with `draws` for each: by default 32 to 256.

        `contexts` is a `Log`, a frame of raw columns, (n, d) or (n, K, d). The `seed` of the
        draws is by default the agent's.
        """
        seed = self._seed if seed is None else whole_number(seed, "seed", least=0)
        draws = None if draws is None else whole_number(draws, "draws")
        arguments = self._arguments()
        rounds = arguments.rounds(contexts)
        chances = self._decisions.chances(self._cached(self._record).belief, seed)
        shares = chances.of_many(rounds, arguments.with_items, draws)
        columns = pd.Index(arguments.actions.array(), name="action")
        index = contexts.index if isinstance(contexts, pd.DataFrame | Log) else None
        return pd.DataFrame(shares, index, columns)

    @_call
    def update(
        self, context: Any, action: Any = None, reward: Any = None, weight: Any = None
    ) -> None:
        """Learn from the chosen action's context (d,) and reward, or from (n, d), n and n.

        A `History` or `Log` stands for all three. A `weight`, by default 1, is the power of the
        likelihood: 3 counts as three copies. Updates may come late and in any order.
        """
        arguments = self._arguments()
        if action is None or reward is None:
            context, action, reward, weight = arguments.unpacked(context, action, reward, weight)
        rows = arguments.outcomes(context, action, reward, weight)
        record = named_by(self._record, context).plus(rows)
        batch = len(rows) if rows.ndim > 1 else 0

        # A lazy agent's rows wait for its next choice, so that a round is one compiled call.
        if record.is_due(batch) or (not self._lazy and self._cached(record).stale):
            record = settle(record)
        if batch or record.recent is None:
            self._cached(record)
        self._record = record
        self._blurred |= bool(record.rounds * arguments.sharpness(rows) > SHARPEST)

    @_call
    def forget(self, factor: float) -> None:
        """Multiply the weight of every past observation by `factor`, from 0 to 1."""
        number = real_array(factor, "factor")
        if number.ndim or not 0 <= number <= 1:
            raise InputError(f"factor must be one number from 0 to 1, not {factor!r}.")
        self._commit(settle(self._record.scaled(float(number))))

    @_call
    def add_actions(self, labels: Any) -> None:
        """Add untried actions, after the present ones. They start from the learned centre.

        If the model has item features, give a table of the new items in place of their labels.
        """
        model = with_actions(self.model, list(self.model.actions), labels)
        self._commit(self._record._replace(model=model))

    @_call
    def remove_actions(self, labels: Any) -> None:
        """Remove actions for good. What they taught the others stays.

        Their labels are then unknown. One that is added again names a new, untried action.
        """
        record, actions = self._record, self.model.actions
        left = np.delete(actions.array(), actions.positions(labels, "labels")).tolist()
        if not left:
            raise InputError("An agent needs one action at least; add the new ones first.")
        record = settle(record) if record.recent else record
        self._commit(record.renumbered(with_actions(record.model, left)))

    @property
    @float64
    def posterior(self) -> Posterior:
        """The posterior that its choices come from, given every update so far."""
        with self._lock:
            found = posterior_of(self._record, self._cached(self._record))
        for doubt in found.doubts:
            warnings.warn(doubt, AccuracyWarning, stacklevel=3)
        return found

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to one file, atomically and without pickle."""
        with self._saving:  # so that an older state cannot overtake a newer one
            checkpoint.save(path, self.__getstate__())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        links: Any = None,
        reward: RewardFamily | None = None,
        *,
        seed: int | None = None,
        keep: int | None = None,
    ) -> "Agent":
        """Read a saved agent, which goes on to make the choices that the original would have.

        With a `seed` it has the same belief, and another stream of draws: give each worker its
        own. `keep` replaces the saved setting.

        Code is never saved. If the model has links or a reward family of your own, pass the
        same `links` list and `reward` again; different ones are refused.
        """
        record, own, turns = checkpoint.load(path, links, reward)
        seed = own if seed is None else as_seed(seed)
        agent = cls.__new__(cls)
        agent.__setstate__(Snapshot(record.keeping(keep), seed, turns))
        return agent

    def __getstate__(self) -> Snapshot:
        with self._lock:
            record, turns = self._record, self._turns
        return Snapshot(record.holding(record.settled, record.unsettled), self._seed, turns)

    @float64
    def __setstate__(self, state: Snapshot) -> None:
        self._record, self._seed, self._turns = state
        self._cache, self._lock, self._saving = None, threading.RLock(), threading.RLock()
        self._decisions = Decisions(state.record.learner, state.seed)
        self._lazy = self.method.rewards == "exact" and self.method.chain != "particles"
        self._checks, self._blurred = Arguments(self._record), False
        self._warned: set[str] = set()
        self._looked_at: Any = None

    def _arguments(self) -> Arguments:
        record, checks = self._record, self._checks
        if checks.model is not record.model or checks.columns is not record.columns:
            self._checks = Arguments(record)
        return self._checks

    def _choose(self, rounds: np.ndarray, eligible: Any) -> list[Label]:
        checks = self._arguments()
        mask, belief = checks.mask(eligible), self._cached(self._record).belief
        self._turns += 1
        best = self._decisions.select(belief, self._turns, rounds, checks.with_items, mask)
        return [checks.labels[position] for position in best]

    def _cached(self, record: Record) -> Cache:
        """The cache of `record`. If that is then not kept, the next call rebuilds the right one."""
        cache, self._cache = self._cache, None
        self._cache = advance(cache, record)[0]
        return self._cache

    def _commit(self, record: Record) -> None:
        self._cached(record)  # which may fail
        self._record = record

    def _new_doubts(self) -> list[str]:
        """Those whose cause did not hold at the last look."""
        online = self._cache.diagnostics if self._cache else {}
        signs = self._record.settled.diagnostics, online, self._blurred
        if signs == self._looked_at:
            return []
        self._looked_at = signs
        found = doubts(self.method, signs[0] | online | {"blurred": self._blurred})
        new = [doubt for cause, doubt in found.items() if cause not in self._warned]
        self._warned = set(found)
        return new
