"""The actions' scores under an agent's belief, read off its ledger.

The ledger is written by compiled code, and read here in place by NumPy: a choice then compiles
nothing, and may skip as many actions as it likes. `choice.py` is the same within compiled code.
"""

from typing import Any

import jax
import numpy as np

from pp_dts.errors import InputError
from pp_dts.inference.chain.fallback import falls_back
from pp_dts.inference.online.learner import Belief, Learner
from pp_dts.inference.online.ledger import Ledger
from pp_dts.inference.posterior import OVERFLOW
from pp_dts.model.compiling import Bound
from pp_dts.model.tracing import as_key, padded

NOT_FINITE = f"The scores are not finite: {OVERFLOW}"


class Centres:
    """Draws of the centre, for one learner."""

    def __init__(self, learner: Learner) -> None:
        self._method, self._draw = learner.method, Bound(_draw_centres, learner, static_argnums=3)

    def __call__(self, belief: Belief, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, d)."""
        cloud = belief.cloud
        if belief.evidence is None or (cloud and falls_back(self._method, float(cloud.ess))):
            mean, root = map(np.asarray, belief.centre)
            return mean + rng.standard_normal((count, len(mean))) @ root.T
        key = rng.integers(2**32, size=2, dtype=np.uint32)
        size = 1 if count == 1 else padded(count, least=256)
        return finite(np.array(self._draw(belief, key, size))[:count])


def _draw_centres(learner: Learner, belief: Belief, key: jax.Array, count: int) -> jax.Array:
    return learner.draw_centres(belief, as_key(key), count)


class Scores:
    """The two sums of `ledger`, in the shapes that choices need. Drop it before the next update.

    Attributes:
        order: the positions of the `tried` actions, slot by slot, and then of the untried ones.
        rows: (d + 1, rows), each (w, e).
    """

    def __init__(self, book: Ledger, covariance: np.ndarray) -> None:
        self._book, self.covariance, actions = book, covariance, np.asarray(book.actions).item()
        used, self.tried = np.asarray(book.used).item(), np.asarray(book.tried).item()
        self.rows, self.order = np.asarray(book.lifted)[:, :used], np.asarray(book.order)[:actions]
        self._owners = np.asarray(book.owners)[:used].astype(np.intp)

    def misfit(self, centre: np.ndarray) -> np.ndarray:
        """Each row's e - w·c."""
        return self.rows[-1] - centre @ self.rows[:-1]

    def by_slot(self, terms: np.ndarray) -> np.ndarray:
        """Sum (n, rows) for each tried action."""
        return np.array([np.bincount(self._owners, row, self.tried)[: self.tried] for row in terms])

    def of_tried(self, spreads: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """Both sums, (2, m, tried), for m rounds' Σ_1 x and centres."""
        loads = spreads @ self.rows[:-1]
        sums = self.by_slot(np.concatenate([loads * self.misfit(centres), loads * loads]))
        return sums.reshape(2, len(loads), self.tried)

    def sizes(self, slots: np.ndarray) -> np.ndarray:
        """How many rows each has."""
        return np.minimum(np.asarray(self._book.counts)[slots], len(self.covariance))

    def of_slots(self, slots: np.ndarray, spreads: np.ndarray, centres: np.ndarray) -> Any:
        """Both sums, (n,), for n slots, each with its own Σ_1 x and centre."""
        places = np.asarray(self._book.places)[slots].ravel()
        filled = np.flatnonzero(places)
        rows, owner = self.rows.T[places[filled]], filled // len(self.covariance)
        loads, fitted = (np.vecdot(rows[:, :-1], each[owner]) for each in (spreads, centres))
        shift = np.bincount(owner, loads * (rows[:, -1] - fitted), len(slots))
        return shift, np.bincount(owner, loads * loads, len(slots))

    def draw(self, context: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One draw of all K scores, less what they share."""
        loads, sd = self._loads(context)
        scores = sd * rng.standard_normal(len(sd))
        scores[self.order[: self.tried]] += self.by_slot(loads * self.misfit(centre[None]))[0]
        if context.ndim > 1:  # unlike BLAS, einsum rounds equal rows alike, so that they tie
            scores += np.einsum("kd,d->k", context, centre)
        return finite(scores)

    def lines(self, context: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """For some actions, rows (a, b, s): given the centre c, the score is N(a·c + b, s²)."""
        (loads, sd), slots = self._loads(context), np.asarray(self._book.slots)[positions]
        pulled = np.pad(self.by_slot(loads * self.rows).T, [(0, 1), (0, 0)])
        pulled = pulled[slots.clip(max=self.tried)]
        own = context if context.ndim == 1 else context[positions]
        return finite(np.column_stack([own - pulled[:, :-1], pulled[:, -1], sd[positions]]))

    def _loads(self, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's w·Σ_1 x, and each action's standard deviation given the centre."""
        spread = context @ self.covariance
        variance = np.full(len(self.order), np.einsum("...d,...d->...", context, spread))
        if context.ndim == 1:
            loads = spread @ self.rows[:-1]
        else:
            loads = np.einsum("rd,dr->r", spread.take(self.order[self._owners], 0), self.rows[:-1])
        variance[self.order[: self.tried]] -= self.by_slot(loads[None] ** 2)[0]
        return loads, np.sqrt(np.maximum(variance, 0.0))


def finite(values: np.ndarray) -> np.ndarray:
    """Refuse scores that have overflowed."""
    if not np.isfinite(values).all():
        raise InputError(NOT_FINITE)
    return values
