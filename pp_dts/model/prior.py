"""The diffusion prior: the first three lines of (1)."""

import copy
import functools
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Key, LatentDraws
from pp_dts.model.compiling import compiled
from pp_dts.model.covariances import full_matrix, square_root, traced_root
from pp_dts.model.inputs import check_memory, frozen, whole_number
from pp_dts.model.learned import Learned
from pp_dts.model.links import Affine, Links, as_link, probe
from pp_dts.model.placement import accelerated
from pp_dts.model.tracing import float64, is_traced, key_from, parameter
from pp_dts.tables.schema import Schema

T = TypeVar("T")
# Groups share the Monte Carlo error of these draws, about 0.01 standard deviations, so it does not
# cancel in an average over actions. They hold every level, so 2 GiB allows L · d up to 8,192.
SHARED_DRAWS = 2**15


class DiffusionPrior(eqx.Module):
    """ψ_L ~ N(0, Σ_{L+1}), ψ_{ℓ-1} ~ N(f_ℓ(ψ_ℓ), Σ_ℓ) and θ_i ~ N(f_1(ψ_1), Σ_1).

    Args:
        links: f_1 .. f_L. Each is a (d, d) matrix, an `Affine`, or a JAX-traceable function
            of one (d,) vector. Arrays that a function closes over must not change afterwards.
        covariances: Σ_1 .. Σ_{L+1}. Each is a variance, d variances or a positive
            semi-definite (d, d) matrix. Zero and singular ones are valid.
        dim: d, needed only where no link or covariance gives it.

    For `program`, links and covariances may hold values that a user's own model has sampled. Write
    a zero among sampled variances as a plain number in a list, such as `[tau**2, 0]`.

    The attributes `links` and `covariances`, (L + 1, d, d), keep that order. `dim` is d,
    `levels` is L, and `linear` says whether every link is a matrix or an `Affine`.
    `features` names the d coordinates if the prior was learned from named columns, or is None.
    `groups` is the default of `Model`: "all", or "each" for a prior of single actions.
    """

    links: Links
    covariances: Float[Array, "L+1 d d"]
    roots: Float[Array, "L+1 d d"]  # with covariance = root @ root.T
    singular: tuple[bool, ...] = eqx.field(static=True)
    linear: bool = eqx.field(static=True)
    schema: Schema | None = eqx.field(static=True)
    learned: Learned | None = eqx.field(static=True)  # None for a prior that a user wrote down
    groups: str = eqx.field(static=True)

    @float64
    def __init__(
        self, links: Iterable[Any], covariances: Iterable[Any], dim: int | None = None
    ) -> None:
        functions = [as_link(f, f"links[{i}]") for i, f in enumerate(_listed(links, "links"))]
        listed = _listed(covariances, "covariances")
        given = [parameter(c, f"covariances[{i}]") for i, c in enumerate(listed)]
        if len(given) != len(functions) + 1:
            raise InputError(
                f"covariances must have one entry more than links: {len(functions) + 1} "
                f"(Σ_1 first, the top level last), not {len(given)}."
            )
        dim = _dimension(functions, given, dim)
        full = [full_matrix(c, dim, f"covariances[{i}]") for i, c in enumerate(given)]
        factors = [
            traced_root(listed[i], dim) if is_traced(c) else square_root(c, f"covariances[{i}]")
            for i, c in enumerate(full)
        ]
        roots, singular = zip(*factors, strict=True)

        rng = np.random.default_rng(0)
        points = np.zeros((256, dim))
        for i in reversed(range(len(functions))):
            if not is_traced(roots[i + 1]):
                points = points + rng.standard_normal(points.shape) @ roots[i + 1].T
            points = probe(functions[i], points, f"links[{i}]")

        self.links = Links(functions)
        self.covariances = parameter([(c + c.T) / 2 for c in full], "covariances")
        self.roots = parameter(roots, "covariances")
        self.singular = singular
        self.linear = all(isinstance(link, Affine) for link in functions)
        self.schema = None
        self.learned = None
        self.groups = "all"

    @property
    def dim(self) -> int:
        """d."""
        return self.roots.shape[-1]

    @property
    def levels(self) -> int:
        """L."""
        return len(self.links)

    @property
    def features(self) -> tuple[str, ...] | None:
        """The coordinates' names."""
        return self.schema.features if self.schema else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior to one file, atomically and without pickle.

        Of a learned model's dispersions it keeps only the common one. An agent's file keeps all.
        """
        from pp_dts.files.priors import save_prior  # late, since files stand on the model

        save_prior(path, self)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], links: Any = None, *, predictor: Any = None
    ) -> "DiffusionPrior":
        """Read a saved prior. If it has functions of your own, pass the same `links` again.

        One from `prior_from_noise_predictor` needs only its `predictor`.
        """
        from pp_dts.files.priors import load_prior  # late, since files stand on the model

        return load_prior(path, links, predictor)[0]

    def __repr__(self) -> str:
        return f"DiffusionPrior(levels={self.levels}, dim={self.dim}, linear={self.linear})"


def with_schema(prior: DiffusionPrior, schema: Schema | None) -> DiffusionPrior:
    """The same prior, which knows how raw columns become its coordinates."""
    return prior if schema is prior.schema else replaced(prior, schema=schema)


def with_roots(prior: DiffusionPrior, roots: Float[Array, "L+1 d d"]) -> DiffusionPrior:
    """The same prior with these roots of its covariances, triangular unless they are singular.

    A root keeps what its covariance loses to rounding, as with a feature such as 20240301.
    """
    regular = (np.diagonal(roots, 0, 1, 2) > 0).all(1) & ~np.triu(roots, 1).any((1, 2))
    return replaced(prior, roots=frozen(np.array(roots)), singular=tuple((~regular).tolist()))


def replaced(prior: DiffusionPrior, **fields: Any) -> DiffusionPrior:
    """A copy with other values of some fields, unchecked."""
    prior = copy.copy(prior)
    vars(prior).update(fields)
    return prior


def action_root(prior: DiffusionPrior) -> Float[Array, "d r"]:
    """The root of Σ_1 without its columns of zeros, which save most work where few effects vary."""
    used = prior.roots[0].any(axis=0)
    return prior.roots[0][:, used if used.any() else [0]]


def draw_latents(prior: DiffusionPrior, key: Key, draws: int) -> LatentDraws:
    """Draw ψ and the centre f_1(ψ_1) from the prior."""

    def step(mean: Array, level: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        index, root, key = level
        psi = mean + jax.random.normal(key, mean.shape) @ root.T
        return prior.links(index, psi), psi

    levels = jnp.arange(prior.levels), prior.roots[1:], jax.random.split(key, prior.levels)
    centre, psi = jax.lax.scan(step, jnp.zeros((draws, prior.dim)), levels, reverse=True)
    return psi.swapaxes(0, 1), centre


def once_for_each(function: Callable[[DiffusionPrior], T]) -> Callable[[DiffusionPrior], T]:
    """Keep a function's result for as long as its prior lives."""
    results: dict[int, T] = {}

    @functools.wraps(function)
    def kept(prior: DiffusionPrior) -> T:
        if id(prior) not in results:
            results[id(prior)] = function(prior)
            weakref.finalize(prior, results.pop, id(prior), None)
        return results[id(prior)]

    return kept


