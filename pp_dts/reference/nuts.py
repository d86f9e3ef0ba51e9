"""NUTS on the plain or the collapsed model, run until it converges or shown not to."""

from dataclasses import dataclass
from typing import TypeVar

import jax
import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Array, Float, Key
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model, only
from pp_dts.model.prior import draw_parameters
from pp_dts.model.tracing import key_from, rounded_up
from pp_dts.progress import Report
from pp_dts.reference.chains import Chain, run_chain
from pp_dts.reference.collapse import Collapsed, Completion
from pp_dts.reference.diagnostics import LEAST_ESS, Diagnostics, diagnose
from pp_dts.reference.framed import Framed
from pp_dts.reference.parallel import run_all
from pp_dts.reference.plain import Whitened
from pp_dts.reference.posterior import Reference
from pp_dts.reference.proof import Points, completed, evenly

T = TypeVar("T", Framed, Whitened)
MAX_PARAMETERS = 1500  # of the plain program, (tried actions + L) · d; a gradient costs its square
MAX_CELLS = 1_000_000  # rows · d
SMALL = 256  # up to this K · d, untried actions stay in the program, so its shape is fixed


@dataclass(frozen=True, kw_only=True)
class Nuts:
    """Settings of NUTS; the method "nuts" is `Nuts()`, on the plain program.

    Args:
        chains: by default 4, or 8 under non-linear links, where there may be several modes.
        draws: kept from each chain.
        warmup: steps discarded from each chain.
        target_ess: run again, for longer, while the bulk effective size is below this.
        attempts: runs before giving up. Later ones are re-whitened, more careful and thinned.
        collapsed: sample only what the data can see: at most n + L · d coordinates whatever K
            is, and L · d under Gaussian rewards. The rest of θ is drawn afterwards.
    """

    chains: int | None = None
    draws: int = 1000
    warmup: int = 500
    target_ess: int = LEAST_ESS
    attempts: int = 3
    collapsed: bool = False

    def __post_init__(self) -> None:
        whole_number(2 if self.chains is None else self.chains, "chains", least=2)
        for name, least in {"draws": 10, "warmup": 1, "target_ess": 1, "attempts": 1}.items():
            whole_number(getattr(self, name), name, least)


class NutsPosterior(Reference):
    """A `Reference` from NUTS."""

    method = "nuts"
    _remedy = "Try 'smc', or Nuts with more draws."


def check_size(model: Model, data: Observations, settings: Nuts) -> None:
    """Refuse a plain program that NUTS could not finish, or whose draws would not fit in memory."""
    parameters = (len(np.unique(data.actions)) + model.prior.levels) * model.prior.dim
    remedy = "Use 'reference' or Nuts(collapsed=True), which sample only what the data can see"
    for size, limit, what in (
        (parameters, MAX_PARAMETERS, "parameters, (tried actions + L) × d"),
        (data.contexts.size, MAX_CELLS, "context values, rows × d"),
    ):
        if size > limit:
            raise InputError(
                f"The problem is too large for NUTS on the plain program: it has {size:,} {what}, "
                f"and the limit is {limit:,}. {remedy}."
            )
    floats = _chains(model, settings) * settings.draws * len(model.actions) * model.prior.dim
    check_memory(floats, "The draws of NUTS", remedy)


