import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.learning.denoising import fit_departure


def centres(prior, draws=4000):
    return (
        dts.fit(dts.Model(prior, dts.Gaussian(), 2), None, "paper").sample(draws).centre.values[0]
    )


@pytest.mark.slow
def test_catalogues_give_a_chain_of_centres_and_a_spread_within(tmp_path):
    rng = np.random.default_rng(0)
    true = (
        [100, -5] + rng.choice([-1, 1], (600, 1)) * [30, 0] + rng.normal(size=(600, 2)) * [3, 0.1]
    )
    catalogues = [
        centre + rng.normal(size=(20 + j % 3, 2)) * [2, 0.05] for j, centre in enumerate(true)
    ]
    trained = dts.train_diffusion(catalogues, levels=20, steps=300, width=32)
    drawn = centres(trained.prior)

    assert_allclose(np.sqrt(np.diag(trained.prior.covariances[0])), [2, 0.05], rtol=0.03)
    assert_allclose(drawn.std(0), true.std(0), rtol=0.15)
    assert (np.abs(drawn[:, 0] - 100) < 15).mean() < 0.05  # a Gaussian would put 38% there

    trained.prior.save(tmp_path / "prior")
    assert (centres(dts.DiffusionPrior.load(tmp_path / "prior")) == drawn).all()
    assert (tmp_path / "prior").stat().st_size < 100_000  # the network is kept once
    assert max(len(stack) for stack in trained.prior.links.weights[0][:13]) == 1


@pytest.mark.slow
def test_the_network_learns_what_the_mixture_misses():
    rng = np.random.default_rng(0)
    used, held = rng.choice([-1.0, 1.0], (2, 500, 2)) + 0.1 * rng.normal(size=(2, 500, 2))
    gaussian = dts.Mixture(np.ones(1), np.zeros((1, 2)), np.eye(2)[None])
    noises = np.geomspace(0.1, 10, 10)
    _, losses = fit_departure(gaussian, used, held, noises, 500, 16, 0, lambda *_: None)
    assert losses.held_out.min() < 0.8 * losses.held_out[0]


@pytest.mark.slow
def test_every_method_accepts_a_trained_prior():
    pool = np.random.default_rng(0).normal(size=(200, 2))
    prior = dts.train_diffusion(pool, np.cov(pool.T), levels=3, steps=20, width=8).prior
    assert_allclose(prior.covariances[0], np.cov(pool.T))
    assert prior.groups == "all"
    history = dts.History([[1, 0], [1, 1]], [0, 1], [2, 1])
    table = dts.compare(dts.Model(prior, dts.Gaussian(), 2), history).table
    assert table.verdict[1] == "agrees"
    assert np.isfinite(table.error[0])


@pytest.mark.slow
def test_a_users_noise_predictor_gives_its_own_distribution():
    betas = np.linspace(1e-3, 0.1, 200)
    bars = np.cumprod(1 - betas)

    def perfect(x, step):  # for standardised data N(1, 1)
        bar = jnp.asarray(bars)[step]
        return jnp.sqrt(1 - bar) * (x - jnp.sqrt(bar))

    drawn = centres(
        dts.prior_from_noise_predictor(perfect, betas, 2, 0.0, mean=[10, 0], scale=[2, 3])
    )
    assert_allclose(drawn.mean(0), [12, 3], atol=4 * 3 / 4000**0.5)
    assert_allclose(drawn.std(0), [2, 3], rtol=4 / 8000**0.5)


@pytest.mark.parametrize(
    ("estimates", "message"),
    [
        (np.eye(3), "at least 10 rows"),
        (np.ones((20, 2)), "Column 0 of estimates is constant"),
        (np.random.default_rng(0).normal(size=(20, 30)), "20 estimates cannot show how 30"),
        (np.arange(20.0), "a row for each action"),
        ([np.ones((2, 2)), np.ones((2, 3))], r"estimates\[1\] must have"),
        (np.arange(40.0).reshape(20, 1, 2), "give it as spread="),
        (np.full((20, 2), np.nan), "estimates holds nan"),
    ],
)
def test_bad_estimates_are_refused(estimates, message):
    with pytest.raises(dts.InputError, match=message):
        dts.train_diffusion(estimates)


def test_a_schedule_that_never_nears_noise_is_refused_with_the_remedy():
    with pytest.raises(dts.InputError, match=r"leave 95% of a point.*Give the whole schedule"):
        dts.prior_from_noise_predictor(lambda x, step: x, np.linspace(1e-4, 0.02, 10), 1, 0.01)


def test_the_small_variance_is_exact_for_data_at_one_point_and_the_large_for_normal_data():
    betas = np.array([0.1, 0.3, 0.6, 0.999999])
    noises = 1 - np.cumprod(1 - betas)
    cases = {"small": (noises**-0.5, noises), "large": (noises**0.5, np.ones(4))}
    for variance, (gains, expected) in cases.items():
        prior = dts.prior_from_noise_predictor(
            lambda x, step, gains=gains: jnp.asarray(gains)[step] * x,
            betas,
            1,
            0.0,
            variance=variance,
        )
        psi = dts.fit(dts.Model(prior, dts.Gaussian(), 1), None, "paper").sample(20_000).psi
        assert np.allclose(psi.var(["chain", "draw"]).squeeze(), expected, rtol=4 * 0.01)
