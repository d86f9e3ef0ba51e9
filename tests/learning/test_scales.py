"""`empirical_bayes` learns the shared effects' scales and the actions' dispersions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pp_dts as dts


def standard_errors(model, history):
    return np.sqrt(dts.fit(model, history).covariance()[:, 0, 0])


@pytest.mark.parametrize("family", [dts.Poisson(), dts.Bernoulli()])
def test_bursty_counts_and_rates_get_their_dispersion_and_ordinary_ones_none(family, tmp_path):
    rng, weights = np.random.default_rng(1), 1 if isinstance(family, dts.Poisson) else 1000

    def log(bursts):
        rewards = rng.poisson(20 * bursts, 1000) / weights
        return dts.History(np.ones((1000, 1)), rng.integers(10, size=1000), rewards, weights)

    ordinary = dts.empirical_bayes(log(1), family)
    assert not ordinary.notes and (ordinary.model.dispersions == 1).all()
    bursty = log(rng.gamma(1, 1, 1000))
    learned = dts.empirical_bayes(bursty, family)
    assert learned.converged and "times as much as the family says" in learned.notes[0]
    assert learned.model.dispersions.mean() == pytest.approx(21, rel=0.25)
    learned.prior.save(tmp_path / "prior")
    other = dts.Model(dts.DiffusionPrior.load(tmp_path / "prior"), family, 3)
    assert other.dispersions == pytest.approx(21, rel=0.25)
    with pytest.warns(dts.AccuracyWarning, match="'reml' ignores"):
        assert (dts.empirical_bayes(bursty, family, estimate="reml").model.dispersions == 1).all()


def test_unequal_noise_is_learned_and_equal_noise_is_left_alone():
    rng, actions, sds = np.random.default_rng(0), np.arange(6000) % 3, np.array([1, 3, 9])
    history = dts.History(np.ones((6000, 1)), actions, rng.normal(9 * actions, sds[actions]))
    model = dts.empirical_bayes(history).model
    assert_allclose(standard_errors(model, history), sds / 2000**0.5, rtol=0.07)
    assert (dts.empirical_bayes(history, estimate="reml").model.dispersions == 1).all()
    equal = dts.History(history.contexts, actions, rng.normal(9 * actions))
    assert (dts.empirical_bayes(equal).model.dispersions == 1).all()


def test_an_action_with_no_sale_yet_is_not_taken_to_be_quiet():
    rng, actions = np.random.default_rng(0), np.repeat([0, 1, 2], [3000, 3000, 40])
    rewards = 50 * (rng.random(6040) < 0.02) * (actions < 2)
    model = dts.empirical_bayes(dts.History(np.ones((6040, 1)), actions, rewards)).model
    assert model.dispersions[2] > 0.6 * model.dispersions[0]


def test_a_model_with_dispersions_is_the_plain_one_with_weights():
    rng, prior = np.random.default_rng(0), dts.DiffusionPrior([np.eye(1)], [0.5, 2.0])
    actions, dispersions = np.arange(12) % 3, np.array([0.5, 1, 4])
    history = dts.History(np.ones((12, 1)), actions, rng.normal(size=12))
    weighted = dts.History(history.contexts, actions, history.rewards, 1 / dispersions[actions])
    for groups in "all", "each":
        model = dts.Model(prior, dts.Gaussian(2.0), 3, groups, dispersions)
        found = dts.fit(model, history)
        plain = dts.Model(prior, model.reward, 3, groups)
        assert_allclose(found.mean(), dts.fit(plain, weighted).mean())
        assert_allclose(dts.Agent(model, history=history).posterior.mean(), found.mean())
        same = actions[:, None] == actions
        covariance = np.diag(4 * dispersions[actions]) + 0.5 * same + 2 * (same | (groups == "all"))
        known = stats.multivariate_normal.logpdf(history.rewards, cov=covariance)
        assert found.log_evidence == pytest.approx(known)

    def sampler(model, history, draws, seed):  # which knows nothing of dispersions
        return dts.fit(dts.Model(model.prior, model.reward, 3), history).sample(draws, seed)

    model = dts.Model(prior, dts.Gaussian(0.3), 3, dispersions=dispersions**3)
    assert set(dts.compare(model, history, ["auto", sampler]).table.verdict) == {"agrees"}
    with pytest.raises(dts.InputError, match="one positive number, or 3"):
        dts.Model(prior, dts.Gaussian(), 3, dispersions=[1, 0, 1])


@pytest.mark.parametrize("strong", [0.0, 1.0])
def test_many_weak_item_features_do_no_harm_and_a_strong_one_among_them_is_found(strong):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.normal(size=(600, 60))).add_prefix("e").assign(item=range(600))
    means = strong * items.e0.to_numpy() + rng.normal(size=600)
    rows = pd.DataFrame({"item": np.arange(400) % 100})
    rows["y"] = rng.normal(means[rows.item])
    log = dts.read_log(rows, action="item", reward="y", items=items)
    found = dts.Agent(dts.empirical_bayes(log).model, history=log).predict({})["mean"]
    # Each item's own part has an sd of 1, and least squares would leave an error of 1.7.
    assert np.sqrt(np.mean((found.to_numpy() - means)[100:] ** 2)) < 1.15


def test_an_embeddings_numbers_keep_their_relative_sizes():
    text = np.random.default_rng(0).normal(size=(50, 2)) * [10, 1]
    model = dts.Agent.start(
        pd.DataFrame({"item": range(50), "text": list(text)}), dts.Gaussian()
    ).model
    assert model.prior.covariances[1][1, 1] == pytest.approx(model.prior.covariances[1][2, 2])


def test_a_wild_value_in_a_log_is_named_and_teaches_nothing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": np.arange(500) % 5, "age": rng.uniform(18, 70, 500)})
    frame["y"] = rng.normal(frame.age * frame.arm / 30)

    def learned(frame):
        return dts.empirical_bayes(dts.read_log(frame, action="arm", reward="y", context=["age"]))

    for column, words in ("age", "'age' has a wild value"), ("y", "reward 1e.08 is wild"):
        with pytest.warns(dts.AccuracyWarning, match=words):
            found = learned(pd.concat([frame, frame[:1].assign(**{column: 1e8})]))
        assert_allclose(found.prior.covariances, learned(frame).prior.covariances)


def test_two_kinds_of_row_that_take_turns_are_not_wild():
    rng = np.random.default_rng(0)
    x = rng.random(5000) * np.resize([1, 200], 5000)
    history = dts.History(
        np.column_stack([np.ones(5000), x]), rng.integers(3, size=5000), rng.normal(x)
    )
    assert dts.empirical_bayes(history).prior.learned.weight == 5000


def test_a_late_rate_leaves_the_dispersion_of_counts_as_it_is():
    rng = np.random.default_rng(0)
    rewards, weights = np.append(rng.poisson(rng.gamma(1, 20, 999)), 2.5), [1] * 999 + [2]
    history = dts.History(np.ones((1000, 1)), np.arange(1000) % 2, rewards, weights)
    assert dts.empirical_bayes(history, dts.Poisson()).model.dispersions.min() > 15
