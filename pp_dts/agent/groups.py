"""The belief of an agent whose actions are in several groups.

Each group that has data has a belief of its own. Choices need every action's score at once. So the
groups' evidence is copied into one ledger, and their picks from the prior's shared draws into one
table. Only a group that has other draws is asked for them by itself.
"""

import numpy as np
from numpy.typing import ArrayLike

from pp_dts.inference.chain.shared import FIRST
from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import square
from pp_dts.inference.online.belief import LedgerBelief
from pp_dts.inference.online.centre import PICKS, Centre
from pp_dts.inference.online.drawn import DrawnBelief
from pp_dts.inference.online.ledger import Ledger
from pp_dts.inference.recursion import Evidence
from pp_dts.model.axes import Array, Float, Int, Shaped
from pp_dts.model.by_group import UNTRIED
from pp_dts.model.groups import rows_by
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model
from pp_dts.model.prior import shared_draws, with_roots


class GroupedBelief:
    """A `Belief` with a centre for each group."""

    alike = False

    def __init__(self, model: Model, blank: Centre) -> None:
        """`blank` is the centre of any group that has no data."""
        self._blank = blank
        self._prior = prior = model.prior
        dim = prior.dim
        # A Gaussian centre that one action has to itself only adds to Σ_1, and is never drawn.
        self._merged = model.groups == "each" and blank.is_gaussian
        if self._merged:
            root = square(np.hstack([prior.roots[0], blank.moments.root]))
            prior = with_roots(prior, np.concatenate([root[None], prior.roots[1:]]))
        self._ledger = Ledger(prior, 1, Rows.none(dim), np.zeros((0, dim + 1)))
        self.tried = self._ledger.tried

        # A group's centres are its row of picks if it is tabled, or else its own, or the blank's.
        self._picks = np.zeros((0, PICKS), np.uint16)
        self._tabled = np.zeros(0, bool)
        self._own: dict[int, Centre] = {}
        self._drawn: dict[int, DrawnBelief] = {}  # these work out their scores by themselves
        self._means = np.zeros((0, dim))  # of each centre, for `given_centre`
        self._roots = np.zeros((0, dim, dim))
        self._changed: dict[int, Centre] = {}  # since those were worked out
        self.add_actions(model)

    def add_actions(self, model: Model) -> None:
        """Take on a model that has more actions, after the present ones."""
        self._of_action = model.grouping.of_action
        self._members = dict(rows_by(self._of_action))
        count = len(self._members)
        check_memory(count * (PICKS / 4 + model.prior.dim**2), "The groups", "Use fewer groups")
        self._picks = _extended(self._picks, count, 0)
        self._tabled = _extended(self._tabled, count, False)
        self.tried.add_actions(len(model.actions))

    def copy_from(
        self, group: int, belief: LedgerBelief | DrawnBelief, changed: list[int] | None
    ) -> None:
        """Copy what choices need of a group, in which some actions or else any have `changed`."""
        if group == UNTRIED:
            return
        self._tabled[group] = False
        self._own.pop(group, None)
        self._drawn.pop(group, None)
        if isinstance(belief, DrawnBelief):
            self._drawn[group] = belief
            return
        for place in belief.tried.positions if changed is None else changed:
            rows = belief.ledger.rows_of(place)
            evidence = Evidence.of(belief.ledger.on_theta[rows])
            crossed = None if self._merged else belief.ledger.on_centre[rows]
            self._ledger.replace(self._members[group][place], evidence, crossed)
        if self._merged:
            return
        centre = self._changed[group] = belief.centre
        if centre.shared_picks is None:
            self._own[group] = centre
        else:
            self._tabled[group] = True
            self._picks[group] = centre.shared_picks

    def draw(self, rng: np.random.Generator, count: int) -> Int[Array, "m"]:
        """Seeds, since every group's centre in many draws at once would fill the memory."""
        return rng.integers(2**63, size=count)

    def scores(
        self, contexts: Float[Array, "#m #K d"], draws: Int[Array, "m"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """See `Belief.scores`."""
        rng = np.random.default_rng(draws[0])
        count = len(draws)
        tables, which = self._common_centres(rng, count)
        own = sorted(self._own)
        which[:, own] = sum(map(len, tables)) + np.arange(count * len(own)).reshape(-1, count).T
        centres = np.concatenate([*tables, *(self._own[group].draw(rng, count) for group in own)])
        mean, sd = self._ledger.scores_apart(contexts, centres, which.take(self._of_action, 1))
        for group, belief in sorted(self._drawn.items()):
            at = self._members[group]
            picked = belief.draw(rng, count)
            mean[:, at], sd[:, at] = belief.scores_apart(_of(contexts, at), picked)
        return mean, sd

    def given_centre(
        self, contexts: Float[Array, "#m #K d"], draws: Int[Array, "m"]
    ) -> tuple[Float[Array, "m columns"], Float[Array, "#m columns"]]:
        """Nothing ties all the actions together, so these are the scores' marginal moments."""
        self._update_moments()
        which = np.tile(self._of_action, (len(contexts), 1))
        mean, sd = self._ledger.scores_apart(contexts, self._means, which)
        for row, context in enumerate(contexts):
            if not self._merged:
                loads = self._ledger.slopes(context)[:, None] @ self._roots[self._of_action]
                sd[row] = np.sqrt(sd[row] ** 2 + (loads**2).sum((1, 2)))
            for group, belief in self._drawn.items():
                at = self._members[group]
                mean[row, at], sd[row, at] = belief.moments(_of(context[None], at)[0])
        return np.broadcast_to(mean, (len(draws), mean.shape[1])), sd

    def moments(self, context: Float[Array, "K d"]) -> tuple[Float[Array, "K"], Float[Array, "K"]]:
        """See `Belief.moments`."""
        mean, sd = self.given_centre(context[None], np.zeros(1, int))
        return mean[0], sd[0]

    def _common_centres(
        self, rng: np.random.Generator, count: int
    ) -> tuple[list[Float[Array, "_ d"]], Int[Array, "m G"]]:
        """Some tables of centres, and which row of them all each group has in each draw.

        The groups that draw their own are left with the blank's.
        """
        shape = count, len(self._tabled)
        if self._merged:
            return [self._blank.moments.mean[None]], np.zeros(shape, int)
        if self._blank.shared_picks is None:
            size = count * shape[1]
            return [self._blank.draw(rng, size)], np.arange(size).reshape(shape)
        # Nearly all picks are among the first of the shared draws, which stay in the cache.
        centres = shared_draws(self._prior)[1]
        tabled = np.flatnonzero(self._tabled)
        which = rng.integers(FIRST, size=shape)
        for own in which:
            own[tabled] = self._picks.take(tabled * PICKS + own.take(tabled) % PICKS)
        far = which >= FIRST
        later = centres.take(which[far], 0)
        which[far] = FIRST + np.arange(len(later))
        return [centres[:FIRST], later], which

    def _update_moments(self) -> None:
        """Work out the mean and root of each group's centre that is new or has changed."""
        count = len(self._tabled)
        if len(self._means) < count:
            self._means = _extended(self._means, count, self._blank.moments.mean)
            self._roots = _extended(self._roots, count, self._blank.moments.root)
        for group, centre in self._changed.items():
            self._means[group], self._roots[group] = centre.of_draws()
        self._changed = {}


def _of(contexts: Float[Array, "m #K d"], actions: Int[Array, "k"]) -> Float[Array, "m #k d"]:
    """The contexts of some actions, unless all share one."""
    return contexts if contexts.shape[1] == 1 else contexts[:, actions]


def _extended(
    table: Shaped[Array, "_ *rest"], count: int, filling: ArrayLike
) -> Shaped[Array, "G *rest"]:
    """The table, filled up to so many rows."""
    longer = np.full((count, *table.shape[1:]), filling, table.dtype)
    longer[: len(table)] = table
    return longer