def run_plain(model: Model, data: Observations, settings: Nuts, seed: int) -> NutsPosterior:
    """Sample the program. Actions without data are drawn afterwards, from their line of (1)."""
    check_size(model, data, settings)
    prior = model.prior
    count = len(model.actions)
    dim = model.prior.dim
    sampling, completing = jax.random.split(key_from(seed, 3))

    sampled = np.arange(count)
    if count * dim > SMALL:
        tried = np.unique(data.actions)
        spare = np.setdiff1d(sampled, tried)[: rounded_up(len(tried), 4) - len(tried)]
        sampled = np.union1d(tried, spare)
    rows = data._replace(actions=np.searchsorted(sampled, data.actions)).padded()
    target = Whitened.of(only(model, sampled), rows)

    target, whites, values, found = _converge(target, model, settings, sampling)
    latents, own = np.split(values, [(prior.levels + 1) * dim], axis=2)
    theta = np.array(_draw_parameters(prior, completing, latents[..., None, -dim:], count))
    theta[:, :, sampled] = own.reshape(*own.shape[:2], -1, dim)
    values = np.concatenate([latents, theta.reshape(*theta.shape[:2], -1)], axis=2)

    few = values.reshape(-1, prior.levels + 1 + count, dim)[evenly(values[..., 0].size)]
    psi, centre, actions = np.split(few, [prior.levels, prior.levels + 1], axis=1)
    points = Points(sampled, actions[:, sampled], centre[:, 0], psi, target.log_density(whites))

    identity = np.broadcast_to(np.eye(dim), (count, dim, dim))
    nothing = np.broadcast_to(0.0, identity.shape)
    held = Completion(np.arange(count), nothing, nothing[:, 0], identity, np.full(count, dim))
    return NutsPosterior(model, data, values, held, found, points, "NUTS on the plain program")


def run_collapsed(
    model: Model, data: Observations, problem: Collapsed, to: Completion, settings: Nuts, seed: int
) -> NutsPosterior:
    """Sample what the data can see."""
    size = model.prior.levels * model.prior.dim + int(to.seen.sum())
    check_memory(_chains(model, settings) * settings.draws * size, "The draws", "Take fewer draws")
    target, whites, values, found = _converge(
        Framed.of(problem), model, settings, key_from(seed, 3), size + model.prior.dim
    )
    points = completed(model, to, *target.state(whites))
    why = f"NUTS on the {size:,} coordinates that the data can see"
    return NutsPosterior(model, data, values, to, found, points, why)


def _chains(model: Model, settings: Nuts) -> int:
    return settings.chains or (4 if model.prior.linear else 8)


def _converge(
    target: T, model: Model, settings: Nuts, key: Key, kept: int | None = None
) -> tuple[T, Float[Array, "N P"], Float[Array, "chains m values"], Diagnostics]:
    """The last attempt's target, a few of its positions, its values and their diagnostics.

    Only the first `kept` of the values are returned, since the rest are padding.
    """
    chains = _chains(model, settings)
    acceptance = 0.8 if model.prior.linear else 0.9
    thin = 1

    placed: T
    starts: Array
    keys: Array

    def chain(index: int, report: Report) -> Chain:
        lengths = thin, settings.warmup, settings.draws
        return run_chain(placed, starts[index], keys[index], acceptance, *lengths, report)

    # Every attempt starts from the same prior draws, so that none converges by losing a mode.
    starting, running = jax.random.split(key)
    for attempt, keys in enumerate(jax.random.split(running, (settings.attempts, chains)), 1):  # noqa: B007
        placed = jax.device_put(target)
        starts = target.starts(starting, chains)
        results = zip(*run_all(chain, chains, f"NUTS, attempt {attempt}: chain"), strict=True)
        whites, values, divergences = map(np.stack, results)
        values = values[..., :kept]
        found = diagnose(values, int(divergences.sum()))
        short = max(
            settings.target_ess / max(found.ess_bulk, 1.0),
            LEAST_ESS / max(min(found.ess_bulk, found.ess_tail), 1.0),
        )
        last = attempt == settings.attempts or not np.isfinite(values).all()
        if last or (short <= 1 and not found.faults()):
            break

        target = target.refined(whites, values)
        if found.divergences:
            acceptance = 1 - (1 - acceptance) / 5
        if found.r_hat < 1.2:  # beyond that the chains are apart, and length will not join them
            thin = min(int(np.ceil(thin * max(2.0, 1.3 * short))), 32)
    whites = whites.reshape(-1, whites.shape[-1])
    return target, whites[evenly(len(whites))], values, found


_draw_parameters = jax.jit(draw_parameters, static_argnums=3)
