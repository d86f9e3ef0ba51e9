import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pp_dts as dts
from pp_dts.learning import pool as pools
from pp_dts.learning.deconvolution import fit_mixtures
from pp_dts.learning.empirical_bayes import learn
from pp_dts.learning.whitening import Whitened
from pp_dts.model.prior import action_root

SMALL = {"levels": 10, "steps": 300, "width": 8, "progress": False}
FAMILIES = {
    "Gaussian": (dts.Gaussian(), lambda rng, score: rng.normal(score)),
    "clicks": (dts.Bernoulli(), lambda rng, score: rng.binomial(1, special.expit(score))),
    "counts": (dts.Poisson(), lambda rng, score: rng.poisson(np.exp(score))),
}


def log_of(theta, rows, family, rng):
    actions = np.repeat(np.arange(len(theta)), rows)
    contexts = rng.uniform(-1, 1, (len(actions), theta.shape[1]))
    rewards = FAMILIES[family][1](rng, np.vecdot(contexts, theta[actions]))
    return dts.History(contexts, actions, rewards)


def pool_of(history, family):
    learned, (data, rows, centre) = learn(history, FAMILIES[family][0], None, None, "posterior")
    white = Whitened.of(centre.mean, action_root(learned.prior))
    return pools.of_log(learned.model, data, rows, white), white, learned.model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_past_action_has_the_likelihood_and_the_posterior_of_quadrature(family):
    rng = np.random.default_rng(0)
    history = log_of(rng.normal(-1, 1.5, (30, 1)), 4, family, rng)
    pool, white, model = pool_of(history, family)
    mixture = dts.Mixture(np.array([0.3, 0.7]), np.array([[-1.0], [0.8]]), np.full((2, 1, 1), 0.1))
    grid, step = np.linspace(-4, 4, 4001, retstep=True)
    density = stats.norm.pdf(grid[:, None], mixture.means[:, 0], 0.1**0.5) @ mixture.weights
    scores = history.contexts * (white.mean + white.basis[0] * grid)
    rewards = history.rewards[:, None]
    dispersions = model.dispersions[history.actions, None]
    logs = {
        "Gaussian": lambda: stats.norm.logpdf(
            rewards, scores, model.reward.sigma * dispersions**0.5
        ),
        "clicks": lambda: stats.bernoulli.logpmf(rewards, special.expit(scores)),
        "counts": lambda: stats.poisson.logpmf(rewards, np.exp(scores)) / dispersions,
    }[family]()
    joint = np.exp(logs.reshape(30, 4, -1).sum(1)) * density * step

    prior = pools.Kernels.of(mixture)
    assert_allclose(pools.log_marginals(pool, prior, 8000, 0), np.log(joint.sum(1)), atol=0.02)
    means = [action.draws(prior, 4000, rng).mean() for action in pool]
    assert_allclose(means, joint @ grid / joint.sum(1), atol=4 / 4000**0.5)


@pytest.mark.parametrize(("family", "rows"), [("Gaussian", 8), ("clicks", 40), ("counts", 8)])
@pytest.mark.slow
def test_the_mixture_does_not_count_noise_as_variation(family, rows):
    rng = np.random.default_rng(0)
    theta = rng.choice([-1.0, 1.0], (500, 1)) + 0.1 * rng.normal(size=(500, 1))
    pool, white, _ = pool_of(log_of(theta, rows, family, rng), family)
    mixture = white.mixture(fit_mixtures(pool[:400], pool[400:], 0, lambda *_: None).best.mixture)
    drawn = mixture.sample(4000)
    assert np.mean(np.abs(drawn) < 0.4) < 0.08  # 0 in truth, and 0.3 under one Gaussian
    assert abs(drawn.var() - 1) < 0.2


@pytest.mark.slow
def test_a_diffusion_of_a_log_does_not_count_noise_as_variation():
    rng = np.random.default_rng(0)
    theta = rng.choice([-1.0, 1.0], (600, 2)) + 0.1 * rng.normal(size=(600, 2))
    trained = dts.train_diffusion(log_of(theta, 8, "Gaussian", rng), **SMALL)
    drawn = dts.draw_problem(dts.Model(trained.prior, dts.Gaussian(), 4000), 0).theta
    assert np.mean(np.abs(drawn) < 0.4) < 0.12
    assert abs(drawn.var() - 1) < 0.2
    assert trained.model.reward.sigma == pytest.approx(1, abs=0.05)
    assert "better than one Gaussian" in repr(trained)


@pytest.mark.slow
def test_the_agent_of_a_logs_diffusion_takes_its_raw_rows_and_keeps_its_dispersion(tmp_path):
    rng = np.random.default_rng(0)
    items = pd.DataFrame({"shop": [f"s{i}" for i in range(300)], "price": rng.normal(50, 10, 300)})
    shops = np.repeat(np.arange(300), 30)
    year = rng.integers(2015, 2026, len(shops))
    country = rng.choice(["DE", "FR"], len(shops))
    kinds = rng.choice([-1, 1], 300)
    score = 1.5 + kinds[shops] + 0.1 * (year - 2020) - 0.03 * (items.price.to_numpy()[shops] - 50)
    sold = 3 * rng.poisson(np.exp(score) / 3)  # in packs of three, and so with that dispersion
    frame = pd.DataFrame({"shop": items.shop.to_numpy()[shops], "year": year, "country": country})
    log = dts.read_log(
        frame.assign(sold=sold),
        action="shop",
        reward="sold",
        context=["year", "country"],
        categorical=["country"],
        items=items,
    )
    trained = dts.train_diffusion(log, reward=dts.Poisson(), varying=["intercept", "year"], **SMALL)
    assert "better than one Gaussian" in repr(trained)

    trained.prior.save(tmp_path / "prior")
    prior = dts.DiffusionPrior.load(tmp_path / "prior")
    model = dts.Model(prior, dts.Poisson(), ["s0", "s1"])
    assert_allclose(model.dispersions, 3, rtol=0.25)
    theta = dts.draw_problem(dts.Model(prior, dts.Poisson(), 300), 0).theta
    scores = theta @ [1, 2020, 0, 50]
    assert np.mean(np.abs(scores - 1.5) < 0.5) < 0.15  # 0.38 under one Gaussian

    row = {"year": 2020, "country": "FR"}
    fallback = dts.Agent(dts.Model(trained.gaussian, dts.Poisson(), ["s0"])).predict(row)
    assert 0.2 < fallback["low"]["s0"] < fallback["high"]["s0"] < 100  # as the log has shown

    agent = dts.Agent(model)
    for sold in 12, 15, 9:
        agent.update(row, "s0", sold)
    assert 8 < agent.predict(row)["mean"]["s0"] < 16
    assert agent.model.prior.levels == 10  # and so it has not been relearned as a Gaussian


def test_a_log_of_few_actions_is_refused_with_the_reason():
    rng = np.random.default_rng(0)
    history = log_of(rng.normal(size=(60, 2)), 5, "Gaussian", rng)
    weights = history.actions < 49
    few = dts.History(history.contexts, history.actions, history.rewards, weights * 1.0)
    with pytest.raises(dts.InputError, match=r"rows of 49 actions.*needs 50.*empirical_bayes"):
        dts.train_diffusion(few)
    with pytest.raises(dts.InputError, match="No effect varies"):
        dts.train_diffusion(history, varying=[])
    with pytest.raises(dts.InputError, match="spread is for estimates"):
        dts.train_diffusion(history, spread=1.0)
    with pytest.raises(dts.InputError, match="read_log makes a Log"):
        dts.train_diffusion(history.contexts, reward=dts.Bernoulli())
