"""NUTS on the plain or the collapsed model, run until it converges or shown not to."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from pp_dts.errors import InputError
from pp_dts.model.axes import Key
from pp_dts.model.history import Observations
from pp_dts.model.inputs import check_memory, whole_number
from pp_dts.model.model import Model, only
from pp_dts.model.tracing import key_from, rounded_up
from pp_dts.montecarlo.retry import until_precise
from pp_dts.reference.chains import Chain, run_chain
from pp_dts.reference.collapse import Collapsed, Completion
from pp_dts.reference.diagnostics import LEAST_ESS, Diagnostics, diagnose
from pp_dts.reference.framed import Framed
from pp_dts.reference.parallel import Progress, run_all
from pp_dts.reference.plain import Whitened
from pp_dts.reference.posterior import Chains, Reference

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
    remedy = "Try 'smc', or Nuts with more draws."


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
    floats = _chains(model, settings) * settings.draws * parameters
    check_memory(floats, "The draws of NUTS", remedy)


def run_plain(model: Model, data: Observations, settings: Nuts, seed: int) -> NutsPosterior:
    """Sample the program. Actions without data are drawn afterwards, from their line of (1)."""
    check_size(model, data, settings)
    prior = model.prior
    count = len(model.actions)
    dim = model.prior.dim

    sampled = np.arange(count)
    if count * dim > SMALL:
        tried = np.unique(data.actions)
        spare = np.setdiff1d(sampled, tried)[: rounded_up(len(tried), 4) - len(tried)]
        sampled = np.union1d(tried, spare)
    rows = data._replace(actions=np.searchsorted(sampled, data.actions)).padded()
    target = Whitened.of(only(model, sampled), rows)

    chains, found = _converge(target, model, settings, jax.random.split(key_from(seed, 3))[0])

    # The u of a sampled action is its θ. Any other is the centre plus noise.
    gain = np.zeros((len(sampled) + 1, dim, dim))
    gain[-1] = np.eye(dim)
    root = np.stack([*[np.eye(dim)] * len(sampled), prior.roots[0]])
    seen = np.append(np.full(len(sampled), dim), 0)
    to = Completion(sampled, gain, np.zeros((len(seen), dim)), root, seen)
    return NutsPosterior(model, data, chains, to, found, "NUTS on the plain program")


def run_collapsed(
    model: Model, data: Observations, problem: Collapsed, to: Completion, settings: Nuts, seed: int
) -> NutsPosterior:
    """Sample what the data can see."""
    seen = int(to.seen.sum())
    size = model.prior.levels * model.prior.dim + seen
    check_memory(_chains(model, settings) * settings.draws * size, "The draws", "Take fewer draws")
    target = Framed.of(problem, seen)
    chains, found = _converge(target, model, settings, key_from(seed, 3), size + model.prior.dim)
    why = f"NUTS on the {size:,} coordinates that the data can see"
    return NutsPosterior(model, data, chains, to, found, why)


def _chains(model: Model, settings: Nuts) -> int:
    return settings.chains or (4 if model.prior.linear else 8)


class _Attempt(NamedTuple):
    """The settings of one run of all the chains."""

    number: int
    effort: float
    target: Framed | Whitened
    acceptance: float
    thin: int

    def after(self, chains: Chain, found: Diagnostics, effort: float) -> "_Attempt":
        """The next attempt: whitened anew, with shorter steps if any diverged, and longer."""
        target = self.target.refined(chains.whites, chains.values)
        acceptance = 1 - (1 - self.acceptance) / 5 if found.divergences else self.acceptance
        longer = min(math.ceil(self.thin * effort / self.effort), 32)
        apart = not found.r_hat < 1.2  # and then length will not join the chains
        return _Attempt(self.number + 1, effort, target, acceptance, self.thin if apart else longer)


def _converge(
    target: Framed | Whitened, model: Model, settings: Nuts, key: Key, kept: int | None = None
) -> tuple[Chains, Diagnostics]:
    """The draws of the first attempt that converges, or else of the last, and their diagnostics.

    Only the first `kept` of the values are returned, since the rest are padding.
    """
    count = _chains(model, settings)
    # Every attempt starts from the same prior draws, so that none converges by losing a mode.
    starting, running = jax.random.split(key)
    keys = jax.random.split(running, (settings.attempts, count))
    now = _Attempt(1, 1.0, target, 0.8 if model.prior.linear else 0.9, 1)
    last: tuple[Chain, Diagnostics] | None = None

    def attempt(effort: float) -> tuple[Chain, Diagnostics]:
        nonlocal now, last
        now = now.after(*last, effort) if last else now
        placed = jax.device_put(now.target)
        starts = now.target.starts(starting, count)
        lengths = now.thin, settings.warmup, settings.draws

        def chain(index: int, progress: Progress) -> Chain:
            own = keys[now.number - 1, index]
            return run_chain(placed, starts[index], own, now.acceptance, *lengths, progress)

        each = run_all(chain, count, f"NUTS, attempt {now.number}: chain")
        chains = jax.tree.map(lambda *parts: np.stack(parts), *each)
        last = chains, diagnose(chains.values[..., :kept], int(chains.divergences.sum()))
        return last

    def shortfall(result: tuple[Chain, Diagnostics]) -> float:
        chains, found = result
        if not np.isfinite(chains.values).all():
            return math.nan
        of_bulk = settings.target_ess / max(found.ess_bulk, 1.0)
        of_both = LEAST_ESS / max(min(found.ess_bulk, found.ess_tail), 1.0)
        of_faults = math.nextafter(1, 2) if found.faults() else 0.0  # any fault earns a retry
        return max(of_bulk, of_both, of_faults)

    chains, found = until_precise(attempt, shortfall, settings.attempts)
    return Chains(chains.values[..., :kept], chains.log_density), found
