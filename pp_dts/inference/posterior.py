"""The posterior that a fast method returns."""

import functools
import itertools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference import signs
from pp_dts.inference.chain.draws import PriorDraws
from pp_dts.inference.chain.fallback import FOR_CHOICES, degenerate
from pp_dts.inference.chain.linear import GaussianLatents
from pp_dts.inference.chain.local_prior import local_shift
from pp_dts.inference.doubts import LOOSEST, MOST_SHIFT, doubts
from pp_dts.inference.evidence import Sites
from pp_dts.inference.log_evidence import log_evidence, surprise
from pp_dts.inference.normal import Normal
from pp_dts.inference.recursion import Conditional, Evidence, conditional, marginalise
from pp_dts.inference.rewards import ep
from pp_dts.inference.scores import posterior_scores
from pp_dts.inference.solve import Solution, Weighted
from pp_dts.model.axes import Array, Float, Index, Int, Key
from pp_dts.model.by_group import OneGroup
from pp_dts.model.compiling import compiled
from pp_dts.model.draws import FEWER_ACTIONS, chosen, dataset, sites_of
from pp_dts.model.history import Observations, Table, join, take
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model
from pp_dts.model.prior import action_root, differentiable
from pp_dts.model.slots import slots_of
from pp_dts.model.tracing import as_seed, float64, key_from, padded, to_numpy

if TYPE_CHECKING:
    import xarray as xr

OVERFLOW = (
    "a link or the reward family returned NaN or overflowed where the data lead. "
    "Check that both are finite everywhere, or rescale the data."
)


