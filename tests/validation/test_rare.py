"""One problem of the study `awkward`: a log of rare events."""

import pytest

import pp_dts as dts
from tests.cases import awkward

SEED = 2000


@pytest.mark.slow
def test_auto_agrees_with_the_reference_where_ep_has_a_doubt():
    model, history = awkward.problem(awkward.KINDS.index(awkward.rare), SEED)
    table = dts.compare(model, history, ["fast", "auto"], SEED).table.set_index("method")
    assert table.verdict["fast"] == "differs"
    assert table.warning["fast"]
    assert not table.warning["auto"]
    assert table.verdict["auto"] == "agrees"
