"""The factorisations that may be vectorised, each as a loop over its batch.

On a CPU, a batched LAPACK call waits for helpers on XLA's own thread pool. As many such calls at
once as there are cores leave no thread to help, and the process hangs.
"""

import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import solve_triangular


@sequential_vmap
def triangle(matrix: Array) -> Array:
    """The R of a QR factorisation."""
    return jnp.linalg.qr(matrix, mode="r")


@sequential_vmap
def solve_transposed(upper: Array, right: Array) -> Array:
    """X with upperᵀ X = right."""
    return solve_triangular(upper, right, trans="T")


@sequential_vmap
def solve_square(matrix: Array, right: Array) -> Array:
    """X with matrix X = right."""
    return jnp.linalg.solve(matrix, right)
