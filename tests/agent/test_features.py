"""Named features, from a log to an agent's decisions and back from its file."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from tests.examples import shop

FRAME, ITEMS = shop()
COLUMNS = {"action": "item", "reward": "spend", "context": ["age", "country"], "items": ITEMS}
LOG = dts.read_log(FRAME, **COLUMNS, categorical=["country"])
ROW = {"age": 0.5, "country": "FR"}


@pytest.fixture(scope="module")
def learned():
    return dts.empirical_bayes(LOG, varying=["intercept"])


@pytest.fixture
def agent(learned):
    return dts.Agent(learned.model, history=LOG)


def test_only_the_named_effects_vary_and_results_carry_the_names(learned):
    names = ["intercept", "age", "country[FR]", "country[UK]", "price", "kind[toy]"]
    assert list(learned.table.index) == list(learned.model.features) == names
    assert np.flatnonzero(learned.prior.covariances[0]).tolist() == [0]
    truth = [0.0, 0.5, 1.0, -1.0, -1.0, 2.0]
    assert (np.abs(learned.table.estimate - truth) < 3.5 * learned.table.estimate_se).all()
    assert all(word in repr(learned) for word in ["Varying effects", "Shared effects", *names])
    assert list(dts.fit(learned.model, LOG).sample(2).feature) == names
    by_column = dts.empirical_bayes(LOG, varying=["country"]).table
    assert list(by_column.index[by_column.varies]) == names[2:4]


def test_a_raw_row_in_any_form_is_the_context_made_by_hand(agent):
    by_hand = np.column_stack([np.tile([1, 0.5, 1, 0], (12, 1)), ITEMS.price, ITEMS.kind == "toy"])
    expected, more = agent.propensities(by_hand), {"unused": "x"} | dict(reversed(ROW.items()))
    frame = pd.DataFrame([more])
    for row in (ROW, more, pd.Series(more), frame, next(frame.itertuples())):
        assert agent.propensities(row).equals(expected)
    assert agent.select(ROW) in agent.top_k(ROW, 12)[:6]


def test_raw_updates_give_the_posterior_of_the_log(learned):
    agent = dts.Agent(learned.model)
    agent.update(FRAME[:-1], FRAME.item[:-1], FRAME.spend[:-1])
    agent.update(FRAME.iloc[-1], FRAME.item.iloc[-1], FRAME.spend.iloc[-1])
    assert_allclose(agent.posterior.mean(), dts.fit(learned.model, LOG).mean(), atol=1e-7)


def test_a_later_log_with_fewer_levels_is_encoded_as_the_model_is(learned):
    rows = (FRAME.country != "DE").to_numpy()
    later = dts.read_log(FRAME[rows], **COLUMNS, categorical=["country"])
    assert len(later.features) == len(LOG.features) - 1
    assert_allclose(dts.fit(learned.model, later).mean(), dts.fit(learned.model, LOG[rows]).mean())


def test_an_agent_takes_in_a_log_that_was_encoded_otherwise(learned):
    reordered = FRAME.astype({"country": pd.CategoricalDtype(["UK", "FR", "DE"])})
    agent = dts.Agent(learned.model, relearn=False)
    agent.update(dts.read_log(reordered, **COLUMNS | {"items": None}), weight=2)
    twice = dts.History(LOG.contexts, LOG.actions, LOG.rewards, weights=2)
    assert_allclose(agent.posterior.mean(), dts.fit(learned.model, twice).mean(), atol=1e-7)
    for arguments in [ROW], [ROW, "i0"], [LOG, LOG.actions], [LOG, LOG.actions, LOG.rewards]:
        with pytest.raises(dts.InputError, match=r"Log alone|update\(log\)"):
            agent.update(*arguments)


def test_a_history_with_the_features_in_another_order_is_matched_by_name(learned):
    frame = pd.DataFrame(LOG.contexts, columns=LOG.features)
    straight, turned = (
        dts.History(each, LOG.actions, LOG.rewards) for each in (frame, frame.iloc[:, ::-1])
    )
    expected = dts.fit(learned.model, LOG).mean()
    assert_allclose(dts.fit(learned.model, turned).mean(), expected)
    assert_allclose(dts.Agent(learned.model, history=turned).posterior.mean(), expected, atol=1e-7)

    unnamed = dts.Model(dts.DiffusionPrior([np.eye(6)], [1.0, 1.0]), dts.Gaussian(), ITEMS.item)
    agents = [dts.Agent(unnamed, history=straight) for _ in range(2)]
    agents[0].update(straight)
    agents[1].update(turned)
    assert_allclose(*(agent.posterior.mean() for agent in agents))


def test_an_unseen_category_gets_the_average_effect(learned):
    agents = [dts.Agent(learned.model) for _ in range(2)]
    with pytest.warns(dts.AccuracyWarning, match="'country' has values.*'JP'"):
        agents[0].update(ROW | {"country": "JP"}, "i0", 1.0)
    agents[1].update([1, 0.5, 1 / 3, 1 / 3, ITEMS.price[0], ITEMS.kind[0] == "toy"], "i0", 1.0)
    assert_allclose(*(agent.posterior.mean() for agent in agents))


DAYS = pd.to_datetime(["2024-01-30", "2024-01-31"])


def read_kinds(source):
    return dts.read_log(source, action="a", reward="r", context=["kind"], categorical=["kind"])


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        (["2.0", "2.5"], [2.0, 2.5]),
        (["2.0", "3.0"], [2, 3]),
        (["FALSE", "TRUE"], [False, True]),
        (["false", "true"], [False, True]),
        (["2024-01-30", "2024-01-31"], DAYS),
        (["2024-01-30 08:00:00", "2024-01-31 08:00:00"], DAYS + pd.Timedelta(hours=8)),
    ],
)
def test_a_category_is_the_same_in_a_file_and_in_a_frame(written, typed, tmp_path):
    frame = pd.DataFrame({"a": "x", "r": [1.0, 2.0], "kind": typed})
    frame.assign(kind=written).to_csv(tmp_path / "log.csv")
    file, typed = read_kinds(tmp_path / "log.csv"), read_kinds(frame)
    assert_allclose(file.schema.encode(frame), file.contexts)
    assert_allclose(file.schema.encode(frame.iloc[1]), file.contexts[1:])
    for one, other in (file, typed), (typed, file):
        assert_allclose(one.schema.encode(other.schema.decode(other.contexts)), one.contexts)


def test_a_number_names_a_padded_level_only_if_no_other_can_be_meant():
    levels = ["01234", "07", "1.1", "7.0"]
    schema = read_kinds(pd.DataFrame({"a": "x", "r": 1.0, "kind": levels})).schema
    assert_allclose(schema.encode({"kind": 1234}), schema.encode({"kind": "01234"}))
    for value in 7, "1.10", "1234":
        with pytest.warns(dts.AccuracyWarning, match="has not seen"):
            schema.encode({"kind": value})


def test_a_new_item_is_judged_by_its_features_also_after_saving(agent, learned, tmp_path):
    agent.add_actions(pd.DataFrame({"item": ["cheap", "dear"], "price": [-9, 9], "kind": "toy"}))
    agent.remove_actions(["i3"])
    agent.save(tmp_path / "agent")
    ranked = dts.Agent.load(tmp_path / "agent").top_k(ROW, 13)
    assert (ranked[0], ranked[-1]) == ("cheap", "dear")
    with pytest.warns(dts.AccuracyWarning, match="no item features"):
        agent.add_actions(["bare"])

    learned.prior.save(tmp_path / "prior")
    model = dts.Model(dts.DiffusionPrior.load(tmp_path / "prior"), learned.model.reward, ITEMS.item)
    assert_allclose(*(dts.Agent(each).propensities(ROW) for each in (model, learned.model)))


@pytest.mark.parametrize(
    ("words", "call"),
    [
        ("'country' is missing", lambda agent: agent.select({"age": 1})),
        ("'age': 'old' is not a finite", lambda agent: agent.select(ROW | {"age": "old"})),
        ("'country': None is missing", lambda agent: agent.select(ROW | {"country": None})),
        ("use select_many", lambda agent: agent.select(FRAME)),
        ("no column 'kind'", lambda agent: agent.add_actions(ITEMS[["item", "price"]])),
        ("fixed for each item", lambda _: dts.empirical_bayes(LOG, varying=["price"])),
        ("varying names 'size'", lambda _: dts.empirical_bayes(LOG, varying=["size"])),
    ],
)
def test_bad_input_names_its_cause(agent, words, call):
    with pytest.raises(dts.InputError, match=words):
        call(agent)


def test_a_number_names_the_one_text_label_that_spells_it():
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [1, 1]), dts.Gaussian(), ["22", "7", "007"])
    agent = dts.Agent(model)
    agent.update([1.0], 22, 3.0)
    assert agent.posterior.mean().argmax() == 0
    with pytest.raises(dts.InputError, match="could mean any of"):
        agent.update([1.0], 7, 3.0)


def test_a_logged_context_gives_each_item_its_own_features_singly_or_in_a_batch(agent):
    row = LOG.contexts[0]
    assert agent.propensities(row).equals(agent.propensities(FRAME.iloc[0]))
    assert (
        np.abs(agent.propensities_many([row], 4000).iloc[0] - agent.propensities(row)).max() < 0.03
    )


def test_a_number_is_not_added_beside_the_text_that_spells_it():
    frame = FRAME.assign(item=FRAME.item.str[1:])
    named = dts.Agent(dts.empirical_bayes(dts.read_log(frame, action="item", reward="spend")).model)
    named.add_actions([12])
    assert named.model.actions[-1] == "12"
    with pytest.raises(dts.InputError, match="'3' is an action already"):
        named.add_actions([3])
    bare = dts.Agent(dts.Model(dts.DiffusionPrior([np.eye(1)], [1, 1]), dts.Gaussian(), ["3"]))
    with pytest.warns(dts.AccuracyWarning, match="3 is now two actions"):
        bare.add_actions([3])


def test_its_own_log_is_noticed_however_that_is_read(agent):
    columns = {"context": ["country", "age"], "categorical": ["country"], "propensity": "p"}
    with pytest.warns(dts.AccuracyWarning):
        result = dts.evaluate(agent, dts.read_log(FRAME, action="item", reward="spend", **columns))
    assert "this very log" in " ".join(result.doubts)


def test_a_category_is_the_same_with_spaces_or_other_accents_and_warns_in_another_case(agent):
    def features(*countries):
        frame = FRAME[: len(countries)].assign(country=countries)
        return dts.read_log(frame, **COLUMNS, categorical=["country"]).features[2:-2]

    assert features("DE", " R\u00c9", "RE\u0301 ") == ("country[R\u00c9]",)
    assert agent.propensities(ROW | {"country": " FR"}).equals(agent.propensities(ROW))
    with pytest.warns(dts.AccuracyWarning, match="'FR', 'fr'. are read as different"):
        assert features("DE", "FR", "fr") == ("country[FR]", "country[fr]")


def plain_agent(actions, dim=2):
    return dts.Agent(dts.Model(dts.DiffusionPrior([np.eye(dim)], [1, 1]), dts.Gaussian(), actions))


def test_a_log_is_matched_by_name_to_the_frame_that_an_agent_learned_from():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    frame = frame.assign(arm=np.arange(400) % 2, p=0.5, c=1.0)
    frame["y"] = np.where(frame.arm, frame.b, frame.a)

    def read(*context):
        options = {"intercept": False, "propensity": "p"}
        return dts.read_log(frame, action="arm", reward="y", context=context, **options)

    agents, logs = [plain_agent(2), plain_agent(2)], [read("a", "b"), read("b", "a")]
    for agent, log in zip(agents, logs, strict=True):
        agent.update(frame[["a", "b"]], frame.arm, frame.y)
        agent.update(log)
    assert_allclose(*(agent.posterior.mean() for agent in agents))
    assert agents[0].select_many(logs[0]) == agents[1].select_many(logs[1])
    with warnings.catch_warnings(action="ignore", category=dts.AccuracyWarning):
        tables = [dts.evaluate(agents[0], log[:60], replay=True).table for log in logs]
    assert_allclose(*(table.value[["ips", "replay"]] for table in tables))
    for log, words in (read("a", "c"), "'b' is missing"), (read("a", "b", "c"), "3"):
        for call in agents[0].update, agents[0].select_many:
            with pytest.raises(dts.InputError, match=words):
                call(log)


def test_the_first_log_names_an_agents_features():
    rows = {"arm": [0, 0, 1, 1], "a": [1, 0, 1, 0], "b": [0, 1, 0, 1], "y": [1, 0, 0, 1]}
    frame, agent = pd.DataFrame(rows), plain_agent(2)
    log = dts.read_log(frame, action="arm", reward="y", context=["a", "b"], intercept=False)
    agent.update(log, weight=1e4)
    turned = frame[["b", "y", "a"]]
    for rows in turned, list(turned.itertuples()), [row for _, row in turned.iterrows()]:
        assert agent.select_many(rows) == [0, 1, 0, 1]


def test_a_context_finds_its_columns_as_a_log_does_and_never_by_position(agent):
    assert agent.propensities({"Age": 0.5, " country": "FR"}).equals(agent.propensities(ROW))
    with pytest.raises(dts.InputError, match="'age' could mean"):
        agent.select({"Age": 0.5, "AGE": 1, "country": "FR"})
    others = pd.DataFrame(LOG.contexts[:5], columns=list("uvwxyz"))
    with pytest.raises(dts.InputError, match="'age' is missing"):
        agent.select_many(others)
    with pytest.raises(dts.InputError, match="'age' is missing"):
        dts.fit(agent.model, dts.History(others, LOG.actions[:5], LOG.rewards[:5]))


@pytest.mark.parametrize(
    ("own", "logged"),
    [(["007", "12"], [7, 12]), ([7, 12], ["007", "12"]), ([" \u00e9", "b"], ["e\u0301 ", " b"])],
)
def test_an_agent_evaluate_and_an_item_table_match_a_logs_labels_alike(own, logged):
    frame = pd.DataFrame({"arm": logged * 200, "y": [1.0, 0.0] * 200, "p": 0.5})
    log, agent = dts.read_log(frame, action="arm", reward="y", propensity="p"), plain_agent(own, 1)
    agent.update(log[:100])
    assert agent.select([1.0]) == own[0]
    with warnings.catch_warnings(action="ignore", category=dts.AccuracyWarning):
        assert dts.evaluate(agent, log[100:]).table.value.ips == pytest.approx(1, abs=0.05)
    items = pd.DataFrame({"arm": own, "price": [3, 4]})
    assert dts.read_log(frame, action="arm", reward="y", items=items).contexts[1, 1] == 4


def test_two_spellings_in_a_log_are_not_merged_into_one_number():
    log = dts.read_log(pd.DataFrame({"arm": ["7", "007"], "y": 1}), action="arm", reward="y")
    with pytest.raises(dts.InputError, match="'7' and '007', which could both mean"):
        plain_agent([7], 1).update(log)


def test_padding_makes_no_new_action(tmp_path):
    (tmp_path / "log.csv").write_text("y, arm\n1, red\n0,red \n1,red\n2,blue\n")
    log = dts.read_log(tmp_path / "log.csv", action="arm", reward="y")
    assert log.actions.tolist() == ["red", "red", "red", "blue"]
    history = dts.History(log.contexts, ["red", " red", "red ", "blue"], log.rewards)
    agent = dts.Agent(dts.empirical_bayes(history).model)
    assert list(agent.model.actions) == ["red", "blue"]
    assert agent.select([1.0], eligible=["blue "]) == "blue"
    for labels, message in ([" red"], "an action already"), (["new", "new "], "2 times"):
        with pytest.raises(dts.InputError, match=message):
            agent.add_actions(labels)


def test_a_category_of_thousands_of_levels_is_refused_by_name():
    frame = FRAME.sample(3000, replace=True, random_state=0).assign(user=np.arange(3000))
    with pytest.raises(dts.InputError, match="'user' has 3,000 categories, and the limit is 500"):
        dts.read_log(frame, action="item", reward="spend", context=["user"], categorical=["user"])
