"""What a reference returns: draws of what the data see, from which θ is drawn on demand."""

import dataclasses
import functools
import os
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.by_group import group_number
from pp_dts.model.draws import FEWER_ACTIONS, chosen, dataset, sites_of
from pp_dts.model.history import Observations
from pp_dts.model.inference_data import inference_data
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model
from pp_dts.model.observing import Data
from pp_dts.model.slots import slots_of
from pp_dts.reference.collapse import Completion
from pp_dts.reference.diagnostics import Diagnostics
from pp_dts.reference.proof import (
    AT_ONCE,
    evenly,
    gap_faults,
    points_of,
    program_gap,
    with_one_untried,
)

SAVED = "method", "why", "remedy", "log_evidence", "log_evidence_se"  # attributes, as they are


class Chains(NamedTuple):
    """What a sampler drew: ψ, the centre and u end to end, and its own log density at each draw."""

    values: Float[Array, "chains m values"]
    log_density: Float[Array, "chains m"]  # up to a constant


class Reference:
    """The result of `fit` with "reference", NUTS or SMC. Its moments are Monte Carlo estimates.

    Attributes:
        model: the model.
        method: "nuts", or "smc", which includes importance sampling.
        why: what ran, and why, in words.
        diagnostics: the worst `r_hat`, `ess_bulk` and `ess_tail`, the `divergences`, and the
            `program_gap`: how far its draws and their log density are from the program's.
        converged: whether the draws may be taken as the truth.
        faults: why not, in words.
        log_evidence: log p(rewards | contexts, actions). Only SMC gives it; otherwise None.
        log_evidence_se: its standard error.

    It has converged if R-hat is below 1.01, the bulk and tail effective sizes are at least 400, and
    `program_gap` is at most 0.01. NUTS must also have no divergence, and SMC a `log_evidence_se` of
    at most 0.2.
    """

    method: str
    remedy: str  # for faults that more work would mend
    shape: tuple[int, int]  # the chains or runs, and the draws held from each
    monte_carlo = True
    log_evidence: float | None = None
    log_evidence_se: float | None = None
    history: Data = None  # that `fit` was given

    def __init__(
        self,
        model: Model,
        data: Observations,
        chains: Chains,
        completion: Completion,
        found: Diagnostics,
        why: str,
        gap: float | None = None,
    ) -> None:
        """Proves the draws against the program, unless the `gap` of that proof is given."""
        self.model = model
        self.why = why
        self.shape = chains.log_density.shape
        self._data = data
        self._chains = chains
        self._completion = completion
        self._log_density = chains.log_density.ravel()
        levels = model.prior.levels
        dim = model.prior.dim
        pooled = chains.values.reshape(self.size, -1)
        psi, self._centre, self._own = np.split(pooled, [levels * dim, (levels + 1) * dim], axis=1)
        self._psi = psi.reshape(-1, levels, dim)
        if gap is None:
            gap = self._program_gap(with_one_untried(model, completion.tried))
        self.diagnostics = dataclasses.asdict(found) | {"program_gap": gap}
        self.faults = gap_faults(gap) + found.faults()

    @property
    def converged(self) -> bool:
        """Whether there is no fault."""
        return not self.faults

    @property
    def doubts(self) -> list[str]:
        """What `fit` warns of: the faults, with the remedy."""
        if not self.faults:
            return []
        remedy = self.remedy
        if gap_faults(self.diagnostics["program_gap"]):
            remedy = (
                "Running longer will not help: check that the links and the reward family are pure "
                "functions, and that no variance is lost in the rounding of its mean."
            )
        return [f"{self.method.upper()} has not converged: {'; '.join(self.faults)}. {remedy}"]

    @property
    def size(self) -> int:
        """The number of draws held, over all chains or runs."""
        return self.shape[0] * self.shape[1]

    def __repr__(self) -> str:
        state = "converged" if self.converged else f"not converged: {'; '.join(self.faults)}"
        return f"{type(self).__name__}({self.shape[0]} chains of {self.shape[1]} draws, {state})"

    def mean(self, actions: Any = None) -> Float[np.ndarray, "K d"]:
        """E[θ_i | history], (K, d), for all actions or for the labels in `actions`."""
        slots, back = np.unique(self._slots(chosen(self.model, actions)), return_inverse=True)
        centre = self._centre.mean(0)[None]
        own = self._own.mean(0)[None]
        return self._completion.theta(slots, centre, own)[back, 0]

    def covariance(self, actions: Any = None) -> Float[np.ndarray, "K d d"]:
        """Cov[θ_i | history], (K, d, d)."""
        slots, back = np.unique(self._slots(chosen(self.model, actions)), return_inverse=True)
        check_memory(len(back) * self.model.prior.dim**2, "The covariances", FEWER_ACTIONS)
        unseen = self._completion.root[slots] * ~self._completion.is_seen(slots)
        total = unseen @ unseen.mT
        step = max(1, AT_ONCE // self._centre.size)
        for at in range(0, len(slots), step):
            theta = self._completion.theta(slots[at : at + step], self._centre, self._own)
            theta -= theta.mean(1, keepdims=True)
            total[at : at + step] += theta.mT @ theta / (self.size - 1)
        return total[back]

    def sample(self, draws: int = 1000, seed: int = 0, actions: Any = None) -> xr.Dataset:
        """Some of the draws held, without replacement and in their order, as one chain."""
        if whole_number(draws, "draws") > self.size:
            raise InputError(
                f"draws is {draws}, but this posterior holds {self.size}. "
                "Fit it again with method=Nuts(draws=...) or Smc(particles=...)."
            )
        rng = np.random.default_rng(whole_number(seed, "seed", least=0))
        size = draws * self.model.prior.levels * self.model.prior.dim
        check_memory(size, f"{draws} draws", "Take fewer draws")
        taken = np.sort(rng.permutation(self.size)[:draws])
        return self.draws_at(taken[None], chosen(self.model, actions), seed)[0]

    def group(self, label: Any) -> "Reference":
        """One group's own posterior. Among several groups, its actions are numbered from 0."""
        group_number(self.model, label)
        return self

    def sites(self, draws: int = 1000, seed: int = 0) -> dict[str, Float[np.ndarray, "m ... d"]]:
        """`sample`, keyed by the sites of `program`, for `Predictive` and `log_likelihood`."""
        return sites_of(self.model, self.sample(draws, seed))

    def to_arviz(
        self, draws: int = 1000, seed: int = 0, actions: Any = None, *, history: Data = None
    ) -> Any:
        """`sample` with each row's log-likelihood, as in `Posterior.to_arviz`."""
        rows = self.history if history is None else history
        return inference_data(self.model, self.sample, draws, seed, actions, rows)

    def chains(self, actions: Any = None, most: int | None = None) -> xr.Dataset:
        """The draws held, by chain or run, with θ for all actions or for those in `actions`.

        With `most`, they are thinned evenly to at most that many, or to one a chain.
        """
        taken: Any = np.arange(self.size).reshape(self.shape)
        if most is not None:
            each = max(1, whole_number(most, "most") // len(taken))
            taken = taken[:, :: -(-taken.shape[1] // each)]
        return self.draws_at(taken, chosen(self.model, actions), 0)[0]

    @functools.cached_property
    def draws(self) -> xr.Dataset:
        """`chains()`, kept."""
        return self.chains()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its draws and diagnostics to one file, atomically and without pickle."""
        from pp_dts.bench.references import save_reference  # late, since files stand above this

        save_reference(path, self)

    @staticmethod
    def load(path: str | os.PathLike[str], model: Model, history: Data) -> "Reference":
        """Read a saved reference of this model and history, and prove it against the program again.

        It gives the draws that it gave before, but has no `evidence_bounds`.
        """
        from pp_dts.bench.references import load_reference  # late, since files stand above this

        return load_reference(path, model, history)

    def draws_at(
        self, taken: Int[Array, "chains m"], positions: Int[Array, "K"], seed: int
    ) -> tuple[xr.Dataset, Float[Array, "draws"]]:
        """The held draws at the places `taken`, with θ for the actions at `positions`.

        Every draw that a user gets comes from here, and so do those of the proof. Also returns the
        sampler's log density at each, which counts every tried action, asked for or not.
        """
        size = taken.size * len(positions) * self.model.prior.dim
        check_memory(size, f"{taken.size} draws", f"{FEWER_ACTIONS}, take fewer draws")
        distinct, back = np.unique(positions, return_inverse=True)
        rows = slice(None) if np.array_equal(taken.ravel(), range(self.size)) else taken.ravel()
        noise = np.empty((len(distinct), taken.size, self.model.prior.dim))
        for position, own in zip(distinct, noise, strict=True):  # alike in any request
            np.random.default_rng([seed, 11, position]).standard_normal(out=own)
        slots = self._slots(distinct)
        unseen = ~self._completion.is_seen(slots)[:, 0] & self._completion.root[slots].any(axis=1)
        log_density = self._log_density[rows] - np.einsum("kmd,kmd,kd->m", noise, noise, unseen) / 2
        theta = self._completion.theta(slots, self._centre[rows], self._own[rows], noise)
        theta = theta[back].swapaxes(0, 1).reshape(*taken.shape, len(back), theta.shape[2])
        draws = dataset(self.model, theta, self._centre[taken], self._psi[taken], positions)
        return draws, log_density

    def is_of(self, model: Model, data: Observations) -> bool:
        """Whether it is the posterior of this model given these observations."""
        ours: Any = jax.tree.flatten((self.model, self._data))
        theirs = jax.tree.flatten((model, data))
        return ours[1] == theirs[1] and all(map(np.array_equal, ours[0], theirs[0]))

    def _program_gap(self, positions: Int[Array, "K"]) -> float:
        """The proof, on a few draws of these actions, which must include all that were tried."""
        # Each is a chain of its own, since groups with no data shuffle their draws within chains.
        draws, log_density = self.draws_at(evenly(self.size)[:, None], positions, 0)
        points = points_of(self.model, positions, draws, log_density)
        return program_gap(self.model, self._data, points)

    def _slots(self, positions: Int[Array, "K"]) -> Int[Array, "K"]:
        return slots_of(self._completion.tried, positions)


def observations_of(reference: Reference) -> Observations:
    """The observations that a reference was fitted to."""
    return reference._data


def describe(reference: Reference) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """One group's reference as plain values and named arrays. The names are the file format's."""
    description = {name: getattr(reference, name) for name in SAVED}
    description["faults"] = reference.faults
    description["diagnostics"] = reference.diagnostics
    return description, reference._chains._asdict() | reference._completion._asdict()


def restore(
    model: Model,
    data: Observations,
    description: dict[str, Any],
    arrays: dict[str, np.ndarray],
    prove: bool,
) -> Reference:
    """The reference that `describe` described, with its old proof unless asked to `prove` it."""
    saved = description["diagnostics"]
    reference = Reference(
        model,
        data,
        Chains(*(arrays[name] for name in Chains._fields)),
        Completion(*(arrays[name] for name in Completion._fields)),
        Diagnostics(*(saved[field.name] for field in dataclasses.fields(Diagnostics))),
        description["why"],
        None if prove else saved["program_gap"],
    )
    vars(reference).update({name: description[name] for name in SAVED})
    reference.faults = list(dict.fromkeys(reference.faults + description["faults"]))
    return reference
