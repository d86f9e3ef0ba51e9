"""What an agent has learned of one group, as an immutable value in NumPy.

A memory has a settled part, which is evidence, and the recent rows, which are still as they came.
Its actions go by their places in the group, and a removed action has a negative one.
Its rows' weights are divided by their actions' dispersions. A rate is one row, which is split into
its two outcomes on the way to a solver.
"""

from typing import Any, NamedTuple

import numpy as np

from pp_dts.agent.archive import Archive
from pp_dts.inference.evidence import Gathered, Rows, Sites
from pp_dts.inference.seams.rewards import Use
from pp_dts.inference.solver import Solver
from pp_dts.learning.dispersion import pearson
from pp_dts.learning.held import Totals, are_rates
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.history import LIGHTEST, Observations, Table, join, take
from pp_dts.model.model import Model
from pp_dts.model.rates import split_in_turn, takes_rates
from pp_dts.model.rewards import RewardFamily, is_gaussian, noise_sd
from pp_dts.montecarlo.draws import Draws

LEAST_WAIT = 16  # rows, before a refit that nothing else calls for
LONG_WAIT = 4096  # rows, where a refit only bounds the memory and the time to load
BATCH = 64  # a batch gets a refit if it adds one part in this many
LARGE_BATCH = 8  # and one that is as precise as `fit` if it adds one part in this many
SAMPLE = 128  # of the latest rows, which stay unfolded to show their spread if there is a tally


class Recent(NamedTuple):
    """The rows of one update, linked to those before, so that adding some copies nothing."""

    earlier: Any
    table: Float[Array, "n d+3"]  # action, reward, weight and context
    total: int  # of its rows and all earlier ones


