"""A column has one type, and a row one context, whichever kind of table holds it."""

import datetime
import enum
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import pp_dts as dts
from pp_dts.learning.cold_start import starting_model
from pp_dts.model.contexts import Features

KINDS = {
    "numpy": pa.Table.to_pandas,
    "nullable": lambda table: table.to_pandas().convert_dtypes(),
    "arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "dicts": pa.Table.to_pylist,
}
DAYS = [datetime.date(2024, 1, day) for day in (1, 2)]
HOURS = [datetime.datetime(2024, 1, 1, hour) for hour in (8, 9)]
WAITS = [datetime.timedelta(hours=hours) for hours in (1, 2)]
ROWS = [[1, 2], [3, 4]]


@pytest.fixture
def sources(tmp_path):
    """From an Arrow table to the same in a file and in every kind of frame, but those named."""

    def sources(table, without=()):
        pq.write_table(table, tmp_path / "table.parquet")
        frames = [make(table) for kind, make in KINDS.items() if kind not in without]
        return [tmp_path / "table.parquet", *frames]

    return sources


def features_of(examples, categorical=()):
    prior = starting_model(2, dts.Gaussian(), examples, categorical, None, ()).prior
    return Features(prior.dim, prior.schema)


def assert_alike(sources, names, rows, categorical=()):
    for examples in sources:
        features = features_of(examples, categorical)
        assert features.names[1:] == names
        for contexts in sources[1:]:
            assert_allclose(features.read(contexts, "contexts")[0][: len(rows), 1:], rows)


@pytest.mark.parametrize("copies", [1, 60])
@pytest.mark.parametrize(
    ("cells", "names", "rows"),
    [
        (pa.array([True, False]), ["x"], [[1], [0]]),
        (pa.array([Decimal("1.234"), Decimal("2.5")]), ["x"], [[1.234], [2.5]]),
        (pa.array(["b", "a"], pa.string_view()), ["x[b]"], [[1], [0]]),
        (pa.array(ROWS), ["x[0]", "x[1]"], ROWS),
        (pa.array(ROWS, pa.large_list(pa.float64())), ["x[0]", "x[1]"], ROWS),
        (pa.array(ROWS, pa.list_(pa.float32(), 2)), ["x[0]", "x[1]"], ROWS),
        (pa.array([[5.0], [6.0]]), ["x[0]"], [[5], [6]]),
    ],
)
def test_a_type_gives_the_same_features(sources, cells, names, rows, copies):
    assert_alike(sources(pa.table({"x": pa.concat_arrays([cells] * copies)})), names, rows)


@pytest.mark.parametrize(
    ("cells", "name"),
    [
        (pa.array([10, 20]).dictionary_encode(), "20"),
        (pa.array([False, True]).dictionary_encode(), "True"),
        (pl.Series(["S", "L"], dtype=pl.Enum(["S", "L"])).to_arrow(), "L"),
        (pa.array([uuid.UUID(int=i).bytes for i in (10, 11)], pa.uuid()), uuid.UUID(int=11)),
    ],
)
def test_a_type_of_categories_gives_them_in_each_table_that_has_it(sources, cells, name):
    tables = sources(pa.table({"x": cells}), without=["polars", "dicts"])
    assert_alike(tables, [f"x[{name}]"], [[0], [1]])


@pytest.mark.parametrize("copies", [2, 60])
@pytest.mark.parametrize(
    ("values", "name"),
    [(DAYS, "2024-01-02"), (HOURS, "2024-01-01 09:00:00"), (WAITS, "0 days 02:00:00")],
)
def test_a_time_is_no_number_and_may_be_a_category(sources, values, name, copies):
    tables = sources(pa.table({"x": values * copies}))
    assert_alike(tables, [f"x[{name}]"], [[0], [1]], ["x"])
    for table in tables:
        with pytest.raises(dts.InputError, match=r"row 0.*'x'.*such as the hour"):
            features_of(table)
    for table in tables[1:]:
        with pytest.raises(dts.InputError, match=r"'x' at row 0.*not a finite number"):
            features_of({"x": [1, 2]}).read(table, "contexts")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([[1.0, 2.0], [3.0]], "length 1, not 2"),
        ([[1.0, 2.0], [3.0, None]], r"missing or infinite number at \[1\]"),
        ([[1.0, 2.0], None], "missing list"),
        ([[1.0, 2.0], []], "empty list"),
        (["a", None], "missing"),
    ],
)
def test_a_bad_cell_is_located_among_examples_and_contexts(sources, cells, words):
    file, *frames = sources(pa.table({"x": cells}))
    features = features_of([{"x": cells[0]}])
    for table in file, *frames:
        with pytest.raises(dts.InputError, match=f"row 1.*'x'.*{words}"):
            features_of(table)
    for frame in frames:
        with pytest.raises(dts.InputError, match=f"'x' at row 1.*{words}"):
            features.read(frame, "contexts")


@pytest.mark.parametrize("cell", [["shoes", "hats"], ["1", "2"], [[1], [2]], {"a": 1}])
def test_what_is_no_list_of_numbers_is_refused(sources, cell):
    for table in sources(pa.table({"x": [cell] * 2})):
        for categorical in [], ["x"]:
            with pytest.raises(dts.InputError, match=r"row 0.*'x'.*is not"):
                features_of(table, categorical)


def test_decimals_are_labels_and_numbers_in_a_frame_as_in_parquet(sources):
    columns = {"arm": [Decimal(2**60 + 1), Decimal(2**60)], "y": [Decimal("1.234")] * 2}
    for table in sources(pa.table(columns), without=["dicts"]):
        log = dts.read_log(table, action="arm", reward="y", decimal=",")
        assert (log.actions.tolist(), log.rewards.tolist()) == ([2**60 + 1, 2**60], [1.234] * 2)


def test_the_categories_of_polars_are_read_from_its_parquet(tmp_path):
    pl.DataFrame({"x": ["1", "2"]}, {"x": pl.Categorical}).write_parquet(tmp_path / "x.parquet")
    assert features_of(tmp_path / "x.parquet").names == ["intercept", "x[2]"]


@pytest.mark.parametrize("bases", [(), (str,)])
def test_a_member_of_an_enum_is_its_value(bases):
    size = enum.Enum("Size", {"LARGE": "l", "SMALL": "s"}, type=next(iter(bases), None))
    features = features_of([{"x": size.LARGE}, {"x": size.SMALL}])
    assert features.names == ["intercept", "x[s]"]
    for value in size.SMALL, "s":
        assert features.read({"x": value}, "context")[0].tolist() == [[1, 1]]


@pytest.mark.parametrize(
    "value",
    [None, pd.NA, np.inf, "old", 1j, np.datetime64(1, "ns"), np.timedelta64(1, "ns"), {"a": 1}],
)
def test_what_is_no_number_is_refused_in_every_form_of_a_row(value):
    features = features_of({"word": ["a", "b"], "x": [1, 2]})
    row = {"word": "a", "x": value}
    for context in row, [row], ["a", value], pd.Series(row), pd.DataFrame([row]):
        with pytest.raises(dts.InputError, match=r"'x'.*not a finite number"):
            features.read(context, "context")


def test_a_masked_value_is_not_read():
    features = features_of({"x": [1, 2]})
    masked = np.ma.array([1, 2], mask=[False, True])
    for contexts in {"x": masked}, masked[:, None]:
        with pytest.raises(dts.InputError, match="'x' at row 1"):
            features.read(contexts, "contexts")
    with pytest.raises(dts.InputError, match=r"'e'.*missing or infinite number at \[1\]"):
        features_of({"e": ROWS}).read({"e": masked}, "context")
