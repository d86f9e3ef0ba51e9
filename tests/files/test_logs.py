import gc
import weakref

import duckdb
import numpy as np
import pandas as pd
import pytest

from pp_dts.errors import InputError
from pp_dts.files import tables
from pp_dts.files.logs import read_log

COLUMNS = {"action": "arm", "reward": "click", "context": ["unit_price"]}
HEADER = "arm,unit_price,click\n"
CLEAN = HEADER + "007,1.5,1\n7,-0.25,0\nNA,1234.5,1\n#é,2,0\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_log(path, **COLUMNS | options)

    return read


def frame(**columns):
    return pd.DataFrame({"arm": [3, 1], "unit_price": [0.5, 2.0], "click": [True, False]} | columns)


def parquet(path, query):
    with duckdb.connect() as db:
        db.sql(query).write_parquet(str(path))
    return path


SAME = {
    "clean": (CLEAN, {}),
    "tabs": (CLEAN.replace(",", "\t"), {}),
    "pipes": (CLEAN.replace(",", "|"), {}),
    "decimal commas": (EUROPEAN, {}),
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "cr": (CLEAN.replace("\n", "\r"), {}),
    "no last newline": (CLEAN.rstrip(), {}),
    "blank rows": ("\n" + CLEAN.replace("\n", '\n\n  \n,,\n,,,,\n"","",""\n'), {}),
    "title": ("Clicks by arm, May\nExported today;;\n\n" + EUROPEAN, {}),
    "separator hint": ("sep=;\n" + EUROPEAN, {}),
    "names": (CLEAN.replace(HEADER, " ARM ,Unit Price,Click\n"), {}),
    "truth": (CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ", false\n"), {}),
    "empty last column": (CLEAN.replace("\n", ",\n"), {}),
    "thousands": (CLEAN.replace("1234.5", '"1,234.5"'), {}),
    "european thousands": (EUROPEAN.replace("1234", "1.234"), {}),
    "typeset": (EUROPEAN.replace("1234", "1\u202f234").replace("-", "−"), {}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    "sep": (CLEAN.replace(",", ":"), {"sep": ":"}),
    "sep tab": (CLEAN.replace(",", "\t"), {"sep": "tab"}),
    "skip_rows": ("a,b,c\n\n" + CLEAN, {"skip_rows": 2}),
}


@pytest.mark.parametrize(("content", "options"), SAME.values(), ids=SAME)
def test_every_spelling_gives_the_same_log(read, content, options):
    log = read(content, **options)
    assert log.actions.tolist() == ["007", "7", "NA", "#é"]
    assert log.contexts.tolist() == [[1, 1.5], [1, -0.25], [1, 1234.5], [1, 2]]
    assert log.rewards.tolist() == [1, 0, 1, 0]
    assert log.features == ("intercept", "unit_price")
    assert (log.actions.dtype, log.contexts.dtype, log.rewards.dtype) == (object, float, float)


@pytest.mark.parametrize(
    ("content", "decimal", "price"),
    [
        (HEADER + "a,1.234,1", None, 1.234),
        (HEADER + 'a,"1,234",1', ".", 1234),
        (HEADER + 'a,"1,234",1', ",", 1.234),
        (HEADER + 'a,"1,234,567",1', None, 1234567),
        ("arm;unit_price;click\na;1,234;0,5", None, 1.234),
        ("arm;unit_price;click\na;1.234;0.5", None, 1.234),
        ("arm;unit_price;click\na;1.234;0,5", ",", 1234),
        ("arm;unit_price;click\na;0,234;1", None, 0.234),
        ("arm;unit_price;click\na;1,5E-3;1", None, 0.0015),
    ],
)
def test_decimal_marks(read, content, decimal, price):
    assert read(content, decimal=decimal, intercept=False).contexts.tolist() == [[price]]