class Memory(NamedTuple):
    """One group's evidence is `fixed`, and the `sites` of the observations that are `kept`."""

    fixed: Rows  # with no observations behind it: exact, or never to be refitted
    kept: Observations
    sites: Sites
    diagnostics: dict[str, Any]  # of the search for the sites
    archive: Archive  # kept only while there is a tally
    settled: int = 0  # how many observations all that stands for
    draws: Draws | None = None  # of the posterior given those, if it was refined
    recent: Recent | None = None
    tally: Tally | None = None  # kept only while the agent relearns its prior

    @classmethod
    def none(cls, dim: int) -> "Memory":
        """Nothing learned, in `dim` dimensions."""
        return cls(Rows.none(dim), Observations.none(dim), Sites.none(), {}, Archive.none(dim))

    @property
    def rounds(self) -> int:
        """How many observations it has been given."""
        return self.settled + (self.recent.total if self.recent else 0)

    @property
    def unsettled(self) -> Observations:
        """All the recent rows."""
        tables = []
        at = self.recent
        while at is not None:
            tables.append(at.table)
            at = at.earlier
        return from_table(np.concatenate([np.zeros((0, self.fixed.dim + 3)), *tables[::-1]]))

    @property
    def observations(self) -> Observations:
        """The kept rows, and then the recent ones."""
        return join(self.kept, self.unsettled)

    @property
    def removed(self) -> int:
        """How many numbers its removed actions have taken."""
        tables = self.fixed, self.kept, self.unsettled, self.archive.totals, self.archive.aside
        return -int(min(table.actions.min(initial=0) for table in tables))

    def dispersions(self, model: Model) -> Float[Array, "actions"]:
        """The model's, and then the removed actions', so that any action's number finds its own."""
        return np.append(model.dispersions, self.archive.of_removed(model, self.removed)[::-1])

    def gathered(self, solver: Solver) -> Gathered:
        """The settled part, as the rewards seam leaves it."""
        kept = split_in_turn(solver.model.reward, self.kept)[0]
        rows = join(self.fixed, Rows.of(kept, self.sites))
        if not solver.rewards.exact:
            whole = not len(self.fixed.actions)
            return Gathered(rows, kept, self.sites, self.diagnostics, whole)
        # A row of Gaussian evidence is as good as an observation.
        sigma = noise_sd(solver.model.reward)
        values = sigma * self.fixed.values
        ones = np.ones(len(values))
        data = Observations(values[:, :-2], self.fixed.actions, values[:, -2], ones)
        sites = Sites(ones / sigma, self.fixed.values[:, -2], values[:, -2])
        return Gathered(rows, join(data, kept), join(sites, self.sites), self.diagnostics)

    def plus(self, table: Float[Array, "n d+3"]) -> "Memory":
        """With more recent rows, in the layout of `as_table`."""
        total = len(table) + (self.recent.total if self.recent else 0)
        return self._replace(recent=Recent(self.recent, table, total))

    def holding(self, recent: Observations) -> "Memory":
        """With these recent rows in place of its own."""
        table = as_table(recent.weighty())
        return self._replace(recent=Recent(None, table, len(table)) if len(table) else None)

    def is_due(self, solver: Solver, batch: int = 0) -> bool:
        """Whether to settle the recent rows, of which the last `batch` came at once.

        That costs time in proportion to the settled ones, so the wait grows with them.
        """
        size = len(self.fixed.actions) + len(self.kept.actions)
        wait = max(LONG_WAIT, size // 4)
        if batch > 1 and batch * BATCH > size:
            wait = 1
        elif solver.rewards.goes_stale:
            wait = max(LEAST_WAIT, size)
        elif solver.samplers:  # whose signs of error are looked at as the rows double
            wait = min(wait, max(LEAST_WAIT, self.settled))
        return self.recent is not None and self.recent.total >= wait

    def use_of_refit(self) -> Use:
        """What a refit now is for. One that adds few rows will soon be followed by another."""
        few = (self.rounds - self.settled) * LARGE_BATCH < len(self.kept.actions)
        return Use.CHOICES if few else Use.ANSWER

    def settle(self, solver: Solver, keep: int | None, use: Use = Use.ANSWER) -> "Memory":
        """The same knowledge with no recent rows, and with the latest `keep` observations kept.

        Its evidence is what `fit` finds. It has no draws, since those were of fewer rows.
        """
        fixed = take(self.fixed, self.fixed.values.any(axis=1))
        family = solver.model.reward
        data = self.observations
        count = len(data.rewards)
        if solver.rewards.exact:  # whose evidence leaves the observations of no further use
            keep = SAMPLE * bool(self.tally)
        early = count - (count if keep is None else min(keep, count))
        outcomes, origins = split_in_turn(family, data)
        use = Use.FREEZING if early else use
        sites, diagnostics = solver.rewards.fit(outcomes, fixed, self.sites, use)

        folding = origins < early
        fixed, squares = join(fixed, Rows.of(take(outcomes, folding), take(sites, folding))).fold()
        archive = self.archive
        if self.tally and early:
            scores = sites.scores[origins.searchsorted(np.arange(early))]
            archive = self._archived(solver.model, scores, np.unique(fixed.actions), squares)
        return self._replace(
            fixed=fixed,
            kept=take(data, np.arange(early, count)),  # a copy, which frees the rest
            sites=take(sites, ~folding),
            diagnostics=diagnostics,
            archive=archive,
            settled=self.rounds,
            draws=None,
            recent=None,
        )

    def _archived(
        self,
        model: Model,
        scores: Float[Array, "early"],
        tried: Int[Array, "tried"],
        left_out: Float[Array, "tried"],
    ) -> Archive:
        """Its archive once the first rows are folded, which have these fitted `scores`.

        Folding has `left_out` these squares of the `tried` actions.
        """
        assert self.tally is not None
        dispersions = self.dispersions(model)
        data = self.observations
        weights = data.weights * dispersions[data.actions]
        counts = self.archive.counts_of(weights, self.tally.has_rates)[: len(scores)]
        data = take(data._replace(weights=weights), slice(len(scores)))
        squares = np.zeros(len(scores))
        if takes_rates(model.reward):
            squares = pearson(model.reward, data, scores)[0] * (counts > 0)
        new = Totals(data.actions, data.weights, counts, squares, data.rewards, data.rewards)
        totals = self.archive.totals.plus(new)
        if is_gaussian(model.reward):
            variances = noise_sd(model.reward) ** 2 * dispersions[tried]
            totals.squares[totals.actions.searchsorted(tried)] += variances * left_out
        return self.archive._replace(totals=totals, fades=self.archive.fades[len(scores) :])

    def scaled(self, factor: float, family: RewardFamily) -> "Memory":
        """With every weight multiplied. Draws could not follow, since the posterior widens."""
        kept, recent, aside = (
            data._replace(weights=data.weights * factor)
            for data in (self.kept, self.unsettled, self.archive.aside)
        )
        left = np.append(kept.weights, recent.weights) >= LIGHTEST
        fades = factor * self.archive.fades_of(len(left))[left] if self.tally else np.zeros(0)
        totals = self.archive.totals.scaled(factor)
        return self._replace(
            fixed=self.fixed.raised(np.asarray(factor)),
            kept=kept.weighty(),
            sites=take(self.sites.raised(factor), left[split_in_turn(family, kept)[1]]),
            archive=self.archive._replace(totals=totals, aside=aside.weighty(), fades=fades),
            draws=None,
            tally=self.tally and self.tally.scaled(factor),
        ).holding(recent)

    def renumbered(self, places: Int[Array, "K"], model: Model) -> "Memory":
        """With each action of `model` at a new place, or removed at -1. Its evidence then stays."""
        earlier = self.archive.of_removed(model, self.removed)
        removed = np.append(earlier, model.dispersions[places < 0])
        places = np.where(places < 0, -len(earlier) - (places < 0).cumsum(), places)

        def moved(table: Table) -> Table:
            old = table.actions  # type: ignore[attr-defined]
            new = np.where(old < 0, old, places[old.clip(0)])
            return table._replace(actions=new)  # type: ignore[attr-defined]

        draws = self.draws
        if draws and draws.effects:
            draws = draws._replace(effects=moved(draws.effects))
        archive = self.archive._replace(
            totals=moved(self.archive.totals),
            aside=moved(self.archive.aside),
            removed=removed if self.tally else np.zeros(0),
        )
        memory = self._replace(
            fixed=moved(self.fixed), kept=moved(self.kept), archive=archive, draws=draws
        )
        return memory.holding(moved(self.unsettled))


def as_table(data: Observations) -> Float[Array, "n d+3"]:
    """Observations as one array, whose columns are the action, reward, weight and context."""
    return np.column_stack([data.actions, data.rewards, data.weights, data.contexts])


def outcomes_of(family: RewardFamily, table: Float[Array, "n d+3"]) -> Float[Array, "_ d+3"]:
    """Such a table, with each rate split into its two outcomes."""
    if not are_rates(family, table[:, 1]):
        return table
    return as_table(split_in_turn(family, from_table(table))[0])


def from_table(table: Float[Array, "n d+3"]) -> Observations:
    """The observations in an array that `as_table` made."""
    return Observations(table[:, 3:], table[:, 0].astype(int), table[:, 1], table[:, 2])
