"""Columns as a service sends them: too many categories, ids, twins and embeddings."""

import copy
import uuid
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.tables import schema as schemas

RNG = np.random.default_rng(0)
TIMES = pd.date_range("2024-01-01", periods=60, freq="min").astype(str).tolist()
IDS = [f"u{i}" for i in range(60)]
VECTORS = RNG.normal(size=(60, 3))
VISITS = pd.DataFrame({"city": ["a", "b"] * 30, "query": list(VECTORS), "age": np.arange(60.0)})
SPREAD = pd.DataFrame(VECTORS).rename(columns="query[{}]".format)
FILMS = pd.DataFrame({"film": ["It", "Up", "Us"], "plot": [[1.0, 0.0], [0.0, 1.0], [1.0, 2.0]]})


def start(contexts, actions=2, **options):
    return dts.Agent.start(actions, dts.Gaussian(), contexts, **options)


def heard(call):
    with warnings.catch_warnings(record=True, action="always") as said:
        call()
    return [str(each.message) for each in said]


@pytest.fixture
def four_levels(monkeypatch):
    monkeypatch.setattr(schemas, "MOST_LEVELS", 4)


def test_the_501st_category_is_pooled_and_its_batch_is_kept():
    agent = start({"city": [f"c{i}" for i in range(499)]}, varying=["intercept"])
    batch = pd.DataFrame({"city": ["c1", "last", "late"]})
    with pytest.warns(dts.AccuracyWarning, match="'city' has no room"):
        agent.update(batch, agent.select_many(batch), [0.0, 1.0, 2.0])
    assert (agent.rounds, agent.model.features[-1]) == (3, "city[last]")
    assert_allclose(agent.model.prior.schema.encode({"city": "late"}), [[1] + [1 / 500] * 499])


@pytest.mark.parametrize("form", ["frame", "log"])
def test_pooled_rows_count_as_the_average_level_and_are_warned_of_once(four_levels, form, tmp_path):
    agent = start({"city": ["a", "b"]})
    frame = pd.DataFrame({"city": list("acdefb"), "arm": [0, 1] * 3, "y": RNG.normal(size=6)})
    log = dts.read_log(frame, action="arm", reward="y", context=["city"], categorical=["city"])
    arguments = [log] if form == "log" else [frame, frame.arm, frame.y]
    (note,) = heard(lambda: [agent.update(*arguments) for _ in range(2)])
    assert "'city' has no room" in note
    assert agent.model.features == ("intercept", "city[b]", "city[c]", "city[d]")

    rows = np.vstack([np.eye(4)[[0, 2, 3]], np.full((2, 4), 1 / 4), np.eye(4)[1]])
    rows[:, 0] = 1
    contexts = pd.DataFrame(rows, columns=agent.model.features)
    twice = dts.History(contexts, frame.arm, frame.y, 2)
    agent.save(tmp_path / "agent")
    for each in agent, dts.Agent.load(tmp_path / "agent"):
        assert_allclose(each.posterior.mean(), dts.fit(agent.model, twice).mean(), atol=1e-8)


def test_a_pooled_row_is_decoded_as_pooled_and_makes_no_level():
    agent = start({"city": list("abc")})
    schema = agent.model.prior.schema
    rows = schema.encode({"city": ["c", "new", "a"]})
    assert_allclose(schema.encode(schema.decode(rows)), [[1, 0, 1], [1, 1 / 3, 1 / 3], [1, 0, 0]])
    agent.update(dts.History(pd.DataFrame(rows, columns=schema.features), [0, 1, 0], [1, 2, 3]))
    assert (agent.rounds, agent.model.features) == (3, schema.features)