BAD = [
    (HEADER + 'a,"1,234",1', {}, "line 2, column 'unit_price': '1,234' is ambiguous.*--decimal"),
    ("arm;unit_price;click\na;1.234;0,5", {}, "'1.234' is ambiguous.*--decimal"),
    ("arm;unit_price;click\na;1.234;1", {}, "'1.234' is ambiguous.*--decimal"),
    (EUROPEAN + "a;1.234;1", {}, "line 6.*'1.234' is ambiguous.*--decimal"),
    (CLEAN + 'a,"1,234",1', {}, "line 6.*'1,234' is ambiguous.*--decimal"),
    (CLEAN, {"decimal": ","}, "line 2.*'1.5' is not a number with.*--decimal"),
    (CLEAN + 'a,"1,5",1', {}, "line 6.*'1,5' is not a number with.*--decimal"),
    (CLEAN + "\na,1", {}, "line 7 has fewer fields than the 3 on line 1"),
    (HEADER + "a,1,5,1\nb,1,0\n", {}, "line 2 has more fields"),
    ("arm,unit_price,click,note\nb,1,0,\na,1,5,1,\n", {}, "line 3 has more fields"),
    (HEADER + 'a,1,1\n"b,1,0\nc,1,0\n', {}, "line 3 cannot be split"),
    (HEADER + '"a,1,1\nb",1,0\n', {}, "line 2.*line break"),
    (CLEAN + " ,1,1", {}, "line 6, column 'arm'.*empty label"),
    (CLEAN + "a,,1", {}, "line 6, column 'unit_price'.*missing number"),
    (CLEAN + "a,1,NaN", {}, "line 6, column 'click': 'NaN' is not finite"),
    (CLEAN + "a,1e999,1", {}, "line 6.*not finite"),
    (CLEAN + "a,cheap,1", {}, "line 6.*'cheap' is not a number"),
    (CLEAN + "a,2024_01,1", {}, "line 6.*'2024_01' is not a number"),
    (CLEAN + "Total,1237.75,2", {}, "line 6: 'Total' looks like a row of totals"),
    (CLEAN + CLEAN, {}, "line 6.*'click' is not a number"),
    ("a,1,1\n" + CLEAN, {}, "line 1 looks like a row.*--skip-rows 1"),
    ("", {}, "is empty"),
    (CLEAN, {"skip_rows": 9}, "empty below --skip-rows 9"),
    (HEADER + ",,\n", {}, "header but no rows"),
    ("Title\n" + CLEAN, {"reward": "sale"}, "no column 'sale'.*'arm', 'unit_price', 'click'"),
    (CLEAN.replace(",", ":"), {}, "no column 'arm'.*--sep"),
    ("arm,unit_price,click,click\na,1,1,0", {}, "column 3.*column 4"),
    ("arm,unit_price,Click,CLICK\na,1,1,0", {}, "could mean 'Click'.*'CLICK'"),
    (CLEAN, {"context": ["Click"]}, "used twice"),
    (CLEAN, {"context": [], "intercept": False}, "no context and no intercept"),
    (CLEAN, {"context": ["intercept"]}, "--no-intercept"),
    (CLEAN, {"context": "unit_price"}, "list of column names"),
    (CLEAN.encode("cp1252"), {}, "--encoding"),
    (CLEAN.encode("utf-16"), {}, "--encoding"),
    (HEADER.encode("utf-16-le"), {}, "--encoding"),
    (CLEAN, {"encoding": "klingon"}, "--encoding"),
    (CLEAN, {"sep": ""}, "--sep must"),
    (CLEAN, {"decimal": ";"}, "--decimal must"),
    (CLEAN, {"skip_rows": -1}, "--skip-rows must"),
    (b"PK\x03\x04 a workbook", {}, "Excel"),
    (b"PAR1 cut short", {}, "Cannot read .*log.csv"),
]


