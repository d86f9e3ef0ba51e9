"""The parts of LinUCB, GLM-TS and UCB-GLM that differ from Thompson sampling's own machinery.

The algorithms that section 5 cites have one parameter vector. Here each action has its own, as in
(1), which starts from zero with a ridge of one. None knows the diffusion prior.
"""

import numpy as np

from pp_dts.agent.agent import Agent
from pp_dts.agent.chooser import Rule, arg_max
from pp_dts.inference.rewards import mle
from pp_dts.inference.rewards.tilted import Tilted, find_mode
from pp_dts.model.history import Observations
from pp_dts.model.likelihood import likelihood_of
from pp_dts.model.model import Model
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import Gaussian, noise_sd

RISK = 0.05  # δ, the chance that a confidence set fails


def ridge_regression(model: Model, sigma: float, seed: int) -> Agent:
    """An agent that regresses for each action apart, as the posterior under N(0, σ² I)."""
    prior = DiffusionPrior([np.zeros((model.prior.dim,) * 2)], [sigma**2, 0.0])
    return Agent(Model(prior, Gaussian(sigma), len(model.actions)), seed=seed)


class LinUcb:
    """Ridge regression, whose bound widens with the rounds. `size` is the bound S on ‖θ‖."""

    def __init__(self, model: Model, size: float, seed: int) -> None:
        self._agent = ridge_regression(model, noise_sd(model.reward), seed)
        self._size = size / noise_sd(model.reward)
        self.update = self._agent.update

    def select(self, context: np.ndarray) -> int:
        """The radius is σ √(d log((1 + t L²) / δ)) + S, with L² = d for contexts in [-1, 1]^d."""
        dim = context.shape[-1]
        noise = np.sqrt(dim * np.log((1 + self._agent.rounds * dim) / RISK))
        self._agent._bound = Rule(optimism=noise + self._size, noise=0.0)
        return int(self._agent.select(context))


class GlmTs:
    """A Laplace approximation with a diagonal precision, updated by one observation at a time."""

    def __init__(self, model: Model, seed: int) -> None:
        self.means = np.zeros((len(model.actions), model.prior.dim))
        self.variances = np.ones_like(self.means)
        self._likelihood = likelihood_of(model.reward)
        self._rng = np.random.default_rng(seed)

    def select(self, context: np.ndarray) -> int:
        """The best score under one draw of the weights."""
        sd = np.sqrt(np.vecdot(self.variances, context**2))
        drawn = np.vecdot(self.means, context) + sd * self._rng.standard_normal(len(sd))
        return arg_max(drawn[None], self._rng)[0]

    @np.errstate(all="ignore")
    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        """Move to the mode, which lies along variance · context, and add the curvature there."""
        mean = self.means[action]
        variance = self.variances[action]
        before = mean @ context
        width = variance @ context**2
        score = find_mode(self._likelihood, Tilted(*np.array([[reward], [before], [width], [1]])))
        mean += variance * context * (score - before) / (width or 1.0)
        variance /= 1 + variance * context**2 * self._likelihood.derivatives(score, reward)[1]


class UcbGlm:
    """The maximum likelihood score plus α ‖x‖, in the inverse of the action's Σ x xᵀ + I."""

    def __init__(self, model: Model, seed: int, rounds: int) -> None:
        """α = σ / κ · √(d / 2 · log(1 + 2 n / d) + log(1 / δ)).

        κ, the least slope of the mean reward, and σ² are taken as the curvature at a score of
        zero. For Bernoulli rewards that gives the narrowest bound that the theorem could allow.
        """
        dim = model.prior.dim
        likelihood = likelihood_of(model.reward)
        kappa = likelihood.derivatives(np.zeros(1), np.ones(1))[1][0]
        self._alpha = np.sqrt((dim / 2 * np.log(1 + 2 * rounds / dim) - np.log(RISK)) / kappa)
        self._design = ridge_regression(model, 1.0, seed)  # of which only the variances are used
        self._maxima = mle.Maxima(likelihood, Observations.none(dim), ridge=1.0)
        self._theta = np.zeros((len(model.actions), dim))
        self._rng = np.random.default_rng(seed)

    def select(self, context: np.ndarray) -> int:
        """The highest bound."""
        contexts = np.broadcast_to(context, self._theta.shape)
        sd = self._design._engine().belief.scores(contexts[None], 0 * contexts[:1])[1]
        bounds = np.vecdot(self._theta, contexts) + self._alpha * sd[:, : len(contexts)]
        return arg_max(bounds, self._rng)[0]

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        """Refit the chosen action to all its observations."""
        self._design.update(context, action, reward)
        self._theta[action] = self._maxima.add(context, action, reward, 1.0)[1]
