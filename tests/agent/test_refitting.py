import numpy as np
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.experiments.players import schedule
from tests.cases.numpy_sampler import dense
from tests.examples import problem

MODEL = problem("LL")[0]
WORLD = dts.Environment(MODEL, "per-action")


@pytest.mark.slow
def test_one_numpy_function_is_compared_calibrated_and_played():
    drawn = dts.paper_problem("LL", "small", rounds=100)
    table = dts.compare(drawn.model, drawn.history, [dense], reference="exact").table
    assert table.verdict.tolist() == ["agrees"]
    checked = dts.calibrate(drawn.model, [dense, "exact"], drawn.history, problems=50, draws=39)
    assert checked.table.groupby("method").passed.all().to_dict() == {"dense": True, "exact": True}
    world = dts.Environment(drawn.model, "per-action")
    result = dts.simulate(world, {"ours": "auto", "mine": dense, "none": "uniform"}, 60, 8, refit=1)
    gap, error = result.difference("mine", "ours")
    assert abs(gap) < 3 * error < result.difference("none", "mine")[0]


def test_a_sampler_meets_the_same_problems_and_sees_the_history_on_the_schedule():
    class First:
        init = staticmethod(lambda key, rounds: ())
        select = staticmethod(lambda state, key, context: 0)
        update = staticmethod(lambda state, *seen: state)

    calls = []

    def first(model, history, draws, seed):
        calls.append((len(history), draws, set(history.actions)))
        sample = dts.fit(model).sample(draws)
        sample["theta"][:] = np.eye(6)[:, :1]
        return sample.isel(action=slice(None, None, -1))

    labelled = dts.Model(MODEL.prior, MODEL.reward, list("abcdef"))
    world = dts.Environment(labelled, pool=[[1.0, 0.5, 0.2], [0.1, 2.0, 1.0]])
    result = dts.simulate(world, [first, First()], 10, 2, refit=[7, 3, 99])
    assert calls == [(0, 3, set()), (3, 4, {"a"}), (7, 3, {"a"})] * 2
    assert_allclose(result.regret["first"], result.regret["First"])
    assert result.regret["first"].any()


@pytest.mark.slow
def test_a_reference_plays_and_says_when_it_did_not_converge(monkeypatch):
    result = dts.simulate(WORLD, ["reference", "uniform"], 40, 3, refit=10)
    assert result.converged["reference"].tolist() == [[True] * 4] * 3
    assert result.difference("uniform", "reference")[0] > 0
    monkeypatch.setattr("pp_dts.reference.smc.LEAST_DRAWS", 32)
    hasty = dts.Smc(particles=32, effort=0.01, attempts=1)
    with pytest.warns(dts.AccuracyWarning, match="'smc' did not converge in"):
        dts.simulate(WORLD, [hasty], 40, 1, refit=20)


def test_schedules():
    assert schedule(4, 10) == [0, 4, 8, 10]
    assert schedule(None, 30)[:22] == [*range(21), 22]
    assert len(schedule(None, 5000)) < 100
    for bad in (0, 0.5, [-1], "often"):
        with pytest.raises(dts.InputError, match="refit"):
            dts.simulate(WORLD, [dense], 5, 1, refit=bad)
    with pytest.raises(dts.InputError, match="must take"):
        dts.simulate(WORLD, [lambda model: None], 5, 1)
