"""NumPyro's NUTS on a whitened target, compiled once for all data of one shape."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer.hmc import hmc

from pp_dts.inference.geometry import Target

MAX_TREE_DEPTH = 8  # ample once whitened, and it bounds the time lost on a hopeless posterior


@functools.partial(jax.jit, static_argnames=("warmup", "draws"))
def run_chain(
    target: Target,
    mode: Array,
    root: Array,
    start: Array,
    key: Array,
    acceptance: Array,
    thin: Array,
    warmup: int,
    draws: int,
) -> tuple[Array, Array, Array]:
    """One chain's whitened positions, its `Target.values`, and its count of divergences."""
    init, transition = hmc(lambda white: target.potential(mode + root @ white), algo="NUTS")
    state = init(
        start,
        warmup,
        step_size=0.3,
        target_accept_prob=acceptance,
        max_tree_depth=MAX_TREE_DEPTH,
        rng_key=key,
    )

    def keep(carry: tuple, steps: Array) -> tuple[tuple, Array]:
        def step(_: Array, carry: tuple) -> tuple:
            state = transition(carry[0])
            return state, carry[1] + (state.diverging & (state.i > warmup))

        carry = jax.lax.fori_loop(0, steps, step, carry)
        return carry, carry[0].z

    steps = jnp.full(draws, thin).at[0].add(warmup)
    (_, divergences), whites = jax.lax.scan(keep, (state, 0), steps)
    return whites, jax.lax.map(target.values, mode + whites @ root.T), divergences
