"""An agent as a file. The names of its arrays are the format, whatever the code calls them.

It holds all of a prior's file, which `files/priors.py` lays out. Its description also has these.

    family, settings       a built-in reward family's name and arguments; None for a user's own
    own_probes             present if `probe.rewards` is of that class, and not perhaps of a parent
    method, keep, explore  its settings, with the method as resolved
    columns                the names of a context's columns, if it took them from a frame
    seed, turns            of its choices, and how many turns of draws those have used
    particle_seed          of its refits
    rounds                 how many observations it has been given

And it has these arrays. In the tables an action is its place in its group, and is negative once
removed. The weights of `evidence`, `kept` and `recent` have been divided by the dispersions.

    labels         JSON: the actions' labels, or their count
    groups         JSON: `Model.groups`
    dispersions    one number, or one for each action
    probe.rewards  for a user's own family: some scores, rewards and their log-likelihoods
    memories       JSON: for each group that has data, its number `group`, how many rows are
                   `settled`, their `diagnostics`, any `Tally` as `tally`, and any `draws`: the
                   names of their `arrays`, and their fields `observed` and `moved`
    evidence.*     groups, actions, rows, targets, fitted_at. At most d rows an action, each saying
                   that row·θ ~ N(target, 1), and the row·θ at which it was fitted
    kept.*         groups, contexts, actions, rewards, weights: the observations kept for refitting.
                   Their sites say that site_weights · x·θ ~ N(site_targets, 1), and were fitted at
                   the x·θ in fitted_at. A rate has two sites, one for each outcome
    recent.*       groups, contexts, actions, rewards, weights: the observations since, in order
    totals.*       actions, weights, counts, squares, lowest, highest: the `Totals` of the rewards
                   behind `evidence`, which are empty unless the agent relearns
    aside.*        contexts, actions, rewards, weights: the wild rows, with undivided weights
    archive.*      fades, removed: as in `Archive`
    draws.G.*      group G's refined `Draws`: centres, log_factors, families, evidence and any psi.
                   Unless rewards are Gaussian, also their `Effects`: actions, directions, values
    matched.*      matrices, offsets, roots, residual: the moment-matched chain
    start.*        mean, root: that chain's prior of the centre
"""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pp_dts.agent import migrations, stored_model
from pp_dts.agent.archive import Archive
from pp_dts.agent.memory import Memory
from pp_dts.agent.record import Record
from pp_dts.errors import InputError
from pp_dts.files import checkpoints
from pp_dts.files.links import Arrays, Description
from pp_dts.inference.chain.linear import LinearChain
from pp_dts.inference.chain.moments import Matched
from pp_dts.inference.evidence import Rows, Sites
from pp_dts.inference.method import Method
from pp_dts.inference.normal import Normal
from pp_dts.learning.held import Totals
from pp_dts.learning.tally import Tally
from pp_dts.model.groups import rows_by
from pp_dts.model.history import Observations, join, take
from pp_dts.model.rates import split_in_turn
from pp_dts.model.rewards import RewardFamily
from pp_dts.model.tracing import float64
from pp_dts.montecarlo.draws import Draws
from pp_dts.montecarlo.effects import Effects

# The columns of three tables, each with the rows of all the groups.
EVIDENCE = "evidence.actions", "evidence.rows", "evidence.targets", "evidence.fitted_at"
KEPT = "kept.contexts", "kept.actions", "kept.rewards", "kept.weights"
SITES = "kept.site_weights", "kept.site_targets", "kept.fitted_at"
RECENT = "recent.contexts", "recent.actions", "recent.rewards", "recent.weights"
GROUPS = "evidence.groups", "kept.groups", "recent.groups"
# The archive, which only the one group of an agent that relearns its prior fills.
TOTALS = tuple(
    f"totals.{name}" for name in ("actions", "weights", "counts", "squares", "lowest", "highest")
)
ASIDE = "aside.contexts", "aside.actions", "aside.rewards", "aside.weights"
ARCHIVE = "archive.fades", "archive.removed"
# The matched chain comes from seeded draws, which another release may make differently.
MATCHED = "matched.matrices", "matched.offsets", "matched.roots", "matched.residual"
START = "start.mean", "start.root"


class Snapshot(NamedTuple):
    """Everything that an agent is."""

    record: Record
    seed: int  # of its choices
    turns: int


