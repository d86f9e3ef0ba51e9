"""Some cases of the study that holds `empirical_bayes` to lme4."""

import json

import pytest

from validation import RESULTS
from validation.logs.mixed_models import CASES, gaps


@pytest.mark.parametrize("name", ["Orthodont", "Exam", "Contraception with slopes", "epil"])
def test_shared_and_varying_effects_match_lme4(name):
    case, theirs = CASES[name], json.loads((RESULTS / "mixed_models.json").read_text())[name]
    found = gaps(case.learn(case.log(name)), theirs)
    assert found["effect"] < (1e-3 if case.family == "gaussian" else 0.1)
    assert case.family != "gaussian" or max(found.values()) < 1e-3
