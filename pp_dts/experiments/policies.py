"""Policies for `simulate`: dTS and its baselines.

Most baselines are dTS itself under a marginalised prior (sections 4.1.2 and 4.1.3). Under
non-linear links they get the prior's true mean and covariance, from the moment-matched chain.
Those named `cited_` are instead the algorithms that section 5 cites, which know no prior.
"""

import dataclasses
from typing import Any, Protocol

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.errors import InputError
from pp_dts.experiments import cited
from pp_dts.experiments.thompson import Thompson
from pp_dts.inference.chain.moments import match
from pp_dts.inference.method import Method, resolve, setting
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.model.inputs import instance, positive_number
from pp_dts.model.links import Affine
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import FAMILIES, Gaussian, RewardFamily, is_gaussian, noise_sd
from pp_dts.model.tracing import float64

__all__ = [
    "Policy",
    "cited_glm_ts",
    "cited_linucb",
    "cited_ucb_glm",
    "dts",
    "glm_ts",
    "hierts1",
    "hierts2",
    "lints",
    "linucb",
    "oracle",
    "ucb_glm",
    "uniform",
]

BASELINES = [name for name in __all__ if name not in ("Policy", "dts")]
WIDTH = 2.0  # standard deviations in an upper confidence bound


class Policy(Protocol):
    """Three pure, JAX-traceable functions of a state, which is any pytree of fixed shapes."""

    def init(self, key: Array, rounds: int) -> Any:
        """The state before the first of `rounds` rounds."""

    def select(self, state: Any, key: Array, context: Array) -> Array:
        """An action's position, 0 .. K-1, given a context (d,) or one for each action (K, d)."""

    def update(self, state: Any, context: Array, action: Array, reward: Array) -> Any:
        """The next state, given the chosen action's context (d,), its position and its reward."""


def dts(model: Model, method: str | Method = "auto") -> Thompson:
    """Algorithm 1, with any fast method."""
    instance(model, "model", Model)
    name = setting(model) if method == "paper" else f"dTS {method}"
    return _policy(name, model, model.prior, model.reward, method)


def lints(model: Model) -> Thompson:
    """Independent actions under the marginal prior of 4.1.2; rewards are taken as Gaussian."""
    return _policy("LinTS", model, _marginal(model, shared=slice(0)), _gaussian(model))


def linucb(model: Model, width: float = WIDTH) -> Thompson:
    """The posterior of `lints`, choosing by its mean plus `width` standard deviations."""
    return _policy("LinUCB", model, _marginal(model, slice(0)), _gaussian(model), width=width)


def glm_ts(model: Model) -> Thompson:
    """`lints` with the model's own rewards, each absorbed by one step of moment matching."""
    return _policy("GLM-TS", model, _marginal(model, slice(0)), model.reward)


def ucb_glm(model: Model, width: float = WIDTH) -> Thompson:
    """The posterior of `glm_ts`, choosing by its mean plus `width` standard deviations."""
    return _policy("UCB-GLM", model, _marginal(model, slice(0)), model.reward, width=width)


def cited_linucb(model: Model, bound: float | None = None) -> Thompson:
    """LinUCB of Abbasi-Yadkori et al. (2011), with a ridge of 1 and δ = 0.05.

    `bound` is its S ≥ ‖θ‖, by default the root mean square of that under the prior.
    """
    marginal = _marginal(model, slice(0))
    typical = np.sqrt(np.trace(marginal.covariances[0]) + (marginal.links[0].offset ** 2).sum())
    size = typical if bound is None else np.float64(positive_number(bound, "bound"))
    return cited.LinUcb(_ridge(model, _gaussian(model)), size, len(model.actions), "cited LinUCB")


def cited_glm_ts(model: Model) -> Policy:
    """GLM-TS of Chapelle and Li (2012): a diagonal, online Laplace approximation from N(0, I)."""
    _check_rises(model)
    return cited.GlmTs(model.reward, (len(model.actions), model.prior.dim), "cited GLM-TS")


