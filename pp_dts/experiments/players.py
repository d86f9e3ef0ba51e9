"""What plays one run. Each kind of policy is adapted to one pair of calls."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.agent.agent import Agent
from pp_dts.agent.chooser import arg_max
from pp_dts.agent.pooled import Pooled
from pp_dts.checks.reading import flatten
from pp_dts.checks.samplers import LARGEST_CALL, call, enough
from pp_dts.errors import InputError
from pp_dts.experiments.environment import Run
from pp_dts.fitting import fit_quietly
from pp_dts.model.compiling import compiled
from pp_dts.model.history import History
from pp_dts.model.inputs import LARGEST, whole_number
from pp_dts.model.model import Model
from pp_dts.model.rewards import RewardFamily, is_gaussian
from pp_dts.model.tracing import float64, key_from

GROWTH = 10  # by default, a sampler is refitted when the history has grown by one part in this many


class Player(Protocol):
    """A policy in the course of one run. It names actions by position."""

    def select(self, context: np.ndarray) -> Any:
        """An action, given a context (d,) or one for each action (K, d)."""

    def update(self, context: np.ndarray, action: Any, reward: Any) -> None:
        """Learn from the chosen action's context (d,) and its reward."""


class Entrant(NamedTuple):
    """A policy of `simulate`. It starts a player from a `Run`, a seed and the rounds to come."""

    name: str
    start: Callable[[Run, int, int], Player]
    model: Model | None = None  # that it believes, if any


class AgentPlayer:
    """An `Agent`, which is spared the checks of what the run itself has made."""

    def __init__(self, agent: Agent, family: RewardFamily) -> None:
        """`family` is that of the environment's rewards."""
        self._agent = agent
        if not agent.method.refine:  # its regret is that of the method that was asked for
            agent._state = agent._record._replace(quiet=True), None
        believed = agent.model.reward
        allows_all = is_gaussian(believed) or believed is family
        self._needs_checks = bool(agent._record.tally) or not allows_all

    def select(self, context: np.ndarray | Pooled) -> int:
        if isinstance(context, Pooled):
            return self._agent._best_of_pooled(context)
        return self._agent._best(context)

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        if self._needs_checks or not abs(reward) <= LARGEST:
            self._agent.update(context, action, reward)
        else:
            self._agent._learn(np.array([[action, reward, 1.0, *context.tolist()]]))


def of_jax_policy(policy: Any) -> Entrant:
    """A user's `init`, `select` and `update`, compiled."""

    def select(state: Any, key: jax.Array, turn: Any, context: Any) -> jax.Array:
        chosen = policy.select(state, jax.random.fold_in(key, turn), context)
        if chosen is None or isinstance(chosen, str):
            raise InputError(f"A policy's select must return a position, not {chosen!r}.")
        action = jnp.asarray(chosen)
        if action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
            raise InputError(f"A policy's select must return one integer, not {action.aval}.")
        return action

    init = compiled(lambda key, rounds: policy.init(key, rounds), static_argnums=1)
    calls = init, compiled(select), compiled(lambda *seen: policy.update(*seen), donate_argnums=0)
    name = getattr(policy, "name", type(policy).__name__)
    return Entrant(name, functools.partial(JaxPlayer, *calls))


class JaxPlayer:
    """Holds the state of a policy that is three pure functions."""

    def __init__(
        self, init: Any, select: Any, update: Any, run: Run, seed: int, rounds: int
    ) -> None:
        self._select = select
        self._update = update
        self._key = key_from(seed, 1)
        self._turn = 0
        self._state = init(key_from(seed), rounds)

    def select(self, context: np.ndarray) -> int:
        self._turn += 1
        return int(self._select(self._state, self._key, self._turn, context))

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        self._state = self._update(self._state, context, action, reward)


def schedule(refit: Any, rounds: int) -> list[int]:
    """The rounds played before each fit, from 0, and last `rounds` itself."""
    if refit is None:
        counts = [0]
        while counts[-1] < rounds:
            counts.append(counts[-1] + max(1, counts[-1] // GROWTH))
    elif np.iterable(refit) and not isinstance(refit, str):
        counts = [whole_number(count, "each entry of refit", least=0) for count in refit]
    else:
        counts = list(range(0, rounds, whole_number(refit, "refit")))
    return sorted({0, rounds, *(count for count in counts if count < rounds)})


class SamplerPlayer:
    """Thompson sampling with a function or a reference, which sees the history anew at `refits`.

    Attributes:
        converged: whether each fit so far did.
    """

    def __init__(
        self, sampler: Any, name: str, refits: list[int], run: Run, seed: int, rounds: int
    ) -> None:
        self._sampler = sampler
        self._name = name
        self._model = run.environment.model
        self._rng = np.random.default_rng(seed)
        self._rows = list[Any]()
        self.converged: list[bool] = []
        self._theta = (theta for count in np.diff(refits).tolist() for theta in self._draws(count))

    def select(self, context: np.ndarray) -> int:
        return arg_max((next(self._theta) * context).sum(1)[None], self._rng)[0]

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        self._rows.append((context.copy(), self._model.actions[action], reward))

    def _draws(self, count: int) -> Iterator[np.ndarray]:
        """θ (K, d) for each of `count` rounds, shuffled since a chain's neighbours are alike."""
        model = self._model
        rng = self._rng
        fitted = None
        contexts, actions, rewards = zip(*self._rows, strict=True) if self._rows else ((), (), ())
        history = History(np.reshape(contexts, (-1, model.prior.dim)), actions, rewards)
        most = max(1, LARGEST_CALL // (len(model.actions) * model.prior.dim))
        if not callable(self._sampler):
            fitted = fit_quietly(model, history, self._sampler, int(rng.integers(2**31)))
            most = min(most, fitted.size)  # type: ignore[union-attr]
            self.converged.append(fitted.converged)
        every = np.arange(len(model.actions))
        for done in range(0, count, most):
            draws = min(most, count - done)
            seed = int(rng.integers(2**31))
            if fitted:
                found = fitted.sample(draws, seed)
            else:
                found = float64(call)(self._sampler, model, history, draws, seed, every)
            theta = enough(flatten(found), draws, self._name).theta
            yield from (theta[row] for row in rng.permutation(len(theta))[:draws])
