"""From a record to the belief that chooses, by the same steps as `fit`, and on from row to row."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pp_dts.agent import relearning
from pp_dts.agent.groups import GroupedBelief
from pp_dts.inference.chain.fallback import FOR_CHOICES
from pp_dts.inference.chain.particles import Particles
from pp_dts.inference.evidence import Sites
from pp_dts.inference.online.belief import Belief, EpBelief, ExactBelief, MleBelief
from pp_dts.inference.online.centre import WeightedCentre, centre_of
from pp_dts.inference.online.drawn import DrawnBelief
from pp_dts.inference.online.record import Record
from pp_dts.inference.online.settle import LEAST_WAIT, LONG_WAIT, is_due, settle
from pp_dts.inference.posterior import Posterior
from pp_dts.inference.solve import solve
from pp_dts.model.by_group import UNTRIED
from pp_dts.model.history import Observations, join, take
from pp_dts.model.model import Model
from pp_dts.model.rewards import is_gaussian, noise_sd

if TYPE_CHECKING:
    from pp_dts.refinement.moving import Runs

MOVES = 4  # of refined draws, from one look at the doubts to the next
FROZEN = (
    "It needs every observation, and some are held only as evidence. Start another agent from the "
    "whole log, with no keep."
)


class Engine(NamedTuple):
    """A belief, with what its last refit found."""

    belief: Belief
    refit: Posterior  # of the settled rows, and refined if need be; of several groups, the prior
    runs: "Runs | None" = None  # the refined draws that the belief goes on from

    @property
    def doubts(self) -> dict[str, str]:
        """The words for each cause of doubt."""
        return self.belief.doubts if isinstance(self.belief, GroupedBelief) else self.refit._doubts

    def widen(self, model: Model) -> None:
        """Take on a model that has more actions, and as many groups as before or more."""
        if isinstance(self.belief, GroupedBelief):
            self.belief.widen(model)
        else:
            self.belief.tried.widen(len(model.actions))


@np.errstate(all="ignore")  # what is not finite makes a belief stale, and a refit refuses it
def start(record: Record, fast: Posterior | None = None) -> Engine:
    """The engine of a record. `fast` is its `fast_posterior`, if that is at hand."""
    model = record.model
    method = record.method
    settled = record.settled
    if model.grouping.several:
        groups = GroupedBelief(record, start, advance)
        return _replayed(record, Engine(groups, groups.parts[UNTRIED].engine.refit))
    refit = _refined(record, fast or fast_posterior(record, True), for_choices=True)
    solution = refit._solution
    runs = None
    centre = centre_of(solution, model.prior)
    if refit.method.refine:
        from pp_dts.refinement import moving, reweigh  # late, since they bring NumPyro

        rng = np.random.default_rng([record.seed, 13, settled.rounds])
        if isinstance(refit, reweigh.Reweighed):
            drawn = DrawnBelief(model, refit.centres, dict(refit.theta), rng)
            return _replayed(record, Engine(drawn, refit))
        assert isinstance(refit, moving.Refined)
        runs = moving.Runs(refit, rng)
        if not is_gaussian(model.reward):
            return _replayed(record, Engine(moving.MovingBelief(refit, runs), refit, runs))
        centre = moving.MovingCentre(refit, runs)

    belief: Belief
    if method.rewards == "ep":
        belief = EpBelief(
            model, solution, centre, np.append(settled.fixed.actions, settled.kept.actions)
        )
    elif method.rewards == "mle":
        belief = MleBelief(model, solution, centre, settled.kept, method.ridge)
    else:
        belief = ExactBelief(model, solution, centre)
    return _replayed(record, Engine(belief, refit, runs))


def _replayed(record: Record, engine: Engine) -> Engine:
    for row in zip(*record.unsettled, strict=True):
        engine.belief.learn(*row)
    return engine


@np.errstate(all="ignore")
def advance(engine: Engine, record: Record, rows: np.ndarray) -> tuple[Record, Engine]:
    """Take in `rows`, the last of `record`: one by one, which changes `engine`, or by a refit."""
    if relearning.is_due(record):
        return afresh(record)
    runs = engine.runs
    if runs is None:
        due = is_due(record, batch=len(rows) if len(rows) > 1 else 0)
    else:  # refined draws are costly, so they are kept for as long as they serve
        longest = (
            max(LONG_WAIT, record.settled.rounds)
            if record.keep is None
            else max(record.keep, LEAST_WAIT)
        )
        due = record.rounds - record.settled.rounds > longest
        moves = runs.moves
    for row in rows:
        if due:
            break
        engine.belief.learn(row[3:], int(row[0]), row[1], row[2])
        due = engine.belief.stale
    if due:
        return afresh(record)

    # Now and then, see whether refined draws are still needed, and still good.
    doubled = record.rounds.bit_length() > (record.rounds - len(rows)).bit_length()
    if runs and (doubled or runs.moves // MOVES > moves // MOVES):
        settled = settle(record)
        fast = fast_posterior(settled, for_choices=True)
        hopeless = not (engine.refit.converged or doubled)  # a refinement has just failed here
        if not (fast.doubts and (hopeless or runs.agree())):
            return settled, start(settled, fast)
    return record, engine


def afresh(record: Record) -> tuple[Record, Engine]:
    """The record settled, under a new prior if that is due, and its engine."""
    settled = settle(relearning.relearned(record) if relearning.is_due(record) else record)
    return settled, start(settled)


def fast_posterior(record: Record, for_choices: bool = False) -> Posterior:
    """The posterior of the settled rows, with its doubts, as `fit` has it before refinement.

    Optimistic choices take a mean and a width, and never sample a score's posterior. So that its
    shape is not EP's Gaussian is no doubt for them. Nor is it for any choices that a group's draws
    are less than precise.
    """
    model = record.model
    fixed, data, sites, _, diagnostics = record.settled
    given = record.matched, record.settled.rows, record.seed, record.method
    solution = solve(model.prior, *given, for_choices=for_choices)
    if is_gaussian(model.reward):  # then a row of evidence is as good as an observation
        scaled = noise_sd(model.reward) * fixed.values
        ones = np.ones(len(fixed.actions))
        data = join(data, Observations(scaled[:, :-2], fixed.actions, scaled[:, -2], ones))
        sites = join(
            sites, Sites(ones / noise_sd(model.reward), fixed.values[:, -2], scaled[:, -2])
        )
    check_ep = not for_choices or record.explore == "thompson"
    found = Posterior(model, solution, diagnostics, record.seed, data, sites, check_ep)
    if (
        for_choices
        and record.method.chain == "draws"
        and (solution.particle_ess or 0) >= FOR_CHOICES
    ):
        for cause in "particle_error", "particle_ess":
            found._doubts.pop(cause, None)
    return found


def posterior_of(record: Record, engine: Engine) -> Posterior:
    """The posterior that an engine's choices come from, refined afresh if it has a doubt."""
    if isinstance(engine.belief, GroupedBelief):
        return engine.belief.posterior(posterior_of)
    found = engine.refit
    runs = engine.runs
    changed = record.recent or found.model is not record.model
    if record.model.groups != "all":  # whose choices may rest on fewer draws than `fit` would have
        record = settle(record)
        found = _refined(record, fast_posterior(record))
        found.log_evidence = None
        return found
    if runs is None and (changed or record.explore != "thompson"):
        assert isinstance(engine.belief, ExactBelief)
        found = _read_off(record, engine.belief, found) if changed else fast_posterior(record)
    outdated = changed or not runs.precise if runs else found.doubts
    if record.method.refine and outdated:
        settled = settle(record)
        found = _refined(settled, fast_posterior(settled))
    found.log_evidence = None  # which would need the rows that were folded away
    return found


