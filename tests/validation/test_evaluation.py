"""A small version of the study of `evaluate`."""

import pandas as pd
import pytest

from validation.logs.evaluation import coverage

pytestmark = pytest.mark.filterwarnings("ignore::pp_dts.AccuracyWarning")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Gaussian", "30% clicks, adaptive logging"])
def test_the_intervals_cover_and_right_propensities_pass(name):
    rows = pd.DataFrame(coverage(name, 150)).set_index("estimator")
    error = (0.05 * 0.95 / 150) ** 0.5
    assert (rows[["coverage", "gain_coverage"]] > 0.95 - 2.7 * error).all(axis=None)
    assert rows.rmse["dr"] < rows.rmse["ips"]
    assert rows.false_alarms["dr"] == 0
