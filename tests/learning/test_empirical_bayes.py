import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import pp_dts as dts
from pp_dts.inference.evidence import Rows
from pp_dts.inference.normal import Normal
from pp_dts.learning.hyperprior import Nested, Scales, WeakPrior
from pp_dts.learning.marginal import Noise, Split, deviance
from pp_dts.model.problems import uniform_history
from tests import sleepstudy
from tests.examples import clicks, shop


def test_sleepstudy_matches_lme4_in_any_units():
    history, sd = sleepstudy.history(), np.sqrt(np.diag(sleepstudy.COV_RE))
    for units in (np.eye(2), np.array([[1, 2020], [0, 86400.0]])):
        learned = dts.empirical_bayes(
            dts.History(history.contexts @ units, history.actions, history.rewards), estimate="reml"
        )
        found = units @ learned.prior.covariances[0] @ units.T
        assert np.abs((found - sleepstudy.COV_RE) / np.outer(sd, sd)).max() < 1e-3
        assert learned.model.reward.sigma == pytest.approx(sleepstudy.SIGMA, rel=1e-4)
        assert learned.converged
        assert not learned.notes


def test_the_marginal_likelihood_and_its_slopes_match_a_dense_gaussian():
    rng, actions = np.random.default_rng(0), np.array([0, 1, 1, 2, 2, 2])
    x, targets, varying = rng.normal(size=(6, 3)), rng.normal(size=6), rng.normal(size=(3, 2))
    centre = Normal(rng.normal(size=3), rng.normal(size=(3, 4)) * [1, 0, 1, 1])

    def dense(numbers):
        own, shared = x @ varying @ numbers[:4].reshape(2, 2), x @ centre.root * numbers[5:]
        covariance = np.exp(2 * numbers[4]) * np.eye(6) + shared @ shared.T
        covariance += (actions[:, None] == actions) * (own @ own.T)
        return -2 * stats.multivariate_normal.logpdf(targets, x @ centre.mean, covariance)

    evidence = Split.of(Rows(actions, np.column_stack([x, targets, 0 * targets])), varying, centre)
    at = np.append(rng.normal(size=5), rng.lognormal(size=4))
    found = deviance(evidence, Scales(at[:4].reshape(2, 2), at[5:]), np.exp(at[4]), Noise(6, 0.0))
    assert found.value + 6 * np.log(2 * np.pi) == pytest.approx(dense(at))
    slopes = [*found.slope.root.ravel(), found.noise_slope, *found.slope.shared]
    assert_allclose(slopes, optimize.approx_fprime(at, dense), atol=1e-4)


@pytest.mark.parametrize("correlated", [False, True])
def test_the_weak_prior_is_the_one_that_is_stated(correlated):
    """An intercept, a number and a category of two levels, which are also the shared effects."""
    rng, terms, blocks = np.random.default_rng(0), np.array([0, 1, 2, 2]), np.array([-1, 0, 0, 0])
    typical = np.array([0.5, 2, 2, 2])
    prior = WeakPrior(typical, Nested.of(terms, blocks), Nested.of(terms - 1, blocks), correlated)
    slope = Scales(rng.normal(size=(4, 4)), rng.normal(size=4))

    def of_log(value, scale):
        return np.sum(stats.halfcauchy.logpdf(value, scale=scale) + np.log(value))

    def stated(numbers):
        root, shared = prior.unpack(numbers)
        sds = np.linalg.norm(root, axis=1)
        assert (sds[2], shared[0], shared[2]) == pytest.approx((sds[3], 1, shared[3]))
        own, common = 2 * np.exp(numbers[0]), np.exp(numbers[4])
        log_density = of_log(sds[0], 0.5) + of_log(own, 2) + of_log(common, 1)
        log_density += 2**0.5 * (of_log(sds[1:3], own) + of_log(shared[1:3], common))
        log_density += 2.5 * np.linalg.slogdet(root @ root.T / np.outer(sds, sds))[1]
        return -2 * log_density + np.vdot(slope.root, root) + slope.shared @ shared

    def ours(numbers):
        root, shared = prior.unpack(numbers)
        return prior.penalty(numbers, slope)[0] + np.vdot(slope.root, root) + slope.shared @ shared

    first, second = rng.normal(size=(2, 7 + 6 * correlated))
    assert ours(second) - ours(first) == pytest.approx(stated(second) - stated(first))
    expected = optimize.approx_fprime(first, stated, 1e-7)
    assert_allclose(prior.penalty(first, slope)[1], expected, atol=1e-4)
    root, shared = prior.unpack(first)
    turned = root @ stats.ortho_group.rvs(4, random_state=0)
    for found, given in zip(
        prior.unpack(prior.pack(Scales(turned, shared))), (root, shared), strict=True
    ):
        assert_allclose(found, given, atol=1e-12)