@once_for_each
def shared_draws(prior: DiffusionPrior) -> LatentDraws:
    """Many draws of ψ and the centre, which serve every group and are seeded alike always."""
    return fresh_draws(prior, 0, SHARED_DRAWS)


@float64
def fresh_draws(prior: DiffusionPrior, seed: int, draws: int) -> LatentDraws:
    """`draw_latents`, in NumPy."""
    floats = draws * prior.levels * prior.dim
    check_memory(floats, "The prior's draws", "Use fewer levels or features")
    key = key_from(seed, 14)
    with accelerated(floats):
        psi, centres = _draw_latents(prior, key, draws)
    return np.asarray(psi), np.asarray(centres)


_draw_latents = compiled(draw_latents, static_argnums=2)


@float64
def differentiable(prior: DiffusionPrior) -> bool:
    """Whether JAX can take the links' gradients, as it cannot through a loop or a callback."""
    try:
        slope = jax.grad(lambda psi, index: prior.links(index, psi).sum())
        jax.eval_shape(slope, np.zeros((1, prior.dim)), 0)
    except (ValueError, NotImplementedError):
        return False
    return True


def draw_parameters(
    prior: DiffusionPrior, key: Key, centres: Float[Array, "*draws #K d"], actions: int
) -> Float[Array, "*draws K d"]:
    """Draw θ for so many `actions`, around one centre or each around its own."""
    noise = jax.random.normal(key, (*centres.shape[:-2], actions, prior.dim))
    return centres + noise @ prior.roots[0].T


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | dict | set) or not np.iterable(values) or not list(values):
        raise InputError(f"{name} must be a list with an entry for each level, and L at least 1.")
    if getattr(values, "shape", None) == (len(values := list(values)),) * 2:
        raise InputError(f"{name} must be a list with an entry for each level, not one matrix.")
    return values


def _dimension(links: list[Any], covariances: list[np.ndarray], dim: int | None) -> int:
    sizes = {} if dim is None else {"dim": whole_number(dim, "dim")}
    sizes |= {f"links[{i}]": len(f.matrix) for i, f in enumerate(links) if isinstance(f, Affine)}
    sizes |= {f"covariances[{i}]": len(c) for i, c in enumerate(covariances) if c.ndim}
    if not sizes:
        raise InputError("dim is needed, since no link or covariance is an array that gives it.")
    first, size = next(iter(sizes.items()))
    for name, other in sizes.items():
        if other != size:
            raise InputError(f"{name} has dimension {other}, but {first} has dimension {size}.")
    return whole_number(size, f"the dimension of {first}")
