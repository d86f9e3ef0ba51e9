"""From a user's log to a model and a history, with what was done said in words."""

from typing import Any

import numpy as np
import pandas as pd

from pp_dts.files.logs import read_log
from pp_dts.learning.empirical_bayes import EmpiricalBayes
from pp_dts.model.actions import Actions
from pp_dts.model.history import History
from pp_dts.model.inputs import one_of
from pp_dts.model.model import Model
from pp_dts.model.observing import check_rewards
from pp_dts.model.rates import per_round
from pp_dts.model.rewards import FAMILIES, RewardFamily, is_gaussian
from pp_dts.tables.log import Log

# Unless rewards are Gaussian: the coordinates whose draws fit in memory, and hours' worth of rows.
MOST_SEEN = 40_000
MOST_ROWS = 250_000
MOST_GROUPS = 10  # each needs a reference of its own


def family_named(name: str | None) -> RewardFamily:
    """The family of `--family`."""
    return FAMILIES[one_of((name or "gaussian").lower(), "--family", list(FAMILIES))]()


def read(source: dict[str, Any], family: RewardFamily) -> Log:
    """Read a log, and refuse rewards that the family cannot give."""
    log = per_round(read_log(**source), family)
    column = f"column {source['reward']!r}"
    check_rewards(family, log.rewards, log.weights, lambda row: f"{log.where(row)}, {column}")
    return log


def read_eligible(source: dict[str, Any], column: str, actions: Any) -> pd.DataFrame:
    """Whether each action was on offer in each row, from a column of lists such as "a|b|c".

    The frame has a column for each of `actions`, and for any other that is listed.
    """
    of_features = "context", "categorical", "items", "item_features", "interactions", "intercept"
    bare = {name: value for name, value in source.items() if name not in of_features}
    bare["action"] = column  # so that its cells are read as labels are
    codes, cells = pd.factorize(read_log(**bare).actions)
    known = Actions(actions)
    lists = []
    for cell in cells:
        names = [name.strip() for name in str(cell).split("|") if name.strip()]
        lists.append(set(known.respelt(names, "--eligible", written=True)))
    labels = [*known.labels, *sorted(set().union(*lists) - set(known.labels))]
    table = np.array([[label in listed for label in labels] for listed in lists])
    return pd.DataFrame(table[codes], columns=labels)


def describe(learned: EmpiricalBayes, features: tuple[str, ...]) -> list[str]:
    """What the learned prior is."""
    own, shared = np.sqrt(np.diagonal(learned.prior.covariances, axis1=1, axis2=2))
    reward = learned.model.reward

    def listed(values: np.ndarray) -> str:
        return ", ".join(
            f"{name} {value:.4g}" for name, value in zip(features, values, strict=True)
        )

    return [
        "The prior has two levels and was learned from this log by empirical Bayes. Actions differ "
        f"from their common centre with standard deviations: {listed(own)}. The centre has a weak "
        f"prior, with standard deviations: {listed(shared)}.",
        *(
            [f"The noise has standard deviation {vars(reward)['sigma']:.4g}."]
            if is_gaussian(reward)
            else []
        ),
        *learned.notes,
    ]


def within_reach(model: Model, history: History, seed: int) -> tuple[Model, History, list[str]]:
    """The whole problem if the reference can hold it, and otherwise a stated random part of it."""
    dim = model.prior.dim
    rng = np.random.default_rng(seed)
    most_actions = MOST_SEEN // dim
    most_rows = MOST_ROWS
    seen = pd.Series(history.actions).value_counts().clip(upper=dim).sum()
    if len(model.grouping.labels) > MOST_GROUPS:
        most_actions = MOST_GROUPS
    elif is_gaussian(model.reward) or (seen <= MOST_SEEN and len(history) <= most_rows):
        return model, history, []

    actions = np.sort(rng.permutation(len(model.actions))[:most_actions])
    rows = np.flatnonzero(pd.Index(history.actions).isin(labels := model.actions.array()[actions]))
    taken = np.sort(rng.permutation(rows)[:most_rows])
    columns = history.contexts, history.actions, history.rewards, history.weights
    part = History(*(column[taken] for column in columns))
    note = (
        f"The log is too large for the reference, so the comparison uses a random subset: "
        f"{len(actions):,} of its {len(model.actions):,} actions, and {len(taken):,} of their "
        f"{len(rows):,} rows. actions.csv lists them."
    )
    groups = model.grouping.of(actions)
    smaller = Model(model.prior, model.reward, labels, groups, model.dispersions[actions])
    return smaller, part, [note]
