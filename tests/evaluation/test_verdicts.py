"""Over many logs, the intervals cover and the verdicts are seldom wrong."""

import numpy as np
import pandas as pd
import pytest

import pp_dts as dts
from tests.cases.trials import read, trial_of

pytestmark = pytest.mark.filterwarnings("ignore::pp_dts.AccuracyWarning")


def error(logs):
    return np.sqrt(0.95 * 0.05 / logs)


def gains(name, logs):
    """The gains by "dr" with no model of the rewards, which takes most of the time."""
    found = []
    for seed in range(logs):
        trial = trial_of(name, seed)
        guesses = np.full(trial.policy.shape, trial.logged)
        found.append(dts.evaluate(trial.policy, read(trial.frame), predictions=guesses).gain)
    return pd.DataFrame([each.loc["dr"] for each in found]), trial.value - trial.logged


@pytest.mark.parametrize(
    "name", ["Equal actions, uniform logging", "Equal actions, assigned to 300 users"]
)
def test_under_uniform_logging_the_intervals_are_no_wider_than_they_need_be(name):
    found, truth = gains(name, 150)
    covers = (found.low <= truth) & (truth <= found.high)
    assert abs(covers.mean() - 0.95) < 2.7 * error(150)
    assert found.value_se.mean() == pytest.approx(found.value.std(), rel=2.7 / np.sqrt(2 * 150))


@pytest.mark.parametrize(
    ("name", "logs"),
    [
        ("A bad action is almost never logged", 30),
        ("The same, in a tenth of the contexts", 30),
        ("Equal actions, assigned to very unequal users", 60),
        pytest.param("Equal actions, Thompson sampling, 10% clicks", 400, marks=pytest.mark.slow),
    ],
)
def test_the_gain_is_covered_where_plain_intervals_fail(name, logs):
    found, truth = gains(name, logs)
    least = 0.95 - 2.7 * error(logs)
    assert ((found.low <= truth) & (truth <= found.high)).mean() > least
    if "users" not in name:  # whose standard errors are clustered too
        assert (np.abs(found.value - truth) < 1.96 * found.value_se).mean() < least


@pytest.mark.slow
def test_replays_standard_error_holds_the_variance_between_runs():
    found = []
    for seed in range(16):
        trial = trial_of("Replay", seed)
        found.append(dts.evaluate(trial.policy, read(trial.frame), seed, **trial.options))
    rows = pd.DataFrame([each.table.loc["replay"] for each in found])
    # Without it, the standard error would be at most that of one run's independent rows.
    independent = np.sqrt((1 + rows.value * (1 - rows.value)) / [each.replayed for each in found])
    assert (rows.value_se**2).mean() > (independent**2).mean()
