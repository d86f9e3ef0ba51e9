"""The recursion kept up to date round by round, for the agent. A test holds it equal to `fit`.

An observation changes the evidence on the centre by one row, so nothing here grows with K.
Gaussian rewards give that row exactly, and one pass of EP gives a Gaussian stand-in for it.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from pp_dts.inference import cloud, ledger, refit
from pp_dts.inference.chain import LinearChain, Normal, condition_as_identity, match
from pp_dts.inference.grouping import no_evidence
from pp_dts.inference.ledger import Entry, Ledger, as_evidence
from pp_dts.inference.method import Method
from pp_dts.inference.particles import twist
from pp_dts.inference.recursion import Evidence, combine
from pp_dts.inference.tilted import site
from pp_dts.model.history import Observations
from pp_dts.model.prior import DiffusionPrior, draw_latents
from pp_dts.model.rewards import RewardFamily, noise_sd
from pp_dts.model.tracing import padded

BATCH = 1024  # rows of a history taken in by one compiled call


class Belief(NamedTuple):
    """All that has been learned. A part that the method does not need is None."""

    ledger: Ledger
    centre: Normal  # under the moment-matched chain, which is exact if the links are linear
    rounds: Array
    evidence: Evidence | None  # on the centre
    archive: refit.Archive | None
    cloud: cloud.Cloud | None


class Learner(eqx.Module):
    """Pure functions from belief to belief, for one prior, reward family and resolved method."""

    prior: DiffusionPrior
    family: RewardFamily
    matched: LinearChain
    start: Normal  # the prior of the centre
    method: Method = eqx.field(static=True)

    def __init__(self, prior: DiffusionPrior, family: RewardFamily, method: Method) -> None:
        self.prior, self.family, self.method = prior, family, method
        self.matched, self.start = match(prior)

    def init(self, key: Array, actions: int, rounds: int) -> Belief:
        """No data yet, and room for `rounds` observations."""
        dim, method = self.prior.dim, self.method
        rows = ledger.empty(actions, dim, rounds)
        evidence = no_evidence(dim) if method.chain in ("identity", "particles") else None
        archive = refit.empty(len(rows.counts), dim, rounds) if method.rewards == "mle" else None
        particles = None
        if method.chain == "particles":
            centres = draw_latents(self.prior, key, method.particles)[1]
            weights = jnp.zeros(method.particles)
            particles = cloud.Cloud(centres, weights, jax.random.key_data(key), jnp.int64(0))
        start = Normal(*map(jnp.array, self.start))
        return Belief(rows, start, jnp.int64(0), evidence, archive, particles)

    def update(self, belief: Belief, context: Array, action: Array, reward: Array) -> Belief:
        """Take in one observation."""
        rows, slot = ledger.enrol(belief.ledger, action)
        old = ledger.read(rows, slot)
        learn = self._add_row if belief.archive is None else self._replace_block
        belief, new, added, removed = learn(belief, old, slot, context, reward)
        belief = belief._replace(ledger=ledger.write(rows, slot, new), rounds=belief.rounds + 1)
        if belief.cloud is None or (evidence := belief.evidence) is None:
            return belief

        gain = as_evidence(added).log_likelihood(belief.cloud.centres)
        gain -= as_evidence(removed).log_likelihood(belief.cloud.centres)
        particles = cloud.advance(
            belief.cloud,
            gain,
            belief.rounds,
            lambda key: twist(key, self.prior, self.matched, evidence, self.method.particles),
        )
        return belief._replace(cloud=particles)

    def replay(self, belief: Belief, data: Observations, count: Array) -> Belief:
        """Take in the first `count` rows, in order."""
        return jax.lax.fori_loop(
            0, count, lambda i, belief: self.update(belief, *(c[i] for c in data)), belief
        )

    def draw_centres(self, belief: Belief, key: Array, draws: int) -> Array:
        """The latent draws of Algorithm 1, as the centres (draws, d) that they end in."""

        def gaussian() -> Array:
            noise = jax.random.normal(key, (draws, self.prior.dim))
            return belief.centre.mean + noise @ belief.centre.root.T

        if (particles := belief.cloud) is not None:
            sound = (particles.retry == 0) | (not self.method.fallback)
            return jax.lax.cond(sound, lambda: particles.draw(key, draws), gaussian)
        if belief.evidence is not None:
            return condition_as_identity(self.prior, belief.evidence).draw(key, draws)[1]
        return gaussian()

    def _add_row(
        self, belief: Belief, entry: Entry, slot: Array, context: Array, reward: Array
    ) -> tuple[Belief, Entry, Array, Array]:
        mean, root = belief.centre
        lean, shift, variance = ledger.predict(entry, self.prior.covariances[0], context)
        loads = lean @ root
        if self.method.rewards == "exact":
            weight = 1 / noise_sd(self.family)
            target = weight * reward
        else:
            cavity = (lean @ mean + shift)[None], (variance + loads @ loads)[None]
            (weight,), (target,) = site(self.family, reward[None], *cavity)

        raw = jnp.append(weight * context, target)
        scale = jax.lax.rsqrt(1 + weight**2 * variance)
        lifted = scale * jnp.append(weight * lean, target - weight * shift)

        # Potter's update: the centre's posterior takes the row without leaving square-root form.
        loads = scale * weight * loads
        total = 1 + loads @ loads
        pull = root @ loads
        centre = Normal(
            mean + pull * (lifted[-1] - lifted[:-1] @ mean) / total,
            root - jnp.outer(pull, loads) / (total + jnp.sqrt(total)),
        )
        evidence = belief.evidence
        if evidence is not None:
            evidence = combine(*as_evidence(jnp.vstack([jnp.column_stack(evidence), lifted])))
        entry = ledger.extend(entry, self.prior.roots[0], raw, lifted)
        return belief._replace(centre=centre, evidence=evidence), entry, lifted[None], entry.raw[:0]

    def _replace_block(
        self, belief: Belief, entry: Entry, slot: Array, context: Array, reward: Array
    ) -> tuple[Belief, Entry, Array, Array]:
        assert belief.archive is not None
        archive = refit.record(belief.archive, jnp.int32(belief.rounds), slot, context, reward)
        archive, raw = refit.refit(archive, self.family, self.method.ridge, slot, entry.seen + 1)
        lifted = ledger.lift(raw, self.prior.roots[0])
        gram = archive.gram + (lifted.T @ lifted - entry.lifted.T @ entry.lifted)
        evidence = refit.factor(gram)
        belief = belief._replace(
            centre=belief.centre if self.method.chain == "identity" else self.start.given(evidence),
            evidence=None if belief.evidence is None else evidence,
            archive=archive._replace(gram=gram),
        )
        return belief, Entry(raw, lifted, entry.seen + 1), lifted, entry.lifted


start = jax.jit(Learner.init, static_argnums=(2, 3))
_replay = jax.jit(Learner.replay, donate_argnums=1)


def replay(learner: Learner, belief: Belief, data: Observations) -> Belief:
    """Take in a history of any length, in batches of one shape. `belief` is consumed."""
    for at in range(0, len(data.rewards), BATCH):
        part = [column[at : at + BATCH] for column in data]
        rows = Observations(*(np.resize(c, (BATCH, *c.shape[1:])) for c in part))
        belief = _replay(learner, belief, rows, len(part[0]))
    return belief


def enlarge(learner: Learner, belief: Belief, actions: int, rounds: int) -> Belief:
    """The same belief over `actions` actions, with room for `rounds` observations."""

    def refill(new: Array | np.ndarray, old: Array) -> Array:
        if new.shape == old.shape:
            return old
        new = np.array(new)
        new[tuple(map(slice, old.shape))] = old
        return jnp.array(new)

    rows = jax.tree.map(refill, ledger.empty(actions, learner.prior.dim, rounds), belief.ledger)
    archive = belief.archive
    if archive is not None:
        archive = jax.tree.map(
            refill, refit.empty(len(rows.counts), learner.prior.dim, rounds), archive
        )
    return belief._replace(ledger=rows._replace(actions=jnp.int32(actions)), archive=archive)


def action_evidence(belief: Belief) -> tuple[Evidence, np.ndarray]:
    """Each slot's evidence and the tried actions, laid out as `grouping` does."""
    rows = belief.ledger
    tried = np.asarray(rows.order)[: int(rows.tried)]
    order = np.argsort(tried)
    places = np.zeros((padded(len(tried)) + 1, rows.places.shape[1]), int)
    places[: len(tried)] = np.asarray(rows.places)[order]
    return as_evidence(np.asarray(rows.raw)[places]), tried[order].astype(int)
