"""Thompson sampling with any sampler, which sees the whole history anew on a schedule."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax import Array

from pp_dts.agent.choice import best
from pp_dts.checks.samplers import LARGEST_CALL, call, enough, flatten
from pp_dts.experiments.environment import Environment, Instance
from pp_dts.experiments.play import Round, begin, present
from pp_dts.fitting import fit_quietly
from pp_dts.model.history import History
from pp_dts.model.inputs import whole_number
from pp_dts.model.model import Model
from pp_dts.model.tracing import float64, to_numpy

GROWTH = 10  # by default, refit when the history has grown by one part in this many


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


class Refitted(NamedTuple):
    """A function or a reference, as a policy."""

    sampler: Any
    name: str

    @float64
    def play(
        self, environment: Environment, key: Array, run: int, refits: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each round's regret, and whether each fit converged."""
        model, rounds = environment.model, refits[-1]
        problem, starting, playing = _begin(environment, key, np.int64(run), rounds)
        rng = np.random.default_rng(np.asarray(jax.random.key_data(starting)))
        contexts, actions = np.zeros((rounds, model.prior.dim)), np.zeros(rounds, int)
        rewards, regret, sound = np.zeros(rounds), np.zeros(rounds), []
        placed, labels = jax.device_put(environment), model.actions.array()
        for seen, until in itertools.pairwise(refits):
            history = History(contexts[:seen], labels[actions[:seen]], rewards[:seen])
            fitted = None
            if not callable(self.sampler):
                fitted = fit_quietly(model, history, self.sampler, int(rng.integers(2**31)))
            sound.append(fitted is None or fitted.converged)
            for at, theta in enumerate(
                self._draws(model, history, fitted, until - seen, rng), seen
            ):
                found = to_numpy(_choose(placed, problem, playing, at, theta))
                contexts[at], actions[at], rewards[at], regret[at] = found
        return regret, np.array(sound)

    def _draws(
        self, model: Model, history: History, fitted: Any, count: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """θ (K, d) for each of `count` rounds, shuffled since a chain's neighbours are alike."""
        most = max(1, LARGEST_CALL // (len(model.actions) * model.prior.dim))
        most = most if fitted is None else min(most, fitted.size)
        for done in range(0, count, most):
            draws, seed = min(most, count - done), int(rng.integers(2**31))
            if fitted is None:
                found = call(
                    self.sampler, model, history, draws, seed, np.arange(len(model.actions))
                )
            else:
                found = fitted.sample(draws, seed)
            theta = enough(flatten(found), draws, self.name).theta
            yield from (theta[row] for row in rng.permutation(len(theta))[:draws])


_begin = eqx.filter_jit(begin)


@jax.jit
def _choose(
    environment: Environment, problem: Instance, playing: Array, round_: Array, theta: Array
) -> Round:
    context, choosing, answer = present(environment, problem, playing, round_)
    shown = context if context.ndim == 1 else context.expand()
    return answer(best(choosing, (theta * shown).sum(1)))
