"""Algorithm 1 as an object that an application calls."""

import dataclasses
import os
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from pp_dts.bandit import checkpoint, policies
from pp_dts.bandit.calls import Calls, compile_calls, pack, rides_along, seed_data
from pp_dts.bandit.checkpoint import Snapshot
from pp_dts.bandit.watch import Watch
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.inference import online
from pp_dts.inference.doubts import doubts
from pp_dts.inference.method import Method
from pp_dts.inference.posterior import OVERFLOW, Posterior
from pp_dts.inference.solve import solve
from pp_dts.model.actions import Actions, Label, label_array
from pp_dts.model.history import History, Observations
from pp_dts.model.inputs import real_array, whole_number
from pp_dts.model.model import Model, check_rewards, observe
from pp_dts.model.rewards import RewardFamily, noise_sd
from pp_dts.model.tracing import float64, key_from, padded, to_numpy

FIRST_ROOM = 8192  # rounds; the arrays double from here, and only then is anything recompiled
SHARPEST = 1e14  # n·xᵀΣ_1x / σ², past which the ledger's variances are mostly rounding


class Agent:
    """Diffusion Thompson sampling, one call at a time. An agent is not thread-safe.

    Args:
        model: the `Model`.
        method: "auto", "paper", "exact" or a `Method`. It is resolved once, into `method`.
        seed: fixes every choice.
        history: a log to start from.

    A context is (d,), or (K, d) with one row for each action in the model's order. A
    DataFrame's rows are matched by its index instead, unless that is a RangeIndex. `eligible`
    is a sequence of labels. `model` includes added actions, and `rounds` counts observations.
    """

    model: Model
    method: Method
    rounds: int
    _actions: Actions
    _belief: online.Belief
    _calls: Calls
    _arrays: list[jax.Array]  # of the policy
    _key: jax.Array
    _turns: int
    _room: int

    @float64
    def __init__(
        self,
        model: Model,
        method: str | Method = "auto",
        seed: int = 0,
        *,
        history: History | None = None,
    ) -> None:
        if isinstance(method, History):
            raise InputError("Give an agent its history by name: Agent(model, history=history).")
        data, learner = observe(model, history), policies.dts(model, method).learner
        belief = online.start(learner, key_from(seed), len(model.actions), FIRST_ROOM)
        self.__setstate__(Snapshot(model, learner, belief, int(seed), 0, FIRST_ROOM))
        self._learn(data)

    def __repr__(self) -> str:
        return f"Agent({self.model!r}, {self.method}, {self.rounds} rounds)"

    @float64
    def select(self, context: Any, eligible: Any = None) -> Label:
        """Draw from the posterior, and return the label of the best action under that draw."""
        context, mask = self._situation(context, eligible)
        self._check()
        if len(self._waiting) > rides_along(self.method):
            self._settle()
        self._turns += 1
        packed = pack(self._turns, self._waiting, context)
        self._belief, position = self._calls.select(
            self._belief, self._arrays, self._key, *packed, mask
        )
        self._waiting.clear()
        self._check_particles()
        return self._actions[_finite(np.asarray(position).item())]

    @float64
    def top_k(self, context: Any, k: int, eligible: Any = None) -> list[Label]:
        """The k best actions under one draw, best first."""
        context, mask = self._situation(
            context, self.model.actions.array() if eligible is None else eligible
        )
        assert mask is not None
        if whole_number(k, "k") > mask.sum():
            raise InputError(f"k is {k}, but only {mask.sum()} actions are eligible.")
        self._check()
        self._turns += 1
        arguments = self._arrays, self._key, self._turns % 2**32, context, mask
        scores, ties = to_numpy(self._calls.rank(self._settle(), *arguments))
        _finite(-np.isnan(scores).sum())
        return [self.model.actions[i] for i in np.lexsort((ties, -scores))[:k]]

    @float64
    def propensities(
        self, context: Any, eligible: Any = None, draws: int = 4000, errors: bool = False
    ) -> pd.Series | pd.DataFrame:
        """Monte Carlo estimates of the probability that `select` returns each action.

        Returns a Series (K,) by label or, with `errors`, a DataFrame of `propensity` and
        `standard_error`. An estimate of 0 means below about 3 / draws. Later choices are as
        they would have been without this call.
        """
        context, mask = self._situation(context, eligible)
        count, rows = len(self._actions), self._settle().ledger
        keys = jax.random.split(key_from(self._seed, 7), whole_number(draws, "draws"))
        chosen = np.asarray(self._calls.repeat(self._belief, self._arrays, keys, context, mask))
        _finite(chosen.min())

        # Under one context the untried actions are alike, so they pool their draws.
        allowed = np.ones(count, bool) if mask is None else mask[:count]
        alike = allowed & (np.asarray(rows.slots)[:count] >= int(rows.tried)) & (context.ndim == 1)
        share = np.bincount(chosen, minlength=count) / draws
        share[alike], size = share[alike].sum(), np.where(alike, alike.sum(), 1)
        error = np.sqrt(np.maximum(share * (1 - share), 0.0) / draws)
        index = pd.Index(self.model.actions.array(), name="action")
        if errors:
            return pd.DataFrame({"propensity": share / size, "standard_error": error / size}, index)
        return pd.Series(share / size, index, name=f"Monte Carlo propensity ({draws} draws)")

    def update(self, context: Any, action: Any, reward: Any) -> None:
        """Learn from the chosen action's context (d,) and reward, or from (n, d), n and n.

        Updates may come late and in any order. A refused one changes nothing.
        """
        rewards, dim = real_array(reward, "reward"), self._dim
        if rewards.ndim:
            self._learn(observe(self.model, History(context, action, rewards)))
            return
        row = real_array(context, "context")
        if row.shape != (dim,):
            raise InputError(
                f"context must be the chosen action's own row, of shape ({dim},), not {row.shape}."
            )
        position = self._actions.position(action, "action")
        check_rewards(self._family, rewards[None], lambda _: "reward")
        self._count(row)
        # It waits for the next choice, so that a round is one compiled call and not two.
        self._waiting.append(np.concatenate([(position, float(rewards)), row]))
        if len(self._waiting) >= online.BATCH:
            self._settle()

    @float64
    def add_actions(self, labels: Any) -> None:
        """Add untried actions, after the present ones. They start from the learned centre."""
        both = [*self.model.actions, *label_array(labels, "labels").tolist()]
        counted = both == list(range(len(both)))
        self.model = Model(self.model.prior, self.model.reward, len(both) if counted else both)
        self._actions = self.model.actions
        self._resize(self._room)

    @property
    @float64
    def posterior(self) -> Posterior:
        """The posterior given every update so far."""
        evidence, tried = online.action_evidence(self._settle())
        prior, matched = self._learner.prior, self._learner.matched
        solution = solve(prior, matched, evidence, key_from(self._seed), self.method)
        archive = self._belief.archive
        diagnostics = {} if archive is None else {"mle_failures": archive.failures}
        self._watch.check(self.model, self._belief, thorough=True)
        if "drift" in self._watch.diagnostics:
            diagnostics["drift"] = self._watch.diagnostics["drift"]
        rows = self._watch.rows
        found = Posterior(self.model, self.method, tried, solution, diagnostics, self._seed, rows)
        for doubt in found.doubts:
            warnings.warn(doubt, AccuracyWarning, stacklevel=3)
        return found

    @float64
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to one file, atomically and without pickle."""
        checkpoint.save(path, self.__getstate__())

    @classmethod
    @float64
    def load(
        cls,
        path: str | os.PathLike[str],
        links: Any = None,
        reward: RewardFamily | None = None,
    ) -> "Agent":
        """Read a saved agent, which goes on to make the choices that the original would have.

        Code is never saved. If the model has links or a reward family of your own, pass the
        same `links` list and `reward` again; different ones are refused.
        """
        agent = cls.__new__(cls)
        agent.__setstate__(checkpoint.load(path, links, reward))
        return agent

    @float64
    def __getstate__(self) -> Snapshot:
        belief = to_numpy(self._settle())
        return Snapshot(self.model, self._learner, belief, self._seed, self._turns, self._room)

    @float64
    def __setstate__(self, state: Snapshot) -> None:
        self.model, self._learner, belief, self._seed, self._turns, self._room = state
        self.method = self._learner.method
        if self.method.rewards == "ep":
            self.method = dataclasses.replace(self.method, single_pass=True)
        self.rounds = int(belief.rounds)
        self._belief = jax.tree.map(jnp.array, belief)
        self._key = seed_data(self._seed)
        self._actions, self._family = self.model.actions, self.model.reward
        self._dim = self.model.prior.dim
        self._waiting: list[np.ndarray] = []
        self._warned: set[str] = set()
        self._watch = Watch(self._learner)
        self._reach = np.sqrt(np.diag(self.model.prior.covariances[0])) / noise_sd(self._family)
        arrays, structure = jax.tree.flatten(policies.Thompson(self._learner, None, 0, ""))
        self._arrays, self._calls = list(map(jnp.asarray, arrays)), compile_calls(structure)

    def _situation(self, context: Any, eligible: Any) -> tuple[np.ndarray, np.ndarray | None]:
        labels = context.index if isinstance(context, pd.DataFrame) else None
        context, shape = real_array(context, "context"), (len(self._actions), self._dim)
        if context.shape not in (shape[1:], shape):
            raise InputError(
                f"context must have shape {shape[1:]}, or {shape} for one row an action, "
                f"not {context.shape}."
            )
        if labels is not None and not isinstance(labels, pd.RangeIndex):
            context = context[self._actions.ordering(labels, "context's index")]
        if eligible is None:
            return context, None
        mask = np.zeros(len(self._belief.ledger.order if context.ndim == 1 else context), bool)
        mask[self.model.actions.positions(eligible, "eligible")] = True
        if not mask.any():
            raise InputError("eligible is empty, so there is no action to choose.")
        return context, mask

    @float64
    def _settle(self) -> online.Belief:
        if self._waiting:
            rows = np.array(self._waiting)
            data = Observations(rows[:, 2:], rows[:, 0].astype(int), rows[:, 1])
            self._belief = online.replay(self._learner, self._belief, data)
            self._waiting.clear()
            self._watch.note(data)
        return self._belief

    @float64
    def _learn(self, data: Observations) -> None:
        self._count(data.contexts)
        self._belief = online.replay(self._learner, self._settle(), data)
        self._watch.note(data)
        self._check_particles()
        self._check(thorough=True)

    def _check(self, thorough: bool = False) -> None:
        """Warn, once for each cause, if the posterior behind the choices is doubtful."""
        if self._watch.applies and (thorough or self._watch.is_due(self.rounds)):
            self._watch.check(self.model, self._settle(), thorough)
            for cause, doubt in doubts(self.method, self._watch.diagnostics).items():
                self._warn(doubt, cause)

    def _check_particles(self) -> None:
        particles = self._belief.cloud
        if particles is not None and not self.method.fallback and particles.retry:
            self._warn("The agent's particles are degenerate. Use more, or method='auto'.")

    def _count(self, contexts: np.ndarray) -> None:
        """Make room for one context, or for a batch of them."""
        rounds = self.rounds + contexts.size // self._dim
        if contexts.size and rounds * (np.abs(contexts) @ self._reach).max() ** 2 > SHARPEST:
            self._warn(
                "These contexts make Σ_1 so much wider than the reward noise that the agent's "
                "choices lose their precision. Rescale the contexts, or narrow Σ_1."
            )
        if rounds > self._room:
            self._resize(padded(rounds))
        self.rounds = rounds

    def _warn(self, message: str, cause: str | None = None) -> None:
        if (cause or message) not in self._warned:
            self._warned.add(cause or message)
            warnings.warn(message, AccuracyWarning, stacklevel=4)

    @float64
    def _resize(self, room: int) -> None:
        count = len(self._actions)
        self._belief, self._room = online.enlarge(self._learner, self._belief, count, room), room


def _finite(position: int) -> int:
    if position < 0:  # what the arg max gives for NaN
        raise InputError(f"The scores are not finite: {OVERFLOW}")
    return position
