"""A learning agent learns every scale that it assumes, on data that break the model."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.agent import engine, relearning
from tests.cases import worlds


@pytest.fixture
def searches(monkeypatch):
    """The weight of the rewards at each relearning."""
    found, real = [], relearning.relearned
    monkeypatch.setattr(relearning, "relearned", lambda r: found.append(r.tally.weight) or real(r))
    return found


def widths(table):
    return (table.high - table.low).to_numpy() / 2 / 1.645


def test_each_action_keeps_its_own_noise_through_folding_files_and_changes_of_actions(tmp_path):
    rng, sds = np.random.default_rng(0), np.array([1.0, 3.0, 9.0])
    agent = dts.Agent.start(list("abc"), dts.Gaussian())
    for _ in range(24):
        agent.update([{}] * 750, list("abc") * 250, rng.normal([0, 5, 10], sds, (250, 3)).ravel())
        agent.save(tmp_path / "agent")
        agent = dts.Agent.load(tmp_path / "agent")
    before = agent.predict({})
    assert_allclose(widths(before), sds / 6000**0.5, rtol=0.05)
    agent.remove_actions(["a"])
    agent.add_actions(["d"])
    assert_allclose(agent.predict({})[:2], before[1:])
    agent.update([{}] * 18_000, ["d"] * 18_000, rng.normal(0, 2, 18_000))
    assert_allclose(
        widths(agent.predict({})), [3 / 6000**0.5, 9 / 6000**0.5, 2 / 18_000**0.5], 0.05
    )


@pytest.mark.parametrize("keep", [None, 400])
def test_bursty_rates_count_for_less_whether_they_come_alone_or_in_a_batch(keep, tmp_path):
    rng = np.random.default_rng(0)
    rates, actions = rng.binomial(200, rng.beta(1, 9, 600)) / 200, np.arange(600) % 2
    agent = dts.Agent.start(2, dts.Bernoulli(), keep=keep)
    for action, rate in zip(actions[:40], rates, strict=False):
        agent.update({}, action, rate, 200)
    agent.save(tmp_path / "agent")
    for each in agent, dts.Agent.load(tmp_path / "agent"):
        each.update([{}] * 560, actions[40:], rates[40:], 200)
        assert each.rounds == 600
        assert each.model.dispersions == pytest.approx(210 / 11, rel=0.2)  # the beta-binomial's
        table = each.predict({})
        assert_allclose(table["mean"], rates.mean(), atol=0.01)
    log = dts.History(np.ones((600, 1)), actions, rates, 200)
    assert_allclose(agent.posterior.mean(), dts.fit(agent.model, log).mean(), atol=0.003)


def test_the_halves_of_rates_in_a_file_of_format_3_are_not_taken_for_rates():
    """It has had 100 rates of 200 impressions, at a click rate of 0.1."""
    agent = dts.Agent.load(Path(__file__).parents[1] / "formats" / "rates-3.safetensors")
    agent.update(
        [{}] * 100, [0, 1] * 50, np.random.default_rng(0).binomial(200, 0.1, 100) / 200, 200
    )
    assert agent.model.prior.learned.weight == pytest.approx(40_000)
    assert agent.model.dispersions.max() < 1.5


@pytest.mark.slow
def test_forgetting_leaves_the_dispersion_of_rates_as_it_is(tmp_path):
    rng, agent = np.random.default_rng(0), dts.Agent.start(4, dts.Bernoulli())
    for _ in range(20):
        rates = rng.binomial(200, rng.beta(1, 9, 40)) / 200
        agent.update([{}] * 40, np.arange(40) % 4, rates, 200)
        agent.forget(0.8)
        agent.save(tmp_path / "agent")
        agent = dts.Agent.load(tmp_path / "agent")
    assert agent.model.dispersions.mean() == pytest.approx(210 / 11, rel=0.3)


def test_single_clicks_have_no_dispersion_whatever_the_prior_was_learned_from():
    rng = np.random.default_rng(0)
    log = dts.History(np.ones((40, 1)), [0, 1] * 20, rng.binomial(20, rng.beta(1, 2, 40)) / 20, 20)
    agent = dts.Agent(dts.empirical_bayes(log, dts.Bernoulli()).model)
    assert agent.model.dispersions.min() > 3
    agent.update(np.ones((1600, 1)), [0, 1] * 800, rng.random(1600) < 0.3)
    assert (agent.model.dispersions == 1).all()


@pytest.mark.filterwarnings("ignore::pp_dts.AccuracyWarning")  # of sites that were frozen early
def test_counts_that_are_not_kept_still_show_their_dispersion():
    rng, agent = np.random.default_rng(0), dts.Agent.start(2, dts.Poisson(), keep=0)
    for _ in range(130):
        agent.update([{}] * 8, [0, 1] * 4, rng.poisson(rng.gamma(1, 15, 8)))
    assert agent.model.dispersions.mean() == pytest.approx(16, rel=0.3)


def test_a_noisy_action_makes_no_other_noisy_even_once_it_is_removed():
    rng, agent = np.random.default_rng(0), dts.Agent.start(4, dts.Gaussian())
    agent.update([{}] * 8000, np.arange(8000) % 4, rng.normal(0, [1, 1, 1, 100], (2000, 4)).ravel())
    for _ in range(2):
        sds = agent.model.reward.sigma * agent.model.dispersions[:3] ** 0.5
        assert_allclose(sds, 1, atol=0.06)
        agent.remove_actions(agent.model.actions[3:])
        agent.update([{}] * 9000, np.arange(9000) % 3, rng.normal(size=9000))


def test_a_single_pass_goes_on_after_a_removal():
    rng = np.random.default_rng(0)
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [1.0, 1.0]), dts.Bernoulli(), 3)
    agent = dts.Agent(model, dts.Method(single_pass=True))
    for turn in range(21):
        agent.update([1.0], turn % 3, rng.random() < 0.5)
    before = agent.posterior.mean([2])
    agent.remove_actions([0, 1])
    assert_allclose(agent.posterior.mean(), before)


@pytest.mark.parametrize("family", [dts.Bernoulli(), dts.Poisson(), dts.Gaussian()])
@pytest.mark.parametrize(("old", "batch"), [(20, 1), (20, 2000), (500, 100)])
def test_a_new_action_that_contradicts_the_prior_is_believed(family, old, batch):
    rng, agent = np.random.default_rng(0), dts.Agent.start(old, family)
    counts = rng.binomial(50_000, 0.05, old)
    weights = np.append(counts, 50_000 - counts)
    agent.update([{}] * 2 * old, [*range(old)] * 2, np.repeat([1, 0], old), weights)
    agent.add_actions([old])
    for rewards in (np.arange(2000) % 8 == 0).reshape(-1, batch):
        agent.update([{}] * batch, [old] * batch, rewards)
    assert agent.predict({})["mean"][old] == pytest.approx(1 / 8, abs=0.015)


def test_a_new_action_that_is_noisier_is_soon_known_to_be():
    rng, agent = np.random.default_rng(0), dts.Agent.start(5, dts.Gaussian())
    agent.update([{}] * 50_000, np.arange(50_000) % 5, rng.normal(np.arange(50_000) % 5))
    agent.add_actions([5])
    for reward in rng.normal(2, 6, 100):
        agent.update({}, 5, reward)
    assert 0.3 < widths(agent.predict({}))[5] < 0.8  # it is 0.6, and 0.1 at the others' noise


@pytest.mark.parametrize(
    ("family", "pay"),
    [
        (dts.Gaussian(), lambda rng, n: rng.standard_t(2.5, n)),
        (dts.Bernoulli(), lambda rng, n: rng.random(n) < 0.003),
    ],
)
@pytest.mark.filterwarnings("ignore:EP is outside")
def test_heavy_tails_and_rare_clicks_cause_few_relearnings(family, pay, searches):
    rng, agent = np.random.default_rng(0), dts.Agent.start(300, family, method="fast")
    for _ in range(200):
        agent.update([{}] * 10, rng.integers(300, size=10), pay(rng, 10))
    assert 7 <= len(searches) <= 3 * 8  # the rewards double 8 times


def test_a_prior_from_a_long_log_gives_way_only_to_a_gross_contradiction(searches):
    rng, actions = np.random.default_rng(0), np.arange(5000) % 10
    log = dts.History(np.ones((5000, 1)), actions, rng.normal(actions))
    agent = dts.Agent(dts.empirical_bayes(log).model)
    agent.update(log.contexts[:200], actions[:200], log.rewards[:200])
    agent.update([[1.0]] * 16, [0] * 16, [-3.0, 3.0] * 8)
    assert not searches
    agent.update([[1.0]] * 16, [0] * 16, [-12.0, 12.0] * 8)
    assert searches == [232]


def test_an_unseen_level_gets_the_interval_that_it_has_once_it_is_admitted():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"town": rng.choice(list("abcdefgh"), 2000), "age": rng.normal(size=2000)})
    items = pd.DataFrame({"item": range(4), "price": [1, 2, 4, 8]})
    agent = dts.Agent.start(items, dts.Gaussian(), rows, interactions="all")
    actions, effects = rng.integers(4, size=2000), rng.normal(size=(8, 5))
    towns = pd.factorize(rows.town)[0]
    agent.update(rows, actions, rng.normal(2 * effects[towns, 4] + effects[towns, actions]))
    unseen = agent.predict({"town": "new", "age": 1})
    agent.update({"town": "new", "age": 1}, 0, 0.0, weight=0)
    admitted = agent.predict({"town": "new", "age": 1})
    assert_allclose(widths(unseen), widths(admitted), rtol=0.02)
    assert_allclose(unseen["mean"], admitted["mean"], atol=0.15 * widths(unseen).min())
    assert widths(unseen).min() > 10 * widths(agent.predict({"town": "a", "age": 1})).max()


def ages(rng, count, mistyped=()):
    age, arm = rng.uniform(18, 70, count), rng.integers(2, size=count)
    rewards = (2 * arm - 1) * (age - 44) / 26 + 0.3 * rng.normal(size=count)
    age[list(mistyped)] = 19850612
    return pd.DataFrame({"age": age}), arm, rewards


@pytest.mark.parametrize("examples", [3, 300])
def test_a_wild_value_is_set_aside_and_kept(examples, tmp_path):
    rng = np.random.default_rng(0)
    agent = dts.Agent.start(2, dts.Gaussian(), ages(rng, examples, [1])[0])
    with pytest.warns(dts.AccuracyWarning, match="'age' has a wild value"):
        agent.update(*ages(rng, 500, [3, 77]))
    with pytest.warns(dts.AccuracyWarning, match="'age' has a wild value"):
        agent.update({"age": -1e5}, 0, 0.0)
    agent.save(tmp_path / "agent")
    agent = dts.Agent.load(tmp_path / "agent")
    assert agent.rounds == 501 and len(agent._record.memory(0).archive.aside.actions) == 3
    assert_allclose(agent.predict({"age": 70})["mean"], [-1, 1], atol=0.15)


@pytest.mark.filterwarnings("ignore:The column 'x' has a wild value")
def test_wild_values_that_become_common_all_count():
    rng = np.random.default_rng(0)
    agent = dts.Agent.start(1, dts.Gaussian(), pd.DataFrame({"x": rng.random(100)}))
    x = np.append(rng.random(100), 1000 * rng.random(100))
    rewards = rng.normal(x / 100)
    for row in zip(x[:, None], [0] * 200, rewards, strict=True):
        agent.update(*row)
    whole = dts.fit(agent.model, dts.History(x[:, None], [0] * 200, rewards))
    assert_allclose(agent.posterior.mean(), whole.mean())
    assert whole.mean()[0, 1] == pytest.approx(0.01, rel=0.1)


def test_small_batches_teach_it_what_is_wild():
    rng = np.random.default_rng(0)
    agent = dts.Agent.start(2, dts.Gaussian(), {"age": [19, 34, 61]})
    for _ in range(12):
        agent.update(*ages(rng, 10))
    with pytest.warns(dts.AccuracyWarning, match="wild value"):
        agent.update(*ages(rng, 10, [3]))


def test_a_rare_flag_keeps_its_unit():
    agent = dts.Agent.start(1, dts.Gaussian(), {"flag": [0, 1]})
    for flags in np.arange(200) % 50 == 0, np.zeros(150), np.zeros(150):
        agent.update(flags[:, None] * 1.0, [0] * len(flags), np.arange(len(flags)) % 3)
    assert agent.model.prior.learned.weight == 500 and agent.model.prior.learned.scales[1] == 1


def test_a_few_early_mistakes_are_not_taken_to_be_common():
    rng = np.random.default_rng(0)
    agent = dts.Agent.start(2, dts.Gaussian(), ages(rng, 100)[0])
    with pytest.warns(dts.AccuracyWarning, match="wild value"):
        agent.update(*ages(rng, 12, [0, 4, 8]))
    agent.update(*ages(rng, 300))
    assert_allclose(agent.predict({"age": 70})["mean"], [-1, 1], atol=0.15)


def test_a_column_that_is_mostly_zero_has_no_wild_values():
    rng = np.random.default_rng(0)
    spent = rng.lognormal(size=(20_000, 1)) * (rng.random((20_000, 1)) < 0.01)
    agent = dts.Agent.start(1, dts.Gaussian(), spent[:5000])
    agent.update(spent, [0] * 20_000, rng.normal(spent[:, 0]))  # with no warning
    assert agent.predict([10])["mean"][0] == pytest.approx(10, abs=1)


def test_a_lone_absurd_reward_waits_for_a_second():
    rng, agent = np.random.default_rng(0), dts.Agent.start(2, dts.Gaussian())
    agent.update([{}] * 200, [0, 1] * 100, rng.normal([0, 1] * 100))
    before = agent.predict({})
    with pytest.warns(dts.AccuracyWarning, match=r"The reward 1e\+06 is wild"):
        agent.update({}, 0, 1e6)
    assert_allclose(agent.predict({}), before)
    agent.update({}, 0, 2e6)
    tally = agent._record.tally
    assert (tally.weight, tally.mean) == pytest.approx((202, 3e6 / 202), rel=1e-3)
    assert agent.predict({}).high[0] > 3e6 / 102


def test_a_unit_that_the_examples_got_wrong_is_revised():
    rng = np.random.default_rng(0)
    agent = dts.Agent.start(2, dts.Gaussian(), {"age": [0, 1e9, 3e9]})
    for _ in range(8):
        agent.update(*ages(rng, 40))
    assert agent.model.prior.learned.scales[1] == pytest.approx(52 / 12**0.5, rel=0.1)
    assert_allclose(agent.predict({"age": 70})["mean"], [-1, 1], atol=0.15)


def test_a_search_has_one_scale_for_all_the_levels_of_a_column(monkeypatch):
    from pp_dts.learning import search

    sizes, real = [], search.maximise

    def maximise(evidence, prior, numbers, *rest):
        sizes.append((len(numbers), len(evidence.common)))
        return real(evidence, prior, numbers, *rest)

    monkeypatch.setattr(search, "maximise", maximise)
    agent = dts.Agent.start(3, dts.Bernoulli(), {"city": [f"c{i}" for i in range(60)]})
    agent.update({"city": ["c1", "c2"]}, [0, 1], [0, 1])
    assert set(sizes) == {(5, 5)}  # and it works only with the levels that have come


@pytest.mark.parametrize("method", ["auto", dts.Method(chain="particles")])
def test_predict_many_is_predict_for_each_round(method):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"town": list("ab") * 20, "age": rng.normal(size=40)}, range(100, 140))
    items = pd.DataFrame({"item": list("xyz"), "price": [1, 2, 4]})
    started = dts.Agent.start(items, dts.Gaussian(), rows, interactions="all")
    started.update(rows, rng.choice(list("xy"), 40), rng.normal(size=40))
    agent = dts.Agent(started.model, method, relearn=False)
    asked = rows[:3].assign(town=["a", "new", "b"])
    for each in started, agent:
        many = each.predict_many(asked, level=0.5)
        assert many.index.names == ["round", "action"]
        for label, row in asked.iterrows():
            pd.testing.assert_frame_equal(many.loc[label], each.predict(row, 0.5))
    assert started.predict_many([]).shape == (0, 3)
    assert copy.copy(started).predict_many(asked.to_numpy()).index[-1] == (2, "z")


def test_predict_many_takes_a_context_for_each_action():
    model = dts.Model(dts.DiffusionPrior([np.eye(2)], [1.0, 1.0]), dts.Poisson(), 3)
    agent, contexts = dts.Agent(model), np.random.default_rng(0).normal(size=(4, 3, 2))
    agent.update([1, 0], 1, 4)
    assert_allclose(agent.predict_many(contexts), np.vstack([agent.predict(c) for c in contexts]))


@pytest.mark.parametrize("kind", ["mostly zero", "jackpot", "unequal noise", "wild values"])
@pytest.mark.filterwarnings("ignore:.*wild")
def test_it_lives_well_in_a_world_that_breaks_its_model(kind):
    found = worlds.live(kind, 0, rounds=4000)
    assert not found["locked"] and found["covered"] > 0.5


@pytest.mark.parametrize("family", [dts.Gaussian(), dts.Bernoulli()])
@pytest.mark.filterwarnings("ignore:EP is outside")
def test_a_wide_column_gains_most_levels_without_a_refit(family, monkeypatch, tmp_path):
    rng, towns = np.random.default_rng(0), [f"t{number}" for number in range(60)]
    rows = pd.DataFrame(
        {"town": [*rng.choice(towns[:40], 400), *towns[40:]], "age": rng.random(420)}
    )
    items = pd.DataFrame({"item": range(3), "price": [1, 2, 4]})
    settings = {"interactions": [("town", "price")], "method": "fast"}
    agent = dts.Agent.start(items, family, rows[:400], **settings)
    actions, rewards = rng.integers(3, size=420), rng.random(420) < 0.4
    agent.update(rows[:400], actions[:400], rewards[:400])
    refits, real = [], engine.refit_all
    monkeypatch.setattr(engine, "refit_all", lambda record: refits.append(1) or real(record))
    for at in range(400, 420):
        agent.update(rows.iloc[at], actions[at], rewards[at])
    assert len(refits) == 2

    agent.save(tmp_path / "agent")
    assert dts.Agent.load(tmp_path / "agent").select_many(rows) == agent.select_many(rows)
    assert len(agent.model.features) == 3 + 2 * 59 and "town[t59]:price" in agent.model.features
    frame = rows.assign(item=actions, y=rewards)
    columns = {"context": ["town", "age"], "categorical": ["town"], "items": items}
    whole = dts.fit(agent.model, dts.read_log(frame, action="item", reward="y", **columns), "fast")
    slack = 1e-8 if isinstance(family, dts.Gaussian) else 0.01
    assert_allclose(agent.posterior.mean(), whole.mean(), atol=slack)
    assert_allclose(agent.posterior.covariance(), whole.covariance(), atol=slack)
    assert dts.simulate(dts.Environment(agent.model), [agent], 2, 1).table.regret[0] >= 0


def test_evaluate_notices_its_own_log_under_dispersions():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": np.arange(600) % 2, "p": 0.5})
    frame["y"] = rng.normal(1, 1 + 9 * frame.arm)
    log = dts.read_log(frame, action="arm", reward="y", propensity="p")
    agent = dts.Agent(dts.empirical_bayes(log).model, history=log)
    assert agent.model.dispersions[1] > 10 * agent.model.dispersions[0]
    with pytest.warns(dts.AccuracyWarning, match="this very log"):
        dts.evaluate(agent, log)
