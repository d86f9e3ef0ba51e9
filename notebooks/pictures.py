"""Drawing for the lessons, in the project's colours."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, stats

from pp_dts.report.style import colour, grid

__all__ = ["against_truth", "colour", "ellipse", "graph", "panels"]


def panels(titles: Collection[str], x: str, y: str, size: float = 3.2) -> tuple[Figure, Any]:
    """A figure and its row of labelled axes, one for each title."""
    figure, axes = grid(1, len(titles), size, 3.1)
    for ax, title in zip(axes[0], titles, strict=True):
        ax.set_title(title, fontsize=10)
        ax.set(xlabel=x, ylabel=y)
    return figure, axes[0]


def ellipse(ax: Any, mean: Any, covariance: Any, **style: Any) -> None:
    """The contour of a Gaussian in the plane at two standard deviations."""
    angle = np.linspace(0, 2 * np.pi, 100)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    ax.plot(*(mean + 2 * circle @ np.linalg.cholesky(covariance).T).T, **style)


def against_truth(
    ax: Any, points: np.ndarray, density: np.ndarray, draws: Mapping[str, Any]
) -> dict[str, float]:
    """Draw each sampler over a density. Returns their Wasserstein distances, in its sd."""
    density = density / np.trapezoid(density, points)
    sd = np.sqrt(np.cov(points, aweights=density, ddof=0))
    ax.fill_between(points, density, color=colour("truth"), alpha=0.2, linewidth=0, label="truth")
    distances, seen, step = {}, density > density.max() / 300, points[1] - points[0]
    for name, sample in draws.items():
        values = np.ravel(sample)
        counts = np.histogram(values, len(points), (points[0], points[-1]))[0]
        blur = 0.15 * min(sd, values.std(), 0.7) / step  # narrow enough to keep two modes apart
        curve = ndimage.gaussian_filter1d(counts / (len(values) * step), blur)
        ax.plot(points, curve, color=colour(name), label=name)
        seen |= curve > curve.max() / 300
        distances[name] = float(stats.wasserstein_distance(values, points, None, density) / sd)
    ax.set(xlim=points[seen][[0, -1]], ylim=(0, None), yticks=[])
    if not ax.figure.legends:
        ax.figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    return distances


def graph(relations: Mapping[str, Any]) -> Figure:
    """The sites that NumPyro's `get_model_relations` found, in a row. Graphviz is not needed."""
    figure, ((ax,),) = grid(1, 1, 8.0, 1.2)
    place = {site: (index, 0) for index, site in enumerate(relations["sample_sample"])}
    for site, parents in relations["sample_sample"].items():
        shade = "0.8" if site in relations["observed"] else "white"
        plates = [name for name, sites in relations["plate_sample"].items() if site in sites]
        label = "\n".join([site, *(f"each {name}" for name in plates)])
        ax.text(*place[site], label, ha="center", va="center", bbox={"fc": shade, "pad": 6})
        for parent in parents:
            arrow = {"arrowstyle": "->", "shrinkA": 36, "shrinkB": 36}
            ax.annotate("", place[site], place[parent], arrowprops=arrow)
    ax.set(xlim=(-0.5, len(place) - 0.5), ylim=(-1, 1))
    ax.set_axis_off()
    return figure
