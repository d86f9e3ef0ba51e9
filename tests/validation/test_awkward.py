"""One problem of the study `awkward`, on which both the sites and the chain are approximate."""

import pytest

import pp_dts as dts
from tests.cases import awkward

SEED = 2002


@pytest.mark.slow
def test_auto_agrees_with_the_reference_where_fast_differs():
    model, history = awkward.problem(awkward.KINDS.index(awkward.modes_with_clicks), SEED)
    table = dts.compare(model, history, ["fast", "auto"], SEED).table.set_index("method")
    assert table.verdict["fast"] == "differs"
    assert table.warning["fast"]
    assert not table.warning["auto"]
    assert table.verdict["auto"] == "agrees"
