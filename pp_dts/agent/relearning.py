"""An agent's prior, if that was learned, follows its data.

It is learned anew, as by `empirical_bayes`, whenever the weight of the rewards has doubled. Each
search starts from the last, so all of them together cost about twice the latest. It is learned
sooner if some rewards contradict it, and each time that happens it takes more to do so again.
"""

import dataclasses

import numpy as np
import pandas as pd

from pp_dts.agent.memory import Memory
from pp_dts.agent.record import Record
from pp_dts.errors import InputError
from pp_dts.inference.chain.moments import match
from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.inference.rewards import ep
from pp_dts.inference.scores import posterior_scores
from pp_dts.learning import contradiction, standard, units
from pp_dts.learning.dispersion import Dispersions
from pp_dts.learning.empirical_bayes import varying_features
from pp_dts.learning.held import Held, Totals
from pp_dts.learning.search import Effort, posterior_mode
from pp_dts.learning.tally import Tally
from pp_dts.model.axes import Array, Float, Int, Resized
from pp_dts.model.history import take
from pp_dts.model.learned import Learned
from pp_dts.model.model import Model, dispersions_of, under
from pp_dts.model.prior import DiffusionPrior, action_root, replaced, with_schema
from pp_dts.model.rates import split_in_turn
from pp_dts.model.rewards import is_gaussian, noise_sd
from pp_dts.progress import ticker
from pp_dts.tables.schema import Schema

GROWTH = 2.0
CONTRADICTION = 25.0  # five standard deviations, squared
SURER = 2.0  # times that, for each contradiction since the rewards last doubled
SOONEST = 16  # rows, after which it looks for one
# The next search goes on from this one, and a refit follows it.
EFFORT = Effort(rounds=8, settled=0.1, precision=1e-7, tolerance=ep.ROUGH)


def can_relearn(model: Model) -> bool:
    """Whether all its actions share one centre, as the search for a prior assumes."""
    return model.groups == "all"


def begun(record: Record) -> Record:
    """A new agent's record, with a tally if its prior was learned.

    That prior stands until the agent's own rewards outweigh those that it was learned from.
    """
    learned = record.model.prior.learned
    if not (learned and can_relearn(record.model)):
        return record
    squares = learned.weight * learned.unit**2
    return tallying(record, _due_after(Tally(), max(learned.weight, 1.0), squares))


def is_due(record: Record) -> bool:
    """Whether the weight has doubled or, sooner, Gaussian rewards have shown far more noise."""
    tally = record.tally
    if tally is None or not tally.weight:
        return False
    surprised = tally.squares > tally.due_squares and is_gaussian(record.model.reward)
    return surprised or tally.weight >= tally.due_weight


def is_time_to_ask(memory: Memory, added: int) -> bool:
    """Whether the last rows `added` took the recent ones past a mark: 16, 32, 48, 64, 96, 128..."""
    count = memory.rounds - memory.settled
    step = max(SOONEST, 2 ** (count.bit_length() - 2))
    return count % step < added


def is_contradicted(record: Record, rows: Rows, centre: Normal) -> bool:
    """Whether its recent rows bring relearning forward, given all its evidence and the centre.

    A prior from more rewards than the agent has is given up only for a gross contradiction.
    """
    model = record.model
    tally = record.tally
    assert tally is not None and model.prior.learned is not None
    kurtosis = model.prior.learned.kurtosis
    data = record.memory(0).unsettled
    root = action_root(model.prior)
    rows = take(rows, np.isin(rows.actions, data.actions))
    scores = posterior_scores(rows, root, data.contexts, data.actions)[0]
    dispersions = dispersions_of(model, data.actions) + 0 * data.weights
    tails = (kurtosis - 3) / dispersions
    effects = contradiction.of_effects(
        model.reward, data.contexts, scores, centre.mean, root, tails
    )
    score = scores.slope @ centre.mean + scores.intercept
    noise = contradiction.of_noise(model.reward, data, dispersions, score, kurtosis)
    outweighed = GROWTH * tally.weight <= tally.due_weight
    bar = CONTRADICTION * SURER ** min(tally.contradictions + 4 * outweighed, 99)
    return bool(max(effects.max(), noise) > bar)


