"""From a record to the belief that chooses, by the same steps as `fit`, and on from row to row.

    advance --> Learner.learn --> the rewards seam's updater --> belief.append --> centre.absorb

The `Record` is what a file holds, with a `Memory` of each group's rows. New rows are added to it as
they are, and then go into the group's belief one by one. When the belief is stale, or enough rows
have come, there is a refit: the rows are solved as `fit` would, and refinement goes on from the
draws that the group has. An engine is a function of its record, so it is never saved, and a lost
one comes back the same.

Draws for choices go on through updates, new or removed actions, and a file. Forgetting, or any
change of a learned prior, ends them. A doubt that arises between refits reaches the choices at the
next refit.
"""

from collections.abc import Callable

import numpy as np

from pp_dts.agent import relearning
from pp_dts.agent.floor import Floor
from pp_dts.agent.groups import GroupedBelief
from pp_dts.agent.memory import Memory, as_table, outcomes_of
from pp_dts.agent.record import Record
from pp_dts.inference.doubts import Doubt
from pp_dts.inference.evidence import Sites
from pp_dts.inference.online.belief import Belief, LedgerBelief
from pp_dts.inference.online.drawn import DrawnBelief
from pp_dts.inference.seams.rewards import Learn, Use
from pp_dts.inference.solution import Solution
from pp_dts.inference.solver import Solver
from pp_dts.model.axes import Array, Float
from pp_dts.model.by_group import UNTRIED, blank_group, in_group
from pp_dts.montecarlo.draws import Draws
from pp_dts.montecarlo.precision import CHOICE
from pp_dts.progress import ticker
from pp_dts.refinement.refine import refine
from pp_dts.refinement.widen import for_optimism


class Learner:
    """One group's belief, which goes on from the `solution` of its last refit.

    Attributes:
        learn: takes one observation into the belief. See `updater` in inference/seams/rewards.py.
        recent_sites: under EP, the site of each observation that it has taken in.
        asked: the last posterior that a caller asked for, and how many observations it was of.
    """

    belief: LedgerBelief | DrawnBelief
    learn: Learn
    asked: tuple[Solution, int] | None = None

    def __init__(self, solver: Solver, solution: Solution) -> None:
        self.solver = solver
        self.solution = solution
        self._family = solver.model.reward
        self.recent_sites: list[Sites] = []
        draws = solution.draws
        if draws and draws.effects:  # they hold θ too, which Gaussian rewards never need
            ess = solution.diagnostics["particle_ess"]
            rng = np.random.default_rng([solver.seed, 13, draws.observed])
            self.belief = DrawnBelief(solver.model, draws, ess, rng)
            self.learn = self.belief.learn
        else:
            self.belief = LedgerBelief(solver.model, solution.summed, solver.centre(solution))
            self.learn = solver.rewards.updater(self.belief, solution)

    def learn_until_stale(self, rows: Float[Array, "n d+3"]) -> None:
        """Learn from rows of an action, a reward, a weight and a context, while the belief can."""
        outcomes = outcomes_of(self._family, rows)
        for at, (action, reward, weight) in enumerate(outcomes[:, :3].tolist()):
            site = self.learn(outcomes[at, 3:], int(action), reward, weight)
            if site:
                self.recent_sites.append(site)
            if self.belief.stale:
                return


class Engine:
    """A `Learner` for each group that has data, and one that has none to stand for the others.

    Attributes:
        belief: that of all the groups together.
        doubts: for each cause, the words of the first group that had it at a refit.
        floor: the actions' tries, if they have a least number.
    """

    belief: Belief

    def __init__(self, record: Record, learners: dict[int, Learner]) -> None:
        self.learners: dict[int, Learner] = {}
        self.doubts: dict[str, str] = {}
        self.floor = Floor.of(record)
        self._model = record.model
        self._groups = None
        if UNTRIED in learners:
            blank = learners[UNTRIED]
            self._groups = GroupedBelief(record.model, blank.solver.centre(blank.solution))
        for group, learner in learners.items():
            self.set_learner(group, learner)

    def set_learner(self, group: int, learner: Learner) -> None:
        """Take on a group's new learner."""
        self.learners[group] = learner
        self.belief = self._groups or learner.belief
        self._note(group, learner.solution.doubts)
        self.note_change(group, None)

    def note_change(self, group: int, rows: Float[Array, "n d+3"] | None) -> None:
        """Pass on that a group's belief has changed: by some `rows`, or else in any action."""
        if self._groups:
            actions = None if rows is None else rows[:, 0].astype(int).tolist()
            self._groups.copy_from(group, self.learners[group].belief, actions)

    def with_actions(self, record: Record) -> "Engine | None":
        """The engine, changed to have a record's new actions. None if they bring a second group."""
        if blank_group(record.model) not in self.learners:
            return None
        self._model = record.model
        if self._groups:
            self._groups.add_actions(record.model)
        if self.floor:
            self.floor.add_actions(len(record.model.actions))
        for group, learner in self.learners.items():
            learner.solver = record.solver(group)
            learner.belief.tried.add_actions(len(learner.solver.model.actions))
        return self

    def _note(self, group: int, doubts: list[Doubt]) -> None:
        """Among several groups a cause stays, so that each of them does not warn of it anew."""
        new = {doubt.cause: in_group(self._model, group, str(doubt)) for doubt in doubts}
        self.doubts = new | self.doubts if self._groups else new


