"""Training a diffusion (DDPM) on estimates of action parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array
from rich.console import Console
from rich.progress import track

from pp_dts.errors import InputError
from pp_dts.files.frames import as_pandas, is_frame
from pp_dts.learning.diffusion import assemble
from pp_dts.model.contexts import in_order, names_of
from pp_dts.model.covariances import full_matrix, square_root
from pp_dts.model.denoiser import NoiseNetwork
from pp_dts.model.inputs import real_array, whole_number
from pp_dts.model.prior import DiffusionPrior
from pp_dts.model.tracing import key_from

BATCH = 256
CHECKS = 40  # of the held-out loss
EVALUATED = 8192  # noisy points behind each loss
FEWEST = 10  # training points
NOISE = 0.02, 10.0  # the ratio of noise to signal at the first level and at the last


@dataclass(frozen=True)
class TrainedDiffusion:
    """The `prior`, and its `losses` (`step`, `training`, `held_out`) during training.

    Step 0 is the fitted Gaussian. The prior is the network with the least held-out loss.
    """

    prior: DiffusionPrior
    losses: pd.DataFrame


def train_diffusion(
    estimates: Any,
    spread: Any = None,
    levels: int = 40,
    steps: int = 20_000,
    width: int = 64,
    seed: int = 0,
    progress: bool | Callable[[str, int, int], None] = True,
) -> TrainedDiffusion:
    """Learn a prior: a chain for where a catalogue's centre lies, and Σ_1 for the spread in it.

    Args:
        estimates: many past catalogues, as a list of (K_j, d) arrays: the chain learns their
            means, and Σ_1 is their pooled covariance. Or one pool (N, d): the chain learns the
            pool, and Σ_1 is its covariance, since one pool cannot tell the two apart.
            Frames are matched by their column names, in the order of the first.
        spread: Σ_1, in place of that estimate. Give 0 if all actions share one parameter.
        levels: L.
        steps: of Adam.
        width: of the network's three layers.
        seed: for the split, the weights and the noise.
        progress: whether to show a bar in a terminal, or a function of (stage, done, total).
    """
    levels, steps = whole_number(levels, "levels", 2), whole_number(steps, "steps")
    listed = isinstance(estimates, list | tuple) and len(estimates)
    if names := names_of(estimates[0] if listed else estimates):
        estimates, spread = _matched(estimates, spread, names)
    points, estimated = _centres(estimates, spread is None)
    spread = estimated if spread is None else real_array(spread, "spread")
    square_root(full_matrix(spread, points.shape[1], "spread"), "spread")
    key, rng = key_from(seed), np.random.default_rng(seed)

    mean, scale = points.mean(0), points.std(0)
    if (constant := scale <= 1e-12 * np.abs(mean)).any():
        raise InputError(
            f"Column {constant.argmax()} of estimates is constant, so it cannot be learned."
        )
    held, used = np.split(rng.permutation((points - mean) / scale), [max(2, len(points) // 10)])
    bars = 1 / (1 + np.geomspace(*NOISE, levels) ** 2)
    correlation = np.atleast_2d(np.cov(used.T))
    network = _initial(rng, correlation, bars, whole_number(width, "width"))

    with jax.enable_x64(False):  # twice as fast, and the noise of training is far larger
        network, losses = _train(network, used, held, bars, steps, key, progress)
        missed = np.asarray(_missed(network, used, bars, key), float)

    # Each reverse step gets the covariance that fits it best, which is exact for Gaussian data.
    before, identity = np.append(1.0, bars[:-1]), np.eye(len(mean))
    betas = 1 - bars / before
    reverse = [
        beta * (1 - last) / (1 - bar) * identity + beta**2 / ((1 - bar) * (1 - beta)) * error
        for beta, last, bar, error in zip(betas, before, bars, missed, strict=True)
    ]
    covariances = [*reverse[1:], bars[-1] * correlation + (1 - bars[-1]) * identity]
    network = jax.tree.map(lambda weights: np.asarray(weights, float), network)
    return TrainedDiffusion(assemble(network, betas, covariances, spread, mean, scale), losses)


def _matched(estimates: Any, spread: Any, names: list[str]) -> tuple[Any, Any]:
    """Each catalogue, and a spread that has labels, with their columns in the order of `names`."""
    if isinstance(estimates, list | tuple):
        estimates = [in_order(part, names, f"estimates[{j}]") for j, part in enumerate(estimates)]
    if is_frame(spread) and (own := names_of(spread)) and len(own) == len(spread):
        spread = as_pandas(spread, "spread")
        rows = spread.index if spread.index.inferred_type == "string" else own
        spread = pd.DataFrame(in_order(spread, names, "spread").T, columns=rows)
    return estimates, None if spread is None else in_order(spread, names, "spread")


def _centres(estimates: Any, needs_spread: bool) -> tuple[np.ndarray, np.ndarray]:
    """The points that the chain learns, and the estimate of Σ_1."""
    listed = isinstance(estimates, list | tuple) and len(estimates)
    listed = listed and real_array(estimates[0], "estimates[0]").ndim == 2
    given = estimates if listed else real_array(estimates, "estimates")
    pooled = not listed and given.ndim != 3
    parts = [real_array(c, f"estimates[{j}]") for j, c in enumerate([given] if pooled else given)]
    for j, part in enumerate(parts):
        if part.ndim != 2 or not part.size or part.shape[1] != parts[0].shape[1]:
            name = "estimates" if pooled else f"estimates[{j}]"
            raise InputError(
                f"{name} must have a row for each action and d columns, not {part.shape}."
            )
    points = parts[0] if pooled else np.array([part.mean(0) for part in parts])
    if len(points) < FEWEST:
        unit = "rows" if pooled else "catalogues"
        raise InputError(f"Training needs at least {FEWEST} {unit}, not {len(points)}.")
    deviations = np.vstack([part - part.mean(0) for part in parts])
    if needs_spread and len(deviations) == len(parts):
        raise InputError("Catalogues of one action each do not show Σ_1; give it as spread=.")
    return points, deviations.T @ deviations / max(len(deviations) - len(parts), 1)


def _initial(
    rng: np.random.Generator, correlation: np.ndarray, bars: np.ndarray, width: int
) -> NoiseNetwork:
    dim, signal = len(correlation), bars[:, None, None]
    return NoiseNetwork(
        linear=np.sqrt(1 - signal)
        * np.linalg.inv(signal * correlation + (1 - signal) * np.eye(dim)),
        gains=np.ones((len(bars), width)),
        embedding=np.tile(rng.normal(0, 1.5, width), (len(bars), 1)),
        first=rng.normal(0, 2 / np.sqrt(dim), (width, dim)),
        hidden=rng.normal(0, np.sqrt(2 / width), (2, width, width)),
        biases=np.zeros((2, width)),
        last=np.zeros((dim, width)),
    )


def _errors(network: NoiseNetwork, points: Array, bars: Array, steps: Array, key: Array) -> Array:
    """Noise less its prediction, for a random point at each of `steps`."""
    pick, blur = jax.random.split(key)
    clean = jax.random.choice(pick, points, steps.shape)
    noise, signal = jax.random.normal(blur, clean.shape), bars[steps][:, None]
    return noise - jax.vmap(network)(jnp.sqrt(signal) * clean + jnp.sqrt(1 - signal) * noise, steps)


def _loss(network: NoiseNetwork, points: Array, bars: Array, key: Array, size: int) -> Array:
    pick, rest = jax.random.split(key)
    steps = jax.random.randint(pick, (size,), 0, len(bars))
    return (_errors(network, points, bars, steps, rest) ** 2).mean()


@jax.jit
def _missed(network: NoiseNetwork, points: Array, bars: Array, key: Array) -> Array:
    """The second moment of the errors at each step, (L, d, d)."""

    def at(step: Array) -> Array:
        errors = _errors(network, points, bars, jnp.full(EVALUATED, step), key)
        return errors.T @ errors / EVALUATED

    return jax.lax.map(at, jnp.arange(len(bars)))


_evaluate = jax.jit(_loss, static_argnames="size")
_adam = optax.scale_by_adam()


@jax.jit
def _descend(carry: Any, points: Array, bars: Array, key: Array, span: Array, total: int) -> Any:
    """The training steps numbered in `span`, under a cosine schedule."""

    def step(number: Array, carry: Any) -> Any:
        network, state = carry
        slope = jax.grad(_loss)(network, points, bars, jax.random.fold_in(key, number), BATCH)
        change, state = _adam.update(
            eqx.tree_at(lambda n: n.linear, slope, 0 * slope.linear), state
        )
        rate = 3e-3 * (1 + jnp.cos(jnp.pi * number / total))
        return jax.tree.map(lambda weights, step: weights - rate * step, network, change), state

    return jax.lax.fori_loop(span[0], span[1], step, carry)


def _train(
    network: NoiseNetwork,
    used: np.ndarray,
    held: np.ndarray,
    bars: np.ndarray,
    steps: int,
    key: Array,
    progress: Any,
) -> tuple[NoiseNetwork, pd.DataFrame]:
    network = jax.tree.map(jnp.asarray, network)
    marks = np.unique(np.linspace(0, steps, CHECKS + 1).astype(int))
    training, checking = jax.random.split(key)
    carry, networks, rows, console = (network, _adam.init(network)), [], [], Console(stderr=True)
    shown = progress is True and console.is_terminal
    spans = list(zip([0, *marks], marks, strict=False))
    for span in track(spans, "Training", console=console, transient=True) if shown else spans:
        carry = _descend(carry, used, bars, training, np.array(span), steps)
        networks.append(carry[0])
        both = (float(_evaluate(carry[0], p, bars, checking, EVALUATED)) for p in (used, held))
        rows.append((span[1], *both))
        if callable(progress):
            progress("Training", int(span[1]), steps)
    losses = pd.DataFrame(rows, columns=["step", "training", "held_out"])
    return networks[losses["held_out"].idxmin()], losses