def cited_ucb_glm(model: Model) -> Policy:
    """UCB-GLM of Li et al. (2017). A ridge of 1 replaces its first rounds of random choice."""
    _check_rises(model)
    design = _ridge(model, Gaussian(1.0))
    return cited.UcbGlm(model.reward, design, len(model.actions), "cited UCB-GLM")


def hierts1(model: Model) -> Thompson:
    """Two levels as in (15): the actions share only the top level."""
    return _policy("HierTS-1", model, _marginal(model, shared=slice(-1, None)), model.reward)


def hierts2(model: Model) -> Thompson:
    """Two levels as in (16): the actions share the whole centre."""
    return _policy("HierTS-2", model, _marginal(model, shared=slice(None)), model.reward)


def oracle(model: Model) -> Thompson:
    """Thompson sampling told the true latents, so that only the actions are left to learn."""
    instance(model, "model", Model)
    dim = model.prior.dim
    known = DiffusionPrior([np.zeros((dim, dim))], [model.prior.covariances[0], 0.0])
    return _Oracle(
        _policy("", model, known, model.reward).learner, None, len(model.actions), "oracle"
    )


def uniform(model: Model) -> Policy:
    """Choice at random."""
    instance(model, "model", Model)
    return _Uniform(len(model.actions))


class _Oracle(Thompson):
    def reveal(self, belief: Belief, centre: Array) -> Belief:
        return belief._replace(centre=belief.centre._replace(mean=centre))


class _Uniform(eqx.Module):
    actions: int = eqx.field(static=True)
    name: str = eqx.field(static=True, default="uniform")

    def init(self, key: Array, rounds: int) -> None:
        return None

    def select(self, state: None, key: Array, context: Array) -> Array:
        return jax.random.randint(key, (), 0, self.actions)

    def update(self, state: None, context: Array, action: Array, reward: Array) -> None:
        return None


@float64
def _policy(
    name: str,
    model: Model,
    prior: DiffusionPrior,
    family: RewardFamily,
    method: str | Method = "auto",
    width: float | None = None,
) -> Thompson:
    _check_rises(Model(prior, family, 1))
    fast = dataclasses.replace(resolve(method, Model(prior, family, 1)), refine=False)
    learner = Learner(prior, family, fast)
    bound = None if width is None else np.float64(positive_number(width, "width"))
    return Thompson(learner, bound, len(model.actions), name)


@float64
def _check_rises(model: Model) -> None:
    instance(model, "model", Model)
    family, built_in = model.reward, type(model.reward) in FAMILIES.values()
    if not built_in and not (np.diff(family.mean(jnp.linspace(-1.0, 1.0, 3))) > 0).all():
        raise InputError(
            f"The mean of {family!r} must rise with the score, since a policy chooses the highest "
            "score. Change the sign of the score in its distribution."
        )


def _ridge(model: Model, family: RewardFamily) -> Learner:
    """Ridge regression for each action, as the posterior under N(0, σ² I)."""
    dim = model.prior.dim
    prior = DiffusionPrior([np.zeros((dim, dim))], [noise_sd(family) ** 2, 0.0])
    return _policy("", model, prior, family).learner


def _gaussian(model: Model) -> RewardFamily:
    return model.reward if is_gaussian(model.reward) else Gaussian(1.0)


def _marginal(model: Model, shared: slice) -> DiffusionPrior:
    """Two levels with the same marginals. The actions share the noise of the `shared` levels."""
    instance(model, "model", Model)
    chain, centre = match(model.prior)
    reach, terms = np.eye(model.prior.dim), [chain.residual @ chain.residual.T]
    for matrix, root in zip(chain.matrices, chain.roots, strict=True):
        reach = reach @ matrix
        terms.append(reach @ root @ (reach @ root).T)
    together = np.zeros(len(terms), bool)
    together[shared] = True
    own, common = np.array(terms)[~together].sum(0), np.array(terms)[together].sum(0)
    link = Affine(np.eye(model.prior.dim), centre.mean)
    return DiffusionPrior([link], [model.prior.covariances[0] + own, common])