@np.errstate(all="ignore")  # what is not finite makes a belief stale, and a refit refuses it
def advance(
    engine: Engine, record: Record, rows: Float[Array, "n d+3"], rounds: int
) -> tuple[Record, Engine]:
    """Take in the `rows` of so many `rounds`. This changes `engine`, unless it returns another."""
    by_group = record.by_group(rows)
    record = record.plus(by_group, rounds)  # each group's memory now has its rows, as they came
    if relearning.is_due(record):
        return refit_all(record)
    refitted = {}
    for group, own in by_group.items():
        learner = engine.learners.get(group)
        # A refit is due for a group's first rows, for a large batch, and as its rows double.
        due = not learner or record.memories[group].is_due(learner.solver, batch=len(own))
        if learner and not due:
            learner.learn_until_stale(own)
            if not learner.belief.stale:
                engine.note_change(group, own)
                continue
        has_failed = learner and learner.solution.doubts
        use = record.memories[group].use_of_refit() if due else Use.CHOICES
        refitted[group], new = _refit(record, group, use, may_restart=due or not has_failed)
        new.asked = learner.asked if learner else None
        engine.set_learner(group, new)
    if record.tally and len(rows) and _is_contradicted(engine, record, len(rows), bool(refitted)):
        return refit_all(relearning.relearned(record))
    if engine.floor:
        engine.floor.count(rows)
    return record.having(refitted), engine


def _is_contradicted(engine: Engine, record: Record, added: int, refitted: bool) -> bool:
    """Whether the recent rows contradict the prior. That is asked at a refit, and now and then."""
    learner = engine.learners[0]
    belief = learner.belief
    if refitted:
        solution = learner.solution
        return relearning.is_contradicted(record, solution.summed.rows, solution.gaussian_centre)
    if isinstance(belief, LedgerBelief) and relearning.is_time_to_ask(record.memory(0), added):
        return relearning.is_contradicted(record, belief.ledger.held(), belief.centre.moments)
    return False  # under draws of θ, such rows soon cause a refit


def rebuild(record: Record) -> tuple[Record, Engine]:
    """The engine of a record, and the record with any draws that had to be made for it."""
    return _each_group(record, _rebuilt)


def refit_all(record: Record) -> tuple[Record, Engine]:
    """The record with every group refitted, under a new prior if that is due, and its engine."""
    if relearning.is_due(record):
        record = relearning.relearned(record)
    return _each_group(record, _refit)


@np.errstate(all="ignore")
def _each_group(
    record: Record, begin: Callable[[Record, int], tuple[Memory, Learner]]
) -> tuple[Record, Engine]:
    memories = {}
    learners = {}
    tick = ticker()
    groups = sorted({blank_group(record.model), *record.memories})
    for group in groups:
        memories[group], learners[group] = begin(record, group)
        tick(f"Fitting group {len(learners)} of {len(groups)}")
    record = record.having({group: memories[group] for group in record.memories})
    return record, Engine(record, learners)


def _refit(
    record: Record, group: int, use: Use = Use.ANSWER, may_restart: bool = True
) -> tuple[Memory, Learner]:
    """Settle a group's recent rows, and solve it as `fit` would, to the precision of a choice."""
    solver = record.solver(group)
    old = record.memory(group)
    memory = old.settle(solver, record.keep_of(group), use)
    earlier = old.draws if old.settled else None  # a record may lack those of no data
    return _solved(record, solver, memory, earlier, may_restart)


def _solved(
    record: Record,
    solver: Solver,
    memory: Memory,
    earlier: Draws | None = None,
    may_restart: bool = True,
) -> tuple[Memory, Learner]:
    """The learner of a memory's settled rows, and the memory with its draws if they are refined."""
    fast = solver.solve(memory.gathered(solver), CHOICE)
    wider = record.explore == "optimistic" and for_optimism(solver, fast, CHOICE)
    solution = wider or refine(solver, fast, CHOICE, earlier, may_restart)
    draws = solution.draws if solution.method.refine else None
    return memory._replace(draws=draws), Learner(solver, solution)


def _rebuilt(record: Record, group: int) -> tuple[Memory, Learner]:
    """A group's learner as it was: from its last refit, with the recent rows taken in again."""
    solver = record.solver(group)
    memory = record.memory(group)
    recent = memory.unsettled
    if memory.is_due(solver) or (recent.actions < 0).any():  # a belief has no removed actions
        return _refit(record, group)
    if memory.draws:
        solution = solver.reweigh(memory.gathered(solver), memory.draws, CHOICE)
        learner = Learner(solver, solution)
    else:
        memory, learner = _solved(record, solver, memory)
    learner.learn_until_stale(as_table(recent))
    if learner.belief.stale:
        return _refit(record.having({group: memory}), group)
    return memory, learner
