"""Policies for `simulate`: dTS and its baselines.

Most baselines are an `Agent` with the method "fast", under a marginalised prior (sections 4.1.2
and 4.1.3). Under non-linear links they get the prior's true mean and covariance.
Those named `cited_` are instead the algorithms that section 5 cites, which know no prior. They
have their theoretical widths, and a parameter vector for each action. No baseline's constants were
tuned on regret.
"""

from typing import Any, Protocol

import numpy as np
from jax import Array

from pp_dts.agent.agent import Agent
from pp_dts.agent.chooser import EXPLORE, Rule
from pp_dts.errors import InputError
from pp_dts.experiments import cited
from pp_dts.experiments.environment import Run
from pp_dts.experiments.mixture import MixtureTs
from pp_dts.experiments.players import Entrant, Player
from pp_dts.inference.chain.moments import match
from pp_dts.inference.method import Method, resolve, setting
from pp_dts.learning.deconvolution import mixture_of_estimates
from pp_dts.learning.estimates import FEWEST
from pp_dts.model.contexts import in_order
from pp_dts.model.inputs import check_memory, instance, one_of, positive_number
from pp_dts.model.likelihood import check_rises
from pp_dts.model.links import Affine
from pp_dts.model.mixture import Mixture
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior, with_schema
from pp_dts.model.problems import draw_problem
from pp_dts.model.rewards import Gaussian, RewardFamily, is_gaussian

# To build in a policy, list a function from a model to it. `simulate` then knows it by name.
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
    "mixture",
    "optimistic",
    "oracle",
    "ucb_glm",
    "uniform",
]

BASELINES = [name for name in __all__ if name not in ("Policy", "dts")]
WIDTH = 2.0  # standard deviations in an upper confidence bound
POOL = 4000  # draws from the prior, to which a mixture is fitted


class Policy(Protocol):
    """Your own policy: three pure, JAX-traceable functions of a state, a pytree of fixed shapes."""

    def init(self, key: Array, rounds: int) -> Any:
        """The state before the first of `rounds` rounds."""

    def select(self, state: Any, key: Array, context: Array) -> Array:
        """An action's position, 0 .. K-1, given a context (d,) or one for each action (K, d)."""

    def update(self, state: Any, context: Array, action: Array, reward: Array) -> Any:
        """The next state, given the chosen action's context (d,), its position and its reward."""


def dts(model: Model, method: str | Method = "auto", explore: str = "thompson") -> Entrant:
    """Algorithm 1, or another rule to `explore` by: a new `Agent` for each run."""
    instance(model, "model", Model)
    name = setting(model) if method == "paper" else f"dTS {method}"
    name += "" if one_of(explore, "explore", EXPLORE) == "thompson" else f", {explore}"
    return _policy(name, model, model.prior, model.reward, method, explore)


def optimistic(model: Model, method: str | Method = "auto") -> Entrant:
    """The posterior of `dts`, with the optimistic rule in place of Thompson sampling."""
    return dts(model, method, "optimistic")._replace(name="optimistic")


def lints(model: Model) -> Entrant:
    """Independent actions under the marginal prior of 4.1.2; rewards are taken as Gaussian.

    Their σ is the model's if it has one, and otherwise 1.
    """
    return _policy("LinTS", model, _marginal(model, shared=slice(0)), _gaussian(model))


def linucb(model: Model, width: float = WIDTH) -> Entrant:
    """The posterior of `lints`, choosing by its mean plus `width` standard deviations."""
    return _with_bound("LinUCB", lints(model), width)


def glm_ts(model: Model) -> Entrant:
    """`lints` with the model's own rewards, by EP."""
    return _policy("GLM-TS", model, _marginal(model, slice(0)), model.reward)


def ucb_glm(model: Model, width: float = WIDTH) -> Entrant:
    """The posterior of `glm_ts`, choosing by its mean plus `width` standard deviations."""
    return _with_bound("UCB-GLM", glm_ts(model), width)


def cited_linucb(model: Model, bound: float | None = None) -> Entrant:
    """LinUCB of Abbasi-Yadkori et al. (2011), with a ridge of 1 and δ = 0.05.

    `bound` is its S ≥ ‖θ‖, by default the root mean square of that under the prior.
    """
    marginal = _marginal(model, slice(0))
    typical = np.sqrt(np.trace(marginal.covariances[0]) + (marginal.links[0].offset ** 2).sum())
    size = typical if bound is None else positive_number(bound, "bound")
    return Entrant("cited LinUCB", lambda run, seed, _: cited.LinUcb(model, size, seed), model)


def cited_glm_ts(model: Model) -> Entrant:
    """GLM-TS of Chapelle and Li (2012): a diagonal, online Laplace approximation from N(0, I)."""
    _check_rises(model)
    return Entrant("cited GLM-TS", lambda run, seed, _: cited.GlmTs(model, seed), model)


def cited_ucb_glm(model: Model) -> Entrant:
    """UCB-GLM of Li et al. (2017). A ridge of 1 replaces its first rounds of random choice.

    K > n rules those rounds out. The width is the theorem's at δ = 0.05, and under clicks at its
    narrowest, κ = 1/4.
    """
    _check_rises(model)
    return Entrant("cited UCB-GLM", lambda run, *given: cited.UcbGlm(model, *given), model)


def hierts1(model: Model) -> Entrant:
    """Two levels as in (15): the actions share only the top level."""
    return _policy("HierTS-1", model, _marginal(model, shared=slice(-1, None)), model.reward)


