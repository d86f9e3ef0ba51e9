import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pp_dts as dts
from pp_dts.inference.evidence import Rows
from pp_dts.learning.marginal import Split, terms
from pp_dts.model.problems import uniform_history
from tests import sleepstudy
from tests.examples import clicks
from validation import HERE
from validation.mixed_models import CASES, gaps


def test_sleepstudy_matches_lme4_in_any_units():
    history, sd = sleepstudy.history(), np.sqrt(np.diag(sleepstudy.COV_RE))
    for units in (np.eye(2), np.array([[1, 2020], [0, 86400.0]])):
        learned = dts.empirical_bayes(
            dts.History(history.contexts @ units, history.actions, history.rewards)
        )
        found = units @ learned.prior.covariances[0] @ units.T
        assert np.abs((found - sleepstudy.COV_RE) / np.outer(sd, sd)).max() < 1e-3
        assert learned.model.reward.sigma == pytest.approx(sleepstudy.SIGMA, rel=1e-4)
        assert learned.converged
        assert not learned.notes


def test_the_marginal_likelihood_and_its_slope_match_a_dense_gaussian():
    rng = np.random.default_rng(0)
    rows, targets, root = (
        rng.normal(size=(3, 2, 2)),
        rng.normal(size=(3, 2)),
        rng.normal(size=(2, 2)),
    )

    def dense(spread):
        x, same = rows.reshape(6, 2), np.kron(np.eye(3), np.ones((2, 2)))
        covariance = np.eye(6) + 4 * x @ x.T + same * (x @ spread @ x.T)
        return -2 * stats.multivariate_normal.logpdf(targets.ravel(), cov=covariance) - 6 * np.log(
            2 * np.pi
        )

    values = np.column_stack([rows.reshape(6, 2), targets.ravel(), np.zeros(6)])
    volume, misfit, *slopes = terms(Split.of(Rows(np.arange(6) // 2, values), 2), root, 2.0)[:4]
    step = 1e-6 * np.array([[1, 2], [2, -3]])
    assert volume + misfit == pytest.approx(dense(root @ root.T))
    assert (sum(slopes) * step).sum() == pytest.approx(
        dense(root @ root.T + step) - volume - misfit, rel=1e-4
    )


def test_a_variance_at_zero_is_said_to_be():
    history = sleepstudy.history()
    alike = dts.History(history.contexts, history.actions, np.tile(history.rewards[:10], 18))
    learned = dts.empirical_bayes(alike)
    assert learned.on_boundary
    assert learned.converged
    assert "zero in 2 of 2 directions" in learned.notes[0]
    assert not learned.prior.covariances[0].any()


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


@pytest.mark.parametrize("name", ["Orthodont", "Exam", "Contraception with slopes", "epil"])
def test_shared_and_varying_effects_match_lme4(name):
    case, theirs = CASES[name], json.loads((HERE / "mixed_models.json").read_text())[name]
    found = gaps(case.learn(case.log(name)), theirs)
    assert found["effect"] < (1e-3 if case.family == "gaussian" else 0.1)
    assert case.family != "gaussian" or max(found.values()) < 1e-3


def test_a_log_with_too_few_clicks_for_its_features_says_so():
    history = clicks(0, 100)[0]
    assert "thin for 3 varying" in " ".join(dts.empirical_bayes(history, dts.Bernoulli()).notes)
    assert "thin" not in " ".join(dts.empirical_bayes(history, dts.Bernoulli(), varying=[0]).notes)