def _due_after(tally: Tally, weight: float, squares: float) -> Tally:
    return tally._replace(due_weight=GROWTH * weight, due_squares=GROWTH**2 * float(squares))


def relearned(record: Record) -> Record:
    """The record under the prior that all its evidence now gives. Its sites need settling."""
    model = record.model
    memory = record.memory(0)
    tally = memory.tally
    learned = model.prior.learned
    assert tally is not None and learned is not None
    # The search takes the rows at dispersions and a σ of 1.
    old = Dispersions.held_by(model)
    variance = noise_sd(model.reward) ** 2
    held = _with_noise(memory.held, 1 / variance).weighted(
        lambda actions: old.of(actions) / variance
    )
    learned = units.bounded(learned, held.data.contexts)
    if memory.rounds >= units.REVISED_FROM:
        learned = units.revised(learned, held, tally.weight)

    goes_stale = record.solver(0).rewards.goes_stale
    tick = ticker()
    learned, found = posterior_mode(
        learned,
        model.reward,
        held,
        old,
        memory.sites if goes_stale else None,
        tally,
        EFFORT,
        lambda state: tick(f"Relearning the prior: {state}"),
    )
    new = found.dispersions.model(standard.prior_of(learned, model.prior.schema), model)
    memory = _reweighted(memory, model, new)
    if found.sites and goes_stale and not record.method.single_pass:  # to spare the refit its work
        memory = memory._replace(
            kept=memory.observations, sites=found.sites, settled=memory.rounds, recent=None
        )
    contradictions = 0 if tally.weight >= tally.due_weight > 0 else tally.contradictions + 1
    tally = tally._replace(contradictions=contradictions, has_floor=True)
    memory = memory._replace(tally=_due_after(tally, tally.weight, tally.squares))
    return _under(record.having({0: memory}), new)


def _reweighted(memory: Memory, old: Model, new: Model) -> Memory:
    """A memory of the `old` model, under the σ and the dispersions of the `new` one."""

    def factor(actions: Int[Array, "_"]) -> Float[Array, "_"]:
        return dispersions_of(old, actions) / dispersions_of(new, actions) + 0 * actions

    variance = (noise_sd(new.reward) / noise_sd(old.reward)) ** 2
    settled = Held(memory.kept, memory.fixed, memory.totals)
    kept, fixed, totals = _with_noise(settled, variance).weighted(factor)
    outcomes = split_in_turn(old.reward, kept)[0]
    sites = memory.sites.raised(factor(outcomes.actions) / variance)
    recent = memory.unsettled
    recent = recent._replace(weights=recent.weights * factor(recent.actions))
    return memory._replace(fixed=fixed, kept=kept, sites=sites, totals=totals).holding(recent)


def _with_noise(held: Held, factor: float) -> Held:
    """What is held, under a σ² that is `factor` times as large. Observations stay as they are."""
    fixed = held.fixed._replace(values=held.fixed.values / factor**0.5)
    return Held(held.data, fixed, held.totals._replace(within=held.totals.within / factor))


def _under(record: Record, model: Model) -> Record:
    """The record under a model that has another prior, to which its draws do not belong."""
    return record._replace(model=model, matched=match(model.prior)).without_draws()


def rescaled(record: Record, contexts: Float[Array, "n d"], places: Int[Array, "_"]) -> Record:
    """The record with an effect for each column at `places` that first varies in `contexts`."""
    model = record.model
    learned = record.model.prior.learned
    assert learned is not None
    found = np.abs(units.deviations(learned, contexts, places))
    if not found.any():
        return record
    prior = standard.prior_of(units.rescaled(learned, places, found.max(0)), model.prior.schema)
    return _under(record, under(model, prior))


def prior_over(prior: DiffusionPrior, schema: Schema | None) -> Resized[DiffusionPrior]:
    """The prior with this schema, in which a category may have gained levels."""
    if schema is None or len(schema.features) == prior.dim:
        return with_schema(prior, schema)
    assert prior.learned is not None
    return standard.prior_of(standard.widened(prior.learned, schema), schema)