def _read_off(record: Record, belief: ExactBelief, refit: Posterior) -> Posterior:
    old = refit._solution
    recent = record.unsettled
    standing = None
    rows = join(take(old.rows, old.rows.actions < 0), belief.ledger.held())  # removed ones too
    if isinstance(old.latents, Particles) and isinstance(belief.centre, WeightedCentre):
        standing = old.latents._replace(log_weights=belief.centre.log_weights)
    solution = solve(record.model.prior, record.matched, rows, record.seed, old.method, standing)
    if standing is None:  # any particles had degenerated
        solution = solution._replace(particle_ess=old.particle_ess)
    diagnostics = record.settled.diagnostics | {"awaiting_refit": len(recent.rewards)}
    if isinstance(belief, MleBelief):
        diagnostics["mle_failures"] = diagnostics.get("mle_failures", 0) + belief.maxima.failures
    return Posterior(
        record.model, solution, diagnostics, record.seed, join(record.settled.kept, recent)
    )


def _refined(record: Record, fast: Posterior, for_choices: bool = False) -> Posterior:
    if not (record.method.refine and fast.doubts):
        return fast
    from pp_dts.refinement.refine import refine, unrefined  # brings NumPyro

    whole = is_gaussian(record.model.reward) or not len(record.settled.fixed.actions)
    return refine(fast, for_choices) if whole else unrefined(fast, FROZEN)
