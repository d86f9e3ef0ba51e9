"""Model (1) with everything integrated out that is Gaussian, or that the data cannot see.

Given the centre c, an action is θ = c + S ε with Σ_1 = S Sᵀ, and its n_i rewards see at most n_i
directions of ε. The others keep their prior, and are drawn afterwards. That leaves at most
n + L·d coordinates whatever K is.

Each reward also has a Gaussian stand-in, exp(-½ (scale · score - target)²). The model with
stand-ins for rewards factorises into a likelihood of c and, for each action, a Gaussian given c.
Writing θ = gain @ c + offset + root @ u, with u standard normal, the posterior is

    prior(ψ) · stand_ins(c) · N(u) · Π likelihood(score) / stand-in(score).

The stand-ins cancel, so any will do: good ones only make u nearly independent of c. For Gaussian
rewards they are the likelihood itself, the last factor is one, and only the L·d latents are left.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.model.axes import Array, Bool, Float, Int, Scalar, Shaped
from pp_dts.model.history import Observations, merged
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model
from pp_dts.model.observing import log_normaliser
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.rewards import RewardFamily, is_gaussian
from pp_dts.model.slots import times
from pp_dts.model.tracing import padded

StandIns = tuple[Float[Array, "n"], Float[Array, "n"]]  # each row's scale and target


class Remainder(eqx.Module):
    """The rewards over their stand-ins. The scores are slopes @ c + shift + (sparse loads) @ u."""

    family: RewardFamily
    slopes: Float[Array, "n d"]
    shift: Float[Array, "n"]
    scales: Float[Array, "n"]  # of the stand-ins
    targets: Float[Array, "n"]
    actions: Int[Array, "n"]  # each row's place among the tried actions
    powers: Float[Array, "n"]  # the history's weights, and zero for rows that only pad the shapes
    rewards: Float[Array, "n"]
    owners: Int[Array, "u"]  # the action of each coordinate of u
    loads: Float[Array, "entries"]
    load_rows: Int[Array, "entries"]
    load_columns: Int[Array, "entries"]

    def offsets(self, own: Float[Array, "u N"]) -> Float[Array, "n N"]:
        """The scores less slopes @ c, for each particle's u."""
        moved = self.loads[:, None] * own[self.load_columns]
        return self.shift[:, None] + jax.ops.segment_sum(moved, self.load_rows, len(self.shift))

    def log_terms(
        self, centre: Float[Array, "N d"], offsets: Float[Array, "n N"]
    ) -> tuple[Float[Array, "n N"], Float[Array, "n N"]]:
        """Each row's log likelihood and minus its log stand-in, at each particle."""
        scores = self.slopes @ centre.T + offsets
        powers = self.powers[:, None]
        misfit = self.scales[:, None] * scores - self.targets[:, None]
        return powers * self.family.log_likelihood(scores, self.rewards[:, None]), misfit**2 / 2

    def only(self, kept: Bool[Array, "n"]) -> tuple["Remainder", Int[Array, "seen"]]:
        """The rows in the mask `kept` alone, and the coordinates of u that they see."""
        rows = np.flatnonzero(kept)
        entries = kept[self.load_rows] & (self.loads != 0)
        columns, places = np.unique(self.load_columns[entries], return_inverse=True)
        tried, actions = np.unique(self.actions[rows], return_inverse=True)
        by_row = [column[rows] for column in (self.slopes, self.shift, self.scales, self.targets)]
        part = Remainder.padded(
            self.family,
            [*by_row, actions, self.powers[rows]],
            self.rewards[rows],
            np.searchsorted(tried, self.owners[columns]),
            [self.loads[entries], np.searchsorted(rows, self.load_rows[entries]), places],
        )
        return part, columns

    @classmethod
    def padded(
        cls,
        family: RewardFamily,
        rows: list[Shaped[Array, "n ..."]],
        rewards: Float[Array, "n"],
        owners: Int[Array, "u"],
        loads: list[Shaped[Array, "entries"]],
    ) -> "Remainder":
        """Pad with zeros, so that similar problems share compiled code."""

        def pad(array: np.ndarray) -> np.ndarray:
            # Large arrays grow by at most an eighth.
            unit = padded(len(array), least=64) // (1 if len(array) <= 1024 else 16)
            more = max(1, -(-len(array) // unit)) * unit - len(array)
            return np.pad(array, [(0, more)] + [(0, 0)] * (array.ndim - 1))

        rewards = np.resize(rewards, len(pad(rewards)))  # real ones, which the family allows
        fields = [*map(pad, rows), rewards, pad(owners), *map(pad, loads)]
        return cls(family, *fields)


class Collapsed(eqx.Module):
    """What is left to sample. The stand-ins say that rows @ centre ~ N(targets, I)."""

    prior: DiffusionPrior
    rows: Float[Array, "k d"]
    targets: Float[Array, "k"]
    remainder: Remainder | None  # None where the stand-ins are exact
    constant: Scalar  # makes the product of the factors the joint density of the rewards

    @property
    def own_size(self) -> int:
        """The length of u, with its padding."""
        return 0 if self.remainder is None else len(self.remainder.owners)

    def log_factors(
        self, centre: Float[Array, "N d"], offsets: Float[Array, "n N"] | None
    ) -> Float[Array, "N k+2"]:
        """The logs of stand_ins(c), row by row, Π likelihood and Π 1 / stand-in."""
        rest = [jnp.zeros(len(centre))] * 2
        if self.remainder is not None and offsets is not None:
            rest = [terms.sum(0) for terms in self.remainder.log_terms(centre, offsets)]
        return jnp.column_stack([-0.5 * (centre @ self.rows.T - self.targets) ** 2, *rest])


class Completion(NamedTuple):
    """θ = gain @ c + offset + root @ u for each tried action, and in the last row for all others.

    An action's first `seen` coordinates of u are sampled, and stand at `starts` in the long u.
    """

    tried: Int[Array, "tried"]
    gain: Float[Array, "slots d d"]
    offset: Float[Array, "slots d"]
    root: Float[Array, "slots d d"]
    seen: Int[Array, "slots"]

    @property
    def starts(self) -> Int[Array, "slots"]:
        """Where each action's part of u begins."""
        return np.cumsum(self.seen) - self.seen

    def is_seen(self, slots: Int[Array, "K"]) -> Bool[Array, "K 1 d"]:
        """Which coordinates of each slot's u are sampled."""
        return np.arange(self.root.shape[-1]) < self.seen[slots, None, None]

    def theta(
        self,
        slots: Int[Array, "K"],
        centre: Float[Array, "m d"],
        own: Float[Array, "m u"],
        noise: Float[Array, "K m d"] | None = None,
    ) -> Float[Array, "K m d"]:
        """The θ of these slots, from draws of the centre and of the long u.

        What the data do not see of u is zero, or comes from `noise`, which is overwritten.
        """
        noise = np.zeros((len(slots), *centre.shape)) if noise is None else noise
        slot, _, place = np.nonzero(self.is_seen(slots))
        noise[slot, :, place] = own.T[self.starts[slots[slot]] + place]
        theta = noise @ self.root[slots].mT
        theta += np.matmul(centre, self.gain[slots].mT, out=noise)
        theta += self.offset[slots, None]
        return theta

    def own(
        self, theta: Float[Array, "tried m d"], centre: Float[Array, "m d"]
    ) -> Float[Array, "u m"]:
        """The long u that gives the tried actions these θ."""
        moved = theta - centre @ self.gain[:-1].mT - self.offset[:-1, None]
        inverses = np.linalg.pinv(self.root[:-1])
        return (inverses @ moved.mT)[self.is_seen(np.arange(len(theta)))[:, 0]]


def collapse(model: Model, data: Observations, stand_ins: StandIns) -> tuple[Collapsed, Completion]:
    """The model over what the data can see, and the way back to θ."""
    prior = model.prior
    dim = model.prior.dim
    exact = is_gaussian(model.reward)
    if len(data.actions) and not exact:
        data, stand_ins = _merged(data, stand_ins)
    scales, targets = stand_ins
    action_root = prior.roots[0][:, prior.roots[0].any(axis=0)]  # S, less its zero columns
    tried, slots, counts = np.unique(data.actions, return_inverse=True, return_counts=True)
    check_memory(2 * len(tried) * dim**2, "The tried actions", "Use fewer features or actions")
    order = np.argsort(slots, kind="stable")
    starts = np.cumsum(counts) - counts

    root = np.zeros((len(tried) + 1, dim, dim))
    root[:, :, : action_root.shape[1]] = action_root
    explained = np.zeros((len(tried) + 1, dim, dim + 1))
    log_volume = 0.0
    misfit = np.column_stack([scales[:, None] * data.contexts, targets])
    for count in np.unique(counts) if action_root.size else ():
        alike = np.flatnonzero(counts == count)
        at = order[starts[alike, None] + np.arange(count)]
        basis = action_root @ np.linalg.qr((data.contexts[at] @ action_root).mT, mode="complete")[0]
        seen = basis[:, :, :count]
        left, sizes, right = np.linalg.svd(misfit[at][..., :dim] @ seen, full_matrices=False)
        shrink = 1 / np.hypot(1, sizes)[:, :, None]
        inside = left.mT @ misfit[at]
        seen[:] = seen @ right.mT * shrink.mT
        root[alike, :, : action_root.shape[1]] = basis
        explained[alike] = seen @ (sizes[:, :, None] * shrink * inside)
        misfit[at] -= left @ ((1 - shrink) * inside)
        log_volume += np.log(shrink).sum()

    ranks = np.append(np.minimum(counts, 0 if exact else action_root.shape[1]), 0)
    completion = Completion(
        tried, np.eye(dim) - explained[..., :dim], explained[..., dim], root, ranks
    )
    pooled: Any = np.linalg.qr(np.vstack([misfit, np.zeros((dim + 1, dim + 1))]), mode="r")
    constant = log_volume - pooled[dim, dim] ** 2 / 2
    constant += log_normaliser(model, data)
    remainder = None
    if len(slots) and not exact:
        remainder = _remainder(model.reward, data, stand_ins, slots, completion)
    rows = pooled[:dim, :dim]
    targets = pooled[:dim, dim]
    return Collapsed(prior, rows, targets, remainder, np.float64(constant)), completion


def _merged(
    data: Observations, stand_ins: StandIns
) -> tuple[Observations, tuple[Float[Array, "distinct"], Float[Array, "distinct"]]]:
    """The `merged` rows, each with the product of its copies' stand-ins."""
    distinct, kinds = merged(data)
    scales, targets = stand_ins
    precision, information = (np.bincount(kinds, each) for each in (scales**2, scales * targets))
    scales = np.sqrt(precision)
    return distinct, (scales, information / np.where(scales > 0, scales, 1.0))


def _remainder(
    family: RewardFamily,
    data: Observations,
    stand_ins: StandIns,
    slots: Int[Array, "n"],
    to: Completion,
) -> Remainder:
    rows, places = np.nonzero(np.arange(data.contexts.shape[1]) < to.seen[slots, None])
    shift = (data.contexts * to.offset[slots]).sum(1)
    return Remainder.padded(
        family,
        [times(data.contexts, to.gain, slots), shift, *stand_ins, slots, data.weights],
        data.rewards,
        np.repeat(np.arange(len(to.seen)), to.seen),
        [times(data.contexts, to.root, slots)[rows, places], rows, to.starts[slots[rows]] + places],
    )
