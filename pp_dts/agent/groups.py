"""The belief of an agent whose actions are in several groups.

Each group that has data is an agent in small, with its own record and engine, so it learns, refits
and refines as one would. Choices need every action's score at once. So the groups' evidence is
copied into one ledger, and their picks from the shared draws of the prior into one table.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pp_dts.inference.chain.draws import COUNTS, PICKS
from pp_dts.inference.evidence import Rows
from pp_dts.inference.grouped import GroupedPosterior
from pp_dts.inference.normal import Normal, square
from pp_dts.inference.online.centre import Centre, SharedCentre
from pp_dts.inference.online.drawn import DrawnBelief
from pp_dts.inference.online.ledger import Ledger
from pp_dts.inference.online.parts import blank_part, parts_of
from pp_dts.inference.online.record import Record
from pp_dts.inference.online.settle import settle
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.recursion import Evidence
from pp_dts.model.by_group import UNTRIED, in_group, part_of
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory
from pp_dts.model.model import Model
from pp_dts.model.prior import shared_draws, with_roots
from pp_dts.progress import ticker

MOMENT_DRAWS = 1024  # of a group's centre, behind its moments for the optimistic rule


class Part(NamedTuple):
    """One group."""

    record: Record
    engine: Any
    posterior: Any = None  # once it has been asked for


class GroupedBelief:
    """A `Belief` with a centre for each group.

    Attributes:
        parts: those of the groups that have data, and the one that stands for the `UNTRIED`.
        doubts: for each cause, the words of the first group that had it.
    """

    stale = alike = False  # each group refits itself

    def __init__(
        self, record: Record, start: Callable[..., Any], advance: Callable[..., Any]
    ) -> None:
        """From the settled rows. `start` and `advance` are those of `engine`."""
        self._record = record
        self._start = start
        self._advance = advance
        self.parts = {UNTRIED: Part(blank := blank_part(record, UNTRIED), start(blank))}
        self._prior: Centre = self.parts[UNTRIED].engine.belief.centre
        self.doubts: dict[str, str] = {}

        # A Gaussian centre that one action has to itself only adds to Σ_1, and is never drawn.
        prior = record.model.prior
        dim = record.model.prior.dim
        self._merged = record.model.groups == "each" and type(self._prior) is Centre
        if self._merged:
            root = square(np.hstack([prior.roots[0], self._prior.moments.root]))
            prior = with_roots(prior, np.concatenate([root[None], prior.roots[1:]]))
        self._ledger = Ledger(prior, 1, Rows.none(dim), np.zeros((0, dim + 1)))
        self.tried = self._ledger.tried
        # A group's centres come from its row of picks if it is tabled, or else from its own belief.
        self._picks = np.zeros((0, PICKS), np.uint16)
        self._tabled = np.zeros(0, bool)
        self._own: dict[int, Any] = {}
        self._moments: Any = np.zeros((0, dim)), np.zeros((0, dim, dim))
        self._changed = set[int]()  # since their moments were worked out
        self.widen(record.model)

        tick = ticker()
        for group, part, _ in parts_of(record.holding(record.settled, Observations.none(dim))):
            part = settle(part) if record.method.rewards != "exact" else part  # for its diagnostics
            self._take(group, Part(part, start(part)))
            tick(f"Fitting group {len(self.parts) - 1}")

    def widen(self, model: Model) -> None:
        """Take on a model that has more actions, after the present ones."""
        self._record = self._record._replace(model=model)
        self._groups = model.grouping
        self._members = dict(rows_by(model.grouping.of_action))
        count = len(model.grouping.labels)
        check_memory(count * (PICKS / 4 + model.prior.dim**2), "The groups", "Use fewer groups")
        self._picks, self._tabled = (
            _extended(table, count) for table in (self._picks, self._tabled)
        )
        self.tried.widen(len(model.actions))
        for group, (record, engine, _) in self.parts.items():
            own = part_of(model, group)
            if own.actions != record.model.actions:
                engine.belief.tried.widen(len(own.actions))
                self.parts[group] = Part(record._replace(model=own), engine)

    def learn(self, context: np.ndarray, action: int, reward: float, weight: float) -> None:
        """Pass one observation on to its group."""
        group = int(self._groups.of_action[action])
        place = self._groups.places[action]
        part = self.parts.get(group)
        if part is None:
            blank = blank_part(self._record, group)
            part = Part(blank, self._start(blank, self.parts[UNTRIED].engine.refit))
        row = np.concatenate([(place, reward, weight), context])[None]
        after = Part(*self._advance(part.engine, part.record.plus(row, 1), row))
        self._take(group, after, place if after.engine is part.engine else None)

    def posterior(self, of_part: Callable[[Record, Any], Posterior]) -> GroupedPosterior:
        """That of every group, each worked out anew only if it has changed."""
        for group, part in self.parts.items():
            self.parts[group] = part._replace(posterior=part.posterior or of_part(*part[:2]))
        parts = {group: part.posterior for group, part in self.parts.items()}
        return GroupedPosterior(self._record.model, parts)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Seeds, since every group's centre in many draws at once would fill the memory."""
        return rng.integers(2**63, size=count)

    def scores(self, contexts: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Belief.scores`."""
        rng = np.random.default_rng(draws[0])
        count = len(draws)
        tables, which = self._common_centres(rng, count)
        drawn = {group: self._own[group].draw(rng, count) for group in sorted(self._own)}
        own = np.arange(count * len(drawn)).reshape(len(drawn), count).T
        which[:, list(drawn)] = sum(map(len, tables)) + own
        centres = np.concatenate(
            [*tables, *(_centres(self._own[g], at) for g, at in drawn.items())]
        )
        mean, sd = self._ledger.scores_apart(contexts, centres, self._by_action(which))
        for group, action, theta in self._drawn_theta():
            mean[:, action] = np.vecdot(
                contexts[:, action % contexts.shape[1]], theta[drawn[group]]
            )
            sd[:, action] = 0.0
        return mean, sd

    def given_centre(
        self, contexts: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Nothing ties all the actions together, so these are the scores' marginal moments."""
        means, roots = self._centre_moments()
        which = self._groups.of_action
        mean, sd = self._ledger.scores_apart(contexts, means, np.tile(which, (len(contexts), 1)))
        for context, own in () if self._merged else zip(contexts, sd, strict=True):
            loads = self._ledger.slopes(context)[:, None] @ self._by_action(roots[None])[0]
            own[:] = np.sqrt(own**2 + (loads**2).sum((1, 2)))
        for group, action, theta in self._drawn_theta():
            picked = theta[self._own[group].draw(np.random.default_rng(0), MOMENT_DRAWS)]
            scores = contexts[:, action % contexts.shape[1]] @ picked.T
            mean[:, action] = scores.mean(1)
            sd[:, action] = scores.std(1)
        return np.broadcast_to(mean, (len(draws), mean.shape[1])), sd

    def _take(self, group: int, part: Part, changed: int | None = None) -> None:
        """Copy what choices need of a group, in which one action or else any may have `changed`."""
        self.parts[group] = part
        belief = part.engine.belief
        self._changed.add(group)
        for cause, words in part.engine.doubts.items():
            self.doubts.setdefault(cause, f"{in_group(self._record.model, group)}: {words}")
        has_ledger = not isinstance(belief, DrawnBelief)
        if has_ledger:
            for place in belief.tried.positions if changed is None else [changed]:
                rows = belief.ledger.rows_of(place)
                evidence = Evidence.of(belief.ledger.on_theta[rows])
                crossed = None if self._merged else belief.ledger.on_centre[rows]
                self._ledger.replace(self._members[group][place], evidence, crossed)
        self._own.pop(group, None)
        self._tabled[group] = has_ledger and isinstance(belief.centre, SharedCentre)
        if self._tabled[group]:
            self._picks[group] = belief.centre.weighed.picks
        elif not (has_ledger and self._merged):
            self._own[group] = belief

    def _common_centres(
        self, rng: np.random.Generator, count: int
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Some tables of centres, and which row of them all each group has in each draw, (m, G).

        The groups that draw their own are left with the prior's.
        """
        shape = count, len(self._tabled)
        if self._merged:
            return [self._prior.moments.mean[None]], np.zeros(shape, int)
        if not isinstance(self._prior, SharedCentre):
            size = count * shape[1]
            return [self._prior.draw(rng, size)], np.arange(size).reshape(shape)
        # Nearly all picks are among the first of the shared draws, which stay in the cache.
        centres = shared_draws(self._record.model.prior)[1]
        tabled = np.flatnonzero(self._tabled)
        first = COUNTS[0]
        which = rng.integers(first, size=shape)
        for own in which:
            own[tabled] = self._picks.take(tabled * PICKS + own.take(tabled) % PICKS)
        far = which >= first
        later = centres.take(which[far], 0)
        which[far] = first + np.arange(len(later))
        return [centres[:first], later], which

    def _by_action(self, by_group: np.ndarray) -> np.ndarray:
        return by_group if self._groups.given == "each" else by_group[:, self._groups.of_action]

    def _drawn_theta(self) -> list[tuple[int, int, np.ndarray]]:
        """The group, position and draws of θ of each action that has those."""
        return [
            (group, self._members[group][place], belief.theta[place])
            for group, belief in self._own.items()
            if isinstance(belief, DrawnBelief)
            for place in belief.tried.positions
        ]

    def _centre_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Each group's mean and root, which are worked out only for those that have changed."""
        new = len(self._tabled) - len(self._moments[0])
        if new:
            prior = (np.repeat(each[None], new, 0) for each in self._prior.moments)
            self._moments = tuple(map(np.concatenate, zip(self._moments, prior, strict=True)))
        while self._changed and not self._merged:
            group = self._changed.pop()
            belief = self.parts[group].engine.belief
            if type(getattr(belief, "centre", None)) is Centre:
                moments = belief.centre.moments
            else:
                moments = Normal.of(
                    _centres(belief, belief.draw(np.random.default_rng(0), MOMENT_DRAWS))
                )
            self._moments[0][group], self._moments[1][group] = moments
        return self._moments


def _centres(belief: Any, draws: np.ndarray) -> np.ndarray:
    """The centres in some of one group's draws."""
    return belief.centres[draws] if isinstance(belief, DrawnBelief) else draws


def _extended(table: np.ndarray, count: int) -> np.ndarray:
    """The table, filled up to so many rows with zeros."""
    longer = np.zeros((count, *table.shape[1:]), table.dtype)
    longer[: len(table)] = table
    return longer
