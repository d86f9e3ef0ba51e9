"""The links f_1 .. f_L of (1), which the paper calls score functions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Index, Shaped
from pp_dts.model.inputs import frozen
from pp_dts.model.tracing import Skeleton, is_traced, parameter, refuse_after_fork, split_arrays

Link = Callable[[Float[Array, "d"]], Float[Array, "d"]]


class Affine(eqx.Module):
    """The link ψ ↦ matrix @ ψ + offset, with `matrix` (d, d) and `offset` (d,) or one number."""

    matrix: Float[Array, "d d"]
    offset: Float[Array, "d"]

    def __init__(self, matrix: Any, offset: Any = 0.0) -> None:
        self.matrix = parameter(matrix, "matrix")
        shift = parameter(offset, "offset")
        if self.matrix.ndim != 2 or len(set(self.matrix.shape)) != 1 or not self.matrix.size:
            raise InputError(f"matrix must be square, (d, d), but has shape {self.matrix.shape}.")
        dim = len(self.matrix)
        if shift.shape not in ((), (dim,)):
            raise InputError(f"offset must have shape ({dim},), like matrix, not {shift.shape}.")
        self.offset = parameter(shift + np.zeros(dim), "offset")

    def __call__(self, psi: Float[Array, "d"]) -> Float[Array, "d"]:
        return self.matrix @ psi + self.offset


class Network(eqx.Module):
    """The link ψ ↦ outer @ relu(inner @ ψ) of section 5."""

    inner: Float[Array, "width d"]
    outer: Float[Array, "d width"]

    def __call__(self, psi: Float[Array, "d"]) -> Float[Array, "d"]:
        return self.outer @ jax.nn.relu(self.inner @ psi)


class Links(eqx.Module):
    """All L links behind one call, so that a loop over levels compiles its body once.

    Links that differ only in their arrays are of one kind, and those arrays are stacked.
    """

    weights: tuple[tuple[Array, ...], ...]  # for each kind, the stack of each of its arrays
    kinds: tuple[Skeleton, ...] = eqx.field(static=True)
    places: tuple[tuple[int, int], ...] = eqx.field(static=True)  # (kind, row of its stack)

    def __init__(self, links: Sequence[Link]) -> None:
        stacks: dict[Any, list[list[Array]]] = {}
        places = []
        for link in links:
            arrays, skeleton = split_arrays(link)
            kind = (skeleton, tuple((array.shape, array.dtype) for array in arrays))
            stacks.setdefault(kind, []).append(arrays)
            places.append((list(stacks).index(kind), len(stacks[kind]) - 1))
        self.weights = tuple(
            tuple(_stack(arrays) for arrays in zip(*stack, strict=True))
            for stack in stacks.values()
        )
        self.kinds = tuple(skeleton for skeleton, _ in stacks)
        self.places = tuple(places)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is built anew, since the structure of a pytree does not survive copying."""
        return Links, (list(self),)

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Any:
        kind, row = self.places[index]
        return self.kinds[kind].fill([stack[row % len(stack)] for stack in self.weights[kind]])

    def __call__(self, index: Index, psi: Float[Array, "m d"]) -> Float[Array, "m d"]:
        """Apply `self[index]`, for an index that may be traced, to each row of `psi`."""
        kind, row = jnp.asarray(self.places)[index]

        def branch(skeleton: Skeleton, stacks: tuple[Array, ...]) -> Link:
            link = skeleton.fill([jnp.asarray(stack)[row % len(stack)] for stack in stacks])
            return jax.vmap(lambda one: jnp.asarray(link(one), psi.dtype))

        return jax.lax.switch(kind, list(map(branch, self.kinds, self.weights)), psi)


def _stack(arrays: Sequence[Shaped[Array, "*shape"]]) -> Shaped[Array, "_ *shape"]:
    """A copy with a row for each link, or just one row if they all share an array."""
    if is_traced(arrays):
        return jnp.stack(arrays)
    shared = all(array is arrays[0] or np.array_equal(array, arrays[0]) for array in arrays)
    return frozen(np.stack(arrays[:1] if shared else arrays))


def as_link(link: Any, name: str) -> Link:
    """Return a function as it is, and a matrix as an `Affine`."""
    if callable(link):
        return link
    matrix = parameter(link, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(
            f"{name} must be a square matrix, an Affine or a function; it has shape {matrix.shape}."
        )
    return Affine(matrix)


def probe(link: Link, points: Float[Array, "m d"], name: str) -> Float[Array, "m d"]:
    """Apply a link to `points`, and refuse it if it is not a finite map of R^d.

    Of traced values only the shape can be checked, and the points are passed on as they are.
    """
    dim = points.shape[1]
    values: Any
    if isinstance(link, Affine):
        if len(link.matrix) != dim:
            raise InputError(f"{name} has dimension {len(link.matrix)}, but the prior has {dim}.")
        values = points @ link.matrix.T + link.offset
    else:
        refuse_after_fork()
        try:
            # Its own arrays will be traced too, such as the step that a noise predictor is given.
            arrays, skeleton = split_arrays(link)
            jax.eval_shape(lambda own, psi: skeleton.fill(own)(psi), arrays, points[0])
            values = jax.vmap(lambda psi: jnp.asarray(link(psi)))(jnp.asarray(points))
        except Exception as error:
            raise InputError(
                f"{name} failed on a vector of shape ({dim},). A link must be written with "
                f"jax.numpy, tables included, and be traceable. {type(error).__name__}: {error}"
            ) from error
    if values.shape != points.shape or jnp.iscomplexobj(values):
        raise InputError(
            f"{name} must return real numbers of shape ({dim},), "
            f"but returned {values.dtype} of shape {values.shape[1:]}."
        )
    if is_traced(values):
        return points
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        raise InputError(
            f"{name} returned NaN or infinity at {points[~finite][0]}, a draw from the prior. "
            "A link must be finite wherever the level above it can fall."
        )
    return np.asarray(values, np.float64)
