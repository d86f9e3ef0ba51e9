"""Each way to a choice against a literal Algorithm 1, and a planted fault that it would catch."""

import functools

import numpy as np
import pytest
from scipy import stats

import pp_dts as dts
from pp_dts.agent import pooled, thinning, turns
from pp_dts.inference.online import centre, ledger
from tests import oracles
from tests.examples import problem

ACTIONS, TRIED, ROUNDS, CHOICES = 1500, 600, 900, 3000
RNG = np.random.default_rng(0)
MODEL = dts.Model(
    dts.DiffusionPrior([np.eye(2)], [[[1.0, 0.3], [0.3, 0.5]], 1.0]), dts.Gaussian(1.0), ACTIONS
)
# Rewards that vary more than the prior expects, so that tried actions often win.
ROWS = RNG.normal(size=(ROUNDS, 2)), np.arange(ROUNDS) % TRIED, RNG.normal(0, 2.2, ROUNDS)
SHARED = np.array([1.0, -0.4])
OWN = SHARED + RNG.normal(0, 0.1, (ACTIONS, 2))
POOLED = pooled.Pooled(OWN[:7], RNG.integers(6, size=ACTIONS))  # none picks the last
ODD = np.arange(1, ACTIONS, 2)


def agent(one_by_one=False):
    made = dts.Agent(MODEL, history=None if one_by_one else dts.History(*ROWS))
    for row in zip(*ROWS, strict=True) if one_by_one else ():
        made.update(*row)
    return made


def singly(made, *arguments):
    return [made.select(*arguments) for _ in range(CHOICES)]


def at_once(made, context, eligible=None):
    return made.select_many(np.broadcast_to(context, (CHOICES, *context.shape)), eligible)


def from_pool(made):
    return [made._best_of_pooled(POOLED) for _ in range(CHOICES)]


def shrunken(monkeypatch):
    monkeypatch.setattr(ledger, "sum_by", lambda *arguments: 0.8 * SUM_BY(*arguments))


def short_reach(monkeypatch):
    monkeypatch.setattr(thinning, "squared_reach", lambda *arguments: REACH(*arguments) / 4)


def one_turn(monkeypatch):
    monkeypatch.setattr(turns, "JUMP", 2**121)  # so that the streams repeat after 128 turns


SUM_BY, REACH = ledger.sum_by, thinning.squared_reach
PATHS = {  # the context, the eligible actions, the calls, and a fault in that path
    "single": (SHARED, None, lambda *a: singly(agent(), *a), one_turn),
    "single, after single updates": (SHARED, None, lambda *a: singly(agent(True), *a), shrunken),
    "single, per-action": (OWN, None, lambda *a: singly(agent(True), *a), shrunken),
    "pooled": (POOLED.contexts(), None, lambda *_: from_pool(agent(True)), shrunken),
    "thinned": (SHARED, None, None, short_reach),
    "thinned, eligible": (SHARED, np.r_[1:TRIED:2, TRIED:ACTIONS], None, short_reach),
    "dense, many": (SHARED, np.arange(TRIED + 20), None, shrunken),
    "per-action, many": (OWN, ODD, None, shrunken),
    "top_k": (SHARED, None, lambda x, _: top_ones(agent(), x), shrunken),
}


def top_ones(made, context):
    return [made.top_k(context, 3)[0] for _ in range(CHOICES)]


@functools.cache
def literal():
    return oracles.published_draws(MODEL, dts.History(*ROWS), 8000)


def p_value(chosen, context, eligible):
    """Over the likeliest actions one by one, the other tried ones, and the untried."""
    allowed = np.arange(ACTIONS) if eligible is None else eligible
    assert np.isin(chosen, allowed).all()
    winners = allowed[(literal() * context).sum(-1)[:, allowed].argmax(1)]
    counts = np.array([np.bincount(each, minlength=ACTIONS) for each in (chosen, winners)])
    groups = np.where(counts.sum(0) > 20, np.arange(ACTIONS), -1 - (np.arange(ACTIONS) < TRIED))
    table = [np.bincount(np.unique_inverse(groups).inverse_indices, row) for row in counts]
    return stats.chi2_contingency(table).pvalue


@pytest.mark.parametrize("name", PATHS)
@pytest.mark.slow
def test_a_path_chooses_with_the_right_probabilities_and_a_fault_shows(name, monkeypatch):
    context, eligible, calls, plant = PATHS[name]
    calls = calls or (lambda *arguments: at_once(agent(), *arguments))
    assert p_value(calls(context, eligible), context, eligible) > 1e-3
    plant(monkeypatch)
    assert p_value(calls(context, eligible), context, eligible) < 1e-6


def test_thinning_loses_no_winner_under_any_contexts_or_a_loose_centre(monkeypatch):
    loose = dts.History(ROWS[0] * [1, 0.02], *ROWS[1:])
    contexts = np.random.default_rng(1).normal(size=(600, 2))

    def choices():
        return [
            dts.Agent(MODEL, history=h).select_many(contexts) for h in (dts.History(*ROWS), loose)
        ]

    monkeypatch.setattr(thinning, "GATHER", 0)
    thinned = choices()
    monkeypatch.setattr(thinning, "squared_reach", lambda *_: np.full(TRIED, np.inf))
    assert choices() == thinned


@pytest.mark.parametrize("setting", ["LL", "NL", "NN"])
def test_each_round_of_a_batch_has_its_own_centre(setting, monkeypatch):
    model, history = problem(setting, rounds=14)
    contexts = np.random.default_rng(0).uniform(-1, 1, (6, 3))
    theta = oracles.published_draws(model, history, 20_000)
    expected = np.bincount((theta * contexts).sum(-1).argmax(1), minlength=6)

    def p_value():
        counts = np.bincount(at_once(dts.Agent(model, "paper", history=history), contexts), None, 6)
        return stats.chi2_contingency([counts + 1, expected + 7]).pvalue

    assert p_value() > 1e-3
    kind = centre.Centre if setting == "LL" else centre.IdentityCentre
    draw = kind.draw
    monkeypatch.setattr(kind, "draw", lambda *a: draw(*a)[[0] * a[-1]])
    assert p_value() < 1e-3


def test_a_batch_may_be_empty_and_bad_rows_are_named():
    assert agent().select_many([]) == agent().select_many(np.zeros((0, 2))) == []
    with pytest.raises(dts.InputError, match=r"contexts must have shape \(n, 2\)"):
        agent().select_many(SHARED)
    with pytest.raises(dts.InputError, match="contexts holds nan at row 1"):
        agent().select_many([SHARED, [0, np.nan]])
