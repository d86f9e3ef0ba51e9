"""polars and Arrow frames give what pandas ones do, whatever the order of their columns."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from tests.examples import shop

FRAME, ITEMS = shop()
FRAME = FRAME[:300]
COLUMNS = {"action": "item", "reward": "spend", "context": ["age", "country"], "propensity": "p"}
LOG = dts.read_log(FRAME, **COLUMNS, categorical=["country"], items=ITEMS)
LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


@pytest.fixture(params=LIBRARIES)
def make(request):
    """From a frame or a dict to the library's frame, with its columns in reverse order."""
    return lambda given: LIBRARIES[request.param](
        {name: list(given[name]) for name in reversed(list(given))}
    )


@pytest.fixture(scope="module")
def model():
    return dts.empirical_bayes(LOG, varying=["intercept"]).model


def bare(actions):
    """An agent that has no names for its two features."""
    return dts.Agent(dts.Model(dts.DiffusionPrior([np.eye(2)], [1, 1]), dts.Gaussian(), actions))


def test_a_log_and_its_items_are_read(make):
    log = dts.read_log(make(FRAME), **COLUMNS, categorical=["country"], items=make(ITEMS))
    order = [log.features.index(name) for name in LOG.features]
    assert_allclose(log.contexts[:, order], LOG.contexts)
    assert_allclose([log.rewards, log.propensities], [LOG.rewards, LOG.propensities])
    assert log.actions.tolist() == LOG.actions.tolist()


def test_a_columns_own_type_makes_it_a_category():
    rows = {"arm": [2**60 + 1, 2**60, 5], "y": [True, False, True], "size": ["S", "L", "M"]}
    enum = pl.DataFrame(rows, schema_overrides={"size": pl.Enum(["S", "M", "L", "XL"])})
    sorted_ = pl.DataFrame(rows, schema_overrides={"size": pl.Categorical})
    for frame, levels in (enum, "ML"), (enum.to_arrow(), "ML"), (sorted_, "MS"):
        log = dts.read_log(frame, action="arm", reward="y", context=["size"])
        assert log.features[1:] == tuple(f"size[{level}]" for level in levels)
        assert (log.actions.tolist(), log.rewards.tolist()) == (rows["arm"], [1, 0, 1])


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ({"arm": [1, None]}, "row 1.*empty label"),
        ({"arm": ["a", None]}, "row 1.*empty label"),
        ({"x": [1, None]}, "row 1.*missing number"),
        ({"y": [True, None]}, "row 1.*missing number"),
        ({"x": [datetime.date(2024, 1, 1)] * 2}, "row 0.*not a number"),
        ({"x": [[1.0], [2.0, 3.0]]}, "row 1.*length 2, not 1"),
    ],
)
def test_a_bad_cell_is_located(make, column, words):
    rows = {"arm": ["a", "b"], "x": [1.0, 2.0], "y": [0.0, 1.0]} | column
    with pytest.raises(dts.InputError, match=words):
        dts.read_log(make(rows), action="arm", reward="y", context=["x"])


def test_a_date_or_a_null_is_not_taken_for_a_number(make):
    for column in [datetime.date(2024, 1, 1)] * 2, [1, None]:
        with pytest.raises(dts.InputError, match="contexts"):
            dts.History(make({"x": [1.0, 2.0], "z": column}), [0, 1], [0, 1])


def test_an_agent_chooses_alike_from_raw_rows(make, model):
    ours, theirs = (dts.Agent(model, history=LOG) for _ in range(2))
    assert theirs.select_many(make(FRAME[:50])) == ours.select_many(LOG[:50])
    assert theirs.propensities(make(FRAME[:1])).equals(ours.propensities(LOG.contexts[0]))
    assert_allclose(theirs.propensities_many(make(FRAME[:3])), ours.propensities_many(LOG[:3]))
    labels = make(ITEMS[:2])["item"]
    assert sorted(theirs.top_k(make(FRAME[:1]), 2, eligible=labels)) == ["i0", "i1"]


def test_an_agent_learns_alike_from_frames_and_their_columns(make, model):
    agent, rest, last = dts.Agent(model), make(FRAME[:-1].assign(w=1)), make(FRAME[-1:])
    agent.update(rest, rest["item"], rest["spend"], rest["w"])
    agent.update(last, last["item"][0], FRAME.spend.iloc[-1])
    assert_allclose(agent.posterior.mean(), dts.fit(model, LOG).mean(), atol=1e-7)


