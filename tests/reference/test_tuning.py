import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pp_dts as dts
from pp_dts.fitting import fit_quietly
from pp_dts.model.observing import observe
from pp_dts.reference import chains, smc
from pp_dts.reference.anneal import Stage, TemperedSmc
from pp_dts.reference.collapse import collapse
from pp_dts.reference.diagnostics import Diagnostics
from pp_dts.reference.moves import evaluate
from pp_dts.reference.tuning import Kernel, jump_distance
from tests.examples import problem


class StandardNormal(eqx.Module):
    scaled = True

    def potential(self, white):
        return white @ white / 2

    def values(self, white):
        return white

    def idle(self, white):
        return 0.0


def test_nuts_finds_its_u_turn_whatever_step_the_warm_up_ends_on():
    start, one = np.random.default_rng(0).normal(size=5000), np.ones(1, int)
    with jax.enable_x64(True):
        state = chains._start(StandardNormal(), start, jax.random.key(0), 0.8, 0)
        for step in np.arange(0.095, 0.25, 0.001):
            tuning = state.adapt_state._replace(step_size=np.float64(step))
            state = state._replace(adapt_state=tuning)
            state = chains._advance(StandardNormal(), state, 0.8, one, 0)[0]
            assert state.num_steps <= 63, step


def test_walls_in_one_direction_do_not_slow_the_others():
    model = dts.Model(dts.DiffusionPrior([np.eye(2)], [0.0, 1.0]), dts.Bernoulli(), 1)
    data = observe(model, dts.History([[1e4, 0]] * 2, [0, 0], [0, 1]))
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        walled = collapse(model, data, (np.zeros(2), np.zeros(2)))[0]  # stand-ins that say nothing
        noise = np.stack([rng.logistic(size=500) / 1e4, np.full(500, 3.0)], axis=1)[None]
        state, kernel = evaluate(walled, noise, np.zeros((walled.own_size, 500))), Kernel(rng)
        for _ in range(16):
            state = kernel(walled, state, np.ones(4))
    assert (state.centre * [1e4, 1]).std(0) == pytest.approx([np.pi / 3**0.5, 1], rel=0.15)
    assert state.centre[:, 1].mean() == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(
    ("attempts", "sizes", "converged"),
    [
        (None, [500], True),
        (None, [10, 390, 500], True),
        (None, [10, 390, 390], False),
        (None, [390, 100], False),
        (2, [10, 390], False),
        (4, [390, 100, 390, 500], True),
    ],
)
def test_a_near_miss_earns_a_third_attempt(attempts, sizes, converged, monkeypatch):
    left = iter(sizes)
    monkeypatch.setattr(smc, "agreement", lambda _: Diagnostics(1.0, next(left), 1000, 0))
    monkeypatch.setattr(smc, "MAX_EVIDENCE_SE", np.inf)
    settings = dts.Smc(particles=512, runs=2, effort=0.1, attempts=attempts)
    assert fit_quietly(*problem("LL"), settings, 0).converged == converged
    assert not list(left)


def test_a_joined_path_keeps_the_posterior_and_travels_along_a_ridge():
    def ridge(psi):
        return jnp.array([psi[0], 100 * (psi[1] - jnp.abs(psi[0]))])

    model = dts.Model(dts.DiffusionPrior([ridge], [0.0, 1.0], 2), dts.Gaussian(), 1)
    data, rng, count = (
        observe(model, dts.History([[0, 1]], [0], [0])),
        np.random.default_rng(0),
        2000,
    )
    # On the ridge both coordinates are as far from zero, so the first has a variance of a half.
    along = rng.normal(0, 0.5**0.5, count)
    noise = np.stack([along, np.abs(along) + rng.normal(size=count) / 100], axis=1)[None]
    with jax.enable_x64(True):
        stage = Stage(collapse(model, data, (np.ones(1), np.zeros(1)))[0], np.arange(0))
        sampler = TemperedSmc((stage, np.ones(4)), noise, np.zeros((0, count)), rng, lambda _: None)
        sampler.move(8)
        sampler.move(8, "long")
        start = sampler.state
        sampler.move(4, "fixed")
        apart = jump_distance(start, sampler.state)
        assert sampler.kernel.at_most_leaps and sampler.travel(4) > apart
    sds = sampler.state.centre.std(0)
    assert sds == pytest.approx([0.5**0.5, 1], rel=4 / np.sqrt(2 * count))
