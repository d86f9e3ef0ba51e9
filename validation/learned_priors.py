"""Diffusion priors trained on a Swiss roll and on six modes: draws, posteriors and regret.

All actions share one parameter (Σ_1 = 0), and each has its own context. The rival is LinTS on
that parameter under a Gaussian fitted to the same training points.
"""

import time
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import special, stats

import pp_dts as dts
from pp_dts.model.prior import draw_latents
from pp_dts.model.tracing import float64, key_from
from pp_dts.report.style import colour, grid
from validation import FIGURES, laplace_dps, record

POINTS, ACTIONS, SIGMA = 10_000, 20, 2.0
PROBLEMS, ROUNDS, RUNS = 12, 100, 100
Row = dict[str, Any]


def swiss_roll(rng: np.random.Generator, count: int) -> np.ndarray:
    """One and a half turns."""
    turn = 1.5 * np.pi * (1 + 2 * rng.random(count))
    return turn[:, None] * np.c_[np.cos(turn), np.sin(turn)] / 5 + 0.05 * rng.normal(
        size=(count, 2)
    )


def six_modes(rng: np.random.Generator, count: int) -> np.ndarray:
    """On a circle."""
    angle = np.pi / 3 * rng.integers(6, size=count)
    return 2 * np.c_[np.cos(angle), np.sin(angle)] + 0.15 * rng.normal(size=(count, 2))


