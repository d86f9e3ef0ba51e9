"""`pp-dts evaluate`: learn an agent from a log's earlier rows, and judge it on the later ones."""

import os
from typing import Any

import numpy as np
import pandas as pd

from pp_dts.agent.agent import Agent
from pp_dts.agent.chooser import EXPLORE
from pp_dts.errors import InputError
from pp_dts.evaluation.evaluate import evaluate
from pp_dts.evaluation.result import Evaluation
from pp_dts.files.atomic import output_folder, write_all
from pp_dts.jobs import Progress, logs
from pp_dts.learning.empirical_bayes import empirical_bayes
from pp_dts.model.inputs import one_of, whole_number
from pp_dts.report.page import render
from pp_dts.report.tables import as_csv
from pp_dts.tables.log import Log

OUTPUTS = ("report.html", "evaluation.csv", "agent.safetensors")


def run(
    out: str | os.PathLike[str],
    source: dict[str, Any],
    family: str | None,
    learning: dict[str, Any],
    split: float,
    replay: bool,
    explore: str,
    seed: int,
    progress: Progress,
    *,
    eligible: str | None = None,
    reward_range: tuple[float, float] | None = None,
) -> Evaluation:
    """Write the report and the agent to `out`.

    `source` holds the arguments of `read_log`, and `learning` those of `empirical_bayes`.
    `eligible` names the column that lists the actions on offer.
    """
    whole_number(seed, "--seed", least=0)
    one_of(explore, "--explore", EXPLORE)
    reward = logs.family_named(family)
    log = logs.read(source, reward)
    taught = _to_learn_from(log, split)
    folder = output_folder(out, OUTPUTS, source["source"], source.get("items"))
    earlier = log[taught]
    later = log[~taught]
    actions = (log.schema and log.schema.labels) or pd.unique(log.actions)
    offered = None if eligible is None else logs.read_eligible(source, eligible, actions)[~taught]

    progress("Learning from the earlier rows", 0, 3)
    learned = empirical_bayes(earlier, reward, actions, **learning)
    agent = Agent(learned.model, seed=seed, history=earlier, explore=explore)
    progress("Evaluating on the later rows", 1, 3)
    result = evaluate(
        agent, later, seed, replay=replay, eligible=offered, reward_range=reward_range
    )
    progress("Learning from those too", 2, 3)
    agent.update(later)

    agent.save(folder / "agent.safetensors")
    table = result.table.join(
        result.gain.set_axis(["gain", "gain_se", "gain_low", "gain_high"], axis=1)
    )
    files = {
        "evaluation.csv": as_csv(table.reset_index()),
        "report.html": render("evaluation.html", result=result, learned=learned, earlier=earlier),
    }
    write_all(folder, files)
    return result


def _to_learn_from(log: Log, split: float) -> np.ndarray:
    """A mask of the first rows or, if there are units, of all the rows of the first units.

    An agent that met a user on both sides would be credited with having learned that user's luck.
    """
    units = np.arange(len(log)) if log.units is None else pd.factorize(log.units)[0]
    count = units.max() + 1
    what = "rows" if log.units is None else "units"
    if not (0 < split < 1 and 0 < (cut := int(split * count)) <= count - 2):
        raise InputError(
            f"--split is the share of the {count} {what} to learn from, and must leave some on "
            f"both sides; it is {split}."
        )
    return units < cut
