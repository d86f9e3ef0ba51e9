"""What the propensities show of the logging policy, and the bounds where the log is blind."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pp_dts as dts
from pp_dts.evaluation.intervals import Z_ADAPTIVE
from tests.cases.trials import clicks, gaussian, played, read

pytestmark = pytest.mark.filterwarnings("ignore:The log cannot tell")
N = 3000
FEATURE = np.random.default_rng(1).normal(size=(N, 1))


def judged(means, policy, logging=None, feature=None, decimals=15, noise=clicks, **options):
    trial = played(np.random.default_rng(0), N, means, policy, logging, noise)
    frame = trial.frame.assign(p=trial.frame.p.round(decimals))
    frame = frame if feature is None else frame.assign(u=feature[:, 0] * 1.0)
    guesses = np.broadcast_to(options.pop("guesses", 0.3), trial.policy.shape)
    return dts.evaluate(trial.policy, read(frame), predictions=guesses, **options)


@pytest.mark.parametrize(
    ("design", "logging", "options"),
    [
        ("uniform", [1 / 3] * 3, {}),
        ("uniform", [1 / 3] * 3, {"decimals": 2}),
        ("uniform", [1 / 6] * 6, {"decimals": 2}),
        ("uniform", [1 / 2000] * 2000, {}),  # a fifth of which are never logged
        ("fixed", [0.7, 0.2, 0.1], {}),
        ("fixed", [0.01] * 100 + [0], {}),
        ("fixed", np.where(FEATURE > 0, [0.7, 0.3], [0.4, 0.6]), {"feature": FEATURE > 0}),
        ("epsilon-greedy", np.where(FEATURE > 0, [0.8, 0.1, 0.1], [0.1, 0.1, 0.8]), {}),
        ("unknown", np.where(FEATURE > 0, [0.9, 0.1, 0], [0.1, 0.9, 0]), {}),
        ("unknown", np.where(FEATURE > 0, [0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5]), {}),
        ("unknown", np.where(FEATURE > 2, [0.5, 0.5, 0], [1 / 3] * 3), {"feature": FEATURE}),
        ("unknown", special.softmax(FEATURE * [0, 0.3], axis=1), {"feature": FEATURE}),
    ],
)
@pytest.mark.filterwarnings("ignore:The weights should average 1")
def test_a_design_is_known_only_if_the_propensities_account_for_it(design, logging, options):
    count = np.shape(logging)[-1]
    assert judged(np.full(count, 0.3), 1 / count, logging, **options).design == design


def test_a_choice_that_is_never_logged_earns_anything_in_the_range():
    means, logging = [0.1, 0.5, 0.0], [0.5, 0.5, 0]
    seen = judged(means, [0, 1, 0], logging).table.loc["dr"]
    for limits, options in ((0, 1), {}), ((0.05, 0.6), {"reward_range": (0.05, 0.6)}):
        result = judged(means, [0, 0.9, 0.1], logging, **options)
        expected = 0.9 * seen[["low", "high"]] + 0.1 * np.array(limits)
        assert result.table.loc["dr", ["low", "high"]].tolist() == pytest.approx(list(expected))
        assert (result.verdict, result.doubts) == ("better", ())
        assert "In 10.0% of rounds" in repr(result)
    assert judged(means, [0, 0.5, 0.5], logging, guesses=1.0).verdict == "cannot tell"


@pytest.mark.parametrize(("seen", "unseen"), [([0, 1], -100), ([1, 0], 100)])
def test_a_guessed_range_gives_no_verdict_on_a_choice_that_is_never_logged(seen, unseen):
    means, policy, logging = [*seen, unseen], [0, 0.98, 0.02], [0.5, 0.5, 0]
    result = judged(means, policy, logging, noise=gaussian)
    assert result.verdict == "cannot tell"
    assert "in 2.0% of rounds" in result.doubts[0]
    bounded = judged([*seen, 0], policy, logging, noise=gaussian, reward_range=(-1, 2))
    assert (bounded.verdict, bounded.doubts) == ("better" if seen[1] else "worse", ())


def test_under_an_unknown_design_the_model_cannot_vouch_for_what_is_not_logged():
    blind = FEATURE > 1.8
    logging, policy = np.where(blind, [1, 0], [0.5, 0.5]), np.where(blind, [0, 1], [0.1, 0.9])
    result = judged(np.where(blind, [0.9, 0], [0.3, 0.3]), policy, logging, guesses=[0.3, 1.0])
    assert result.gain.value["dr"] > 0
    assert (result.verdict, result.doubts) == ("cannot tell", ())
    assert "may never make" in result.notes[0]


def test_with_no_click_the_interval_is_the_exact_one():
    table = judged([0.0] * 3, [0, 0, 1], guesses=0.0).table
    assert (table.low == 0).all()
    exact = 1 - 0.025 ** (1 / np.array([N, N / 3, N / 3, N / 3]))
    assert table.high.tolist() == pytest.approx(exact, rel=0.01)


def test_rare_rounds_that_happen_to_be_absent_are_allowed_for():
    rare, logging = FEATURE > 1.6, [0.499, 0.499, 0.002]
    means, policy = np.where(rare, [0.9, 0.9, 0], [0.9, 0.97, 0.9]), np.where(rare, 2, 1)
    result = judged(means, np.eye(3)[policy[:, 0]], logging, guesses=0.97)
    assert (result.design, result.weights.max() < 3) == ("fixed", True)
    assert result.gain.value["dr"] > 2 * result.gain.value_se["dr"]
    assert result.verdict == "cannot tell"


@pytest.mark.parametrize("logging", [[1 / 3] * 3, [1 / 6, 1 / 6, 2 / 3]])
@pytest.mark.parametrize("decimals", [(4, 15), (15, 4), (4, 3), (15, 15)])
@pytest.mark.parametrize("guesses", [0.0, [100, 103, 90]])
def test_the_logging_policy_is_no_better_or_worse_than_itself(logging, decimals, guesses):
    policy, options = np.round(logging, decimals[0]), {"noise": lambda rng, means: means}
    result = judged([100, 101, 105], policy, logging, None, decimals[1], guesses=guesses, **options)
    assert (result.gain.low <= 0).all()
    assert (result.gain.high >= 0).all()


def test_the_adaptive_quantile_is_the_least_of_the_normal_mixture_boundary():
    def boundary(variance):
        return np.sqrt((1 + 1 / variance) * np.log((1 + variance) / 0.05**2))

    least = optimize.minimize_scalar(boundary, bounds=(1, 100)).fun
    assert least == pytest.approx(Z_ADAPTIVE, abs=0.01)


def test_the_order_of_the_rows_changes_nothing():
    logging = special.softmax(FEATURE * [0, 0.5], axis=1)
    trial = played(np.random.default_rng(0), N, [0, 0.3], [0.2, 0.8], logging)
    found = [
        dts.evaluate(trial.policy, read(frame), predictions=np.zeros((N, 2))).gain
        for frame in (trial.frame, trial.frame.sort_values("r"))
    ]
    pd.testing.assert_frame_equal(*found)


@pytest.mark.parametrize(
    ("limits", "words"),
    [((1, 0), "the lower first"), (1, "two numbers"), ((0.5, 1), "mean reward")],
)
def test_a_bad_range_is_refused(limits, words):
    with pytest.raises(dts.InputError, match=words):
        judged([0.3, 0.3], [0, 1], reward_range=limits)
