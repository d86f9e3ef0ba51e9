"""Rows that belong together, and actions that were not always on offer."""

import numpy as np
import pandas as pd
import pytest

import pp_dts as dts
from tests.cases.trials import by_user, new_agent, read, trial_of

TRIAL = trial_of("An action is not always eligible", 0)
LOG, AGENT, ELIGIBLE = read(TRIAL.frame), TRIAL.policy, TRIAL.options["eligible"]


def evaluate(policy=AGENT, log=LOG, eligible=ELIGIBLE, **options):
    return dts.evaluate(policy, log, eligible=eligible, **options)


def test_copies_of_a_row_within_its_unit_add_nothing():
    trial = trial_of("A small gain", 0)
    once = trial.frame.assign(unit=trial.frame.index)
    found = [
        dts.evaluate(np.tile([0, 0, 0, 1], (len(frame), 1)), read(frame)).gain
        for frame in (trial.frame, once, pd.concat([once] * 3))
    ]
    pd.testing.assert_frame_equal(found[0], found[1])
    pd.testing.assert_frame_equal(found[0][:2], found[2][:2])
    assert found[2].value_se["dr"] == pytest.approx(found[0].value_se["dr"], rel=0.01)


def test_the_logged_standard_error_is_that_of_the_units_means():
    trial = by_user(np.random.default_rng(0), np.full(40, 100))
    result = dts.evaluate(trial.policy, read(trial.frame))
    assert result.table.value_se["logged"] == pytest.approx(
        trial.frame.groupby("unit").r.mean().sem()
    )
    assert not result.doubts


def test_few_units_give_no_verdict_and_one_is_refused():
    trial = by_user(np.random.default_rng(0), np.full(8, 500), lift=0.9)
    with pytest.warns(dts.AccuracyWarning, match="8 units are worth"):
        assert dts.evaluate(trial.policy, read(trial.frame)).verdict == "cannot tell"
    with pytest.raises(dts.InputError, match="the same unit"):
        dts.evaluate(trial.policy, read(trial.frame.assign(unit=1)))


def test_replay_does_not_keep_the_rows_of_users_who_click():
    rng, user = np.random.default_rng(0), np.repeat(np.arange(60), 40)
    rewards = np.where(np.arange(60) % 2, 3.0, -3.0)[user] + rng.normal(size=2400)
    frame = pd.DataFrame({"a": user // 2 % 2, "r": rewards, "p": 0.5, "unit": user})
    agent = dts.Agent(dts.Model(dts.DiffusionPrior([[[1]]], [1, 1]), dts.Gaussian(), 2))
    row = dts.evaluate(agent, read(frame), replay=True).gain.loc["replay"]
    assert row.low < 0 < row.high


def test_an_agent_or_a_table_chooses_among_the_eligible_actions():
    offered, chosen = ELIGIBLE[:, 3], LOG.actions.astype(int)
    result = evaluate(np.tile([0.1, 0.1, 0.2, 0.6], (len(LOG), 1)))
    chances = np.where(offered[:, None], [0.1, 0.1, 0.2, 0.6], [0.25, 0.25, 0.5, 0])
    assert result.weights == pytest.approx(chances[np.arange(len(LOG)), chosen] / LOG.propensities)

    result = evaluate()
    assert result.weights[offered] == pytest.approx(4.0 * (chosen[offered] == 3), abs=1e-6)
    assert result.weights[~offered] == pytest.approx(1, abs=0.05)
    assert (result.design, result.doubts) == ("uniform", ())


def test_without_eligible_the_rounds_that_lacked_an_action_are_blind():
    with pytest.warns(dts.AccuracyWarning, match="never logged"):
        result = evaluate(eligible=None)
    assert (result.design, result.verdict) == ("unknown", "cannot tell")


def test_replay_chooses_among_the_eligible_actions():
    result = evaluate(log=LOG[:800], eligible=ELIGIBLE[:800], replay=True)
    assert result.replayed == pytest.approx(800 / 4, abs=3 * np.sqrt(800 / 4))


def test_a_frame_of_eligible_actions_is_matched_by_its_labels():
    policy = np.tile([0.1, 0.1, 0.2, 0.6], (len(LOG), 1))
    expected, frame = evaluate(policy).table, pd.DataFrame(ELIGIBLE)
    for result in (
        evaluate(policy, eligible=frame.iloc[::-1, ::-1].rename(columns=str)),
        evaluate(policy, eligible=frame.assign(retired=False).astype(int)),
        evaluate(policy[:, ::-1], eligible=frame, actions=[3, 2, 1, 0]),
    ):
        pd.testing.assert_frame_equal(result.table, expected)


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (r"\(2000, 4\), not the shape \(4,\)", {"eligible": [0, 1, 2, 3]}),
        ("True or False", {"eligible": ELIGIBLE * 2}),
        ("the logged action 0 is not eligible", {"eligible": ELIGIBLE[:, ::-1]}),
        ("no column for the policy's action 0", {"eligible": pd.DataFrame(ELIGIBLE)[[3, 1, 2]]}),
        ("gives all its probability", {"policy": np.tile([0, 0, 0, 1], (2000, 1))}),
        (
            "none of the policy's actions",
            {"policy": pd.DataFrame({3: np.ones(2000)}), "eligible": pd.DataFrame(ELIGIBLE)},
        ),
    ],
)
def test_bad_eligibility_names_its_cause(words, options):
    with pytest.raises(dts.InputError, match=words):
        evaluate(**options)


def test_many_propensities_take_eligible_actions():
    shares = new_agent(4).propensities_many(np.ones((2, 1)), eligible=[1, 3])
    assert shares.to_numpy() == pytest.approx(np.tile([0, 0.5, 0, 0.5], (2, 1)))