def sliced(first: np.ndarray, second: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The Wasserstein distance, averaged over directions in the plane."""
    angles = np.linspace(0, np.pi, 12, endpoint=False)
    lines = np.c_[np.cos(angles), np.sin(angles)]
    return float(
        np.mean([stats.wasserstein_distance(first @ v, second @ v, None, weights) for v in lines])
    )


@float64
def prior_draws(prior: dts.DiffusionPrior, batches: int) -> np.ndarray:
    """Centres, 5000 a batch."""
    draw = jax.jit(lambda prior, key: draw_latents(prior, key, 5000)[1])
    return np.vstack([draw(prior, key_from(batch, 9)) for batch in range(batches)])


def gaussian(points: np.ndarray) -> dts.Model:
    """The fitted Gaussian."""
    prior = dts.DiffusionPrior([dts.Affine(np.eye(2), points.mean(0))], [0.0, np.cov(points.T)])
    return dts.Model(prior, dts.Gaussian(SIGMA), ACTIONS)


def posteriors(model: dts.Model, rival: dts.Model, draws: np.ndarray) -> list[Row]:
    """Distances to the truth, in its standard deviations. It is the prior's draws, reweighted."""
    rows = []
    for rounds in (3, 30):
        for seed in range(PROBLEMS):
            rng = np.random.default_rng(seed)
            contexts = rng.uniform(-1, 1, (rounds, 2))
            rewards = contexts @ rng.choice(draws) + SIGMA * rng.normal(size=rounds)
            history = dts.History(contexts, np.zeros(rounds), rewards)
            weights = special.softmax(
                -((draws @ contexts.T - rewards) ** 2).sum(1) / (2 * SIGMA**2)
            )
            samples = {
                "paper": dts.fit(model, history, "paper").sample(2000, seed),
                "fast": dts.fit(model, history, "fast", seed).sample(2000, seed),
                "LaplaceDPS": laplace_dps.sampler(model, history, 2000, seed),
                "fitted Gaussian": dts.fit(rival, history).sample(2000, seed),
            }
            found = {name: sample["centre"].to_numpy()[0] for name, sample in samples.items()}
            found["noise floor"] = rng.choice(draws, 2000, p=weights)
            sd = np.sqrt(np.trace(np.cov(draws.T, aweights=weights)) / 2)
            about = {"rounds": rounds, "truth_ess": 1 / (weights**2).sum()}
            rows += [
                about | {"method": m, "distance": sliced(c, draws, weights) / sd}
                for m, c in found.items()
            ]
    summary = {
        "median": ("distance", "median"),
        "worst": ("distance", "max"),
        "least_truth_ess": ("truth_ess", "min"),
    }
    return (
        pd.DataFrame(rows)
        .groupby(["rounds", "method"], sort=False)
        .agg(**summary)
        .reset_index()
        .to_dict("records")
    )


def regrets(players: dict[str, Any], rival: dts.Model, truths: np.ndarray) -> list[Row]:
    """Each policy against the fitted Gaussian, on parameters from the real distribution."""
    world = dts.Environment(rival, "per-action", parameters=np.repeat(truths[:, None], ACTIONS, 1))
    players = players | {"fitted Gaussian": dts.policies.dts(rival)}
    result, rows = dts.simulate(world, players, ROUNDS, len(truths), refit=1), []
    for row in result.table.to_dict("records"):
        gap, error = result.difference(row["policy"], "fitted Gaussian")
        rows.append(row | {"less_gaussian": gap, "less_gaussian_se": error})
    return rows


def model_of(points: np.ndarray) -> dts.Model:
    """A trained diffusion, with the default settings."""
    return dts.Model(dts.train_diffusion(points, spread=0.0).prior, dts.Gaussian(SIGMA), ACTIONS)


def main() -> None:
    """Both data sets, and then a misspecified prior and scarce training data on the modes."""
    tables: dict[str, list[Row]] = {"draws": [], "posteriors": [], "regret": []}
    figure, axes = grid(1, 2, 3.8, 3.6)
    for ax, source in zip(axes[0], (swiss_roll, six_modes), strict=True):
        rng, name = np.random.default_rng(0), {"data": source.__name__}
        points, held, truths = source(rng, POINTS), source(rng, 5000), source(rng, RUNS)
        started = time.process_time()
        model, rival = model_of(points), gaussian(points)
        seconds, draws = time.process_time() - started, prior_draws(model.prior, 10)

        noise = np.mean([sliced(source(rng, 5000), held) for _ in range(10)])
        distance = np.mean([sliced(batch, held) for batch in np.split(draws, 10)])
        plain = sliced(rng.multivariate_normal(points.mean(0), np.cov(points.T), 5000), held)
        ratios = {"ratio": distance / noise, "gaussian_ratio": plain / noise}
        tables["draws"].append(
            name | {"training_cpu_s": seconds, "distance": distance, "noise": noise} | ratios
        )
        for label, shown in (("truth (held out)", held), ("trained prior", draws)):
            ax.scatter(
                *shown[:1500].T, s=3, color=colour(label if shown is held else "fast"), label=label
            )
        ax.set(xlabel="feature 0", ylabel="feature 1", aspect="equal")

        tables["posteriors"] += [name | row for row in posteriors(model, rival, draws)]
        players: dict[str, Any] = {m: dts.policies.dts(model, m) for m in ("paper", "fast")}
        players["LaplaceDPS"] = lambda _, *given, model=model: laplace_dps.sampler(model, *given)
        tables["regret"] += [name | row for row in regrets(players, rival, truths)]
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=2, markerscale=4
    )
    figure.savefig(FIGURES / "learned-priors.png", dpi=90)
    for kind, rows in tables.items():
        record(f"learned_priors_{kind}", rows)

    rows = []
    for degrees in (10, 30):  # at 30 the real modes lie midway between the learned ones
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        found = regrets(
            {"fast": dts.policies.dts(model, "fast")}, rival, truths @ [[cos, sin], [-sin, cos]]
        )
        rows.append({"trouble": f"modes turned by {degrees} degrees"} | found[0])
    for count in (20, 200):
        found = regrets(
            {"fast": dts.policies.dts(model_of(points[:count]), "fast")},
            gaussian(points[:count]),
            truths,
        )
        rows.append({"trouble": f"{count} training points"} | found[0])
    record("learned_priors_trouble", rows)


if __name__ == "__main__":
    main()
