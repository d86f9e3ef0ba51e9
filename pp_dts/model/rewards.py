"""Reward families: the last line of (1), as a distribution given the score x·θ."""

import abc
import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.model.axes import Float
from pp_dts.model.compiling import compiled
from pp_dts.model.inputs import frozen, positive_number
from pp_dts.model.tracing import (
    Skeleton,
    by_rows,
    float64,
    is_traced,
    refuse_after_fork,
    split_arrays,
)

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

BOOKKEEPING = ("_parts", "_fixed")
DERIVED = ("mean", "log_likelihood", "allows")  # from `distribution`


class RewardFamily(abc.ABC):
    """The distribution of a reward given its score x·θ. Subclass it and write `distribution`.

    The other methods follow from that one. They may be overridden for speed or precision, and a
    `Model` refuses a `log_likelihood` that is not the distribution's. A subclass that changes
    `distribution` inherits none of those overrides. All methods work elementwise on arrays of any
    shape. For a bandit, the mean must rise with the score.
    """

    __slots__ = BOOKKEEPING

    def __init_subclass__(cls) -> None:
        """Drop the overrides that were written for another distribution, and make it a pytree.

        The leaves are its arrays, so new values need no new compiling.
        """
        for name in DERIVED:
            author = next(base for base in cls.__mro__ if name in vars(base))
            meant_for = getattr(author, "distribution", RewardFamily.distribution)
            if meant_for not in (cls.distribution, RewardFamily.distribution):
                setattr(cls, name, getattr(RewardFamily, name))

        def flatten(family: RewardFamily) -> Any:
            # JAX may put anything in a leaf's place, so a rebuilt family remembers its split.
            return getattr(family, "_parts", None) or split_arrays(settings(family))

        def unflatten(skeleton: Skeleton, arrays: Sequence[Any]) -> RewardFamily:
            return _revive(cls, skeleton.fill(arrays) | {"_parts": (list(arrays), skeleton)})

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_fixed") and hasattr(self, name):
            raise AttributeError(
                f"{name} cannot be changed in a model, since fits and agents rest on it. "
                "Make another Model, with another reward family."
            )
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (type(self), settings(self))

    @abc.abstractmethod
    def distribution(self, score: Array) -> "Distribution":
        """The NumPyro distribution of the reward."""

    def mean(self, score: Any) -> Array:
        """The expected reward, g(x·θ)."""
        return self.distribution(score).mean

    def log_likelihood(self, score: Any, reward: Any) -> Array:
        """The log probability of the reward, up to a term that is free of the score."""
        distribution = self.distribution(score)
        return distribution.log_prob(as_outcomes(distribution, reward))

    @float64
    def allows(self, rewards: np.ndarray) -> np.ndarray:
        """Which of these rewards can occur."""
        refuse_after_fork()
        with jax.ensure_compile_time_eval():  # the program asks inside NumPyro's `jit`
            allowed = self.distribution(jnp.zeros(())).support(rewards)
        return np.ones(np.shape(rewards), bool) if is_traced(allowed) else np.asarray(allowed)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in settings(self).items())
        return f"{type(self).__name__}({arguments})"


def settings(family: RewardFamily) -> dict[str, Any]:
    """A family's attributes, whether its class keeps them in a dictionary or in slots."""
    state: Any = object.__getstate__(family)
    parts = state if isinstance(state, tuple) else (state,)
    return {k: v for part in parts for k, v in (part or {}).items() if k not in BOOKKEEPING}


def fixed_copy(family: RewardFamily) -> RewardFamily:
    """A copy of a family that nothing can change."""
    if hasattr(family, "_fixed"):  # a copy of its settings might be compiled anew
        return family
    own = copy.deepcopy(settings(family))
    for array in jax.tree.leaves(own):
        if isinstance(array, np.ndarray):
            frozen(array)
    return _revive(type(family), own | {"_fixed": True})


def _revive(cls: type[RewardFamily], attributes: dict[str, Any]) -> RewardFamily:
    family = object.__new__(cls)
    for name, value in attributes.items():
        object.__setattr__(family, name, value)  # which a frozen dataclass allows too
    return family


def _numpyro() -> Any:
    """NumPyro's distributions, imported late, since the built-in fast methods need none."""
    import numpyro.distributions

    return numpyro.distributions


