"""The reference of several groups: one for each, and a proof of them all against the program."""

import copy
import math
from typing import Any

import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.by_group import UNTRIED, ByGroup, Drawn, group_number, part_of
from pp_dts.model.draws import DIMS, chosen, dataset
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.prior import fresh_draws, shared_draws
from pp_dts.reference.posterior import Reference
from pp_dts.reference.proof import gap_faults, of_groups, program_gap


class Untried(Reference):
    """A group with no data has its prior, which needs no Markov chain: every draw is fresh."""

    method = "prior"
    why = "draws from the prior"
    _shape = (8, 1024)

    def __init__(self, model: Model) -> None:
        self.model = model
        self.diagnostics = {}
        self.faults = []

    def mean(self, actions: Any = None) -> Float[np.ndarray, "K d"]:
        mean = shared_draws(self.model.prior)[1].mean(0)
        return np.tile(mean, (len(chosen(self.model, actions)), 1))

    def covariance(self, actions: Any = None) -> Float[np.ndarray, "K d d"]:
        total = np.cov(shared_draws(self.model.prior)[1].T) + self.model.prior.covariances[0]
        return np.tile(total, (len(chosen(self.model, actions)), 1, 1))

    def _complete(
        self, taken: Int[Array, "chains m"], positions: Int[Array, "K"], seed: int
    ) -> xr.Dataset:
        prior = self.model.prior
        distinct, back = np.unique(positions, return_inverse=True)
        latents = fresh_draws(prior, seed, taken.size)
        psi, centre = (each.reshape(*taken.shape, *each.shape[1:]) for each in latents)
        noise = np.random.default_rng(seed).standard_normal(
            (*taken.shape, len(distinct), prior.dim)
        )
        theta = centre[:, :, None] + noise[:, :, back] @ prior.roots[0].T
        return dataset(self.model, theta, centre, psi, positions)


class GroupedReference(ByGroup, Reference):
    """A `Reference` of several groups, whose `diagnostics` are the worst of any.

    It holds as many draws as the group that has fewest.
    """

    def __init__(self, model: Model, data: Observations, parts: dict[int, Reference]) -> None:
        super().__init__(model, parts)
        tried = {group: part for group, part in parts.items() if group != UNTRIED}
        ran = list(tried.values()) or [parts[UNTRIED]]
        worst = min(ran, key=lambda part: part.converged)
        self._data = data
        self._remedy = getattr(worst, "_remedy", "")
        self.method = max(part.method for part in ran)  # "smc" if it ran anywhere
        self.why = f"one for each of the {len(tried)} groups that have data, such as {worst.why}"
        chains = min(part._shape[0] for part in ran)
        self._shape = chains, min(part.size for part in ran) // chains

        points = {group: part._points for group, part in tried.items()}
        gap = program_gap(model, data, of_groups(model, points)) if len(tried) > 1 else 0.0
        self.diagnostics["program_gap"] = max(gap, self.diagnostics.get("program_gap", 0.0))
        self.faults = self._named(lambda part: part.faults) or gap_faults(gap)
        if all(part.log_evidence is not None for part in tried.values()):
            found = np.array([(part.log_evidence, part.log_evidence_se) for part in tried.values()])
            estimates, errors = found.reshape(-1, 2).T
            self.log_evidence = estimates.sum()
            self.log_evidence_se = math.hypot(*errors)

    def group(self, label: Any) -> Reference:
        number = group_number(self.model, label)
        part = copy.copy(self._part(number))
        part.model = part_of(self.model, number)  # since the untried groups have one part
        return part

    def evidence_bounds(self, *_: Any, **__: Any) -> tuple[float, float]:
        """Those of the whole are the sums of the groups' own."""
        raise InputError("Each group has its own runs. Use group(label).evidence_bounds.")

    def _complete(
        self, taken: Int[Array, "chains m"], positions: Int[Array, "K"], seed: int
    ) -> xr.Dataset:
        def draw(part: Reference, places: Int[Array, "_"], own: int) -> Drawn:
            drawn = part._complete(taken * part.size // self.size, places, own)
            theta, centre, psi = (drawn[name].to_numpy() for name in DIMS)
            return theta, centre, psi

        return self._joined(taken.shape, seed, positions, draw)
