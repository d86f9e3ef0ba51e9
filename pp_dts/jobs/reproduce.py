"""`pp-dts reproduce`: the paper's figures, from runs that can be interrupted and resumed."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pp_dts.errors import InputError
from pp_dts.experiments.environment import CONTEXTS
from pp_dts.files.atomic import make_folder, replacing
from pp_dts.jobs import Progress
from pp_dts.jobs.experiments import FIGURES, Panel, panels
from pp_dts.jobs.sweep import Run, sweep
from pp_dts.model.inputs import one_of, whole_number
from pp_dts.report import experiments as pictures
from pp_dts.report.tables import as_csv, mean_and_error

REFINED = 25  # "auto" plays one run in this many, since refining in all would take hours a panel


def reproduce(
    out: str | os.PathLike[str],
    figures: Sequence[str] = FIGURES,
    contexts: Sequence[str] = CONTEXTS,
    quick: bool = False,
    runs: int | None = None,
    seed: int = 0,
    policies: Sequence[str] = (),
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = lambda *_: None,
) -> pd.DataFrame:
    """Write each figure and `regret.csv` to `out`, and return that table."""
    runs = whole_number((4 if quick else 50) if runs is None else runs, "runs", least=2)
    whole_number(seed, "seed", least=0)
    whole_number(1 if workers is None else workers, "workers")
    for name, chosen, known in (("figures", figures, FIGURES), ("contexts", contexts, CONTEXTS)):
        if not len(chosen):
            raise InputError(f"--{name} is empty; name one or more of {', '.join(known)}.")
    plan = [
        (figure, varied, panel)
        for figure in dict.fromkeys(figures)
        for mode in dict.fromkeys(contexts)
        for varied, panel in panels(
            one_of(figure, "a figure", FIGURES), one_of(mode, "contexts", CONTEXTS), quick
        )
    ]

    planned = [panel for *_, panel in plan]
    fullest = {panel: _fullest(panel, planned) for panel in planned}
    # A user's policy meets the same problems in tasks of its own, so kept runs stay valid.
    extras = {panel: [_with(panel, name) for name in policies] for panel in planned}
    tasks = [task for panel in planned for task in (fullest[panel], *extras[panel])]
    folder = make_folder(out)
    results = sweep(tasks, runs, seed, folder / "runs", scheduler, workers, progress)
    refining = {panel: _with(panel, "auto") for panel in planned if _plays_auto(panel)}
    fewer = max(2, runs // REFINED)
    results |= sweep(
        list(refining.values()), fewer, seed, folder / "runs", scheduler, workers, progress
    )

    rows = []
    for figure, varied, panel in plan:
        played = zip(fullest[panel].policies, _curves(results[fullest[panel]]).items(), strict=True)
        curves = dict(curve for policy, curve in played if policy in panel.policies)
        for task in extras[panel] + ([refining[panel]] if panel in refining else []):
            curves |= _curves(results[task])
        paper = curves[f"dTS-{panel.setting}"]
        about = {"figure": figure, "varied": varied} | dataclasses.asdict(panel)
        del about["policies"]
        for name, curve in curves.items():
            mean, error = mean_and_error(curve)
            gap, gap_se = mean_and_error(curve[:, -1] - paper[: len(curve), -1])
            final = {
                "regret": mean[-1],
                "standard_error": error[-1],
                "median": np.median(curve[:, -1]),
            }
            paired = {"less_paper": gap, "less_paper_se": gap_se}
            rows.append(
                about
                | {"runs": len(curve), "policy": name}
                | final
                | paired
                | {"curve": (panel.recorded, mean, error)}
            )

    table = pd.DataFrame(rows)
    for figure, part in table.groupby("figure"):
        with replacing(folder / f"figure-{figure}.png") as file:
            pictures.draw(part).savefig(file, format="png", dpi=90)
    table = table.drop(columns="curve")
    with replacing(folder / "regret.csv") as file:
        file.write_bytes(as_csv(table))
    return table


def _with(panel: Panel, *policies: str) -> Panel:
    return dataclasses.replace(panel, policies=policies)


def _fullest(panel: Panel, planned: list[Panel]) -> Panel:
    """The panel whose runs serve this one. Figures share problems, and those are played once."""
    same = [other for other in planned if _with(other) == _with(panel)]
    covering = [other for other in same if set(panel.policies) <= set(other.policies)]
    return max(covering, key=lambda other: len(other.policies))


def _curves(runs: list[Run]) -> dict[str, np.ndarray]:
    """Each policy's regret, (runs, recorded rounds), by its name in the figures."""
    return {name: np.array([run["regret"][name] for run in runs]) for name in runs[0]["regret"]}


def _plays_auto(panel: Panel) -> bool:
    """Beside "fast", except under networks with a shared context, where one run can take hours."""
    return "fast" in panel.policies and (panel.setting[0], panel.contexts) != ("N", "shared")