def test_items_are_added_and_removed(make, model):
    agent = dts.Agent(model, history=LOG)
    new = make({"item": ["cheap", "dear"], "price": [-9, 9], "kind": ["toy", "toy"]})
    agent.add_actions(new)
    ranked = agent.top_k(make(FRAME[:1]), 14)
    assert (ranked[0], ranked[-1]) == ("cheap", "dear")
    agent.remove_actions(new["item"])
    assert agent.model.actions == model.actions


def test_a_history_is_matched_by_name_and_gives_its_names(make, model):
    features, columns = make(pd.DataFrame(LOG.contexts, columns=LOG.features)), make(FRAME)
    history = dts.History(features, columns["item"], columns["spend"])
    assert_allclose(dts.fit(model, history).mean(), dts.fit(model, LOG).mean())
    learned = dts.empirical_bayes(history, varying=["intercept"])
    assert list(learned.table.index) == list(reversed(LOG.features))


def test_an_agent_takes_its_names_from_the_first_frame(make):
    agent = bare(["x", "y"])
    agent.update(make({"a": [1, 0] * 2, "b": [0, 1] * 2}), list("xxyy"), [1, 0, 0, 1], weight=1e4)
    assert agent.select_many(make({"b": [0, 1], "user": [7, 8], "a": [1, 0]})) == ["x", "y"]
    assert agent.select(make({"b": [1], "a": [0]})) == "y"
    with pytest.raises(dts.InputError, match="'b' is missing"):
        agent.select_many(make({"a": [0], "user": [7]}))


def test_rows_for_each_action_are_matched_by_a_column_of_labels(make):
    agent = bare(["x", "y", "z"])
    agent.update(make({"a": [1] * 3, "b": [0] * 3}), ["x", "y", "z"], [1] * 3, weight=1e4)
    rows = make({"b": [0] * 3, "arm": ["z", "x", "y"], "a": [9, 1, 2]})
    assert agent.top_k(rows, 3) == ["z", "y", "x"]
    assert agent.select_many([rows, rows]) == ["z", "z"]


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_a_frame_with_no_index_is_not_aligned_with_one_that_has(library):
    rewards = pd.Series([10.0, 20.0], index=[1, 0])
    assert dts.History(library({"x": [1, 2]}), [0, 1], rewards).rewards.tolist() == [10, 20]


def test_a_policys_table_is_matched_by_its_header(make):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": rng.integers(3, size=2000), "p": 1 / 3})
    log = dts.read_log(frame.assign(y=frame.arm), action="arm", reward="y", propensity="p")
    policy, guesses = np.tile([0.2, 0.3, 0.5], (2000, 1)), rng.normal(size=(2000, 3))
    expected = dts.evaluate(policy, log, predictions=guesses).table
    named = [make(pd.DataFrame(table, columns=["0", "1", "2"])) for table in (policy, guesses)]
    for each in policy, named[0]:
        assert_allclose(dts.evaluate(each, log, predictions=named[1]).table, expected)


def test_catalogues_and_their_spread_are_matched_by_name(make):
    parts = np.random.default_rng(0).normal(size=(30, 5, 2)) * [1, 10]
    first, *others = (pd.DataFrame(part, columns=["a", "b"]) for part in parts)

    def learned(estimates, spread=None):
        return dts.train_diffusion(estimates, spread, levels=2, steps=1, width=4).prior.covariances[
            0
        ]

    assert_allclose(learned([first, *map(make, others)]), learned(list(parts)))
    spread = make({"a": [0.5, 1.0], "b": [4.0, 0.5]})  # its rows are in its own order: b, a
    assert_allclose(learned([first, *others], spread), [[1, 0.5], [0.5, 4]])


def test_other_shapes_of_frame_are_read_or_refused():
    rows = {"arm": ["a", "b"], "y": [1.0, 0.0]}
    assert len(dts.read_log(pa.record_batch(rows), action="arm", reward="y")) == 2
    with pytest.raises(dts.InputError, match=r"lazy.*collect"):
        dts.read_log(pl.LazyFrame(rows), action="arm", reward="y")
    with pytest.raises(dts.InputError, match="source cannot be read as a dataframe"):
        dts.read_log(pa.table([[1], [2]], names=["y", "y"]), action="arm", reward="y")


def test_an_environments_pool_and_parameters_are_matched_by_name(make, model):
    table = pd.DataFrame(LOG.contexts[:12], columns=LOG.features)
    parameters = make(table.assign(item=list(model.actions))[::-1])
    world = dts.Environment(model, pool=make(table), parameters=parameters)
    assert_allclose([world.pool, world.parameters[0]], [table, table])
