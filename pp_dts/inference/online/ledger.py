"""Each tried action's evidence, in a few rows of one table.

Crossing Σ_1 turns an action's evidence into rows (w, e) about the centre c, and those rows are
all that a choice needs. Given c, the score x·θ is normal with

    mean      x·c + Σ (wS·xS)(e - w·c)
    variance  ‖xS‖² - Σ (wS·xS)²

where Σ_1 = S Sᵀ, which is (5) by Woodbury's identity. An observation appends one row. Once an
action has some more than d rows, they are folded into d.

On a small problem, a round's time is that of its calls to NumPy. So what a round runs makes few of
them, and writes `a.dot(b)`, which starts in a third of the time of `a @ b`.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pp_dts.inference.evidence import Rows
from pp_dts.inference.recursion import Evidence, combine, cross
from pp_dts.model.axes import Array, Float, Int, Shaped
from pp_dts.model.inputs import check_memory
from pp_dts.model.prior import DiffusionPrior, action_root

SPARE = 12  # rows beyond d, or a quarter of d if that is more, so that folds are rare


class Tried:
    """The actions that have data. Each has a slot: 0, 1, ... in the order of their arrival."""

    def __init__(self, positions: Int[Array, "tried"], actions: int) -> None:
        self.count = len(positions)
        self._positions = np.zeros(actions, int)
        self.slots = np.full(actions, -1)  # of each of the K actions, and -1 if it is untried
        self._positions[: self.count] = positions
        self.slots[positions] = np.arange(self.count)

    @property
    def positions(self) -> Int[Array, "tried"]:
        """The action in each slot."""
        return self._positions[: self.count]

    def add_actions(self, actions: int) -> None:
        """Add untried actions, so that there are this many in all."""
        more = np.full(actions - len(self.slots), -1)
        self.slots = np.append(self.slots, more)
        self._positions = np.append(self._positions, more)

    def slot(self, action: int) -> int:
        """An action's slot, which it is given now if it has none."""
        slot = self.slots.item(action)
        if slot < 0:
            slot = self.slots[action] = self.count
            self._positions[slot] = action
            self.count += 1
        return slot


class Score(NamedTuple):
    """One action's score in one context. Given the centre c, it is N(a·c - b, variance)."""

    line: Float[Array, "d+1"]  # (a, b)
    variance: float


