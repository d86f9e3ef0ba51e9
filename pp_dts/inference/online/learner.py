"""The recursion kept up to date round by round, in pure JAX. A test holds it equal to `fit`.

An observation changes the evidence on the centre by one row, so nothing here grows with K.
Gaussian rewards give that row exactly, and one pass of EP gives a Gaussian stand-in for it.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from pp_dts.inference.chain.fallback import falls_back
from pp_dts.inference.chain.identity import condition_as_identity
from pp_dts.inference.chain.linear import LinearChain
from pp_dts.inference.chain.moments import match
from pp_dts.inference.chain.particles import twist
from pp_dts.inference.evidence import Sites
from pp_dts.inference.method import Method
from pp_dts.inference.normal import Normal
from pp_dts.inference.online import archive, ledger
from pp_dts.inference.online.archive import Archive
from pp_dts.inference.online.cloud import Cloud
from pp_dts.inference.online.ledger import Entry, Ledger
from pp_dts.inference.recursion import Evidence, combine
from pp_dts.inference.rewards.seam import gaussian_sites
from pp_dts.inference.rewards.tilted import site
from pp_dts.model.prior import DiffusionPrior, draw_latents
from pp_dts.model.rewards import RewardFamily, noise_sd


class Belief(NamedTuple):
    """What a choice needs. A part that the method does not use is None."""

    ledger: Ledger
    centre: Normal  # under the moment-matched chain, which is exact if the links are linear
    rounds: Any
    evidence: Evidence | None  # on the centre
    archive: Archive | None
    cloud: Cloud | None


class Change(NamedTuple):
    """What one observation did."""

    belief: Belief
    entry: Entry  # its action's
    site: Sites  # its own, unless every site of the action changed
    added: Array  # rows on the centre
    removed: Array


class Learner(eqx.Module):
    """Pure functions from belief to belief, for one prior, reward family and resolved method."""

    prior: DiffusionPrior
    family: RewardFamily
    matched: LinearChain
    start: Normal  # the prior of the centre
    method: Method = eqx.field(static=True)

    def __init__(
        self, prior: DiffusionPrior, family: RewardFamily, method: Method, matched: Any = None
    ) -> None:
        """`matched` is what `match` gave, if that is to be kept."""
        self.prior, self.family, self.method = prior, family, method
        self.matched, self.start = matched or match(prior)

    @property
    def pools(self) -> bool:
        """Whether its chain needs the evidence on the centre."""
        return self.method.chain in ("identity", "particles")

    def init(self, key: Array, actions: int, rounds: int) -> Belief:
        """No data yet, and room for `rounds` observations."""
        dim, method = self.prior.dim, self.method
        rows, none = ledger.empty(actions, dim, rounds), jnp.int64(0)
        evidence = Evidence.of(jnp.zeros((dim, dim + 1))) if self.pools else None
        kept = archive.empty(len(rows.counts), dim, rounds) if method.rewards == "mle" else None
        cloud = None
        if method.chain == "particles":
            centres, count = draw_latents(self.prior, key, method.particles)[1], method.particles
            data = jax.random.key_data(key)
            cloud = Cloud(centres, jnp.zeros(count), data, jnp.float64(count), none)
        return Belief(rows, Normal(*map(jnp.array, self.start)), none, evidence, kept, cloud)

    def learn(
        self, belief: Belief, context: Array, action: Array, reward: Array, weight: Any = 1.0
    ) -> tuple[Belief, Sites]:
        """Take in one observation, with the particles only reweighted. Also gives its site."""
        rows, slot = ledger.enrol(belief.ledger, action)
        step = self._add_row if belief.archive is None else self._replace_block
        change = step(belief, ledger.read(rows, slot), slot, context, reward, weight)
        rows, cloud = ledger.write(rows, slot, change.entry), belief.cloud
        if cloud is not None:
            gain = Evidence.of(change.added).log_likelihood(cloud.centres)
            gain -= Evidence.of(change.removed).log_likelihood(cloud.centres)
            cloud = cloud._replace(log_weights=cloud.log_weights + gain)
        belief = change.belief._replace(ledger=rows, rounds=belief.rounds + 1, cloud=cloud)
        return belief, change.site

    def update(self, belief: Belief, context: Array, action: Array, reward: Array) -> Belief:
        """`learn`, and draw the particles anew if they are due."""
        belief = self.learn(belief, context, action, reward)[0]
        cloud, evidence, rounds = belief.cloud, belief.evidence, belief.rounds
        if cloud is None or evidence is None:
            return belief

        def renew() -> Cloud:
            key, count = cloud.next_key(rounds), self.method.particles
            return cloud.renewed(twist(key, self.prior, self.matched, evidence, count), rounds)

        due = cloud.is_due(self.method, rounds)
        return belief._replace(cloud=jax.lax.cond(due, renew, lambda: cloud))

    def draw_centres(self, belief: Belief, key: Array, draws: int) -> Array:
        """The latent draws of Algorithm 1, as the centres (draws, d) that they end in."""

        def gaussian() -> Array:
            noise = jax.random.normal(key, (draws, self.prior.dim))
            return belief.centre.mean + noise @ belief.centre.root.T

        if (cloud := belief.cloud) is not None:
            spent = falls_back(self.method, cloud.ess)
            return jax.lax.cond(spent, gaussian, lambda: cloud.draw(key, draws))
        if belief.evidence is not None:
            return condition_as_identity(self.prior, belief.evidence).draw(key, draws)[1]
        return gaussian()

    def _add_row(
        self, belief: Belief, entry: Entry, slot: Array, context: Array, reward: Array, power: Any
    ) -> Change:
        mean, root = belief.centre
        lean, shift, variance = ledger.predict(entry, self.prior.covariances[0], context)
        loads = lean @ root
        if self.method.rewards == "exact":
            own = gaussian_sites(reward, power, noise_sd(self.family))
        else:
            cavity = (lean @ mean + shift)[None], (variance + loads @ loads)[None]
            own = jax.tree.map(jnp.squeeze, site(self.family, reward[None], *cavity, power))
        weight, target, _ = own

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
            evidence = combine(*Evidence.of(jnp.vstack([jnp.column_stack(evidence), lifted])))
        entry = ledger.extend(entry, self.prior.roots[0], raw, lifted)
        belief = belief._replace(centre=centre, evidence=evidence)
        return Change(belief, entry, own, lifted[None], entry.raw[:0])

    def _replace_block(
        self, belief: Belief, entry: Entry, slot: Array, context: Array, reward: Array, power: Any
    ) -> Change:
        assert belief.archive is not None
        kept = archive.record(belief.archive, slot, context, reward, power)
        kept, raw = archive.refit(kept, self.family, self.method.ridge, slot, entry.seen + 1)
        lifted = ledger.lift(raw, self.prior.roots[0])
        gram = kept.gram + (lifted.T @ lifted - entry.lifted.T @ entry.lifted)
        evidence = archive.factor(gram)
        belief = belief._replace(
            centre=belief.centre if self.method.chain == "identity" else self.start.given(evidence),
            evidence=evidence if self.pools else None,
            archive=kept._replace(gram=gram),
        )
        new = Entry(raw, lifted, entry.seen + 1)
        return Change(belief, new, Sites(*jnp.zeros(3)), lifted, entry.lifted)
