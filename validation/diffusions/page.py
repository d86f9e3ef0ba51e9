"""The tables and the picture of docs/results/diffusions.md."""

import numpy as np
from pandas import DataFrame

from pp_dts.report.style import colour, grid
from validation import FIGURES
from validation.cells import in_percent, number, numbers, of, picture_of, table, tally


@of("embeddings")
def embeddings(found: DataFrame) -> DataFrame:
    about = {"Set": found["set"], "Lead": numbers(found["lead_over_Gaussian"])}
    gaps = {
        name.title(): in_percent(found[f"{name}_less_Gaussian"], found[f"{name}_less_Gaussian_se"])
        for name in ("diffusion", "mixture")
    }
    return table(about | gaps)


@picture_of("embeddings")
def regrets(found: DataFrame) -> None:
    """Each prior's regret beside the Gaussian's."""
    figure, ((ax,),) = grid(1, 1, 6.5, 3.0)
    heights = np.arange(len(found))
    for shift, name in (-0.1, "diffusion"), (0.1, "mixture"):
        mean, error = (100 * found[f"{name}_less_Gaussian{end}"] for end in ("", "_se"))
        style = {"color": colour("auto" if name == "diffusion" else name), "label": name}
        ax.errorbar(mean, heights + shift, xerr=2 * error, fmt="o", **style)
    ax.axvline(0, color=colour("prior"))
    ax.set_yticks(heights, found["set"])
    ax.set_xlabel("regret, % above the fitted Gaussian's (± 2 standard errors)")
    ax.set_ylim(len(found) - 0.5, -0.5)
    ax.legend(frameon=False)
    figure.savefig(FIGURES / "embeddings.png", dpi=90)


@of("log_diffusions")
def log_diffusions(found: DataFrame) -> DataFrame:
    about = {"Each action's log": found["rows"].astype(str) + " " + found["rewards"]}
    titles = {"diffusion": "Diffusion", "mixture": "Mixture", "optimistic_diffusion": "Optimistic"}
    gaps = {title: in_percent(found[name], found[f"{name}_se"]) for name, title in titles.items()}
    return table(about | {"Set": found["set"]} | gaps)


@of("false_leads")
def false_leads(found: DataFrame) -> DataFrame:
    false = found.loc[found["standard_errors"] > 2, "kind"]
    return DataFrame([{"Logs": len(found), "False leads": tally(false) or "none"}])


@of("imported")
def imported(found: DataFrame) -> DataFrame:
    gap = number(found["standard_errors"].max())
    return DataFrame([{"Largest gap, in standard errors": gap, "`auto`": tally(found["verdict"])}])
