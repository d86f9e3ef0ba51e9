"""Rows that hold a count or a rate, against the rounds that they stand for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts

DAYS = pd.DataFrame(
    {
        "arm": list("aabbcc"),
        "x": [0, 1] * 3,
        "n": [90, 110, 80, 0, 1, 70],
        "hits": [9, 20, 4, 0, 1, 15],
    }
)
DAYS["rate"] = (DAYS.hits / DAYS.n).fillna(0)
ROUNDS = DAYS.loc[DAYS.index.repeat(DAYS.n)]
ROUNDS = ROUNDS.assign(click=ROUNDS.groupby(level=0).cumcount() < ROUNDS.hits)


def read(frame, reward, **options):
    return dts.read_log(frame, action="arm", reward=reward, context=["x"], **options)


@pytest.mark.parametrize("family", [dts.Bernoulli(), dts.Poisson()])
def test_counts_and_rates_give_what_their_rounds_do(family):
    logs = [read(DAYS, "rate", weight="n"), read(DAYS, "hits", weight="n", counts=True)]
    logs += [read(DAYS, "hits", weight="n")] * isinstance(family, dts.Bernoulli)
    model = dts.empirical_bayes(rounds := read(ROUNDS, "click"), family).model
    expected = dts.fit(model, rounds, "fast").mean()
    for log in logs:
        own = dts.empirical_bayes(log, family).model
        assert_allclose(own.prior.covariances, model.prior.covariances, rtol=1e-3)
        agent = dts.Agent(model, "fast")
        for row in DAYS.itertuples():
            agent.update(row, row.arm, row.rate, row.n)
        agent.forget(1)
        assert agent.rounds == dts.Agent(model, "fast", history=log).rounds == 6
        for posterior in agent.posterior, dts.fit(model, log, "fast"):
            assert_allclose(posterior.mean(), expected, atol=2e-3)


@pytest.mark.slow
def test_events_with_their_exposure_match_quadrature():
    model = dts.Model(dts.DiffusionPrior([np.eye(1)], [1.0, 1.0]), dts.Poisson(), 1)
    history = dts.History([[1.0]] * 2, [0, 0], [30 / 7, 1 / 0.3], [7, 0.3])
    grid = np.linspace(0, 3, 1001)
    density = np.exp(31 * grid - 7.3 * np.exp(grid) - grid**2 / 4)
    for method in "auto", "reference":
        found = dts.fit(model, history, method).mean()[0, 0]
        assert found == pytest.approx(grid @ density / density.sum(), abs=0.015)


def test_a_later_log_of_few_clicks_is_read_as_the_first_was():
    first, thin = read(DAYS, "hits", weight="n"), DAYS.assign(hits=DAYS.hits.clip(upper=1))
    agents = [
        dts.Agent(dts.empirical_bayes(first, dts.Bernoulli()).model, "fast", history=first)
        for _ in "ab"
    ]
    agents[0].update(read(thin, "hits", weight="n"))
    agents[1].update(read(thin, "hits", weight="n", counts=True))
    assert_allclose(*(agent.posterior.mean() for agent in agents))


def test_evaluate_counts_a_row_as_its_rounds():
    logs = read(DAYS.assign(p=1 / 3), "rate", weight="n", propensity="p")
    logs = logs, read(ROUNDS.assign(p=1 / 3).reset_index(), "click", propensity="p")
    with pytest.warns(dts.AccuracyWarning):
        tables = [dts.evaluate(np.tile([0.6, 0.3, 0.1], (len(log), 1)), log).table for log in logs]
    assert_allclose(*(table.value[:3] for table in tables))


@pytest.mark.parametrize(
    ("words", "family", "log"),
    [
        ("ambiguous", dts.Poisson(), lambda: read(DAYS, "hits", weight="n")),
        ("is 0.1, which Bern", dts.Bernoulli(), lambda: read(DAYS, "rate")),
        ("count over the", dts.Bernoulli(), lambda: read(DAYS, "hits", weight="n", counts=False)),
        ("is 1.8, which", dts.Bernoulli(), lambda: read(DAYS.assign(n=5), "hits", weight="n")),
        ("negative weight", dts.Poisson(), lambda: read(DAYS.assign(n=-1), "rate", weight="n")),
        ("weight of 0", dts.Bernoulli(), lambda: read(DAYS.assign(hits=2), "hits", weight="n")),
        ("needs weight", dts.Bernoulli(), lambda: read(DAYS, "hits", counts=True)),
    ],
)
def test_bad_input_names_its_cause(words, family, log):
    with pytest.raises(dts.InputError, match=words):
        dts.empirical_bayes(log(), family)


@pytest.mark.filterwarnings("ignore:EP is outside")
def test_single_clicks_are_not_taken_for_many():
    def ads(clicks, shown=(1000, 1000), labels="ab", **options):
        frame = pd.DataFrame({"ad": list(labels), "clicks": clicks, "shown": shown, "p": 0.5})
        return dts.read_log(
            frame, action="ad", reward="clicks", weight="shown", propensity="p", **options
        )

    agents = [dts.Agent.start(["a", "b"], dts.Bernoulli(), method="fast") for _ in range(2)]
    agents[0].update(ads([2, 3]))
    agents[0].update(ads([1, 0]))
    assert agents[0].predict({}).high.max() < 0.01
    for log in ads([1, 0]), ads([1, 0], labels="aa"), ads([1, 0, 0], (9, 20, 14), "aaa"):
        with pytest.raises(dts.InputError, match="ambiguous"):
            agents[1].update(log)
        with pytest.raises(dts.InputError, match="ambiguous"):
            dts.evaluate(np.full((len(log), 2), 0.5), log, actions=["a", "b"])
    agents[1].update(ads([1, 0], (30, 970), "aa", counts=False))  # a table of frequencies
    agents[1].update(ads([1, 0], (1, 1000)))  # the two readings agree
    agents[1].update(ads([1, 0], (1.5, 0.5)))  # these are no impressions