def test_a_level_that_would_make_too_many_products_is_pooled(monkeypatch, tmp_path):
    monkeypatch.setattr(schemas, "MOST_PRODUCTS", 5)
    items = pd.DataFrame({"item": list("pqr"), "kind": ["toy", "book", "toy"]})
    agent = start({"city": ["a", "b"]}, items, interactions="all")
    with pytest.warns(dts.AccuracyWarning, match="'kind' has no room"):
        agent.update({"city": "c"}, "p", 1.0)
        agent.add_actions(pd.DataFrame({"item": ["s", "t"], "kind": ["tool", "food"]}))
    with pytest.warns(dts.AccuracyWarning, match="'city' has no room"):
        agent.update({"city": "d"}, "t", 2.0)
    agent.save(tmp_path / "agent")
    loaded = dts.Agent.load(tmp_path / "agent")
    assert loaded.model.features[1:5] == ("city[b]", "city[c]", "kind[toy]", "kind[tool]")
    assert_allclose(loaded.model.prior.schema.item_rows(["s", "t"]), [[0, 1], [1 / 3, 1 / 3]])
    assert loaded.rounds == 2
    assert_allclose(loaded.predict({"city": "d"}), agent.predict({"city": "d"}))


def test_new_items_may_bring_more_categories_than_a_column_can_have(four_levels):
    agent = start(None, pd.DataFrame({"item": ["p", "q"], "kind": ["toy", "book"]}))
    new = [f"n{i}" for i in range(600)]
    with pytest.warns(dts.AccuracyWarning, match="'kind' has no room"):
        agent.add_actions(pd.DataFrame({"item": new, "kind": new}))
    assert (len(agent.model.actions), agent.model.features[-1]) == (602, "kind[n1]")


def test_a_warning_that_is_an_error_loses_no_row(four_levels):
    agent = start({"city": list("abcd")})
    with pytest.raises(dts.AccuracyWarning):
        agent.update({"city": "e"}, 0, 1.0)
    assert agent.rounds == 1


@pytest.mark.parametrize("city", ["", "  ", "x", 7, 1.5, True])
def test_update_takes_any_category_that_select_served(city):
    agent = start({"city": ["a", "b"], "city[x]": [0, 1]})
    context = {"city": city, "city[x]": 1}
    agent.update(context, agent.select(context), 1.0)
    assert agent.rounds == 1
    assert len(set(agent.model.features)) == len(agent.model.features)


@pytest.mark.parametrize(
    "examples",
    [
        {"x": TIMES},
        {"x": TIMES[:3], "age": [1, 2, 3]},
        {"x": [*TIMES, TIMES[0]]},
        {"x": [str(uuid.uuid5(uuid.NAMESPACE_OID, name)) for name in IDS]},
        {"x": [f"my parcel {name} has not come" for name in IDS]},
        {"x": IDS, "age": range(60)},
        {"x": pd.Categorical(range(60)), "age": range(60)},
    ],
)
def test_a_column_that_never_repeats_is_refused(examples):
    with pytest.raises(dts.InputError, match=r"Nearly every row has its own 'x'.*Leave the column"):
        start(pd.DataFrame(examples))


def test_items_that_nearly_all_have_their_own_title_are_refused():
    with pytest.raises(dts.InputError, match="its own 'title'"):
        start(None, pd.DataFrame({"item": range(61), "title": [*IDS, "u0"]}))


def test_small_samples_and_lists_of_levels_are_taken():
    assert len(start({"x": ["DE", "FR", "JP"], "age": [1, 2, 3]}).model.features) == 4
    assert len(start({"x": IDS}).model.features) == 60
    assert len(start({"x": IDS * 2, "age": range(120)}).model.features) == 61
    with pytest.warns(dts.AccuracyWarning, match="its own 'x'"):
        assert len(start({"x": IDS, "age": range(60)}, categorical=["x"]).model.features) == 61


@pytest.mark.parametrize(("levels", "notes"), [(120, 1), (40, 0)])
def test_a_new_level_in_nearly_every_live_row_is_noticed_once(levels, notes):
    agent = start({"x": ["a", "b"]}, varying=["intercept"])
    batches = np.array([f"u{i % levels}" for i in range(120)]).reshape(-1, 20)
    said = heard(lambda: [agent.update({"x": x}, [0] * 20, RNG.normal(size=20)) for x in batches])
    assert ["its own 'x'" in note for note in said] == [True] * notes


def test_a_twin_of_a_known_level_is_warned_of_once():
    agent = start({"country": ["FR", "DE"]}, pd.DataFrame({"kind": ["toy", "book"]}, ["p", "q"]))
    (note,) = heard(lambda: [agent.update({"country": x}, "p", 1.0) for x in ("fr", "fr", "JP")])
    assert "'country', ['FR', 'fr'] are read as different" in note
    (note,) = heard(lambda: agent.add_actions(pd.DataFrame({"kind": ["Toy"]}, ["r"])))
    assert "['toy', 'Toy'] are read as different" in note


