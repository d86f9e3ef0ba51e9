"""`evaluate` on tables of probabilities."""

import numpy as np
import pandas as pd
import pytest

import pp_dts as dts
from tests.cases.trials import KINDS, read, simulated

FRAME, POLICY, *_ = simulated(KINDS["30% clicks"], 0)
GUESSES = np.random.default_rng(0).random(POLICY.shape)
# From obp 0.4.1: InverseProbabilityWeighting, its self-normalised form, and DoublyRobust.
OBP = {"ips": 0.44342936459215243, "snips": 0.44742310271724683, "dr": 0.44828509162590213}


def evaluate(frame=FRAME, policy=POLICY, **options):
    return dts.evaluate(policy, read(frame), **{"predictions": GUESSES} | options)


def test_the_estimates_are_those_of_obp():
    result = evaluate()
    assert result.table.value.to_dict() == pytest.approx({"logged": FRAME.r.mean()} | OBP, 1e-12)
    assert list(result.table) == ["value", "value_se", "low", "high"]
    assert result.ess == pytest.approx(result.weights.sum() ** 2 / (result.weights**2).sum())
    assert result.gain.value["dr"] == pytest.approx(OBP["dr"] - FRAME.r.mean())
    assert "Verdict: better" in repr(result)
    assert [label.get_text() for label in result.plot().axes[0].get_yticklabels()] == [
        *result.table.index
    ]
    assert (
        evaluate(policy=(1 - POLICY) ** 8 / ((1 - POLICY) ** 8).sum(1)[:, None]).verdict == "worse"
    )


@pytest.mark.parametrize(
    "wrong",
    [
        FRAME.p.sample(frac=1, random_state=0).to_numpy(),
        0.2,
        FRAME.p / 2,
        (1.5 * FRAME.p).clip(upper=1),
        1 - FRAME.p,
        POLICY[np.arange(len(FRAME)), FRAME.a],  # which makes every weight 1
    ],
    ids=["shuffled", "constant", "halved", "too large", "complement", "the new policy's"],
)
def test_a_wrong_propensity_column_is_noticed(wrong):
    with pytest.warns(dts.AccuracyWarning):
        result = evaluate(FRAME.assign(p=wrong))
    assert "propensities are wrong" in " ".join(result.doubts)
    assert result.verdict == "cannot tell"


@pytest.mark.parametrize(
    ("frame", "policy", "words"),
    [
        (FRAME.assign(r=1.0 * (FRAME.index % 400 == 0)), POLICY, "rests on about"),
        (FRAME.assign(r=0.0), POLICY, "rests on about 0 of"),
        (FRAME[:60], POLICY[:60], "60 rows are worth"),
        (FRAME, np.eye(6)[[5] * len(FRAME)], "never logged"),
    ],
)
def test_a_log_that_cannot_tell_says_so(frame, policy, words):
    with pytest.warns(dts.AccuracyWarning):
        result = evaluate(frame, policy, predictions=None)
    assert words in " ".join(result.doubts)
    assert result.verdict == "cannot tell"


def test_columns_are_matched_to_the_logs_labels():
    words, back = np.array(["a", "b", "c", "d", "e"]), slice(None, None, -1)
    named, expected = FRAME.assign(a=words[FRAME.a]), evaluate().table
    reversed_guesses = pd.DataFrame(GUESSES, columns=words).iloc[:, back]
    for result in (
        evaluate(named),
        evaluate(FRAME.assign(a=FRAME.a.astype(str))),
        evaluate(FRAME.assign(a=(FRAME.a + 8).astype(str))),
        evaluate(named, POLICY[:, back], actions=words[back], predictions=GUESSES[:, back]),
        evaluate(named, pd.DataFrame(POLICY, columns=words), predictions=reversed_guesses),
    ):
        pd.testing.assert_frame_equal(result.table, expected)


@pytest.mark.parametrize(
    ("words", "call"),
    [
        (
            "with propensities",
            lambda: dts.evaluate(POLICY, dts.read_log(FRAME, action="a", reward="r")),
        ),
        (r"shape \(2000, K\)", lambda: evaluate(policy=POLICY[1:])),
        ("row 0 is not probabilities", lambda: evaluate(policy=2 * POLICY)),
        ("Label the columns", lambda: evaluate(policy=np.full((2000, 2), 0.5))),
        ("none of which is in the log", lambda: evaluate(actions=list("abcde"))),
        ("predictions must have shape", lambda: evaluate(predictions=FRAME.r)),
        ("replay needs an Agent", lambda: evaluate(replay=True)),
    ],
)
def test_bad_input_names_its_cause(words, call):
    with pytest.raises(dts.InputError, match=words):
        call()


def test_frames_with_the_same_index_in_other_orders_are_matched_by_it():
    expected, mixed = evaluate().table, FRAME.sample(frac=1, random_state=0)
    policy, guesses = (pd.DataFrame(each)[::-1] for each in (POLICY, GUESSES))
    for frame in FRAME, mixed:
        pd.testing.assert_frame_equal(evaluate(frame, policy, predictions=guesses).table, expected)
    with pytest.raises(dts.InputError, match="could be meant either way"):
        evaluate(mixed, pd.DataFrame(POLICY))
