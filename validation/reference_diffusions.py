"""How long the reference takes to converge under trained diffusions.

One is trained here on two clusters, and gets clicks that lie between them. The other is a DDPM of
scikit-learn's digits in 32 principal components, trained as a user would and then imported.
"""

import time
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import pp_dts as dts
from validation import record, spread

DIM = 32
LEVELS = 40
BETAS = np.geomspace(0.002, 0.6, LEVELS)
SEEDS = range(3)


class NoisePredictor(eqx.Module):
    """A perceptron of the point and the step."""

    network: eqx.nn.MLP

    def __call__(self, point: Array, step: Array) -> Array:
        angles = (step + 0.5) / LEVELS * np.pi * np.arange(1, 9) / 2
        return self.network(jnp.concatenate([point, jnp.sin(angles), jnp.cos(angles)]))


def trained_predictor(points: np.ndarray, steps: int = 6000, batch: int = 256) -> NoisePredictor:
    """Algorithm 1 of Ho, Jain and Abbeel (2020)."""
    start, training = jax.random.split(jax.random.key(0))
    predictor = NoisePredictor(eqx.nn.MLP(DIM + 16, DIM, 128, 2, jax.nn.silu, key=start))
    weights, rest = eqx.partition(predictor, eqx.is_array)
    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, steps))
    signals = jnp.cumprod(1 - BETAS)[:, None]

    def loss(weights: Any, key: Array) -> Array:
        which, when, what = jax.random.split(key, 3)
        clean = jax.random.choice(which, points, (batch,))
        step = jax.random.randint(when, (batch,), 0, LEVELS)
        noise = jax.random.normal(what, clean.shape)
        noisy = signals[step] ** 0.5 * clean + (1 - signals[step]) ** 0.5 * noise
        return ((jax.vmap(eqx.combine(weights, rest))(noisy, step) - noise) ** 2).mean()

    def update(carry: Any, key: Array) -> tuple[Any, None]:
        weights, state = carry
        changes, state = optimiser.update(jax.grad(loss)(weights, key), state)
        return (optax.apply_updates(weights, changes), state), None

    carry = weights, optimiser.init(weights)
    carry, _ = jax.lax.scan(update, carry, jax.random.split(training, steps))
    return eqx.combine(carry[0], rest)


def two_clusters() -> tuple[dts.Model, dts.History]:
    """d = 2, with 60 clicks at even odds on four actions."""
    rng = np.random.default_rng(5)
    points = np.r_[rng.normal(-2, 0.3, (200, 2)), rng.normal(2, 0.3, (200, 2))]
    prior = dts.train_diffusion(points, spread=0.3, steps=4000, progress=False).prior
    rows = rng.uniform(-1, 1, (60, 2)), rng.integers(4, size=60), rng.integers(2, size=60)
    return dts.Model(prior, dts.Bernoulli(), 5), dts.History(*rows)


def digits() -> tuple[dts.Model, dts.History]:
    """d = 32, with 16 Gaussian rewards of four actions around a digit that training did not see."""
    rng = np.random.default_rng(0)
    points = rng.permutation(
        PCA(DIM, whiten=True, svd_solver="full").fit_transform(load_digits().data)
    )
    prior = dts.prior_from_noise_predictor(trained_predictor(points[1:]), BETAS, DIM, spread=0.05)
    theta = points[0] + 0.05**0.5 * rng.normal(size=(4, DIM))
    contexts = rng.uniform(-1, 1, (16, DIM))
    actions = np.arange(16) % 4
    rewards = (contexts * theta[actions]).sum(1) + rng.normal(size=16)
    return dts.Model(prior, dts.Gaussian(), 5), dts.History(contexts, actions, rewards)


PROBLEMS = {"two clusters": two_clusters, "digits": digits}


def one(name: str) -> list[dict[str, Any]]:
    """A row for each seed of the reference. The time of the first includes compiling."""
    model, history = PROBLEMS[name]()
    about = {"problem": name, "dim": model.prior.dim, "levels": model.prior.levels}
    rows = []
    for seed in SEEDS:
        started = time.process_time()
        truth = dts.fit(model, history, "reference", seed)
        row = about | {"rows": len(history), "seed": seed, "converged": truth.converged}
        row["cpu_seconds"] = time.process_time() - started
        row["log_evidence"] = truth.log_evidence
        row["log_evidence_se"] = truth.log_evidence_se
        rows.append(row | truth.diagnostics | {"how": truth.why.partition(", since")[0]})
    return rows


if __name__ == "__main__":
    record("reference_diffusions", spread(one, [(name,) for name in PROBLEMS]))
