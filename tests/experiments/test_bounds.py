import numpy as np
import pytest
from numpy.linalg import eigvalsh, inv, slogdet

import pp_dts as dts


def model(actions=100, sigma=1.0, variances=(1, 1, 1), links=None):
    links = [np.eye(3), np.diag([1.0, 0, 0])] if links is None else links
    return dts.Model(dts.DiffusionPrior(links, variances), dts.Gaussian(sigma), actions)


def unit_history(rng, rounds, actions):
    contexts = rng.normal(size=(rounds, 3))
    contexts /= np.linalg.norm(contexts, axis=1, keepdims=True)
    return dts.History(contexts, rng.integers(actions, size=rounds), np.zeros(rounds))


@pytest.mark.parametrize(
    ("settings", "latent"),
    [
        ({"version": "published"}, 2 * 3 + 4 * 3),
        ({"version": "published", "sparse": True}, 2 * 3 + 4 * 1),
        ({}, 2 * 3 * np.log2(101) + 4 * 3),
    ],
)
def test_the_bound_by_hand(settings, latent):
    own = 3 * 100 * np.log2(1 + 1000 / 3)
    expected = np.sqrt(2 * 1000 * (own + latent) * np.log(1000)) + 7
    assert dts.regret_bound(model(), 1000, c=7, **settings) == pytest.approx(expected)


def test_only_the_proved_bound_scales_with_the_units_of_reward():
    for version, scales in (("proved", True), ("published", False)):
        one, ten = (
            dts.regret_bound(model(5, s, [s**2] * 3), 1000, c=0, version=version) for s in (1, 10)
        )
        assert (ten == pytest.approx(10 * one)) == scales


@pytest.mark.parametrize(
    "broken",
    [
        {"variances": ([1, 2, 1], 1, 1)},
        {"variances": (0, 1, 1)},
        {"links": [2 * np.eye(3), np.eye(3)]},
    ],
)
def test_a_model_that_breaks_a2_is_refused(broken):
    with pytest.raises(dts.InputError, match=r"\[0\] breaks \(A2\)"):
        dts.regret_bound(model(**broken), 10, c=1)


def test_the_first_levels_information_needs_the_factor_k():
    posterior = dts.fit(model(), unit_history(np.random.default_rng(0), 5000, 100))
    gained = -slogdet(posterior.conditional(1).covariance)[1]
    assert 3 * np.log(2) < gained < 3 * np.log(101)


def test_lemma_c3_holds_on_random_problems():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        links = [w / np.linalg.norm(w, 2) for w in rng.normal(size=(2, 3, 3))]
        sigma, variances = 10 ** rng.uniform(-1, 1), 10 ** rng.uniform(-2, 2, 3)
        problem, history = model(2, sigma, variances, links), unit_history(rng, 12, 2)
        shorter = dts.History(history.contexts[:-1], history.actions[:-1], history.rewards[:-1])
        before, after = dts.fit(problem, shorter), dts.fit(problem, history)

        reach = history.contexts[-1] @ before.action_conditional(history.actions[-1]).gain
        for level, link in enumerate(links, start=1):
            reach = reach @ link
            old, new = (inv(p.conditional(level).covariance) for p in (before, after))
            least = np.outer(reach, reach) / sigma**2 / (1 + variances.max() / sigma**2) ** level
            assert eigvalsh(new - old - least)[0] > -1e-9 * np.abs(new).max()
            reach = reach @ before.conditional(level).gain