class Gaussian(RewardFamily):
    """Rewards N(x·θ, sigma²)."""

    def __init__(self, sigma: Any = 1.0) -> None:
        self.sigma = sigma if is_traced(sigma) else np.float64(positive_number(sigma, "sigma"))

    def distribution(self, score: Array) -> "Distribution":
        return _numpyro().Normal(score, self.sigma)

    def allows(self, rewards: np.ndarray) -> np.ndarray:
        return np.isfinite(rewards)


class Bernoulli(RewardFamily):
    """Rewards of 0 or 1, with x·θ the log odds of a 1."""

    def distribution(self, score: Array) -> "Distribution":
        return _numpyro().Bernoulli(logits=score)

    def log_likelihood(self, score: Any, reward: Any) -> Array:
        return _log_sigmoid((2 * reward - 1) * score)

    def allows(self, rewards: np.ndarray) -> np.ndarray:
        return (rewards == 0) | (rewards == 1)


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    return jax.nn.log_sigmoid(x)


# JAX's own derivative needs the value, whose logarithm costs several times the rest.
_log_sigmoid.defjvps(lambda change, _, x: change * jax.nn.sigmoid(-x))


class Poisson(RewardFamily):
    """Rewards that are counts 0, 1, 2, ..., with mean exp(x·θ)."""

    def distribution(self, score: Array) -> "Distribution":
        return _numpyro().Poisson(jnp.exp(score), validate_args=False)

    def log_likelihood(self, score: Any, reward: Any) -> Array:
        return reward * score - jnp.exp(score)

    def allows(self, rewards: np.ndarray) -> np.ndarray:
        return (rewards >= 0) & (rewards == np.floor(rewards))


# To build in a family, list it here, for `--family` and saved files. For speed, also write it out
# in `likelihood.py`.
FAMILIES: dict[str, type[RewardFamily]] = {
    "gaussian": Gaussian,
    "bernoulli": Bernoulli,
    "poisson": Poisson,
}


def as_outcomes(distribution: "Distribution", rewards: Array) -> Array:
    """Rewards are kept as floats, but a discrete distribution may index by them."""
    return jnp.asarray(rewards).astype(int if distribution.support.is_discrete else float)


def is_gaussian(family: RewardFamily) -> bool:
    """Whether the closed forms apply. A subclass may have changed the distribution."""
    return type(family) is Gaussian


def is_unbounded(family: RewardFamily) -> bool:
    """Whether a reward can be as large as any, or as far below zero."""
    if type(family) in FAMILIES.values():
        return type(family) is not Bernoulli
    return bool(family.allows(np.array([-1e15, 1e15])).any())


def noise_sd(family: RewardFamily) -> Any:
    """σ of Gaussian rewards, and 1 for any other family."""
    return vars(family)["sigma"] if is_gaussian(family) else 1.0


def left_out(family: RewardFamily, rewards: Float[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    """The part of each reward's log probability that `log_likelihood` leaves out."""
    return by_rows(lambda some: np.asarray(_left_out(family, some)), rewards)


@compiled
def _left_out(family: RewardFamily, rewards: Array) -> Array:
    scores = jnp.zeros_like(rewards)
    whole = RewardFamily.log_likelihood(family, scores, rewards)
    return whole - family.log_likelihood(scores, rewards)


def slope(family: RewardFamily, score: Array, reward: Array) -> Array:
    """The derivative of the log-likelihood in the score."""
    # NumPyro's distributions on logits differentiate wrongly at exactly zero.
    score = score + jnp.where(score == 0, 1e-30, 0.0)
    return jax.jvp(lambda s: family.log_likelihood(s, reward), [score], [jnp.ones_like(score)])[1]


def curvature(family: RewardFamily, score: Array, reward: Array) -> Array:
    """Minus the second derivative, which is ġ of (11), or zero where that is negative."""
    second = jax.jvp(lambda s: slope(family, s, reward), [score], [jnp.ones_like(score)])[1]
    return jnp.maximum(-second, 0.0)


def sample_reward(family: RewardFamily, key: Array, score: Any) -> Array:
    """Draw rewards, as floats."""
    # JAX draws Poisson variates with its default generator only.
    key = jax.random.wrap_key_data(jax.random.bits(key, (2,), jnp.uint32), impl="threefry2x32")
    return jnp.asarray(family.distribution(score).sample(key), float)
