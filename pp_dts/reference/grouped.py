"""The reference of several groups: one for each, and a proof of them all against the program."""

import copy
import math
from typing import Any

import numpy as np
import xarray as xr

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Int, LatentDraws
from pp_dts.model.by_group import UNTRIED, ByGroup, JointSample, group_number, part_of
from pp_dts.model.draws import DIMS, FEWER_ACTIONS, chosen, dataset
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model
from pp_dts.model.prior import shared_draws
from pp_dts.model.tracing import by_rows
from pp_dts.reference.diagnostics import LEAST_DRAWS
from pp_dts.reference.frame import descend
from pp_dts.reference.posterior import Reference
from pp_dts.reference.proof import gap_faults, hidden, with_one_untried
from pp_dts.reference.smc import Smc


class Untried(Reference):
    """A group with no data has its prior, which needs no Markov chain: every draw is fresh."""

    method = "prior"
    why = "draws from the prior"
    remedy = ""
    shape = Smc.runs, LEAST_DRAWS

    def __init__(self, model: Model) -> None:
        self.model = model
        self._data = Observations.none(model.prior.dim)
        gap = self._program_gap(np.arange(1))
        self.diagnostics = {"program_gap": gap}
        self.faults = gap_faults(gap)

    def mean(self, actions: Any = None) -> Float[np.ndarray, "K d"]:
        mean = shared_draws(self.model.prior)[1].mean(0)
        return np.tile(mean, (len(chosen(self.model, actions)), 1))

    def covariance(self, actions: Any = None) -> Float[np.ndarray, "K d d"]:
        total = np.cov(shared_draws(self.model.prior)[1].T) + self.model.prior.covariances[0]
        return np.tile(total, (len(chosen(self.model, actions)), 1, 1))

    def draws_at(
        self, taken: Int[Array, "chains m"], positions: Int[Array, "K"], seed: int
    ) -> tuple[xr.Dataset, Float[Array, "draws"]]:
        prior = self.model.prior
        distinct, back = np.unique(positions, return_inverse=True)
        size = taken.size * (prior.levels + len(positions)) * prior.dim
        check_memory(size, f"{taken.size} draws", f"{FEWER_ACTIONS}, take fewer draws")
        rng = np.random.default_rng([seed, 14])
        effective = ~hidden(prior)
        noise = rng.standard_normal((taken.size, prior.levels, prior.dim)) * effective[1:]
        own = rng.standard_normal((taken.size, len(distinct), prior.dim)) * effective[0]

        def latents(noise: Float[Array, "N L d"]) -> LatentDraws:
            psi, means = map(np.asarray, descend(prior, noise.swapaxes(0, 1)))
            return psi.swapaxes(0, 1), means[0]

        psi, centre = by_rows(latents, noise)
        theta = centre[:, None] + own[:, back] @ prior.roots[0].T
        arrays = (each.reshape(*taken.shape, *each.shape[1:]) for each in (theta, centre, psi))
        log_density = -((noise**2).sum((1, 2)) + (own**2).sum((1, 2))) / 2
        return dataset(self.model, *arrays, positions=positions), log_density  # type: ignore[misc]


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
        self.remedy = worst.remedy
        self.method = max(part.method for part in ran)  # "smc" if it ran anywhere
        self.why = f"one for each of the {len(tried)} groups that have data, such as {worst.why}"
        chains = min(part.shape[0] for part in ran)
        self.shape = chains, min(part.size for part in ran) // chains

        # Every tried action, an untried one, and one of a group that has no data.
        of_untried = np.flatnonzero(~np.isin(model.grouping.of_action, list(tried)))[:1]
        positions = np.union1d(with_one_untried(model, np.unique(data.actions)), of_untried)
        gap = self._program_gap(positions)
        self.diagnostics["program_gap"] = float(np.max([gap, self.diagnostics["program_gap"]]))
        self.faults = gap_faults(gap) + self._named(lambda part: part.faults)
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
        """Refused: the bounds for the whole model are the sums of each group's own."""
        raise InputError("Each group has its own runs. Use group(label).evidence_bounds.")

    def draws_at(
        self, taken: Int[Array, "chains m"], positions: Int[Array, "K"], seed: int
    ) -> tuple[xr.Dataset, Float[Array, "draws"]]:
        log_densities = []

        def draw(part: Reference, places: Int[Array, "_"], own: int) -> JointSample:
            draws, log_density = part.draws_at(taken * part.size // self.size, places, own)
            log_densities.append(log_density)
            theta, centre, psi = (draws[name].to_numpy() for name in DIMS)
            return theta, centre, psi

        draws = self._joined(taken.shape, seed, positions, draw)
        return draws, sum(log_densities, np.zeros(taken.size))