class Ledger:
    """The rows of the `tried` actions. Row 0 stays zero, and stands in `places` for no row."""

    root: Float[Array, "d r"]  # S
    on_theta: Float[Array, "room d+1"]  # rows (r, z), of which the first `used` count
    on_centre: Float[Array, "room d+1"]  # the same rows, as (w, e)
    loads: Float[Array, "room r"]  # and wS
    owners: Int[Array, "room"]  # each row's slot
    heights: Int[Array, "slots"]  # how many rows each slot has
    places: Int[Array, "slots _"]  # where each slot's rows stand

    def __init__(
        self, prior: DiffusionPrior, actions: int, rows: Rows, crossed: Float[Array, "k d+1"]
    ) -> None:
        """From folded `rows`, and the same `crossed`. Removed actions are left out."""
        self.root = action_root(prior)
        live = rows.actions >= 0
        positions, owners, counts = np.unique(rows.actions[live], False, True, True)
        self.tried = Tried(positions, actions)
        self.used = len(owners) + 1
        self.on_theta, self.on_centre = (
            np.concatenate([np.zeros((1, prior.dim + 1)), table[live]])
            for table in (rows.values[:, :-1], crossed)
        )
        self.loads = self.on_centre[:, :-1] @ self.root
        sd = self.root[0, 0]
        self._sd = sd if np.array_equal(self.root, sd * np.eye(prior.dim)) else None
        self.owners = np.append(0, owners)
        self.heights = np.append(counts, 0)
        most = prior.dim + max(SPARE, prior.dim // 4)
        self.places = np.zeros((len(self.heights), most), np.int32)
        self.places[np.arange(most) < self.heights[:, None]] = np.arange(1, self.used)

    def rows_of(self, action: int) -> Int[Array, "k"]:
        """Where an action's rows stand. It counts as tried from now on."""
        slot = self.tried.slot(action)
        if slot == len(self.heights):
            self.heights = _doubled(self.heights)
            self.places = _doubled(self.places)
        return self.places[slot, : self.heights[slot]]

    def predict(self, action: int, context: Float[Array, "d"]) -> Score:
        """The action's score in this context."""
        places = self.rows_of(action)
        own = context.dot(self.root)
        gains = self.loads.take(places, 0).dot(own)
        line = (-gains).dot(self.on_centre.take(places, 0))
        line[:-1] += context
        return Score(line, max(float(own.dot(own) - gains.dot(gains)), 0.0))

    def append(
        self, action: int, on_theta: Float[Array, "d+1"], on_centre: Float[Array, "d+1"]
    ) -> None:
        """Add one row, given in both forms, to an action that `predict` has been asked about."""
        slot = self.tried.slots.item(action)
        if self.heights.item(slot) == self.places.shape[1]:
            # Crossing afresh keeps rounding errors from building up over a long run.
            self.replace(action, combine(self.on_theta[self.places[slot]], on_theta[None]))
        else:
            place = self._grow(slot)
            self.on_theta[place] = on_theta
            self.on_centre[place] = on_centre
            self.loads[place] = on_centre[:-1].dot(self.root)

    def replace(
        self, action: int, evidence: Evidence, crossed: Float[Array, "k d+1"] | None = None
    ) -> Float[Array, "k d+1"]:
        """Give an action other rows, no more than fit, and return them `crossed`."""
        crossed = cross(evidence, self.root).evidence.table if crossed is None else crossed
        old = self.rows_of(action)
        self.on_theta[old] = self.on_centre[old] = self.loads[old] = 0.0
        slot = self.tried.slots[action]
        self.heights[slot] = 0
        places = [self._grow(slot) for _ in crossed]
        self.on_theta[places] = evidence.table
        self.on_centre[places] = crossed
        self.loads[places] = crossed[:, :-1] @ self.root
        return crossed

    def scores(
        self, contexts: Float[Array, "#m #K d"], centres: Float[Array, "m d"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """The scores' means and standard deviations given each centre, as `Belief.scores` says."""
        count = contexts.shape[1]
        if count == 1:
            return self._shared_scores(contexts[:, 0], centres)
        # xS is `scale` times `own`. Where Σ_1 is a multiple of I, that saves a large product.
        own, scale = (contexts, self._sd) if self._sd else (contexts @ self.root, 1.0)
        actions = self._actions()
        gains = scale * self._gains(own)
        variance = scale**2 * np.einsum("mkr,mkr->mk", own, own) - sum_by(actions, gains**2, count)
        mean = at_centres(contexts, centres) + sum_by(
            actions, gains * self.residuals(centres), count
        )
        return mean, np.sqrt(np.maximum(variance, 0.0))

    def _shared_scores(
        self, contexts: Float[Array, "#m d"], centres: Float[Array, "m d"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """`scores` where the actions share each context."""
        owners = self.owners[: self.used]
        size = self.tried.count + 1
        own = contexts.dot(self.root)
        gains = own.dot(self.loads[: self.used].T)
        mean = sum_by(owners, gains * self.residuals(centres), size)
        variance = np.vecdot(own, own)[:, None] - sum_by(owners, gains * gains, size)
        return mean, np.sqrt(np.maximum(variance, 0.0))

    def pooled_scores(
        self, pool: Float[Array, "P d"], columns: Int[Array, "columns"], centre: Float[Array, "1 d"]
    ) -> tuple[Float[Array, "1 columns"], Float[Array, "1 columns"]]:
        """`scores` where each of the `columns` names its context in a pool.

        The first columns are the slots, and any others are untried actions.
        """
        owners = self.owners[: self.used]
        own = pool.dot(self.root)
        gains = np.einsum("kr,kr->k", own.take(columns.take(owners), 0), self.loads[: self.used])
        shifts = sum_by(owners, gains * self.residuals(centre), len(columns))
        mean = at_centres(pool[None], centre).take(columns) + shifts
        variance = np.vecdot(own, own).take(columns) - sum_by(
            owners, gains[None] ** 2, len(columns)
        )
        return mean, np.sqrt(np.maximum(variance, 0.0))

    def scores_apart(
        self,
        contexts: Float[Array, "#m #K d"],
        centres: Float[Array, "N d"],
        which: Int[Array, "m K"],
    ) -> tuple[Float[Array, "m K"], Float[Array, "#m K"]]:
        """`scores` with a column for each action, where `which` says whose centre is which."""
        rows, targets = Evidence.of(self.on_centre[: self.used])
        count = which.shape[1]
        actions = self._actions()
        own = contexts @ self.root
        gains = self._gains(own)
        theirs = centres.take(which.take(actions, 1), 0)
        mean = sum_by(actions, gains * (targets - np.einsum("mkd,kd->mk", theirs, rows)), count)
        if contexts.shape[:2] == (1, 1):
            mean += (centres @ contexts[0, 0]).take(which)
        else:
            mean += np.vecdot(contexts, centres.take(which, 0))
        variance = np.einsum("mkr,mkr->mk", own, own) - sum_by(actions, gains**2, count)
        return mean, np.sqrt(np.maximum(variance, 0.0))

    def slopes(self, context: Float[Array, "#K d"]) -> Float[Array, "K d"]:
        """How each action's mean score changes with its centre."""
        gains = self._gains(context[None] @ self.root)[0]
        places = self._actions(), np.arange(self.used)
        by_action = sparse.csr_array((gains, places), (len(self.tried.slots), self.used))
        return context - by_action @ self.on_centre[: self.used, :-1]

    def _gains(self, own: Float[Array, "m #K r"]) -> Float[Array, "m k"]:
        """Each row's wS·xS, from each action's xS."""
        if own.shape[1] == 1:
            return own[:, 0] @ self.loads[: self.used].T
        return np.einsum("mkr,kr->mk", own.take(self._actions(), 1), self.loads[: self.used])

    def _actions(self) -> Int[Array, "k"]:
        """The position of each row's action."""
        owners = self.owners[: self.used]
        return self.tried.positions[owners] if self.used > 1 else owners

    def residuals(self, centres: Float[Array, "m d"]) -> Float[Array, "m k"]:
        """Each row's e - w·c at each of the centres."""
        rows = self.on_centre[: self.used]
        return rows[:, -1] - centres @ rows[:, :-1].T

    def held(self) -> Rows:
        """The evidence on θ."""
        actions = self.tried.positions[self.owners[1 : self.used]]
        return Rows(actions, np.pad(self.on_theta[1 : self.used], [(0, 0), (0, 1)]))

    def _grow(self, slot: int) -> int:
        """The place of a slot's next row."""
        height = self.heights.item(slot)
        place = self.places.item(slot, height)
        if not place:
            if self.used == len(self.owners):
                check_memory(2 * self.on_theta.size, "An agent's record", "Use fewer features")
                self.owners = _doubled(self.owners)
                self.on_theta = _doubled(self.on_theta)
                self.on_centre = _doubled(self.on_centre)
                self.loads = _doubled(self.loads)
            place = self.places[slot, height] = self.used
            self.owners[place] = slot
            self.used += 1
        self.heights[slot] = height + 1
        return place


def at_centres(
    contexts: Float[Array, "#m K d"], centres: Float[Array, "m d"]
) -> Float[Array, "m K"]:
    """x·c for each action. Unlike BLAS, einsum rounds equal rows alike, so that they tie."""
    return np.einsum("...kd,...d->...k", contexts, centres)


def sum_by(
    columns: Int[Array, "k"], terms: Float[Array, "m k"], size: int
) -> Shaped[Array, "m size"]:
    """Add up each row of `terms` into `size` sums. `columns` says to which each term goes."""
    if len(terms) == 1:
        return np.bincount(columns, terms[0], size)[None]
    columns = (columns + size * np.arange(len(terms))[:, None]).ravel()
    return np.bincount(columns, terms.ravel(), len(terms) * size).reshape(len(terms), size)


def _doubled(array: Shaped[Array, "rows *rest"]) -> Shaped[Array, "2*rows *rest"]:
    return np.concatenate([array, np.zeros_like(array)])
