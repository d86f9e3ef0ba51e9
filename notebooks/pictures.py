"""The diagrams of the model and of the recursion. Run this file to redraw the manual's copies."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch, Rectangle

from pp_dts.report.style import grid

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
INK, FAINT, OBSERVED = "#222222", "#666666", "#D9D9D9"
UP, DOWN = "#882255", "#117733"
RADIUS = 0.34  # of a node; all lengths are in inches

Point = tuple[float, float]


def model_diagram() -> Figure:
    """Model (1): the chain, its centre, the actions around that, and each one's rewards."""
    figure, ax = _canvas(10.4, 4.9)
    top, second, first, centre = ((x, 2.3) for x in (0.7, 2.5, 4.0, 5.5))
    for place, level in ((top, "L"), (second, "2"), (first, "1")):
        _node(ax, place, rf"$\psi_{level}$")
    _centre(ax, centre)
    _arrow(ax, top, second, style=":")
    _arrow(ax, second, first)
    _arrow(ax, first, centre)
    _text(ax, (0.7, 2.92), r"$\mathcal{N}(0, \Sigma_{L+1})$")
    _text(ax, (1.6, 2.52), r"$\cdots$")
    _text(ax, (3.25, 2.55), "link $f_2$")
    _text(ax, (3.25, 2.05), r"noise $\Sigma_2$", size=10)
    _text(ax, (4.75, 2.55), "link $f_1$")
    _text(ax, (6.05, 3.25), r"noise $\Sigma_1$", size=10)

    for y, action, rewards in ((3.65, "1", 4), (2.8, "2", 1), (1.95, "3", 2), (0.6, "K", 0)):
        _node(ax, (7.3, y), rf"$\theta_{action}$")
        _arrow(ax, centre, (7.3, y))
        if rewards:
            _arrow(ax, (7.3, y), (8.6, y), gap=0.22)
            _rewards(ax, (8.6, y), rewards)
        else:
            _text(ax, (8.9, y), "none yet: it learns\nthrough the centre", FAINT, 10)
    _text(ax, (7.3, 1.27), r"$\vdots$")

    for x, title, words in (
        (2.35, "Latents", "a chain of $L$ levels, as in a diffusion"),
        (5.5, "Centre", "shared by all"),
        (7.3, "Actions", "a vector for each"),
        (9.2, "Rewards", r"seen; depend on $x^\top \theta_i$"),
    ):
        _text(ax, (x, 4.65), title, size=13, weight="bold")
        _text(ax, (x, 4.35), words, FAINT, 10)
    return figure


def recursion_diagram() -> Figure:
    """The two passes, for two levels and three actions, of which the last has no rewards."""
    figure, ax = _canvas(10.4, 6.0)
    up = [
        ("each action's rewards", r"$\hat G_i,\ \hat B_i$"),
        (r"cross the noise $\Sigma_1$," "\nand add up the actions", "inside (8)"),
        ("pass through $W_1$", r"$\bar G_1,\ \bar B_1$  (8)"),
        (r"cross $\Sigma_2$, pass through $W_2$", r"$\bar G_2,\ \bar B_2$  (9)"),
    ]
    down = [
        ("draw each action,\ngiven the centre", r"$\mathcal{N}(\hat\mu_i, \hat\Sigma_i)$  (5)"),
        ("apply the link", r"$W_1 \psi_1$"),
        (r"draw $\psi_1$, given $\psi_2$", r"$\mathcal{N}(\bar\mu_1, \bar\Sigma_1)$  (6)"),
        (r"draw $\psi_2$", r"$\mathcal{N}(\bar\mu_2, \bar\Sigma_2)$  (7)"),
    ]
    _pass(ax, 1.4, "First, evidence goes up", up, rising=True)
    _pass(ax, 6.9, "Then draws come down", down, rising=False)
    return figure


def _pass(ax: Any, x: float, title: str, steps: list[tuple[str, str]], rising: bool) -> None:
    """One copy of the graph, with what happens at each height, from the actions upwards."""
    ink, heights = UP if rising else DOWN, (1.35, 2.7, 3.85, 5.0)
    centre, first, second = ((x, y) for y in heights[1:])
    actions = [(x + shift, heights[0]) for shift in (-0.95, 0.0, 0.95)]
    _text(ax, (x + 1.1, 5.75), title, ink, 13, weight="bold")
    _node(ax, second, r"$\psi_2$")
    _node(ax, first, r"$\psi_1$")
    _centre(ax, centre)
    for index, action in enumerate(actions, 1):
        _node(ax, action, rf"$\theta_{index}$")

    edges = [(action, centre) for action in actions] + [(centre, first), (first, second)]
    for below, above in edges:
        if not rising:
            _arrow(ax, above, below, ink)
        elif below == actions[-1]:
            _arrow(ax, below, above, "0.75", style=":")
        else:
            _arrow(ax, below, above, ink)
    if rising:
        for action in actions[:2]:
            _rewards(ax, (action[0] - 0.2, 0.3), 2)
            _arrow(ax, (action[0], 0.15), action, ink)
    note = "no rewards,\nso no evidence" if rising else "drawn like\nthe others"
    _text(ax, (actions[-1][0] + 0.1, 0.4 if rising else 0.72), note, FAINT, 9)

    for y, (words, result) in zip(heights, steps, strict=True):
        _text(ax, (x + 2.45, y), words, size=10.5, va="bottom")
        _text(ax, (x + 2.45, y - 0.05), result, ink, 12, va="top")


def _canvas(width: float, height: float) -> tuple[Figure, Any]:
    figure, ((ax,),) = grid(1, 1, width, height)
    ax.set(xlim=(0, width), ylim=(0, height), aspect="equal")
    ax.set_axis_off()
    return figure, ax


def _text(ax: Any, at: Point, text: str, ink: str = INK, size: float = 11, **style: Any) -> None:
    ax.text(*at, text, color=ink, size=size, **{"ha": "center", "va": "center"} | style)


def _node(ax: Any, at: Point, label: str) -> None:
    ax.add_patch(Circle(at, RADIUS, facecolor="white", edgecolor=INK, linewidth=1.3))
    _text(ax, at, label, size=15)


def _centre(ax: Any, at: Point) -> None:
    """Filled, since it is a function of ψ_1 and has no noise of its own."""
    ax.add_patch(Circle(at, RADIUS, facecolor="#FBE7B2", edgecolor=INK, linewidth=1.3))
    _text(ax, at, r"$f_1(\psi_1)$", size=11)


def _rewards(ax: Any, first: Point, count: int) -> None:
    for index in range(count):
        x, y = first[0] + 0.4 * index, first[1]
        ax.add_patch(Rectangle((x - 0.17, y - 0.17), 0.34, 0.34, fc=OBSERVED, ec=INK))
        _text(ax, (x, y), "$y$")


def _arrow(
    ax: Any, start: Point, end: Point, ink: str = INK, style: str = "-", gap: float = RADIUS
) -> None:
    """From the rim of one node to within `gap` of the middle of another."""
    shrink: dict[str, Any] = {"shrinkA": 72 * RADIUS, "shrinkB": 72 * gap}  # in points
    line: dict[str, Any] = {"color": ink, "linewidth": 1.5, "linestyle": style}
    ax.add_patch(FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=14, **shrink, **line))


if __name__ == "__main__":
    model_diagram().savefig(FIGURES / "model.png", dpi=130)
    recursion_diagram().savefig(FIGURES / "recursion.png", dpi=130)
