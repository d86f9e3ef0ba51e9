"""An agent's checks on its own posterior. Each is due only when the data have doubled."""

import dataclasses
from typing import Any

import numpy as np

from pp_dts.inference import ledger, strain
from pp_dts.inference.batch import fit_fast
from pp_dts.inference.online import Belief, Learner
from pp_dts.model.draws import slots_of
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.tracing import to_numpy

KEPT = 2**16  # of the latest rows, under EP. They are not saved
LEAST_FOR_DRIFT = 100  # rows; with fewer, the order matters little


class Watch:
    """The latest rows, and the `diagnostics` of the last checks."""

    def __init__(self, learner: Learner) -> None:
        self.diagnostics: dict[str, Any] = {}
        self._learner, self._parts, self._held = learner, [Observations.none(learner.prior.dim)], 0
        self.applies = learner.method.rewards == "ep" or (
            learner.method.fallback and learner.method.chain == "particles"
        )
        self._due, self._drift_due = 1, LEAST_FOR_DRIFT

    @property
    def rows(self) -> Observations:
        """Those held."""
        self._parts = [Observations(*map(np.concatenate, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def note(self, data: Observations) -> None:
        """Keep these rows, if EP will need checking against them."""
        if self._learner.method.rewards != "ep":
            return
        if self._held > 2 * KEPT:
            self._parts, self._held = [Observations(*(c[-KEPT:] for c in self.rows))], KEPT
        self._parts.append(data)
        self._held += len(data.rewards)

    def is_due(self, rounds: int) -> bool:
        """Whether `check` would look."""
        return rounds >= self._due

    def check(self, model: Model, belief: Belief, thorough: bool) -> None:
        """Bring the diagnostics up to date. A `thorough` check may also run full EP."""
        rounds, method = int(belief.rounds), self._learner.method
        drifts = thorough and self._held == rounds >= self._drift_due
        if not (self.is_due(rounds) or drifts):
            return
        self._due, centre = 2 * rounds, to_numpy(belief.centre)
        self.diagnostics.pop("looseness", None)
        if belief.cloud is not None and method.fallback and belief.cloud.retry:
            self.diagnostics["looseness"] = strain.looseness(self._learner.start, centre)
        if not self._held or method.chain == "identity":
            return
        tried, actions = ledger.conditionals(belief.ledger, model.prior.covariances[0])
        rows = self.rows._replace(actions=slots_of(tried, self.rows.actions))
        self.diagnostics["ep_unevenness"] = strain.unevenness(model.reward, rows, actions, centre)
        if drifts:
            self._drift_due = 2 * rounds
            full = dataclasses.replace(method, chain="moments", single_pass=False)
            gain, offset, covariance = actions
            variance = np.diagonal(covariance, 0, 1, 2) + ((gain @ centre.root) ** 2).sum(2)
            other, labels = fit_fast(model, self.rows, full, 0), model.actions.array()[tried]
            theirs = other.mean(labels), np.diagonal(other.covariance(labels), 0, 1, 2)
            self.diagnostics["drift"] = strain.drift(
                (gain @ centre.mean + offset, variance), theirs
            )