def test_the_default_is_the_same_in_any_units_and_near_lme4_on_a_rich_log():
    history, found = sleepstudy.history(), []
    for units, (shift, scale) in (np.eye(2), (0, 1)), (np.array([[1, 2e7], [0, 3.0]]), (-900, 1e3)):
        moved = dts.History(
            history.contexts @ units, history.actions, shift + scale * history.rewards
        )
        learned = dts.empirical_bayes(moved)
        root = units @ learned.prior.roots[0] / scale
        found.append([*(root @ root.T).ravel(), learned.model.reward.sigma / scale])
        assert learned.converged and not learned.notes
    assert_allclose(*found, rtol=1e-4, atol=1e-3)
    # Even if each of the 18 actions were known, an sd would have this standard error.
    assert_allclose(np.sqrt(found[0][:4:3]), np.sqrt(np.diag(sleepstudy.COV_RE)), rtol=34**-0.5)


def test_the_order_of_a_categorys_levels_changes_no_prediction():
    frame, tables = shop()[0][:150], []
    for levels in ["DE", "FR", "UK"], ["UK", "DE", "FR"]:
        rows = frame.astype({"country": pd.CategoricalDtype(levels)})
        log = dts.read_log(rows, action="item", reward="spend", context=["age", "country"])
        agent = dts.Agent(dts.empirical_bayes(log).model, history=log)
        tables.append(agent.predict({"age": 1, "country": "DE"}))
    assert_allclose(*tables, atol=1e-3)


def test_as_many_varying_effects_as_rows_are_noted():
    rng = np.random.default_rng(0)
    contexts, rewards = np.tile([[1, 0], [1, 1]], (100, 1)), rng.normal(size=200)
    history = dts.History(contexts, np.repeat(np.arange(100), 2), rewards)
    assert "hardly tell σ" in " ".join(dts.empirical_bayes(history).notes)
    assert not dts.empirical_bayes(history, varying=[0]).notes


def test_a_variance_at_zero_is_said_to_be():
    history = sleepstudy.history()
    alike = dts.History(history.contexts, history.actions, np.tile(history.rewards[:10], 18))
    learned = dts.empirical_bayes(alike, estimate="reml")
    assert learned.on_boundary
    assert learned.converged
    assert "zero in 2 of 2 directions" in learned.notes[0]
    assert not learned.prior.covariances[0].any()
    default = dts.empirical_bayes(alike)
    assert np.linalg.eigvalsh(default.prior.covariances[0]).min() > 0 and not default.on_boundary


@pytest.mark.parametrize("family", [dts.Bernoulli(), dts.Poisson()])
def test_other_families_recover_the_spread(family):
    model = dts.Model(dts.DiffusionPrior([np.eye(2)], [[1.0, 0.25], 0.25]), family, 250)
    learned = dts.empirical_bayes(uniform_history(model, 8000, 0), family)
    assert learned.converged
    # An action's estimate has a variance near 0.5, so the standard errors are near 0.13 and 0.07.
    assert_allclose(learned.prior.covariances[0], model.prior.covariances[0], rtol=0.2, atol=0.2)


def test_logs_that_cannot_show_the_prior():
    history = sleepstudy.history()
    with pytest.raises(dts.InputError, match="no noise to learn"):
        dts.empirical_bayes(dts.History(history.contexts, history.actions, np.ones(180)))
    with pytest.raises(dts.InputError, match="more rows than features"):
        dts.empirical_bayes(dts.History([[1, 2]], [0], [1]))
    constant = dts.empirical_bayes(dts.History(np.ones((180, 2)), history.actions, history.rewards))
    assert "span only 1 of 2" in " ".join(constant.notes)


def test_a_few_actions_with_many_clicks_each_give_their_spread():
    for seed in range(10):
        history, theta = clicks(seed, 2000)
        learned = dts.empirical_bayes(history, dts.Bernoulli())
        assert learned.converged
        # Each intercept is known to about 0.12, and so the sd of six to about 0.055.
        assert abs(learned.prior.covariances[0][0, 0] ** 0.5 - theta[:, 0].std(ddof=1)) < 0.22


def test_a_log_with_too_few_clicks_for_its_features_says_so():
    history = clicks(0, 100)[0]
    assert "thin for 3 varying" in " ".join(dts.empirical_bayes(history, dts.Bernoulli()).notes)
    assert "thin" not in " ".join(dts.empirical_bayes(history, dts.Bernoulli(), varying=[0]).notes)


def test_noise_that_is_tiny_beside_the_signal_is_found():
    rng = np.random.default_rng(0)
    contexts = np.column_stack([np.ones(300), rng.normal(size=300)])
    history = dts.History(contexts, rng.integers(3, size=300), rng.normal(1e6 * contexts[:, 1]))
    assert dts.empirical_bayes(history).model.reward.sigma == pytest.approx(1, rel=4 / 600**0.5)
