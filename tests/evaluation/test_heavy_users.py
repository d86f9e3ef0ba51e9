"""Logs in which a few users have much of the reward, or many of the rows."""

import numpy as np
import pandas as pd
import pytest

import pp_dts as dts
from pp_dts.evaluation.intervals import Estimate, Z
from tests.cases.trials import by_user, heavy_clickers, heavy_spenders, new_agent, read

pytestmark = pytest.mark.filterwarnings("ignore::pp_dts.AccuracyWarning")
USER = np.repeat(np.arange(200), 40)
ROUND = np.tile(np.arange(40), 200)


def judged(frame, policy=(0, 1)):
    """With no model of the rewards, which takes most of the time."""
    shape = len(frame), len(policy)
    guesses = np.full(shape, frame.r.mean())
    return dts.evaluate(np.broadcast_to(policy, shape), read(frame), predictions=guesses)


def log_of(second, clicked, split=0.5):
    propensities = np.where(second, split, 1 - split)
    return pd.DataFrame({"a": 1 * second, "r": 1.0 * clicked, "p": propensities, "unit": USER})


@pytest.mark.parametrize("sign", [-1, 1])
def test_skewness_widens_one_end_and_leaves_the_other(sign):
    terms = sign * np.append(np.full(4, 0.49), np.full(196, -0.01))
    estimate = Estimate(0.0, terms, np.inf)
    near, far = np.abs(estimate.margins[::sign]) / estimate.error
    assert near == pytest.approx(Z)
    assert far > 1.3 * Z


@pytest.mark.parametrize("weighted", [False, True], ids=["units", "weights"])
@pytest.mark.parametrize(("split", "heavy"), [(0.5, 4), (0.2, 8), (0.1, 16)])
def test_heavy_users_who_share_an_arm_by_chance_give_no_verdict(split, heavy, weighted):
    assert (1 - split) ** heavy > 0.05
    frame = log_of(200 * (1 - split) <= USER, np.where(heavy > USER, ROUND < 36, ROUND < 1), split)
    if weighted:  # a row for each user, and more light users, so that the rows are enough
        light = frame[heavy <= USER].groupby("unit").mean()
        frame = pd.concat([frame.groupby("unit").mean(), *[light] * 5], ignore_index=True)
        frame = frame.astype({"a": int}).assign(weight=40)
    result = judged(frame)
    assert result.verdict == "cannot tell"
    assert (result.gain.high > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("split", [0.5, 0.2])
@pytest.mark.parametrize("make", [heavy_clickers, heavy_spenders])
def test_equal_arms_seldom_get_a_verdict(make, split):
    logs = 300
    trials = (make(np.random.default_rng(seed), split) for seed in range(logs))
    verdicts = [judged(trial.frame).verdict for trial in trials]
    assert np.mean(np.array(verdicts) != "cannot tell") < 0.05 + 2 * np.sqrt(0.05 * 0.95 / logs)


@pytest.mark.parametrize("split", [0.5, 0.2])
def test_a_clear_gain_is_found_among_heavy_users(split):
    trial = heavy_clickers(np.random.default_rng(0), split, lift=0.1)
    assert judged(trial.frame).verdict == "better"


def test_heavy_users_cost_little_if_each_of_their_rounds_is_drawn_anew():
    rng = np.random.default_rng(0)
    second = rng.random(len(USER)) < 0.2
    clicked = rng.random(len(USER)) < np.where(USER < 4, 0.9, 0.03)
    gain = judged(log_of(second, clicked, 0.2)).gain.loc["dr"]
    assert gain.high - gain.low < 6 * gain.value_se


def test_with_no_click_the_interval_is_the_exact_one_for_the_units():
    table = judged(log_of(USER % 2, 0 * USER)).table
    exact = 1 - 0.025 ** (1 / np.array([200, 100, 100, 100]))
    assert table.high.tolist() == pytest.approx(exact, rel=0.02)


def test_many_clicks_from_few_users_are_rare_clicks():
    result = judged(log_of(USER % 2, USER < 12))
    assert "rests on about 6.0 of its units" in result.doubts[0]


def test_copies_of_a_row_add_nothing_to_the_effective_sample_size():
    frame = log_of(USER % 2, USER % 3 == 0)
    assert judged(frame).ess == pytest.approx(100)
    assert judged(frame.drop(columns="unit")).ess == pytest.approx(4000)


def test_replay_counts_the_units_that_it_keeps():
    trial = by_user(np.random.default_rng(0), np.full(8, 100))
    result = dts.evaluate(new_agent(2), read(trial.frame), replay=True)
    assert "for replay, its 8 units are worth" in " ".join(result.doubts)


def test_an_uneven_draw_of_few_units_is_no_sign_of_wrong_propensities():
    user = np.repeat(np.arange(10), 200)
    frame = pd.DataFrame({"a": 1 * (user == 0), "r": user % 2, "p": 0.5, "unit": user})
    assert "should average 1" not in " ".join(judged(frame).doubts)
