"""An agent's checks on its own posterior. Each is due only when the data have doubled."""

from typing import Any

import numpy as np

from pp_dts.inference import ledger, strain
from pp_dts.inference.batch import evidence_size, fit_fast
from pp_dts.inference.doubts import MOST_UNEVEN
from pp_dts.inference.method import Method
from pp_dts.inference.online import Belief, Learner
from pp_dts.model.history import Observations
from pp_dts.model.inputs import memory_limit
from pp_dts.model.model import Model
from pp_dts.model.slots import slots_of
from pp_dts.model.tracing import to_numpy

KEPT = 2**16  # of the latest rows, under EP. They are not saved
LEAST_FOR_DRIFT = 20  # rows; with fewer, the order matters little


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
        """Bring the diagnostics up to date.

        Full EP is the better judge, but takes seconds to compile. So it runs only in a `thorough`
        check, or where the single pass, which may be too sure of itself, comes near the bound.
        """
        rounds, method = int(belief.rounds), self._learner.method
        comparable = self._held == rounds >= self._drift_due
        if not (self.is_due(rounds) or (thorough and comparable)):
            return
        self._due, centre = 2 * rounds, to_numpy(belief.centre)
        self.diagnostics.pop("looseness", None)
        if belief.cloud is not None and method.fallback and belief.cloud.retry:
            self.diagnostics["looseness"] = strain.looseness(self._learner.start, centre)
        if self._held != rounds:
            self.diagnostics.pop("drift", None)
        affordable = evidence_size(model, int(belief.ledger.tried)) <= memory_limit()
        if not (self._held and affordable) or method.chain == "identity":
            return

        tried, actions = ledger.conditionals(belief.ledger, model.prior.covariances[0])
        rows = self.rows._replace(actions=slots_of(tried, self.rows.actions))
        uneven = strain.unevenness(model.reward, rows, actions, centre)
        if comparable and (thorough or MOST_UNEVEN / 3 < uneven <= MOST_UNEVEN):
            self._drift_due, (gain, offset, covariance) = 2 * rounds, actions
            variance = np.diagonal(covariance, 0, 1, 2) + ((gain @ centre.root) ** 2).sum(2)
            full = fit_fast(model, self.rows, Method("ep", "moments"), 0)
            labels = model.actions.array()[tried]
            theirs = full.mean(labels), np.diagonal(full.covariance(labels), 0, 1, 2)
            self.diagnostics["drift"] = strain.drift(
                (gain @ centre.mean + offset, variance), theirs
            )
            uneven = max(uneven, full.diagnostics["ep_unevenness"])
        self.diagnostics["ep_unevenness"] = uneven
