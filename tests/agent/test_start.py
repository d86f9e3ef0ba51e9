"""An agent with no log and no prior, on raw columns."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts

RNG = np.random.default_rng(0)
RAW = pd.DataFrame(
    {
        "age": RNG.integers(18, 70, 400).astype(float),
        "day": RNG.integers(7, size=400).astype(float),
        "country": RNG.choice(["DE", "FR"], 400),
    }
)
FILMS = pd.DataFrame({"film": list("abcdef"), "horror": [1, 0] * 3, "romance": [0, 1] * 3})


def play(agent, contexts, family=dts.Bernoulli, offset=0.0, scale=1.0):
    """The young like action 0, and the old action 1."""
    chosen, noise = [], np.random.default_rng(1).logistic(size=len(RAW))
    for row, age, luck in zip(contexts, RAW.age, noise, strict=False):
        chosen.append(action := agent.select(row))
        reward = [44 - age, age - 44, -5][action] / 5 + luck
        agent.update(
            row, action, reward > 0 if family is dts.Bernoulli else offset + scale * reward
        )
    return np.array(chosen)


@pytest.mark.parametrize("family", [dts.Bernoulli, dts.Gaussian])
@pytest.mark.parametrize("explore", ["optimistic", "thompson"])
@pytest.mark.filterwarnings("ignore:EP is outside")
@pytest.mark.slow
def test_it_learns_and_no_offset_or_unit_of_a_column_changes_a_choice(family, explore):
    chosen = []
    for frame in RAW, RAW.assign(age=RAW.age * 3e7 - 5e9, day=RAW.day + 20240301):
        agent = dts.Agent.start(3, family(), frame[:50], explore=explore, method="fast")
        chosen.append(play(agent, frame[:300].to_dict("records"), family))
    assert (chosen[0] == chosen[1]).all()
    assert (chosen[0] == (RAW.age[:300] > 44))[200:].mean() > 0.75


def test_it_learns_the_offset_and_the_noise_of_its_rewards():
    numbers = RAW[["age", "day"]].to_numpy()
    agent = dts.Agent.start(3, dts.Gaussian(), numbers[:50])
    chosen = play(agent, numbers, dts.Gaussian, offset=1e6, scale=300)
    assert (chosen == (RAW.age > 44))[200:].mean() > 0.85
    # The last estimate is from 256 rewards, of logistic noise.
    assert agent.model.reward.sigma == pytest.approx(300 * np.pi / 3**0.5, rel=0.2)


def test_rewards_that_never_vary_do_not_hold_it_at_its_first_action():
    agent, chosen = dts.Agent.start(["a", "b", "c"], dts.Gaussian()), []
    for _ in range(100):
        chosen.append(agent.select({}))
        agent.update({}, chosen[-1], {"a": 500, "b": 501, "c": 502}[chosen[-1]] * 1.0)
    assert agent.propensities({})["c"] > 0.88  # the rest is the floor's


def test_every_form_of_a_raw_context_is_the_same():
    agent = dts.Agent.start(3, dts.Bernoulli(), RAW)
    others = [copy.copy(agent) for _ in range(2)]
    rows, actions, rewards = RAW[:40], np.arange(40) % 3, np.arange(40) % 2
    agent.update(rows, actions, rewards)
    others[0].update(rows.to_numpy(), actions, rewards)
    frame = rows.assign(arm=actions, y=rewards)
    columns = {"context": ["country", "day", "age"], "categorical": ["country"]}
    others[1].update(dts.read_log(frame, action="arm", reward="y", **columns))
    expected = agent.propensities(RAW.iloc[0])
    for other, row in zip(others, [list(RAW.iloc[0]), RAW[:1]], strict=True):
        assert_allclose(other.propensities(row), expected)
    assert len(agent.select_many(RAW.to_numpy())) == len(RAW)
    with pytest.raises(dts.InputError, match=r"the 3 columns \['age', 'day', 'country'\]"):
        agent.select([1, 30, 2, 0])


def test_a_history_of_raw_numbers_is_taken_in_and_fitted():
    numbers = RAW[["age", "day"]].to_numpy()
    history = dts.History(numbers, np.arange(400) % 2, numbers[:, 0] + RNG.normal(size=400))
    agent = dts.Agent.start(2, dts.Gaussian(), numbers)
    agent.update(history)
    assert_allclose(agent.posterior.mean(), dts.fit(agent.model, history).mean(), atol=1e-8)
    assert_allclose(agent.posterior.mean(), [[0, 1, 0]] * 2, atol=0.5)


@pytest.mark.parametrize("family", [dts.Bernoulli(), dts.Gaussian()])
def test_a_new_category_and_a_new_action_get_effects_of_their_own(family, tmp_path):
    agent = dts.Agent.start(["a", "b"], family, RAW[["country"]])
    assert agent.select({"country": "JP"}) in ("a", "b")

    def teach(country, best, labels):
        actions = np.resize(labels, 300)
        rewards = RNG.random(300) < np.where(actions == best, 0.7, 0.3)
        agent.update(pd.DataFrame({"country": [country] * 300}), actions, rewards)

    teach("DE", "a", ["a", "b"])
    teach("FR", "a", ["a", "b"])
    before = agent.predict({"country": "FR"})
    agent.update({"country": "JP"}, "a", 0, weight=0)
    assert_allclose(agent.predict({"country": "FR"}), before, atol=0.003)
    agent.add_actions(["c"])
    agent.save(tmp_path / "agent")
    agent = dts.Agent.load(tmp_path / "agent")
    teach("JP", "b", ["a", "b", "c"])
    teach("BR", "c", ["a", "b", "c"])
    best = [agent.predict({"country": c})["mean"].idxmax() for c in ("DE", "JP", "BR")]
    assert best == ["a", "b", "c"]
    with pytest.raises(dts.InputError, match="unknown action"):
        agent.update({"country": "US"}, "d", 1)
    assert "country[US]" not in agent.model.features


def test_a_column_that_was_constant_in_the_examples_counts_once_it_varies():
    agent = dts.Agent.start(3, dts.Gaussian(), RAW.assign(age=30.0))
    chosen = play(agent, RAW.to_dict("records"), dts.Gaussian)
    assert (chosen == (RAW.age > 44))[200:].mean() > 0.85


def test_interactions_tell_which_new_film_suits_a_context():
    tastes, films = RNG.random(600), RNG.integers(6, size=600)
    rewards = np.where(FILMS.horror[films], tastes, 1 - tastes) + 0.3 * RNG.normal(size=600)
    frame = pd.DataFrame({"taste": tastes, "film": FILMS.film[films].to_numpy(), "y": rewards})
    pairs = [("taste", "horror"), ("romance", "Taste")]
    started = dts.Agent.start(FILMS, dts.Gaussian(), frame[["taste"]], interactions="all")
    started.update(frame, frame.film, frame.y)
    columns = {"context": ["taste"], "items": FILMS, "interactions": pairs}
    log = dts.read_log(frame, action="film", reward="y", **columns)
    assert log.features[-2:] == ("taste:horror", "taste:romance")
    assert_allclose(log.contexts[:, -2], tastes * FILMS.horror[films])
    for agent in started, dts.Agent(dts.empirical_bayes(log).model, history=log):
        agent.add_actions(FILMS[:2].assign(film=["fright", "kiss"]))
        for taste, film in (1, "fright"), (0, "kiss"):
            assert agent.propensities({"taste": taste}, ["fright", "kiss"])[film] > 0.95


def test_an_item_may_bring_a_new_category_into_an_interaction(tmp_path):
    items = pd.DataFrame({"kind": ["toy", "book"] * 2}, list("abcd"))
    agent = dts.Agent.start(items, dts.Gaussian(), RAW, interactions=[("country", "kind")])
    agent.update(RAW, np.resize(list("abcd"), 400), RNG.normal(size=400) + np.arange(400) % 2)
    before = agent.predict(RAW[:1])
    agent.add_actions(pd.DataFrame({"action": ["e"], "kind": ["tool"]}))
    agent.save(tmp_path / "agent")
    after = dts.Agent.load(tmp_path / "agent").predict(RAW[:1])
    assert "country[FR]:kind[tool]" in agent.model.features
    assert_allclose(after[:4], before)
    assert (after.high - after.low).idxmax() == "e"


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("'user' has 600 categories", {"contexts": {"user": [f"u{i}" for i in range(600)]}}),
        ("'age'.*missing", {"contexts": RAW.assign(age=np.nan)}),
        ("must be a frame or an array", {"contexts": np.ones((2, 2, 2))}),
        ("must be a frame or an array", {"contexts": ["age", "country"]}),
        ("must pair a column", {"interactions": [("age", "day")]}),
        ("categorical names 'town'", {"categorical": ["town"]}),
        ("explore must be one of", {"explore": "greedy"}),
        ("must be a RewardFamily", {"reward": "bernoulli"}),
    ],
)
def test_bad_input_names_its_cause(words, arguments):
    with pytest.raises(dts.InputError, match=words):
        dts.Agent.start(**{"actions": 2, "reward": dts.Bernoulli(), "contexts": RAW} | arguments)


def test_a_column_that_first_varies_late_counts_at_once():
    agent = dts.Agent.start(1, dts.Gaussian(), {"promotion": [0, 0]})
    for promotion, count in (0, 1000), (1, 20):
        agent.update(
            np.full((count, 1), promotion), [0] * count, RNG.normal(2 * promotion, 1, count)
        )
    assert agent.predict([1])["mean"][0] == pytest.approx(2, abs=4 / 20**0.5)


def test_a_column_with_one_level_varies_between_actions_only_if_it_should():
    items = pd.DataFrame({"genre": "horror"}, ["It", "Us"])
    for varying, count in (None, 3), (["intercept"], 1), ([], 0):
        agent = dts.Agent.start(items, dts.Gaussian(), {"country": "DE"}, varying=varying)
        agent.add_actions(pd.DataFrame({"genre": "comedy"}, ["Up"]))
        agent.update({"country": "FR"}, "Up", 1.0)
        assert np.count_nonzero(np.diag(agent.model.prior.covariances[0])) == count


def test_files_as_pandas_saves_them_start_the_same_agent(tmp_path):
    FILMS.to_csv(tmp_path / "films.csv")
    RAW.to_csv(tmp_path / "visitors.csv")
    sources = (FILMS, RAW), (tmp_path / "films.csv", tmp_path / "visitors.csv")
    agents = [dts.Agent.start(items, dts.Gaussian(), examples) for items, examples in sources]
    pd.testing.assert_frame_equal(*(agent.predict(RAW.iloc[0]) for agent in agents))
    assert agents[0].select_many([]) == []
    coded = RAW.assign(country=1, film="a", y=1)
    with pytest.raises(dts.InputError, match="'country' as numbers"):
        agents[0].update(dts.read_log(coded, action="film", reward="y", context=list(RAW)))