def hierts2(model: Model) -> Entrant:
    """Two levels as in (16): the actions share the whole centre."""
    return _policy("HierTS-2", model, _marginal(model, shared=slice(None)), model.reward)


def oracle(model: Model) -> Entrant:
    """Thompson sampling told the true latents, so that only the actions are left to learn."""
    _check_rises(model)

    def start(run: Run, seed: int, rounds: int) -> Player:
        if run.environment.model.grouping.several:
            return _Told(model, run.centres, seed)
        return _around(run.centres[0], model.prior.covariances[0], model, seed)

    return Entrant("oracle", start, model)


def _around(centre: np.ndarray, spread: np.ndarray, model: Model, seed: int) -> Agent:
    known = DiffusionPrior([Affine(0 * spread, centre)], [spread, 0.0])
    return Agent(Model(known, model.reward, len(model.actions)), "fast", seed)


class _Told:
    """The oracle of several groups. x·c is one more feature, whose effect is known to be 1."""

    def __init__(self, model: Model, centres: np.ndarray, seed: int) -> None:
        spread = np.pad(model.prior.covariances[0], (0, 1))
        self._centres = centres
        self._agent = _around(np.eye(len(spread))[-1], spread, model, seed)

    def select(self, context: np.ndarray) -> Any:
        contexts = np.broadcast_to(context, self._centres.shape)
        return self._agent.select(np.column_stack([contexts, np.vecdot(contexts, self._centres)]))

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        self._agent.update(np.append(context, context @ self._centres[action]), action, reward)


def mixture(model: Model, pool: Any = None) -> Entrant:
    """Independent actions under a mixture of Gaussians (Hong et al., 2022), a diffusion's rival.

    `pool` is a `Mixture`, such as that of a `TrainedDiffusion`. Or one is fitted to a `pool` of
    past actions' θ, (N, d), or else to draws from the prior. Rewards that are not Gaussian get one
    step of EP each.
    """
    _check_rises(model)
    prior = pool if isinstance(pool, Mixture) else _fitted_mixture(model, pool)
    if prior.means.shape[1] != model.prior.dim:
        raise InputError(
            f"pool is a mixture of {prior.means.shape[1]} features, not {model.prior.dim}."
        )
    check_memory(len(model.actions) * prior.covariances.size, "The mixtures", "Use fewer actions")
    return Entrant("mixture", lambda run, seed, _: MixtureTs(model, prior, seed), model)


def _fitted_mixture(model: Model, pool: Any) -> Mixture:
    dim = model.prior.dim
    if pool is None:
        pool = draw_problem(Model(model.prior, model.reward, POOL, "each"), 0).theta
    points = in_order(pool, model.features, "pool")
    if points.shape[1:] != (dim,) or len(points) < FEWEST:
        raise InputError(
            f"pool must have {FEWEST} rows or more, of {dim} each, not {points.shape}."
        )
    return mixture_of_estimates(points)


def uniform(model: Model) -> Entrant:
    """Choice at random."""
    instance(model, "model", Model)
    return Entrant("uniform", lambda run, seed, _: _Uniform(len(model.actions), seed))


class _Uniform:
    def __init__(self, actions: int, seed: int) -> None:
        self._actions = actions
        self._rng = np.random.default_rng(seed)

    def select(self, context: np.ndarray) -> int:
        return int(self._actions * self._rng.random())

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        pass


def _policy(
    name: str,
    model: Model,
    prior: DiffusionPrior,
    family: RewardFamily,
    method: str | Method = "fast",
    explore: str = "thompson",
) -> Entrant:
    groups = model.groups if prior.covariances[1:].any() else "all"  # if there is anything to share
    believed = Model(with_schema(prior, None), family, len(model.actions), groups, 1.0)
    _check_rises(believed)
    method = resolve(method, believed)
    return Entrant(
        name, lambda _, seed, __: Agent(believed, method, seed, explore=explore), believed
    )


def _with_bound(name: str, sampler: Entrant, width: float) -> Entrant:
    """The same agents, choosing by an upper confidence bound."""
    bound = Rule(positive_number(width, "width"), noise=0.0)

    def start(run: Run, seed: int, rounds: int) -> Any:
        agent: Any = sampler.start(run, seed, rounds)
        agent._bound = bound
        return agent

    return Entrant(name, start, sampler.model)


def _check_rises(model: Model) -> None:
    instance(model, "model", Model)
    check_rises(model.reward)


def _gaussian(model: Model) -> RewardFamily:
    return model.reward if is_gaussian(model.reward) else Gaussian(1.0)


def _marginal(model: Model, shared: slice) -> DiffusionPrior:
    """Two levels with the same marginals. The actions share the noise of the `shared` levels."""
    instance(model, "model", Model)
    chain, centre = match(model.prior)
    reach = np.eye(model.prior.dim)
    terms = [chain.residual @ chain.residual.T]
    for matrix, root in zip(chain.matrices, chain.roots, strict=True):
        reach = reach @ matrix
        terms.append(reach @ root @ (reach @ root).T)
    together = np.zeros(len(terms), bool)
    together[shared] = True
    own = np.array(terms)[~together].sum(0)
    common = np.array(terms)[together].sum(0)
    link = Affine(np.eye(model.prior.dim), centre.mean)
    return DiffusionPrior([link], [model.prior.covariances[0] + own, common])
