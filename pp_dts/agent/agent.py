"""Algorithm 1 as an object that an application calls."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.agent import checkpoint, engine, features, pooled, relearning
from pp_dts.agent.arguments import counting, named_by, with_actions
from pp_dts.agent.asking import posterior_of
from pp_dts.agent.checkpoint import Snapshot
from pp_dts.agent.chooser import EXPLORE, Mask, Rule, choose, rank, rule_of
from pp_dts.agent.floor import Short
from pp_dts.agent.predictions import COLUMNS, predicted, tails_of
from pp_dts.agent.propensities import Chances
from pp_dts.agent.record import Record
from pp_dts.agent.resuming import resumed
from pp_dts.agent.screening import screened
from pp_dts.agent.state import Stateful, public
from pp_dts.agent.turns import select
from pp_dts.errors import AccuracyWarning, InputError
from pp_dts.inference.chain.moments import match
from pp_dts.inference.method import Method, resolve
from pp_dts.inference.online.belief import LedgerBelief
from pp_dts.inference.posterior import Posterior
from pp_dts.learning.cold_start import starting_model
from pp_dts.model.actions import Label
from pp_dts.model.axes import Array, Float, Resized
from pp_dts.model.history import History
from pp_dts.model.inputs import check_memory, instance, one_of, real_array, whole_number
from pp_dts.model.likelihood import check_rises
from pp_dts.model.model import Model, under
from pp_dts.model.observing import as_history
from pp_dts.model.prior import with_schema
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.tracing import as_seed
from pp_dts.tables.log import Log

SHARPEST = 1e14  # n·xᵀΣ_1x / σ², past which the ledger's variances are mostly rounding
IMPRECISE = (
    "These contexts make Σ_1 so much wider than the reward noise that the agent's choices lose "
    "their precision. Rescale the contexts, or narrow Σ_1."
)


class Agent(Stateful):
    """Diffusion Thompson sampling, one call at a time.

    Args:
        model: the `Model`.
        method: "auto", "fast", "paper", "exact" or a `Method`. It is resolved once, into
            `method`. Under "auto" the agent refines its posterior where `fit` would.
        seed: fixes every choice.
        history: a `History` or `Log` to start from.
        keep: under EP, the most observations to keep for refitting. Older ones stay as evidence
            that is no longer refitted. By default all are kept, in 8 (d + 6) bytes each. The bound
            holds at each refit, and about twice as many may be held in between. "mle" refuses it.
        explore: "thompson" is Algorithm 1. "optimistic" favours what is uncertain by a margin,
            with a little noise, and so settles sooner among many actions.
        relearn: whether a prior from `empirical_bayes` is learned anew, with its noise, as the data
            grow. Such an agent also sets wild rows aside and, under unbounded rewards, gives each
            action a least number of tries. A prior that you wrote down is never changed, nor is
            that of a model with groups.

    A context is (d,), or (K, d) with one row for each action in the model's order. A pandas,
    polars or Arrow frame's columns are matched by name, and its rows by their labels if it has any.
    If the model was learned from a `Log`, a context may be a dict or a frame of its raw columns.
    `eligible` is a sequence of labels.

    Threads may share an agent. A call that is refused or interrupted has happened in whole or not
    at all.

    Choices go by the score x·θ, and ties are broken uniformly. An optimistic choice takes the
    highest mean + sd · (1.5 + 100 / (100 + K) + z / √(8 log K)) of the scores, for K eligible
    actions and a standard normal z. An agent warns once n·xᵀΣ_1x / σ² nears 10¹⁴, as with raw
    timestamps: its choices then lose their digits, though its `posterior` does not.

    A forked process may go on with an agent while that needs no JAX: under linear links and a
    built-in family, with no refinement by moves. Any other call raises an error there.
    """

    def __init__(
        self,
        model: Model,
        method: str | Method = "auto",
        seed: int = 0,
        *,
        history: History | Log | None = None,
        keep: int | None = None,
        explore: str = "thompson",
        relearn: bool = True,
    ) -> None:
        if isinstance(method, History | Log):
            raise InputError("Give an agent its history by name: Agent(model, history=history).")
        instance(model, "model", Model)
        check_rises(model.reward)
        check_memory(len(model.actions), "An agent's record", "Use fewer actions")
        method = resolve(method, model)
        if callable(method.chain):
            raise InputError("An agent takes no function for the chain. Play it with simulate.")
        seed = as_seed(seed)
        if isinstance(history, Log) and len(history.features) == model.prior.dim:
            prior = with_schema(model.prior, model.prior.schema or history.schema)
            model = under(model, prior)
        model = with_actions(model, list(model.actions)) if model.prior.schema else model
        explore = one_of(explore, "explore", EXPLORE)
        record = Record(model, method, match(model.prior), seed, {}, explore=explore)
        record = relearning.begun(record) if relearn else record
        self.__setstate__(Snapshot(record.keeping(keep), seed, 0))
        if history is not None:
            Agent.update(self, history if isinstance(history, Log) else as_history(history))

    @classmethod
    def start(
        cls,
        actions: Any,
        reward: RewardFamily,
        contexts: Any = None,
        seed: int = 0,
        *,
        categorical: Sequence[str | int] = (),
        varying: Sequence[str | int] | None = None,
        interactions: Sequence[tuple[str, str]] | str = (),
        explore: str = "optimistic",
        method: str | Method = "auto",
        keep: int | None = None,
    ) -> "Agent":
        """An agent with no log and no prior. It takes raw contexts, and learns its own prior.

        Args:
            actions: their count, their labels, or an item table. A table's labels are its first
                column, or a pandas index that has a name or holds text.
            reward: the family. A Gaussian's sigma is only a first guess.
            contexts: some examples, with no rewards: a frame, an array (n, columns) or a file. They
                give the columns, their scales and their categories. More categories may come later.
            seed: fixes every choice.
            categorical: columns of numbers that stand for categories. Words need no mention.
            varying: as in `empirical_bayes`.
            interactions: as in `read_log`.
            explore: as in `Agent`, but optimistic by default.
            method: as in `Agent`.
            keep: as in `Agent`.

        Adding a number to a column, or multiplying it by a positive one, changes no choice, unless
        `varying` leaves out the intercept. A number that never varied in the examples takes its
        scale from the first rewarded contexts in which it does. A new category has the average
        effect of the known ones, and a wide interval, until its first reward.
        """
        model = starting_model(actions, reward, contexts, categorical, varying, interactions)
        return cls(model, method, seed, keep=keep, explore=explore)

    def __repr__(self) -> str:
        parts = dataclasses.replace(self.method, refine=False)  # it refines only on a doubt
        return f"Agent({self.model!r}, {parts}, {self.rounds} rounds)"

    @property
    def model(self) -> Resized[Model]:
        """The model, with the actions and the prior that the agent has now."""
        with self._lock:
            return self._shown()

    @property
    def method(self) -> Method:
        """The method, as resolved. `posterior.method` says what runs at present."""
        return self._record.method

    @property
    def rounds(self) -> int:
        """How many observations it has been given."""
        return self._record.rounds

    @public
    def select(self, context: Any, eligible: Any = None) -> Label:
        """Draw from the posterior, and return the label of the best action under that draw."""
        checks = self._arguments()
        return checks.labels[self._best(checks.context(context), checks.mask(eligible))]

    @public
    def select_many(self, contexts: Any, eligible: Any = None) -> list[Label]:
        """`select` for m rounds at once, each under its own independent draw.

        `contexts` is (m, d), (m, K, d), a frame or list of m raw rows, or a `Log`. `eligible` holds
        for them all. The labels are distributed as those of m calls, but are other draws.
        """
        checks = self._arguments()
        rounds = checks.rounds(contexts)
        mask = checks.mask(eligible)
        current = self._engine()
        rng = self._turns.next()
        best = select(current.belief, rounds, checks.with_items, mask, self._rule(mask), rng)
        best = current.floor.applied(best, mask, rng) if current.floor else best
        return [checks.labels[position] for position in best]

    @public
    def top_k(self, context: Any, k: int, eligible: Any = None) -> list[Label]:
        """The k best actions under one draw, best first.

        In a round that goes to an action which is short of tries, that action comes first.
        """
        checks = self._arguments()
        context = checks.context(context)
        mask = checks.mask(eligible)
        most = len(checks.labels) if mask is None else mask.sum()
        if whole_number(k, "k") > most:
            raise InputError(f"k is {k}, but only {most} actions are eligible.")
        current = self._engine()
        rng = self._turns.next()
        best = rank(current.belief, context, k, mask, self._rule(mask), rng).tolist()
        first = current.floor.applied(best[:1], mask, rng) if current.floor else []
        return [checks.labels[position] for position in dict.fromkeys(first + best)][:k]

    @public
    def propensities(
        self, context: Any, eligible: Any = None, draws: int | None = None, errors: bool = False
    ) -> pd.Series | pd.DataFrame:
        """The probability that `select` returns each action. No eligible one's is 0.

        Returns a Series (K,) by label or, with `errors`, a DataFrame of `propensity` and
        `standard_error`. Each action's own score is integrated over, and the rest averaged over
        `draws`, by default 64 to 4000, aiming at an error of 2%. It changes no later choice.
        """
        context = self._arguments().context(context)
        mask = self._arguments().mask(eligible)
        draws = None if draws is None else whole_number(draws, "draws")
        share, error = self._chances(self._turns.seed, mask).of(context, mask, draws)
        short = self._short(mask)
        share = short.mixed(share)
        error = (1 - short.share) * error
        index = pd.Index(self._record.model.actions.array(), name="action")
        if errors:
            return pd.DataFrame({"propensity": share, "standard_error": error}, index)
        return pd.Series(share, index, name="propensity")

    @public
    def propensities_many(
        self,
        contexts: Any,
        draws: int | None = None,
        seed: int | None = None,
        *,
        eligible: Any = None,
    ) -> pd.DataFrame:
        """`propensities` of many rounds, (n, K), with `draws` for each: by default 32 to 256.

        `contexts` is a `Log`, a frame of raw columns, (n, d) or (n, K, d). The `seed` of the
        draws is by default the agent's. `eligible` holds for all the rounds.
        """
        seed = self._turns.seed if seed is None else whole_number(seed, "seed", least=0)
        draws = None if draws is None else whole_number(draws, "draws")
        arguments = self._arguments()
        rounds = arguments.rounds(contexts)
        mask = arguments.mask(eligible)
        shares = self._chances(seed, mask).of_many(rounds, arguments.with_items, mask, draws)
        columns = pd.Index(arguments.actions.array(), name="action")
        index = contexts.index if isinstance(contexts, pd.DataFrame | Log) else None
        return pd.DataFrame(self._short(mask).mixed(shares), index, columns)

    def predict(self, context: Any, level: float = 0.9) -> pd.DataFrame:
        """Each action's expected reward in this context: its `mean`, from `low` to `high`.

        The interval holds the expected reward, not a single one, with the probability `level`.
        """
        with self._lock:
            arguments = self._arguments()
            rounds = arguments.context(context)[None]
            tails = tails_of(level)
            found = predicted(self._posterior(shown=False), rounds, arguments.with_items, tails)
        return pd.DataFrame(found, pd.Index(arguments.actions.array(), name="action"), COLUMNS)

    def predict_many(self, contexts: Any, level: float = 0.9) -> pd.DataFrame:
        """`predict` for n rounds, as one frame of n K rows, indexed by `round` and `action`.

        `contexts` is as in `propensities_many`. A round's label is that of its row in a frame, and
        otherwise its position. `["mean"].unstack()` of the result has a column for each action.
        """
        with self._lock:
            arguments = self._arguments()
            rounds = arguments.rounds(contexts)
            tails = tails_of(level)
            found = predicted(self._posterior(shown=False), rounds, arguments.with_items, tails)
        labels = contexts.index if isinstance(contexts, pd.DataFrame | Log) else None
        labels = pd.RangeIndex(len(rounds)) if labels is None else labels.to_flat_index()
        levels = [labels, arguments.actions.array()]
        index = pd.MultiIndex.from_product(levels, names=["round", "action"])
        return pd.DataFrame(found, index, COLUMNS)

    @public
    def update(
        self, context: Any, action: Any = None, reward: Any = None, weight: Any = None
    ) -> None:
        """Learn from the chosen action's context (d,) and reward, or from (n, d), n and n.

        A `History` or `Log` stands for all three. A `weight`, by default 1, is the power of the
        likelihood: 3 counts as three copies, and a click rate with its impressions as those clicks.
        Updates may come late and in any order.
        """
        current = self._engine()  # made now if need be, since that may change the record
        before = record = self._record
        arguments = self._arguments()
        grown = arguments.grows and arguments.admitting(context)
        if grown:
            record = features.with_levels(record, grown)
            arguments = self._arguments(record)
        rows, rounds = arguments.outcomes(context, action, reward, weight)
        said: list[str] = []
        if record.tally:
            record, rows, said = screened(record, rows)
        if len(arguments.unscaled):
            record = features.rescaled(record, rows[:, 3:], arguments.unscaled)
        if type(context) is not np.ndarray:
            record = counting(named_by(record, context), context)  # with the columns' names

        if record.matched is before.matched:  # and so no new feature or scale changed its prior
            self._state = before, None  # so that an interrupt leaves no half-changed engine
            self._commit(*engine.advance(current, record, rows, rounds))
        else:
            self._commit(*engine.refit_all(record.plus(record.by_group(rows), rounds)))
        self._unsaid += said
        if arguments.grows:
            self._unsaid += self._growth.notes(record.model.prior.schema, rows[:, 3:], rounds)
        if not self._imprecise and (record.rounds + rounds) * arguments.sharpness(rows) > SHARPEST:
            self._imprecise = True
            self._unsaid.append(IMPRECISE)

    @public
    def forget(self, factor: float) -> None:
        """Multiply the weight of every past observation by `factor`, from 0 to 1."""
        number = real_array(factor, "factor")
        if number.ndim or not 0 <= number <= 1:
            raise InputError(f"factor must be one number from 0 to 1, not {factor!r}.")
        family = self._record.model.reward
        record = self._record.each(lambda memory: memory.scaled(float(number), family))
        self._commit(*engine.refit_all(record))

    @public
    def add_actions(self, labels: Any, groups: Any = None) -> None:
        """Add untried actions, after the present ones. They start from the learned centre.

        If the model has item features, give a table of the new items in place of their labels. One
        that is added by its label alone gets the average features, with a warning.
        If its groups are labelled, give `groups`: a label, old or new, for each new action.
        """
        record, current = self._state
        model = with_actions(record.model, list(record.model.actions), labels, groups)
        if model.prior.dim > record.model.prior.dim:  # an item has a new category
            self._commit(*engine.refit_all(features.with_features(record, model)))
            return
        self._state = record, None
        record = record.with_more_actions(model)
        self._state = record, current and current.with_actions(record)

    @public
    def remove_actions(self, labels: Any) -> None:
        """Remove actions for good. What they taught the others stays.

        Their labels are then unknown. One that is added again names a new, untried action. A group
        that has no action left is forgotten.
        """
        record = self._record
        actions = record.model.actions
        left = np.delete(actions.array(), actions.positions(labels, "labels")).tolist()
        if not left:
            raise InputError("An agent needs one action at least; add the new ones first.")
        self._commit(*engine.rebuild(record.renumbered(with_actions(record.model, left))))

    @property
    def posterior(self) -> Resized[Posterior]:
        """Its posterior given every update so far, to the precision of `fit`."""
        return self._posterior(shown=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to one file, atomically and without pickle.

        A file that is replaced keeps its permissions. A symbolic link stays, and names the new one.
        """
        with self._saving:  # so that an older state cannot overtake a newer one
            checkpoint.save(path, self.__getstate__())

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        links: Any = None,
        reward: RewardFamily | None = None,
        *,
        seed: int | None = None,
        keep: int | None = None,
        refine: bool | None = None,
        explore: str | None = None,
        relearn: bool | None = None,
        predictor: Any = None,
    ) -> "Agent":
        """Read a saved agent, which goes on to make the choices that the original would have.

        With a `seed` it has the same belief, and another stream of draws: give each worker its
        own. `keep`, `explore`, `relearn` and the method's `refine` replace the saved settings. With
        `relearn=True` any prior of one linear link is learned anew, from the next update on.

        Code is never saved. If the model has links or a reward family of your own, pass the
        same `links` list and `reward` again; different ones are refused. A prior from
        `prior_from_noise_predictor` needs only its `predictor`.

        A file of an earlier format opens as it is. It holds no refined draws, so an agent that has
        a doubt refines when it is first used: save it again to keep that work.

        - Format 3: a relearning agent chooses as it did until it next relearns. It then gains
          dispersions, learned scales of the shared effects, and a least number of tries. Its
          earlier Gaussian rewards are taken to have had equal noise.
        - Formats 1 and 2: it chooses by Thompson sampling and keeps its prior. It refines if its
          method is the one that "auto" chooses. With `relearn=True`, its earlier Gaussian rewards
          are taken to have had the saved σ.
        - Format 1: it has the same posterior, and goes on with other random draws. Its EP evidence
          is never refitted. Later rows are, so memory grows with those unless you give `keep`.
        """
        record, own, turns = checkpoint.load(path, links, reward, predictor)
        seed = own if seed is None else as_seed(seed)
        if refine is not None:
            record = record._replace(method=dataclasses.replace(record.method, refine=bool(refine)))
            record = record if refine else record.without_draws()
        if relearn is not None and bool(relearn) != bool(record.tally):
            record = resumed(record) if relearn else relearning.tallying(record, None)
        if explore is not None:
            record = record._replace(explore=one_of(explore, "explore", EXPLORE))
        return cls._of(Snapshot(record.keeping(keep), seed, turns))

    def _posterior(self, shown: bool) -> Resized[Posterior]:
        """Its posterior, which lacks any spare features if it is to be `shown`."""
        with self._lock:
            current = self._engine()
            record = self._record
            if shown and self._shown() is not record.model:
                record, current = engine.rebuild(features.without_spares(record))
            found = posterior_of(record, current)
        for doubt in found.doubts:
            warnings.warn(doubt, AccuracyWarning, stacklevel=4)
        return found

    def _rule(self, mask: Mask) -> Rule:
        count = len(self._checks.labels) if mask is None else int(mask.sum())
        described = self._checks.has_items and len(self._checks.labels) > 1
        return self._bound or rule_of(self._record.explore, count, described)

    @np.errstate(all="ignore")  # what is not finite is refused
    def _best(self, context: Float[Array, "*K d"], mask: Mask = None) -> int:
        """The position that `select` chooses, for arguments that need no checking."""
        current = self._engine()
        rng = self._turns.next()
        belief = current.belief
        contexts = context.reshape(1, -1, context.shape[-1])
        best = choose(belief, contexts, belief.draw(rng, 1), mask, self._rule(mask), rng).tolist()
        return (current.floor.applied(best, mask, rng) if current.floor else best)[0]

    def _best_of_pooled(self, contexts: pooled.Pooled) -> int:
        """`_best`, which need not write out every action's context."""
        current = self._engine()
        rule = self._rule(None)
        is_plain = not (rule.marginal or current.floor)
        pays = len(contexts.pool) < len(contexts.picks)
        if is_plain and pays and isinstance(current.belief, LedgerBelief):
            return pooled.choose(current.belief, contexts, rule, self._turns.next())
        return self._best(contexts.contexts())

    @public
    def _learn(self, rows: Float[Array, "n d+3"]) -> None:
        """`update`, for rows that need no checking and an agent that does not relearn."""
        current = self._engine()
        record = self._record
        self._state = record, None  # so that an interrupt leaves no half-changed engine
        self._commit(*engine.advance(current, record, rows, len(rows)))

    def _short(self, mask: Mask) -> Short:
        floor = self._engine().floor
        return floor.short(mask) if floor else Short(np.zeros(0, int), 0.0)

    def _chances(self, seed: int, mask: Mask) -> Chances:
        return Chances(self._engine().belief, self._rule(mask), np.random.default_rng([seed, 7]))
