"""Agents that earlier releases saved. Each step brings a file to the next format.

    1   the ledger and the centre, as `belief.*`, and observations only under "mle"
    2   the tables `evidence`, `kept` and `recent` in place of those, and named columns
    3   adds groups, the rule to explore by, a learned prior, and a tally with one sum of squares
    4   adds refined draws, dispersions and the archive, and numbers actions within their groups

`checkpoint.py` lays out the present format, and `Agent.load` says how each earlier one goes on.
`tests/formats` keeps saved agents of each format, which every release must open.
"""

import numpy as np

from pp_dts.agent.record import Record
from pp_dts.files.checkpoints import as_array
from pp_dts.files.links import Arrays, Description
from pp_dts.inference.evidence import Rows
from pp_dts.inference.method import Method, resolve
from pp_dts.learning.held import Totals
from pp_dts.model.history import Observations
from pp_dts.model.model import Model
from pp_dts.model.rates import takes_rates
from pp_dts.model.rewards import is_gaussian


def to_format_2(description: Description, arrays: Arrays) -> None:
    """Format 1 held the ledger and, only under "mle", the observations."""
    dim = arrays["covariances"].shape[1]
    rounds = int(arrays["belief.rounds"])
    refits = description["method"]["rewards"] == "mle"
    description.update(keep=None, particle_seed=description["seed"], diagnostics={})
    description.update(
        named=False, columns=None, rounds=rounds, settled_rounds=0 if refits else rounds
    )
    arrays["labels"] = as_array(description["actions"])

    nothing = {"contexts": np.zeros((0, dim)), "actions": np.zeros(0, int)}
    for name in ("rewards", "weights", "site_weights", "site_targets", "fitted_at"):
        nothing[name] = np.zeros(0)
    evidence = {name: column[: 0 if refits else None] for name, column in _evidence(arrays).items()}
    recent = _observations(arrays, rounds) if refits else nothing
    for table, columns in {"evidence": evidence, "kept": nothing, "recent": recent}.items():
        arrays.update({f"{table}.{name}": column for name, column in columns.items()})


def to_format_3(description: Description, model: Model) -> None:
    """Format 2 had one rule, one prior and one group.

    Some files cannot tell "auto" from the parts that it chose, so those count as it.
    """
    description.update(explore="thompson", tally=None, removed=())
    description.setdefault("refine", Method(**description["method"]) == resolve("fast", model))


def to_format_4(description: Description, arrays: Arrays, model: Model) -> None:
    """Format 3 numbered the actions through all the groups, and held no draws or archive."""
    description["method"]["refine"] = description["refine"]
    grouping = model.grouping
    # A removed action had a negative position, which counts from the end of the groups' `removed`.
    numbers = {label: number for number, label in enumerate(grouping.labels.tolist())}
    of_removed = np.array([numbers.get(label, 0) for label in description["removed"]] or [0])
    settled = np.zeros(len(numbers), int)
    seen = {0} if description["tally"] else set()
    for table in ("evidence", "kept", "recent"):
        actions = arrays[f"{table}.actions"]
        groups, places = grouping.locate(actions.clip(0))
        groups = np.where(actions < 0, of_removed.take(-1 - actions, mode="clip"), groups)
        arrays[f"{table}.groups"] = groups
        arrays[f"{table}.actions"] = np.where(actions < 0, actions, places)
        settled += np.bincount(groups, minlength=len(numbers)) * (table != "recent")
        seen |= set(groups.tolist())

    _add_archive(description, arrays, model)
    shared = {
        "diagnostics": description["diagnostics"],
        "tally": description["tally"],
        "draws": None,
    }
    counts = settled.tolist() if grouping.several else [description["settled_rounds"]]
    listed = [{"group": group, "settled": counts[group]} | shared for group in sorted(seen)]
    arrays["memories"] = as_array(listed)


def _add_archive(description: Description, arrays: Arrays, model: Model) -> None:
    """A tally had one sum of squares for all actions. The floor waits for the next relearning."""
    tally = description["tally"]
    learned = model.prior.learned
    totals = Totals.none()
    fades = np.zeros(0)
    if tally and learned:
        columns = (arrays[f"evidence.{name}"] for name in ("rows", "targets", "fitted_at"))
        fixed = Rows(arrays["evidence.actions"], np.column_stack(list(columns)))
        weights = np.append(arrays["kept.weights"], arrays["recent.weights"])
        weight = max(tally["weight"] - weights.sum(), 0.0)
        within = tally.pop("within")
        squares = within if is_gaussian(model.reward) else None
        totals = Totals.guessed(fixed, learned.constant, weight, squares)
        if takes_rates(model.reward):  # a rate was held as two rows, which cannot be told apart
            fades = (weights == 1) * 1.0
        tally["has_floor"] = False
    arrays.update({"archive.fades": fades, "archive.removed": np.zeros(0)})
    aside = Observations.none(model.prior.dim)
    for table, fields in {"totals": totals._asdict(), "aside": aside._asdict()}.items():
        arrays.update({f"{table}.{name}": column for name, column in fields.items()})


def with_groups_settled(record: Record) -> Record:
    """Before format 4, several groups had no diagnostics of their own, so each needs a refit."""
    groups = record.memories if record.model.grouping.several else {}
    return record.having(
        {
            group: memory.settle(record.solver(group), record.keep_of(group))
            for group, memory in groups.items()
        }
    )


def _evidence(arrays: Arrays) -> Arrays:
    """The ledger's rows, taken as fitted at the posterior mean that it gives."""
    used = slice(1, int(arrays["belief.ledger.used"]))
    centre = arrays["belief.centre.mean"]
    slots = arrays["belief.ledger.owners"][used]
    raw = arrays["belief.ledger.raw"][used]
    lifted = arrays["belief.ledger.lifted"].T[used]
    gradients = np.zeros((len(slots), len(centre)))
    np.add.at(gradients, slots, lifted[:, :-1] * (lifted @ np.append(-centre, 1.0))[:, None])
    theta = centre + gradients[slots] @ arrays["covariances"][0]
    return {
        "actions": arrays["belief.ledger.order"][slots].astype(int),
        "rows": raw[:, :-1],
        "targets": raw[:, -1],
        "fitted_at": (raw[:, :-1] * theta).sum(1),
    }


def _observations(arrays: Arrays, rounds: int) -> Arrays:
    """The archive's rows. Each slot's are chained backwards from its latest."""
    actions = np.zeros(rounds, int)
    previous = arrays["belief.archive.previous"]
    for slot in range(int(arrays["belief.ledger.tried"])):
        at = arrays["belief.archive.latest"][slot]
        for _ in range(arrays["belief.ledger.counts"][slot]):
            actions[at] = arrays["belief.ledger.order"][slot]
            at = previous[at]
    rows = arrays["belief.archive.observations"][:rounds]
    columns = rows[:, :-1], actions, rows[:, -1], np.ones(rounds)
    return dict(zip(("contexts", "actions", "rewards", "weights"), columns, strict=True))