class Posterior(OneGroup):
    """The result of `fit` with a fast method, or `Agent.posterior`.

    Attributes:
        model: the model.
        method: the `Method` that ran, with its parts resolved. Its `refine` says whether Monte
            Carlo on the true model went on from those parts.
        monte_carlo: whether `mean` and `covariance` are Monte Carlo estimates.
        doubts: each reason, in words, not to trust it. `fit` warns of these.
        converged: whether there is none.
        diagnostics: those of the parts that ran, such as `ep_sweeps` and `particle_ess`.
    """

    def __init__(
        self,
        model: Model,
        solution: Solution,
        diagnostics: dict[str, Any],
        seed: int,
        data: Observations,
        sites: Sites | None = None,
        check_ep: bool = True,
    ) -> None:
        """`data` are the rows to `check_ep` by, with their `sites` unless some are not settled."""
        self.model = model
        self.method = solution.method
        self.diagnostics = dict(diagnostics)
        self._solution = solution
        self._latents = solution.latents
        self._tried = np.unique(solution.rows.actions)
        self.monte_carlo = not isinstance(self._latents, GaussianLatents) or not model.prior.linear
        self._seed = seed
        self._data = data
        self._sites = sites
        self._given = diagnostics
        self._check_ep = check_ep

        _refuse_overflow((solution.crossed, getattr(self._latents, "ess", self._latents)))
        if solution.particle_ess is not None:
            self.diagnostics |= self._chain_signs(solution.particle_ess)
        if check_ep and self.method.rewards == "ep" and len(data.rewards):
            self.diagnostics |= self._ep_signs()
        self._doubts = doubts(self.method, self.diagnostics)

    @property
    def doubts(self) -> list[str]:
        """Each reason, in words, not to trust the posterior."""
        return list(self._doubts.values())

    @property
    def converged(self) -> bool:
        """Whether there is no doubt."""
        return not self.doubts

    def __repr__(self) -> str:
        moments = "Monte Carlo" if self.monte_carlo else "closed-form"
        state = "" if self.converged else ", not converged"
        return f"Posterior({self.method}, {moments} moments{state})"

    def mean(self, actions: Any = None) -> Float[np.ndarray, "K d"]:
        """E[θ_i | history], (K, d), for all actions or for the labels in `actions`."""
        gain, offset, _ = self._conditionals
        return (gain @ self._centre.mean + offset)[self._slots(actions)]

    def covariance(self, actions: Any = None) -> Float[np.ndarray, "K d d"]:
        """Cov[θ_i | history], (K, d, d), with the latents integrated out: Lemma C.2."""
        slots = self._slots(actions)
        check_memory(len(slots) * self.model.prior.dim**2, "The covariances", FEWER_ACTIONS)
        conditionals = self._conditionals
        inherited = conditionals.gain @ self._centre.root
        return (conditionals.covariance + inherited @ inherited.mT)[slots]

    @float64
    def sample(self, draws: int = 1000, seed: int = 0, actions: Any = None) -> "xr.Dataset":
        """Joint draws, as one chain.

        The Dataset holds `theta` (chain, draw, action, feature), `centre` (chain, draw, feature)
        and `psi` (chain, draw, level, feature). Draws from particles or from refinement come in
        families, so neighbours are correlated, as in MCMC. They repeat once the few thousand
        that are held have been used.
        """
        draws = whole_number(draws, "draws")
        positions = chosen(self.model, actions)
        size = draws * (len(positions) + self.model.prior.levels) * self.model.prior.dim
        check_memory(size, f"{draws} draws", f"{FEWER_ACTIONS}, take fewer draws")
        distinct, back = np.unique(positions, return_inverse=True)
        slots = slots_of(self._tried, distinct)
        count = len(self._tried)  # whose doubling alone compiles anything
        conditionals = take(self._conditionals, np.arange(padded(count) + 1).clip(max=count))
        latents = self._latents
        if isinstance(latents, PriorDraws):
            latents = latents.particles(as_seed(seed), draws)
        arrays = _draw(latents, conditionals, slots, key_from(seed, 1), draws)
        theta, centre, psi = map(np.array, arrays)
        _refuse_overflow(centre)
        return dataset(
            self.model, theta[back].swapaxes(0, 1)[None], centre[None], psi[None], positions
        )

    def sites(self, draws: int = 1000, seed: int = 0) -> dict[str, Float[np.ndarray, "m ... d"]]:
        """`sample`, keyed by the sites of `program`, for `Predictive` and `log_likelihood`."""
        return sites_of(self.model, self.sample(draws, seed))

    @functools.cached_property
    @float64
    def log_evidence(self) -> float | None:
        """log p(rewards | contexts, actions): exact, EP's estimate, or that of the particles.

        Under "moments" it is that of the moment-matched prior. The paper's approximations define
        none, and an agent does not keep what it needs, so for those it is None.
        """
        if self._sites is None or self.method.rewards == "mle" or self.method.chain == "identity":
            return None
        return log_evidence(self.model, self._data, self._sites, self._solution)

    def evidence(self, level: int) -> Evidence:
        """The evidence on ψ_level, with Ḡ and B̄ of (8) and (9). Level 0 is the centre."""
        if whole_number(level, "level", least=0) == 0:
            return to_numpy(self._solution.centre_evidence)
        return _row(self._latents.evidence, self._level(level))

    def conditional(self, level: int) -> Conditional:
        """Q of (6) and (7): ψ_level given f(ψ) of the level above, which is zero at the top.

        For particles, this is their proposal and `evidence` is their guide.
        """
        return _row(self._latents.conditionals, self._level(level))

    def action_evidence(self, action: Any) -> Evidence:
        """One action's evidence, with Ĝ and B̂ of section 3.1."""
        rows = self._solution.rows
        dim = self.model.prior.dim
        own = rows.values[rows.actions == chosen(self.model, [action])[0], :-1]
        return Evidence.of(np.pad(own, [(0, dim - len(own)), (0, 0)]))

    def action_conditional(self, action: Any) -> Conditional:
        """P of (5): one action's θ given the centre."""
        return _row(self._conditionals, self._slots([action])[0])

    def covariance_terms(self, action: Any) -> Float[np.ndarray, "L+1 d d"]:
        """Lemma C.2's terms for one action, (L + 1, d, d): Σ̂, and then one for each level."""
        if self.monte_carlo or not isinstance(self._latents, GaussianLatents):
            raise InputError("Lemma C.2 needs linear links, chain='exact' and no refinement.")
        chain = self._latents.chain
        shares = marginalise(self._latents.conditionals, chain.matrices, chain.offsets)[1]
        own = self.action_conditional(action)
        roots = np.concatenate([own.root[None], own.gain @ shares])
        return roots @ roots.mT

    def _with(self, solution: Solution) -> "Posterior":
        """The same fit, with another way through the chain."""
        given = self._given, self._seed, self._data, self._sites, self._check_ep
        return Posterior(self.model, solution, *given)

    @functools.cached_property
    def _conditionals(self) -> Conditional:
        """(5) for each tried action, and last for all the others."""
        rows = self._solution.rows
        root = self.model.prior.roots[0]
        blocks = itertools.chain(rows.blocks(), [np.zeros((1, rows.dim, rows.dim + 1))])
        return join(*(conditional(Evidence.of(block), root) for block in blocks))

    @functools.cached_property
    def _centre(self) -> Normal:
        centre = self._latents.centre(self._seed)
        _refuse_overflow(centre)
        return centre

    def _chain_signs(self, ess: float) -> dict[str, float]:
        """What `doubts` judges of particles that are worth `ess` draws, or of their fallback."""
        prior = self.model.prior
        solution = self._solution
        latents = self._latents
        found = {"particle_ess": ess}
        if not isinstance(latents, Weighted):
            found["looseness"] = signs.looseness(solution.centre_prior, self._centre)
            if found["looseness"] <= LOOSEST and differentiable(prior):
                evidence = solution.centre_evidence
                found["local_shift"] = local_shift(prior, evidence, self._centre, MOST_SHIFT)
        elif ess >= FOR_CHOICES or not degenerate(self.method, ess):
            found["surprise"] = surprise(prior, solution, latents)
            found |= {} if degenerate(self.method, ess) else {"particle_error": ess**-0.5}
        return found

    def _ep_signs(self) -> dict[str, float]:
        """What `doubts` judges of EP. Two signs need sites that have converged."""
        family = self.model.reward
        prior = self.model.prior
        data = self._data
        sites = self._sites
        root = action_root(prior)
        scores = posterior_scores(self._solution.rows, root, *data[:2])[0]
        uneven = signs.unevenness(family, data, scores, self._centre, root)
        # An agent may have measured it on more rows than it has kept.
        found = {"ep_unevenness": max(uneven, self.diagnostics.get("ep_unevenness", 0.0))}
        if sites and self.diagnostics.get("ep_change", np.inf) <= ep.TOLERANCE:
            fitted = family, data, sites, scores, self._centre
            found["ep_misshapen"] = signs.misshapen(*fitted)
            particles = self._latents
            if isinstance(particles, Weighted):
                found["ep_misplaced"] = signs.misplaced(*fitted, particles)
        return found

    def _is_close(self, other: "Posterior") -> bool:
        """Whether two Gaussian posteriors are the same, up to rounding."""

        def moments(of: Posterior) -> list[np.ndarray]:
            gain, offset, _ = of._conditionals
            mean, root = of._centre
            rows = np.append(np.arange(len(of._tried)), -1)
            own = of._conditionals.covariance
            return [gain[rows], offset[rows], own[rows], mean, root @ root.T]

        return (
            self.model.actions == other.model.actions
            and self.model.prior.dim == other.model.prior.dim
            and np.array_equal(self._tried, other._tried)
            and all(
                np.allclose(ours, theirs, atol=1e-7 * np.abs(theirs).max())
                for ours, theirs in zip(moments(self), moments(other), strict=True)
            )
        )

    def _slots(self, actions: Any) -> Int[Array, "K"]:
        return slots_of(self._tried, chosen(self.model, actions))

    def _level(self, level: int) -> int:
        if whole_number(level, "level") > self.model.prior.levels:
            raise InputError(f"level is {level}, but the top one is {self.model.prior.levels}.")
        return level - 1


@functools.partial(compiled, static_argnames="draws")
def _draw(
    latents: Any, conditionals: Conditional, slots: Int[Array, "K"], key: Key, draws: int
) -> tuple[Float[Array, "K m d"], Float[Array, "m d"], Float[Array, "m L d"]]:
    above, below = jax.random.split(key)
    psi, centres = latents.draw(above, draws)

    def one(action: tuple[Index, Key]) -> Float[Array, "m d"]:
        """One action's θ, given one centre for each draw: the last loop of Algorithm 1."""
        slot, key = action
        conditional = jax.tree.map(lambda field: jnp.asarray(field)[slot], conditionals)
        return conditional.draw(centres, jax.random.normal(key, centres.shape))

    return jax.lax.map(one, (slots, jax.random.split(below, len(slots)))), centres, psi


def _row(stack: Table, index: int) -> Table:
    return type(stack)(*(field[index].copy() for field in stack))


def _refuse_overflow(arrays: Any) -> None:
    if not all(np.isfinite(array).all() for array in jax.tree.leaves(arrays)):
        raise InputError(f"The posterior is not finite: {OVERFLOW}")