@pytest.mark.parametrize(("content", "options", "message"), BAD, ids=[case[2] for case in BAD])
def test_bad_input_is_named(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.parametrize("row", ["b,1", "b,1,1,1", '"b,1,1', '"b"c,1,1', "b,x,1"])
def test_a_fault_far_down_a_file_is_located(read, row):
    with pytest.raises(InputError, match=r"line 50002\b"):
        read(HEADER + "a,1,0\n" * 50_000 + row + "\na,1,0\n")


def test_rows_are_located_past_titles_blank_lines_and_quoted_line_breaks(read):
    text = 'Title\n\narm,unit_price,click,note\na,1,1,"one\n\ntwo"\n,,,\nb,2,0,\n'
    log = read(text)
    assert [log.where(row).rpartition("log.csv, ")[2] for row in (0, 1)] == ["line 4", "line 8"]
    with pytest.raises(InputError, match="line 9 has fewer"):
        read(text + "c,1\n")


def test_paths_are_literal(tmp_path):
    (tmp_path / "log[1].csv").write_text(HEADER + "right,1,1")
    (tmp_path / "log1.csv").write_text(HEADER + "wrong,1,1")
    assert read_log(str(tmp_path / "log[1].csv"), **COLUMNS).actions.tolist() == ["right"]
    for source, message in [(tmp_path / "*.csv", "not exist"), (tmp_path, "directory"), (3, "int")]:
        with pytest.raises(InputError, match=message):
            read_log(source, **COLUMNS)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_CELLS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 3)
    with pytest.raises(InputError, match=r"limit.* 3\b"):
        read(CLEAN)


@pytest.mark.parametrize(("sql", "label"), [("7", 7), ("'007'", "007")])
def test_parquet_keeps_labels_and_tells_names_apart(tmp_path, sql, label):
    query = f"SELECT {{'a': [1]}} AS nest, {sql} AS arm, true AS click, 1.234 AS qqq, 2 AS zzz"
    path = parquet(tmp_path / "log.parquet", query)
    path.write_bytes(path.read_bytes().replace(b"zzz", b"QQQ"))  # DuckDB will not write both
    log = read_log(path, action="arm", reward="click", context=["QQQ", "qqq"])
    assert [(type(action), action) for action in log.actions] == [(type(label), label)]
    assert log.contexts.tolist() == [[1, 2, 1.234]]
    assert log.rewards.tolist() == [1]


def test_a_null_in_parquet_is_located(tmp_path):
    query = "FROM (VALUES (1, 1, 1), (NULL, 1, 0)) AS t(arm, unit_price, click)"
    with pytest.raises(InputError, match=r"log.parquet, row 1 \(counting from 0\).*empty label"):
        read_log(parquet(tmp_path / "log.parquet", query), **COLUMNS)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "category", object])
def test_a_dataframe_is_neither_kept_nor_changed(dtype):
    source = frame(click=[1.0, 0.0]).astype({"arm": dtype})
    before, alive = source.copy(), weakref.ref(source)
    log = read_log(source, **COLUMNS)
    assert [(type(action), action) for action in log.actions] == [(int, 3), (int, 1)]
    assert log.contexts.tolist() == [[1, 0.5], [1, 2]]
    log.rewards[:] = log.contexts[:] = log.actions[:] = 9
    assert source.equals(before)
    del source
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"arm": ["a", None]}, "row 1.*empty label"),
        ({"arm": ["7", 7]}, "row 1.*all text or all integers"),
        ({"arm": [1.0, 2.0]}, "row 0.*all text or all integers"),
        ({"click": [1, np.nan]}, "row 1.*missing number"),
        ({"click": [1, np.inf]}, "row 1.*not finite"),
        ({"click": [1, "many"]}, "row 1.*not a number"),
        ({"click": [1j, 1]}, "row 0.*not a number"),
        ({"click": pd.to_datetime(["2024-01-01"] * 2)}, "row 0.*not a number"),
    ],
)
def test_bad_dataframes_are_named(columns, message):
    with pytest.raises(InputError, match=message):
        read_log(frame(**columns), **COLUMNS)
