import numpy as np
import pytest

import pp_dts as dts
from pp_dts.checks import samplers
from pp_dts.checks.ranks import uniformity
from pp_dts.checks.scores import distance
from tests.cases import faults

MODEL, HISTORY = faults.linear(0)


@pytest.fixture(scope="module")
def reference():
    return dts.fit(MODEL, HISTORY, dts.Nuts(target_ess=2000))


def judge(reference, *methods, **settings):
    return dts.compare(MODEL, HISTORY, methods, reference=reference, **settings)


@pytest.mark.slow
def test_a_correct_sampler_agrees_and_sticky_draws_are_not_held_against_one(reference):
    comparison = judge(reference, "exact", faults.correct, faults.sticky)
    assert comparison.table.verdict.tolist() == ["agrees", "agrees", "inconclusive"]
    distances, floors = comparison.table.distance, comparison.table.distance_floor
    assert (distances < 2 * floors)[:2].all()
    assert floors[2] > 3 * floors[1]
    assert len(comparison.plot().axes) == 12


@pytest.mark.parametrize("fault", faults.FAULTS)
def test_each_planted_fault_differs(reference, fault):
    assert judge(reference, fault).table.verdict[0] == "differs"


def test_the_figures_are_in_posterior_standard_deviations(reference):
    def shifted(*arguments):
        sample = faults.correct(*arguments)
        sample["theta"][:, :, :4] += 0.5 * sample["theta"][:, :, :4].std("draw")
        return sample.drop_vars(["centre", "psi"]).isel(action=slice(None, None, -1))

    table = judge(reference, shifted, faults.narrow).table
    assert table.error_low[0] < 0.5 < table.error_high[0]
    assert table.tried_error[0] == table.error[0]
    assert table.untried_error[0] < 0.05
    assert np.isnan(table.centre_error[0])
    assert table.spread_ratio[1] == pytest.approx(0.8, abs=0.04)
    assert judge(reference, shifted, tolerance=1).table.verdict[0] == "agrees"


def test_the_interval_covers_the_true_error_under_autocorrelation():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        draws = 0.3 + rng.normal(size=(200, 1)).repeat(20, axis=0)
        score = distance(lambda z: z.mean(0), draws, rng.normal(size=(4000, 1)), rng)
        covered += score.low < 0.3 < score.high
    assert 180 <= covered <= 199


@pytest.mark.parametrize(
    ("sampler", "message"),
    [
        (lambda *_: np.zeros(3), r"not the shape \(3,\)"),
        (lambda *_: None, "must give an array"),
        (lambda *a: faults.correct(*a).rename(centre="center"), "name it 'centre'"),
        (lambda *a: faults.correct(*a).isel(level=0), "psi of the sampler '<lambda>' must have"),
        (
            lambda *a: faults.correct(*a).isel(action=[0]),
            r"must have axes \(chain, draw, action: 6",
        ),
        (lambda *a: faults.correct(*a).isel(draw=[0]), "gave 1 draws"),
    ],
)
def test_a_malformed_sampler_is_named(reference, sampler, message):
    with pytest.raises(dts.InputError, match=message):
        judge(reference, sampler)


def test_a_reference_of_other_data_is_refused(reference):
    with pytest.raises(dts.InputError, match="another model or history"):
        dts.compare(MODEL, faults.linear(1)[1], reference=reference)


def test_an_exact_fit_is_a_reference_and_an_approximate_one_is_not():
    for exact in (dts.fit(MODEL, HISTORY), dts.Agent(MODEL, history=HISTORY).posterior):
        verdicts = judge(exact, faults.correct, faults.narrow).table.verdict
        assert verdicts.tolist() == ["agrees", "differs"]
    for other in (dts.fit(MODEL, faults.linear(1)[1]), dts.fit(faults.linear(1)[0], HISTORY)):
        with pytest.raises(dts.InputError, match="another model or history"):
            judge(other, "auto")
    for rough in ("auto", dts.fit(MODEL, HISTORY, dts.Method(chain="identity"))):
        with pytest.raises(dts.InputError, match="An approximation is no truth"):
            judge(rough, "auto")


def test_a_function_is_called_in_parts_when_only_some_actions_are_scored(reference, monkeypatch):
    monkeypatch.setattr(samplers, "LARGEST_CALL", 18 * 900)
    comparison = judge(reference, faults.correct, faults.own_centres, actions=[5, 0, 1, 4])
    assert comparison.table.verdict.tolist() == ["agrees", "differs"]
    assert comparison.draws["correct"].theta.shape == (1, 4000, 4, 3)


@pytest.mark.slow
def test_calibration_passes_a_correct_sampler_whether_built_in_or_a_function():
    for method in ("exact", faults.correct):
        result = dts.calibrate(MODEL, method, HISTORY)
        assert result.passed
        assert (abs(result.intervals.coverage - 0.9) < 4 * result.intervals.coverage_se).all()
    assert len(result.plot().axes) == 16


@pytest.mark.slow
def test_only_the_log_likelihood_catches_a_sampler_that_ignores_the_data():
    blind, exact = (dts.calibrate(MODEL, m, HISTORY) for m in (faults.no_data, "exact"))
    assert blind.table.query("not calibrated").quantity.tolist() == ["log-likelihood"]
    assert (abs(blind.intervals.coverage - 0.9) < 4 * blind.intervals.coverage_se).all()
    scores = [r.intervals.set_index("part").interval_score["tried"] for r in (blind, exact)]
    assert scores[0] > 2 * scores[1]


@pytest.mark.slow
def test_calibration_tells_auto_from_the_paper_on_a_non_linear_chain():
    model, history = faults.folded(0)
    assert dts.calibrate(model, "auto", history, problems=100).passed
    assert not dts.calibrate(model, "paper", history, problems=100).passed


@pytest.mark.slow
def test_the_bands_hold_at_their_level_and_agree_with_the_p_values():
    ranks = np.random.default_rng(0).integers(0, 100, (200, 100, 3))
    results = [uniformity(one, 99, 0.05) for one in ranks]
    flagged = [(r.p_values <= 0.05).any() for r in results]
    assert 2 <= sum(flagged) <= 20
    assert flagged == [((r.ecdf < r.low - 1e-9) | (r.ecdf > r.high + 1e-9)).any() for r in results]
