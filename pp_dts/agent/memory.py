"""What an agent has learned of one group, as an immutable value in NumPy.

A memory has a settled part, which is evidence, and the recent rows, which are still as they came.
Its actions go by their places in the group, and a removed action has a negative one.
Its rows' weights are divided by their actions' dispersions. A rate is one row, which is split into
its two outcomes on the way to a solver.
"""

from typing import Any, NamedTuple

import numpy as np

from pp_dts.inference.evidence import Gathered, Rows, Sites
from pp_dts.inference.seams.rewards import Use
from pp_dts.inference.solver import Solver
from pp_dts.learning.held import Held, Totals
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Float, Int
from pp_dts.model.history import LIGHTEST, Observations, Table, join, take
from pp_dts.model.rates import split_in_turn, takes_rates
from pp_dts.model.rewards import RewardFamily, noise_sd
from pp_dts.montecarlo.draws import Draws

LEAST_WAIT = 16  # rows, before a refit that nothing else calls for
LONG_WAIT = 4096  # rows, where a refit only bounds the memory and the time to load
BATCH = 64  # a batch gets a refit if it adds one part in this many
LARGE_BATCH = 8  # and one that is as precise as `fit` if it adds one part in this many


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
    totals: Totals  # of the observations behind `fixed`, while there is a tally
    aside: Observations  # wild rows, with their own weights, which do not count for now
    settled: int = 0  # how many observations all that stands for
    draws: Draws | None = None  # of the posterior given those, if it was refined
    recent: Recent | None = None
    tally: Tally | None = None  # kept only while the agent relearns its prior

    @classmethod
    def none(cls, dim: int) -> "Memory":
        """Nothing learned, in `dim` dimensions."""
        no_rows = Observations.none(dim)
        return cls(Rows.none(dim), no_rows, Sites.none(), {}, Totals.none(), no_rows)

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
    def held(self) -> Held:
        """All that counts, as a prior is learned from it."""
        return Held(self.observations, self.fixed, self.totals)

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
        old = take(self.sites, self.kept.weights[split_in_turn(family, self.kept)[1]] >= LIGHTEST)
        data = join(self.kept.weighty(), self.unsettled)
        count = len(data.rewards)
        # Exact evidence leaves the observations behind it of no further use.
        keep = 0 if solver.rewards.exact else count if keep is None else min(keep, count)
        outcomes, origins = split_in_turn(family, data)
        sites, diagnostics = solver.rewards.fit(
            outcomes, fixed, old, Use.FREEZING if keep < count else use
        )

        early = origins < count - keep
        fixed, squares = join(fixed, Rows.of(take(outcomes, early), take(sites, early))).fold()
        totals = self.totals
        if self.tally:
            totals = totals.plus(take(data, slice(count - keep)))
            within = np.zeros(len(totals.actions))
            within[totals.actions.searchsorted(np.unique(fixed.actions))] = squares
            totals = totals._replace(within=totals.within + within)
        return self._replace(
            fixed=fixed,
            kept=take(data, np.arange(count - keep, count)),  # a copy, which frees the rest
            sites=take(sites, ~early),
            diagnostics=diagnostics,
            totals=totals,
            settled=self.rounds,
            draws=None,
            recent=None,
        )

    def scaled(self, factor: float) -> "Memory":
        """With every weight multiplied. Draws could not follow, since the posterior widens."""
        recent = self.unsettled
        kept, fixed, totals = Held(self.kept, self.fixed, self.totals).weighted(lambda _: factor)
        return self._replace(
            fixed=fixed,
            kept=kept,
            totals=totals,
            aside=self.aside._replace(weights=self.aside.weights * factor).weighty(),
            sites=self.sites.raised(factor),
            draws=None,
            tally=self.tally and self.tally.scaled(factor),
        ).holding(recent._replace(weights=recent.weights * factor))

    def renumbered(self, places: Int[Array, "K"]) -> "Memory":
        """With each action at a new place, or removed if that is -1. Its evidence then stays."""
        recent = self.unsettled
        tables = self.fixed, self.kept, self.totals, self.aside, recent
        lowest = min(table.actions.min(initial=0) for table in tables)
        places = np.where(places < 0, lowest - (places < 0).cumsum(), places)

        def moved(table: Table) -> Table:
            old = table.actions  # type: ignore[attr-defined]
            new = np.where(old < 0, old, places[old.clip(0)])
            return table._replace(actions=new)  # type: ignore[attr-defined]

        draws = self.draws
        if draws and draws.effects:
            draws = draws._replace(effects=moved(draws.effects))
        return self._replace(
            fixed=moved(self.fixed),
            kept=moved(self.kept),
            totals=moved(self.totals),
            aside=moved(self.aside),
            draws=draws,
        ).holding(moved(recent))


def as_table(data: Observations) -> Float[Array, "n d+3"]:
    """Observations as one array, whose columns are the action, reward, weight and context."""
    return np.column_stack([data.actions, data.rewards, data.weights, data.contexts])


def outcomes_of(family: RewardFamily, table: Float[Array, "n d+3"]) -> Float[Array, "_ d+3"]:
    """Such a table, with each rate split into its two outcomes."""
    if not (takes_rates(family) and (table[:, 1] % 1).any()):
        return table
    return as_table(split_in_turn(family, from_table(table))[0])


def from_table(table: Float[Array, "n d+3"]) -> Observations:
    """The observations in an array that `as_table` made."""
    return Observations(table[:, 3:], table[:, 0].astype(int), table[:, 1], table[:, 2])
