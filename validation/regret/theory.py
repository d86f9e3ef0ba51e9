"""Section 4 measured: the bounds over real regret, and 4.1.2's claims."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import pp_dts as dts
from pp_dts.model.problems import paper_prior
from pp_dts.report.style import band, grid
from pp_dts.report.tables import mean_and_error
from validation import FIGURES, record

ROUNDS, RUNS, ACTIONS = 1000, 20, 100


def unit_contexts(count: int, dim: int) -> np.ndarray:
    """(A1)."""
    points = np.random.default_rng(0).normal(size=(count, dim))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def model_of(dim: int, sds: Sequence[float], actions: int = ACTIONS) -> dts.Model:
    """(A2) and (A3), with d_ℓ = d / 2^ℓ as in 4.1.2."""
    ranks = [dim >> level for level in range(1, len(sds))]
    links = [f.matrix / np.linalg.norm(f.matrix, 2) for f in paper_prior(0, dim, ranks).links]
    return dts.Model(dts.DiffusionPrior(links, np.square(sds).tolist()), dts.Gaussian(1.0), actions)


def play(model: dts.Model, contexts: str, policies: list[str]) -> dts.Simulation:
    """Under unit contexts."""
    world = dts.Environment(model, contexts, unit_contexts(500, model.prior.dim))
    return dts.simulate(world, policies, ROUNDS, RUNS)


def scenarios() -> list[dict[str, Any]]:
    """(I) and (II) at d = 8 and L = 3, each with its bounds. c = 0 makes those the tightest."""
    figure, axes = grid(1, 2, 5.0, 3.6)
    rounds, rows = np.arange(1, ROUNDS + 1), []
    for ax, (name, sds) in zip(
        axes[0], {"I": [2, 4, 8, 16], "II": [1, 1, 1, 1]}.items(), strict=True
    ):
        model, bounds = model_of(8, sds), {}
        for version, colour in (("proved", "#222222"), ("published", "#999999")):
            for sparse, title in ((False, "Theorem 4.1"), (True, "Proposition 4.2")):
                curve = dts.regret_bound(model, rounds[1:], c=0, sparse=sparse, version=version)
                ax.plot(
                    rounds[1:],
                    curve,
                    "--" if sparse else "-",
                    color=colour,
                    label=f"{title}, {version}",
                )
                bounds[f"{title}, {version}"] = curve[-1]
        for contexts in ("shared", "per-action"):
            result = play(model, contexts, ["paper", "lints"])
            ours, theirs = result.table["regret"]
            error = result.difference("LinTS", "dTS-LL")[1]
            about = {"scenario": name, "contexts": contexts, "dTS-LL": ours, "LinTS": theirs}
            rows.append(about | {"gap_se": error, "ratio": theirs / ours} | bounds)
            if contexts == "shared":  # the theorem's setting
                band(ax, rounds, *mean_and_error(result.regret["dTS-LL"]), "dTS-LL")
        ax.set(yscale="log", xlabel="round", ylabel="Bayes regret", title=f"scenario ({name})")
    axes[0, 1].legend(fontsize=8, frameon=False)
    figure.savefig(FIGURES / "bounds.png", dpi=90)
    return rows


def without_spread() -> list[dict[str, Any]]:
    """σ_1 = 0. A shared context would give no regret at all, since the actions are then one."""
    rows = []
    for actions in (10, 100, 1000):
        found = play(model_of(8, [0, 1, 1, 1], actions), "per-action", ["paper"]).table.iloc[0]
        rows.append(
            {"actions": actions, "regret": found["regret"], "error": found["standard_error"]}
        )
    return rows


if __name__ == "__main__":
    record("without_spread", without_spread())
    record("theory", scenarios())