def with_features(record: Resized[Record], model: Model) -> Record:
    """The record over the features of `model`. The new ones were zero in every row so far."""
    dim = model.prior.dim
    places = pd.Index(model.features).get_indexer(pd.Index(record.model.features))

    def wide(table: Float[Array, "n _"]) -> Float[Array, "n _"]:
        features = np.zeros((len(table), dim))
        features[:, places] = table[:, : len(places)]
        return np.hstack([features, table[:, len(places) :]])

    def change(memory: Resized[Memory]) -> Memory:
        fixed = memory.fixed._replace(values=wide(memory.fixed.values))
        kept, aside, recent = (
            data._replace(contexts=wide(data.contexts))
            for data in (memory.kept, memory.aside, memory.unsettled)
        )
        wider = memory._replace(fixed=fixed, kept=kept, aside=aside, draws=None, recent=None)
        return wider.holding(recent)

    memories = {group: change(memory) for group, memory in record.memories.items()}
    return record._replace(model=model, matched=match(model.prior), memories=memories)


def tallying(record: Record, tally: Tally | None) -> Record:
    """The record with a `tally`, by which it relearns its prior, or with none."""
    return record.having({0: record.memory(0)._replace(tally=tally)})


def resumed(record: Record) -> Record:
    """A record that was not relearning, and will at its next update.

    Rewards that are held only as evidence are taken to have had the noise that the model says.
    """
    model = record.model
    fixed = record.memory(0).fixed
    sigma = noise_sd(record.model.reward)
    if not can_relearn(model):
        raise InputError("Only a model whose actions all share one centre can relearn its prior.")
    learned = model.prior.learned or _as_learned(record)
    dispersions = dispersions_of(model, fixed.actions)
    ones = sigma * dispersions**0.5 * (fixed.values[:, :-2] @ learned.constant)
    targets = sigma * dispersions**0.5 * fixed.values[:, -2]
    data = record.memory(0).observations
    weight = ones @ ones or float(record.rounds - len(data.rewards)) * bool(len(targets))
    mean = ones @ targets / weight if weight else 0.0
    within = float(max(weight - len(targets), 0))
    squares = float(((targets - mean * ones) ** 2).sum() + sigma**2 * within)
    weights = data.weights * dispersions_of(model, data.actions)
    tally = Tally(float(weight), float(mean), squares).plus(data.rewards, weights)
    totals = Totals.guessed(fixed, learned.constant, weight, within)
    totals = totals._replace(weights=totals.weights / dispersions_of(model, totals.actions))
    record = record.having({0: record.memory(0)._replace(tally=tally, totals=totals)})
    return record._replace(model=under(model, replaced(model.prior, learned=learned)))


def _as_learned(record: Record) -> Learned:
    """Standard coordinates for a prior that has none, from the second moments of its evidence."""
    prior = record.model.prior
    sigma = noise_sd(record.model.reward)
    if not (prior.linear and prior.levels == 1):
        raise InputError("Only a prior of one linear link, as empirical_bayes gives, can relearn.")
    schema = prior.schema
    data = record.memory(0).observations
    constant = np.zeros(prior.dim)
    moments = np.zeros((3, prior.dim))
    if schema and schema.intercept:
        constant[0] = 1.0
    elif len(data.contexts) > prior.dim:
        constant = units.constant_of(data.contexts)
    held = sigma * record.memory(0).fixed.values[:, :-2]
    rows = np.vstack([held, np.sqrt(data.weights)[:, None] * data.contexts])
    ones = rows @ constant
    weight = ones @ ones or max(record.rounds, 1)
    moments[0] = ones @ rows / weight

    varies = np.diag(prior.covariances[0]) > 0
    varies = varies if varies.any() else varying_features(None, range(prior.dim), schema)
    layout = schema or standard.plain_layout(prior.dim)
    learned = dataclasses.replace(standard.unlearned(layout, constant, moments, varies), unit=sigma)
    places = units.unscaled(learned)
    squares = (units.deviations(learned, rows, places) ** 2).sum(0)
    return units.rescaled(learned, places, np.sqrt(squares / weight))
