"""An agent that learns as it goes, played on the logged rounds in which it agrees with the log.

This is the replay of Li et al. (2011). Rows are first thinned until every action is logged equally
often, so that the kept ones are a run of the agent itself.

One run's rewards are not independent: early luck decides what the agent learns, and so all that it
earns later. Only other runs show how much. So the log is replayed several times, each in its own
random order, and the variance between the runs is added to that of the rows.
"""

import numpy as np

from pp_dts.agent.agent import Agent
from pp_dts.evaluation.design import Design
from pp_dts.evaluation.offers import Offers
from pp_dts.evaluation.overlap import Overlap
from pp_dts.evaluation.sample import Sample
from pp_dts.tables.log import Log

RUNS = 5
AHEAD = 64  # the most rows chosen for at once; the belief stands still until one agrees


class Replay:
    """RUNS replays of a log, by copies of an agent. `logged` are its positions, or -1.

    Attributes:
        kept: (RUNS, n), whether a run kept a row.
        chosen: (RUNS, n), the position of the agent's choice, or -1 in a row that was thinned out.
    """

    def __init__(
        self, agent: Agent, log: Log, logged: np.ndarray, offers: Offers, seed: int
    ) -> None:
        assert log.propensities is not None
        self._log = log
        self._logged = logged
        self._offers = offers
        self._sample = Sample.of(log)
        self._rate = log.propensities.min()
        rng = np.random.default_rng([seed, 8])
        units = self._sample.units
        self.chosen = np.full((RUNS, len(log)), -1)
        for chosen in self.chosen:
            order = np.argsort(rng.permutation(units.max() + 1)[units], kind="stable")
            rows = order[rng.random(len(log)) * log.propensities[order] < self._rate]
            state = agent.__getstate__()._replace(seed=int(rng.integers(2**31)), turns=0)
            chosen[rows] = self._run(Agent._of(state), rows)
        self.kept = (self.chosen == logged) & (logged >= 0)

    @property
    def variance(self) -> float:
        """Of one run's mean reward, between runs. It is NaN unless two of them kept a row."""
        means = [self._sample.rewards[kept].mean() for kept in self.kept if kept.any()]
        return float(np.var(means, ddof=1)) if len(means) > 1 else np.nan

    def unlogged(self, design: Design) -> np.ndarray:
        """The share of each row's choices that the log is known never to show, (n,).

        It is scaled up for the rows that were thinned out, so that its mean is the runs' share.
        """
        counts = np.zeros(len(self._log))
        for rows in np.array_split(np.arange(len(counts)), len(counts) // 4096 + 1):
            chosen = self.chosen[:, rows]
            least = design.least(rows)[np.arange(len(rows)), chosen]
            counts[rows] = ((least == 0) & (chosen >= 0)).sum(0)
        return counts * len(counts) / max((self.chosen >= 0).sum(), 1)

    def overlap(self, design: Design) -> Overlap:
        """The runs as one policy. Whatever the agent chooses, a row is kept at the same rate."""
        weights = self.kept.mean(0) / self._rate
        blind = self.unlogged(design) if design.known else 1 - weights
        return Overlap(weights, blind, np.array([0, self._rate]), np.array([0, 1]), 1 / self._rate)

    def _run(self, agent: Agent, rows: np.ndarray) -> np.ndarray:
        """The agent's choices in these rows, which come unit by unit.

        It learns only between units. If it learned within one, it would go on agreeing with a
        user who clicks and stop with one who does not, and so keep too many clicks.
        """
        actions = agent.model.actions
        units = self._sample.units[rows]
        ends = np.append(np.flatnonzero(np.diff(units)) + 1, len(rows))
        end_of = ends[np.searchsorted(ends, np.arange(len(rows)), side="right")]  # a row's unit
        chosen = np.zeros(len(rows), int)
        done = 0
        while done < len(rows):
            stop = end_of[min(done + min(AHEAD, len(actions)), len(rows)) - 1]
            ahead = rows[done:stop]
            for alike, eligible in self._offers.groups(ahead):
                labels = agent.select_many(self._log[ahead[alike]], eligible)
                chosen[done + alike] = actions.positions(labels, "the agent's choices")
            agreed = done + np.flatnonzero(chosen[done:stop] == self._logged[ahead])
            if len(agreed):
                stop = end_of[agreed[0]]
                agent.update(self._log[rows[agreed[agreed < stop]]])
            done = stop
        return chosen
