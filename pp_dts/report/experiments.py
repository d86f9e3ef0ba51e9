"""The figures of `pp-dts reproduce`: a row of panels for each context mode."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pp_dts.report.style import band, colour, grid

AXES = {"actions": "actions K", "dim": "dimension d", "levels": "levels L"}


def draw(table: pd.DataFrame) -> Figure:
    """One figure, from its rows of the results table."""
    by_setting = (table["varied"] == "setting").all()
    column = "setting" if by_setting else "varied"
    figure, axes = grid(table["contexts"].nunique(), table[column].nunique(), 5.2, 4.2)
    for row, (mode, part) in zip(axes, table.groupby("contexts", sort=False), strict=True):
        for ax, (name, panel) in zip(row, part.groupby(column, sort=False), strict=True):
            title = _curves(ax, panel) if by_setting else _trend(ax, panel, str(name))
            ax.set_title(f"{mode} contexts, {title}", fontsize=10)
            below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18)}
            ax.legend(fontsize=8, frameon=False, ncols=3, **below)
    figure.suptitle(f"Mean of {table['runs'].iloc[0]} runs, ± one standard error", fontsize=10)
    return figure


def _curves(ax: Any, panel: pd.DataFrame) -> str:
    first = panel.iloc[0]
    for row in panel.itertuples():
        name = row.policy
        style = {}
        if name.startswith("dTS-") and name != f"dTS-{first.setting}":
            name += " (wrong rewards)"
        if name == "dTS-LL":
            style = {"label": "dTS-LL (paper = auto)", "color": colour(name)}
        if row.runs < first.runs:
            style = {"label": f"{name} ({row.runs} runs)", "color": colour(name)}
        dashes = {"oracle": ":", "dTS auto": "--"}.get(name, "-")
        rounds, mean, error = row.curve
        band(ax, rounds, mean, error, name, linestyle=dashes, **style)
    ax.set(xlabel="round", ylabel="Bayes regret")
    if panel["regret"].max() > 30 * panel["regret"].min():
        ax.set_yscale("symlog", linthresh=1, linscale=0.5)  # a regret of 0 still shows
    title = f"{first.setting}: K = {first.actions:,}, d = {first.dim}, L = {first.levels}"
    for fast in panel[panel["policy"] == "dTS fast"].itertuples():
        title += f"\nfast − paper = {fast.less_paper:.3g} ± {fast.less_paper_se:.2g}, paired"
    return title


def _trend(ax: Any, panel: pd.DataFrame, varied: str) -> str:
    for name, part in panel.groupby("policy", sort=False):
        label = "dTS-LL (paper = auto)" if name == "dTS-LL" else str(name)
        style = {"marker": "o", "color": colour(str(name))}
        band(ax, part[varied], part["regret"], part["standard_error"], label, **style)
    ax.set(xlabel=AXES[varied], ylabel=f"Bayes regret after {panel['rounds'].iloc[0]} rounds")
    if varied == "actions":
        ax.set_xscale("log")
    else:
        ax.set_xticks(panel[varied].unique())
    return "LL"
