"""Weighted draws, against problems whose answers are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.model.history import Observations
from pp_dts.model.likelihood import likelihood_of
from pp_dts.montecarlo.draws import Draws, new_families, pool
from pp_dts.montecarlo.effects import Effects, directions_of
from pp_dts.montecarlo.retry import until_precise

EVIDENCE = np.array([[3.0, 0.0, 3.0]])  # the first coordinate is N(1, 1/9)


def prior_draws(count, seed):
    """Of N(0, I) in two dimensions, under `EVIDENCE`."""
    centres = np.random.default_rng(seed).standard_normal((count, 2))
    families = new_families(np.arange(count), seed)
    return Draws(centres[:, None], centres, np.zeros(count), families, EVIDENCE)


@pytest.mark.parametrize("copies", [1, 10])
def test_the_effective_size_is_the_real_precision_and_copies_add_none(copies):
    rng = np.random.default_rng(0)
    runs = [prior_draws(1000, seed) for seed in range(300)]
    runs = [run.resampled(1000 * copies, rng) for run in runs]
    means = np.array([run.weights @ run.centres for run in runs])
    real = (np.array([0.1, 1.0]) / ((means - [0.9, 0.0]) ** 2).mean(0)).min()
    assert np.median([run.ess() for run in runs]) == pytest.approx(real, rel=4 * (2 / 300) ** 0.5)


def test_runs_that_disagree_are_worth_few_draws_however_even_their_weights():
    centres = np.random.default_rng(0).standard_normal((4096, 2))
    runs = np.arange(8).repeat(512)
    agreeing = Draws(
        centres[:, None], centres, np.zeros(4096), runs, EVIDENCE[:0], refined=True, moved=True
    )
    assert agreeing.ess() > 1000
    assert agreeing._replace(centres=centres + 0.5 * (runs[:, None] % 2)).ess() < 300
    assert agreeing._replace(centres=centres * (1 + runs[:, None] % 2)).ess() < 300


def test_pooled_runs_of_any_size_count_by_their_evidence():
    rng = np.random.default_rng(0)
    runs = [prior_draws(5000, 0), prior_draws(5000, 1).resampled(500, rng)]
    pooled = pool(runs)
    means = np.exp([run.log_mean for run in runs])
    assert_allclose(np.exp(pooled.log_mean), means.mean())
    assert_allclose(pooled.weights[:5000].sum(), means[0] / means.sum())
    assert abs(pooled.log_mean + (np.log(10) + 0.9) / 2) < 4 * pooled.log_mean_error < 0.15


def test_picks_keep_relatives_together_and_families_in_no_order():
    draws = prior_draws(1000, 0)
    first, second = (draws.picks(2000, np.random.default_rng(seed)) for seed in (0, 1))
    assert np.count_nonzero(np.diff(first)) == len(np.unique(first)) - 1
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.25


def test_observing_rows_gives_the_conjugate_posterior():
    rng, root = np.random.default_rng(0), np.array([[1.0, 0.0], [0.5, 2.0]])
    draws = prior_draws(200_000, 0)._replace(
        evidence=EVIDENCE[:0], effects=Effects.none(2, 200_000)
    )
    data = Observations(np.ones((2, 2)), np.array([3, 3]), np.array([1.0, 2.0]), np.array([1, 0.5]))
    draws = draws.observing(data, likelihood_of(dts.Gaussian()), root, rng)
    assert (draws.observed, draws.effects.actions.tolist()) == (2, [3])  # one direction for both

    covariance = np.linalg.inv(np.linalg.inv(np.eye(2) + root @ root.T) + 1.5 * np.ones((2, 2)))
    theta, unseen = draws.theta(3, root)
    error = 4 * draws.ess() ** -0.5
    assert_allclose(draws.weights @ theta, covariance @ [2, 2], atol=error)
    assert_allclose(
        np.cov(theta.T, aweights=draws.weights) + unseen @ unseen.T, covariance, atol=2 * error
    )


def test_new_directions_are_orthonormal_to_the_known_whatever_the_rows_scale():
    known = directions_of(np.array([[1e-9, 2e-9, 0.0], [0.0, 0.0, 0.0]]))
    new = directions_of(np.array([[1e9, 2e9, 0.0], [1.0, 2.0, 1e-7]]), known)
    both = np.vstack([known, new])
    assert_allclose(both @ both.T, np.eye(2), atol=1e-12)


def test_the_retry_loop_stops_when_precise_or_out_of_reach():
    def efforts(needed, **limits):
        seen = []
        until_precise(seen.append, lambda _: needed / seen[-1], attempts=9, **limits)
        return seen

    assert efforts(0.5) == efforts(np.nan) == efforts(100, most_effort=50) == [1]
    assert efforts(20) == pytest.approx([1, 7, 30])
