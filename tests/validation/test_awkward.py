"""Two problems of the study `awkward`: rare clicks, and clicks under a chain with two modes."""

import pytest

import pp_dts as dts
from tests.cases import awkward


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"), [(awkward.rare, 2000), (awkward.modes_with_clicks, 2002)]
)
def test_auto_agrees_with_the_reference_where_fast_differs(kind, seed):
    model, history = awkward.problem(awkward.KINDS.index(kind), seed)
    table = dts.compare(model, history, ["fast", "auto"], seed).table.set_index("method")
    assert table.verdict["fast"] == "differs"
    assert table.warning["fast"]
    assert not table.warning["auto"]
    assert table.verdict["auto"] == "agrees"
