"""Agents saved in format 1, which held the ledger and, only under "mle", the observations."""

from typing import Any

import numpy as np

from pp_dts.files.checkpoints import as_array


def upgrade(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Add what format 2 has."""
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


def _evidence(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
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


def _observations(arrays: dict[str, np.ndarray], rounds: int) -> dict[str, np.ndarray]:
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