@float64
def save(path: str | os.PathLike[str], snapshot: Snapshot) -> None:
    """Write the file."""
    record, seed, turns = snapshot
    description, arrays = stored_model.describe(record.model)
    description |= {
        "method": dataclasses.asdict(record.method),
        "keep": record.keep,
        "explore": record.explore,
        "columns": record.columns,
        "seed": seed,
        "particle_seed": record.seed,
        "turns": turns,
        "rounds": record.rounds,
    }
    memories = {-1: Memory.none(record.model.prior.dim)} | record.memories  # never none to join
    fixed = [memory.fixed for memory in memories.values()]
    kept = [memory.kept for memory in memories.values()]
    recent = [memory.unsettled for memory in memories.values()]
    actions, values = join(*fixed)
    archive = record.memory(0).archive
    tables: dict[tuple[str, ...], Iterable[Any]] = {
        EVIDENCE: (actions, values[:, :-2], values[:, -2], values[:, -1]),
        KEPT: join(*kept),
        SITES: join(*(memory.sites for memory in memories.values())),
        RECENT: join(*recent),
        GROUPS: [
            np.repeat(list(memories), [len(part.actions) for part in parts])
            for parts in (fixed, kept, recent)
        ],
        TOTALS: archive.totals,
        ASIDE: archive.aside,
        ARCHIVE: (archive.fades, archive.removed),
        MATCHED: record.matched.chain,
        START: record.matched.centre,
    }
    for names, columns in tables.items():
        arrays.update(zip(names, columns, strict=True))

    listed = [
        {
            "group": group,
            "settled": memory.settled,
            "diagnostics": memory.diagnostics,
            "tally": memory.tally and memory.tally._asdict(),
            "draws": memory.draws and _describe_draws(memory.draws, group, arrays),
        }
        for group, memory in record.memories.items()
    ]
    arrays["memories"] = checkpoints.as_array(listed)
    checkpoints.write(path, "agent", description, arrays)


@float64
def load(
    path: str | os.PathLike[str], links: Any, reward: RewardFamily | None, predictor: Any = None
) -> Snapshot:
    """Read the file, with the user's own links, reward family and predictor if it names any."""
    description, arrays, version = checkpoints.read(path, "agent")
    if version < 2:
        migrations.to_format_2(description, arrays)
    model = stored_model.restore(description, arrays, links, reward, version, predictor)
    if version < 3:
        migrations.to_format_3(description, model)
    _check_shapes(path, arrays, model.prior.dim, EVIDENCE, KEPT, SITES, RECENT)
    if version < 4:
        migrations.to_format_4(description, arrays, model)
    grouped = zip((EVIDENCE[0], KEPT[1], RECENT[1]), GROUPS, strict=True)
    _check_shapes(path, arrays, model.prior.dim, *grouped, TOTALS, ASIDE)

    def table(names: tuple[str, ...]) -> list[Any]:
        return [arrays[name] for name in names]

    actions, *values = table(EVIDENCE)
    fixed = Rows(actions, np.column_stack(values))
    kept = Observations(*table(KEPT))
    sites = Sites(*table(SITES))
    recent = Observations(*table(RECENT))
    origins = split_in_turn(model.reward, kept)[1]  # a rate has two sites
    if len(origins) != len(sites.scales):
        raise InputError(f"{path} is damaged: {SITES[0]} does not match {KEPT[0]}.")
    by_group = [dict(rows_by(groups)) for groups in (*table(GROUPS), arrays[GROUPS[1]][origins])]
    archive = Archive(Totals(*table(TOTALS)), Observations(*table(ASIDE)), *table(ARCHIVE))
    memories = {}
    for entry in checkpoints.from_array(arrays["memories"]):
        group = entry["group"]
        in_fixed, in_kept, in_recent, in_sites = (rows.get(group, slice(0)) for rows in by_group)
        memories[group] = Memory(
            take(fixed, in_fixed),
            take(kept, in_kept),
            take(sites, in_sites),
            entry["diagnostics"],
            Archive.none(model.prior.dim) if group else archive,
            entry["settled"],
            entry["draws"] and _restore_draws(entry["draws"], group, arrays),
            tally=entry["tally"] and Tally(**entry["tally"]),
        ).holding(take(recent, in_recent))

    record = Record(
        model,
        Method(**description["method"]),
        Matched(LinearChain(*table(MATCHED)), Normal(*table(START))),
        description["particle_seed"],
        memories,
        description["keep"],
        description["rounds"],
        description["columns"],
        description["explore"],
    )
    if version < 4:
        record = migrations.with_groups_settled(record)
    return Snapshot(record, description["seed"], description["turns"])


def _check_shapes(
    path: str | os.PathLike[str], arrays: Arrays, dim: int, *tables: tuple[str, ...]
) -> None:
    for names in tables:
        rows = arrays[names[0]].shape[:1]
        for name in names:
            shape = (*rows, dim) if name.endswith(("rows", "contexts")) else rows
            if arrays[name].shape != shape:
                raise InputError(f"{path} is damaged: {name} is {arrays[name].shape}, not {shape}.")


def _describe_draws(draws: Draws, group: int, arrays: Arrays) -> Description:
    """Add a group's refined draws to the `arrays`, and return the rest of what they are.

    Choices need no ψ, so that of the shared draws is left out: it would be most of the file.
    """
    named = {
        "centres": draws.centres,
        "log_factors": draws.log_factors,
        "families": draws.families,
        "evidence": draws.evidence,
    }
    if draws.psi is not None and not draws.shared:
        named["psi"] = draws.psi
    if draws.effects:
        named |= draws.effects._asdict()
    arrays.update({f"draws.{group}.{name}": array for name, array in named.items()})
    return {"arrays": list(named), "observed": draws.observed, "moved": draws.moved}


def _restore_draws(description: Description, group: int, arrays: Arrays) -> Draws:
    named = {name: arrays[f"draws.{group}.{name}"] for name in description["arrays"]}
    return Draws(
        named.get("psi"),
        named["centres"],
        named["log_factors"],
        named["families"],
        named["evidence"],
        Effects(named["actions"], named["directions"], named["values"])
        if "values" in named
        else None,
        description["observed"],
        refined=True,
        moved=description["moved"],
    )
