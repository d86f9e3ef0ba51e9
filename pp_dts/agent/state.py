"""What an agent holds between calls, and how a call changes that in whole or not at all."""

import functools
import os
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Self, TypeVar

from pp_dts.agent import engine, features
from pp_dts.agent.arguments import Arguments
from pp_dts.agent.checkpoint import Snapshot
from pp_dts.agent.chooser import Rule
from pp_dts.agent.record import Record
from pp_dts.agent.turns import Turns
from pp_dts.errors import AccuracyWarning
from pp_dts.model.axes import Resized
from pp_dts.model.model import Model
from pp_dts.tables.growth import Growth

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="Stateful")


def public(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """A public call: one at a time, and followed by a warning of any new doubt."""

    @functools.wraps(method)
    def wrapped(agent: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with agent._lock:
            result = method(agent, *args, **kwargs)
            new = agent._unsaid
            agent._unsaid = []
        for doubt in () if new and agent._record.quiet else new:
            warnings.warn(doubt, AccuracyWarning, stacklevel=2)
        return result

    return wrapped


class Stateful:
    """A record, and what is derived from it. A `Snapshot` is all of it that lasts."""

    # All that has been learned, and the same in the form that chooses, or None while that is being
    # changed or if it was lost. A call replaces both last, by one assignment.
    _state: tuple[Record, engine.Engine | None]
    _unsaid: list[str]  # doubts that the present call will warn of
    _imprecise: bool  # whether it has warned that its choices are
    _models: tuple[Resized[Model], Resized[Model]] | None = None  # the record's, and as shown
    _bound: Rule | None = None  # the upper confidence bound that a baseline chooses by

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Self:
        agent = cls.__new__(cls)
        agent.__setstate__(snapshot)
        return agent

    def __getstate__(self) -> Snapshot:
        with self._lock:
            record = self._record
            turns = self._turns.count
        record = record.each(lambda memory: memory.holding(memory.unsettled))  # in one piece
        return Snapshot(record, self._turns.seed, turns)

    def __setstate__(self, state: Snapshot) -> None:
        self._state = (state.record, None)
        self._turns = Turns(state.seed, state.turns)
        self._checks = Arguments(state.record)
        self._doubted: set[str] = set()  # the causes that its engine last had
        self._unsaid = []
        self._imprecise = False
        self._growth = Growth(state.record.model.prior.schema)
        self._lock = threading.RLock()
        self._saving = threading.RLock()
        _AGENTS.add(self)

    @property
    def _record(self) -> Record:
        return self._state[0]

    def _shown(self) -> Resized[Model]:
        """Its model as callers see it, which is kept until that changes."""
        model = self._record.model
        if self._models is None or self._models[0] is not model:
            self._models = model, features.shown(model)
        return self._models[1]

    def _arguments(self, record: Resized[Record | None] = None) -> Resized[Arguments]:
        record = record or self._record
        checks = self._checks
        if checks.model is not record.model or checks.columns is not record.columns:
            self._checks = Arguments(record)
        return self._checks

    def _engine(self) -> engine.Engine:
        """Its engine. Making that may give the record refined draws."""
        return self._state[1] or self._commit(*engine.rebuild(self._record))

    def _commit(self, record: Resized[Record], current: engine.Engine) -> engine.Engine:
        """Take on a record with its engine, and note any new doubt."""
        self._state = record, current
        doubts = current.doubts
        if doubts.keys() != self._doubted:
            self._unsaid += [why for cause, why in doubts.items() if cause not in self._doubted]
            self._doubted = set(doubts)
        return current


def _unlock() -> None:
    """In a forked child, where the threads that held any locks are gone."""
    for agent in _AGENTS:
        agent._lock = threading.RLock()
        agent._saving = threading.RLock()


_AGENTS: "weakref.WeakSet[Stateful]" = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)
