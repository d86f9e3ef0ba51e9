"""A policy that takes an action which its log never shows."""

import numpy as np
import pandas as pd
import pytest

import pp_dts as dts
from pp_dts.jobs import evaluate as job
from tests.cases.trials import gaussian, new_agent, played, read, thompson

pytestmark = pytest.mark.filterwarnings("ignore::pp_dts.AccuracyWarning")
N = 4000
FIRST = np.random.default_rng(1).uniform(0.3, 0.7, N)
POLICY = np.tile([0.97, 0, 0.03], (N, 1))


def logged_by(first, third=0.0):
    """The first action earns 1 and the second 0. The third has a chance, but is never drawn."""
    first = np.broadcast_to(first, N)
    logging = np.column_stack([first, 1 - first])
    frame = played(np.random.default_rng(0), N, [1, 0], 0.5, logging).frame
    return frame.assign(p=frame.p * (1 - third))


def adaptive():
    frame = thompson(np.random.default_rng(0), gaussian, 0.0, 1.0, N).frame
    return frame.assign(r=frame.r + 3 * (frame.a == 0))


def epsilon_greedy():
    """Each action is the greedy one in turn, but for the third, which exploring has missed."""
    frame = logged_by(np.where(FIRST > 0.5, 1.0, 0.0))
    frame["p"] = 1 - 2e-4
    frame.loc[frame.a.eq(1).idxmax(), "p"] = 1e-4
    return frame


def in_empty_rows(frame, propensity):
    """The third action is in the file, in a row that stands for no round."""
    frame = frame.assign(weight=1.0)
    frame.loc[0, ["a", "p", "weight"]] = 2, propensity, 0
    return frame


def judged(frame, policy=POLICY, **options):
    return dts.evaluate(policy, read(frame), predictions=np.zeros((len(frame), 3)), **options)


def doubted(result):
    return result.verdict == "cannot tell" and "never shows" in " ".join(result.doubts)


@pytest.mark.parametrize(
    ("design", "frame"),
    [
        ("unknown", logged_by(FIRST)),
        ("unknown", adaptive()),
        ("unknown", logged_by(FIRST).assign(weight=1 + np.arange(N) % 3)),
        ("unknown", logged_by(FIRST).assign(unit=np.arange(N) // 4)),
        ("unknown", in_empty_rows(logged_by(FIRST), 0.1)),
        ("fixed", in_empty_rows(logged_by(0.5, 0.01), 0.01)),
        ("epsilon-greedy", epsilon_greedy()),
    ],
    ids=["varying", "adaptive", "weights", "units", "no round", "no round, fixed", "unexplored"],
)
def test_under_any_design_it_needs_a_range_and_may_earn_anything_in_that(design, frame):
    result = judged(frame)
    assert result.design == design
    assert doubted(result)
    assert "In 3.0% of rounds" in result.notes[-1]

    result = judged(frame, reward_range=(-200, 5))
    assert not doubted(result)
    assert result.verdict != "better"


def test_a_narrow_range_brings_the_verdict_back():
    assert judged(logged_by(FIRST), reward_range=(-1, 2)).verdict == "better"


def test_clicks_need_no_range():
    frame = logged_by(FIRST)
    assert judged(frame.assign(r=1.0 * (frame.r > 0.5))).verdict == "better"


def test_it_counts_only_where_it_is_eligible():
    eligible = np.ones((N, 3), bool)
    eligible[:, 2] = False
    assert judged(logged_by(FIRST), eligible=eligible).verdict == "better"
    eligible[::2, 2] = True
    assert "in 1.5% of rounds" in judged(logged_by(FIRST), eligible=eligible).doubts[0]


def test_an_agent_that_would_try_it_gets_no_verdict():
    agent = new_agent(3, dts.History(np.ones((2, 1)), [0, 1], [2.0, 0.0], [1000, 1000]))
    assert doubted(judged(logged_by(FIRST), agent))


@pytest.mark.parametrize("first", [0.5, FIRST], ids=["fixed", "varying"])
def test_so_does_one_that_would_only_learn_to_try_it(first):
    taught = dts.History(np.ones((3, 1)), [0, 1, 2], [5.0, 0.0, 2.0], [10, 1000, 1000])
    agent = new_agent(3, taught)
    frame = logged_by(first)[:600]
    assert not doubted(judged(frame, agent))
    assert doubted(judged(frame, agent, replay=True))


def test_a_large_catalogue_that_is_logged_at_random_is_a_fair_sample():
    means = np.arange(1000) % 2
    trial = played(np.random.default_rng(0), 2000, means, means / 500)
    result = dts.evaluate(trial.policy, read(trial.frame), predictions=0 * trial.policy)
    assert trial.frame.a.nunique() < 900
    assert (result.verdict, result.notes) == ("better", ())


def test_the_command_notices_an_action_that_only_the_earlier_rows_show(tmp_path):
    rng = np.random.default_rng(0)
    earlier = played(rng, N, [1, 0, 0.95], 1 / 3).frame
    pd.concat([earlier, logged_by(FIRST)]).to_csv(tmp_path / "log.csv", index=False)
    source = {"source": tmp_path / "log.csv", "action": "a", "reward": "r", "propensity": "p"}
    result = job.run(tmp_path / "out", source, None, {}, 0.5, False, "thompson", 0, lambda *_: None)
    assert doubted(result)
    assert "never shows" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