def test_an_embedding_is_its_numbers_in_every_form_of_a_context():
    schema = start(VISITS).model.prior.schema
    assert schema.features == ("intercept", "city[b]", *SPREAD, "age")
    spread = pd.concat([VISITS.city, SPREAD, VISITS.age], axis=1)
    reference = start(spread)
    rewards = VECTORS[:, 0] + RNG.normal(size=60)
    reference.update(spread.to_numpy(), np.arange(60) % 2, rewards)
    columns = {"city": VISITS.city.tolist(), "query": VECTORS, "age": VISITS.age}
    for contexts in VISITS, VISITS.to_dict("records"), VISITS.to_numpy(), columns, spread:
        agent = start(columns)
        agent.update(contexts, np.arange(60) % 2, rewards)
        assert_allclose(agent.posterior.mean(), reference.posterior.mean())
    expected = reference.posterior.mean() @ [1, 0, *VECTORS[0], 0]
    row = VISITS.iloc[0]
    listed = dict(row) | {"query": VECTORS[0].tolist()}
    for context in row, dict(row), listed, list(row), VISITS[:1], ["a", *VECTORS[0], 0]:
        assert_allclose(agent.predict(context)["mean"], expected)


def test_one_round_with_an_embedding_will_do_as_the_examples():
    assert start({"age": 42, "e": [0.5, 1]}).model.features[1:] == ("age", "e[0]", "e[1]")
    assert start({"age": [19, 42]}).model.features[1:] == ("age",)
    assert start({"age": 42, "city": ["a", "b"]}).model.features[1:] == ("age", "city[b]")


def test_a_lone_embedding_may_come_bare():
    agent = start({"query": VECTORS})
    forms = {"query": VECTORS}, VECTORS, [[row] for row in VECTORS]
    chosen = [copy.copy(agent).select_many(contexts) for contexts in forms]
    assert chosen[0] == chosen[1] == chosen[2]


def test_an_embedding_is_named_whole_in_a_log_its_items_and_their_interactions(tmp_path):
    chosen = np.arange(60) % 3
    frame = VISITS.assign(film=FILMS.film[chosen].to_numpy(), y=RNG.normal(size=60))
    FILMS.assign(year=1).to_parquet(tmp_path / "films.parquet")
    items = {"items": tmp_path / "films.parquet", "item_features": ["plot"]}
    pairs = [("plot", "Query")]
    log = dts.read_log(
        frame, action="film", reward="y", context=["query"], interactions=pairs, **items
    )
    plots = np.array(FILMS["plot"].tolist())[chosen]
    products = (VECTORS[:, :, None] * plots[:, None]).reshape(60, 6)
    assert_allclose(log.contexts[:, 1:], np.hstack([VECTORS, plots, products]))
    assert log.schema.features_of["query"] == [1, 2, 3]
    assert log.schema.features_of["plot"] == [4, 5]

    started = start(VISITS[["query"]], FILMS, interactions="all")
    started.update(log)
    for agent in started, dts.Agent(dts.empirical_bayes(log).model, history=log):
        agent.save(tmp_path / "agent")
        loaded = dts.Agent.load(tmp_path / "agent")
        loaded.add_actions(pd.DataFrame({"film": ["Saw"], "plot": [np.array([3, 4])]}))
        context = [1, 1, 0, 2, 3, 4, 3, 4, 0, 0, 6, 8]
        expected = loaded.posterior.mean()[3] @ context
        assert loaded.predict({"query": [1, 0, 2]})["mean"]["Saw"] == pytest.approx(expected)
        with pytest.raises(dts.InputError, match=r"row 0.*'plot'.*length 1, not 2"):
            loaded.add_actions(pd.DataFrame({"film": ["Big"], "plot": [[1]]}))
        with pytest.raises(dts.InputError, match=r"'query'.*length 2, not 3"):
            loaded.select({"query": [1, 0]})
        with pytest.raises(dts.InputError, match="'query' is missing"):
            loaded.select({"age": 1})
