"""Open a Parquet file, whose columns keep the types that they were saved with."""

import base64
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from pp_dts.files.tables import Table, reading
from pp_dts.tables.places import Places


def read_parquet(path: Path) -> Table:
    """Its columns, each read only when it is asked for."""
    remedy = "Save it as Parquet again or, if it has another format, correct its name."
    with reading(path, remedy):
        file = ParquetFile(pa.OSFile(str(path)))
        schema = file.schema_arrow
        # PyArrow restores only categories of text, but the writer's own schema names them all.
        saved = (file.metadata.metadata or {}).get(b"ARROW:schema")
        if saved:
            schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved)))

    @reading(path, remedy)
    def column(i: int, as_labels: bool = False) -> pd.Series:
        cells = file.read([schema.names[i]])[schema.names[i]]
        values = cells.to_pandas()
        if pa.types.is_decimal(cells.type):  # as floats, long labels would merge
            kind = (str if cells.type.scale else int) if as_labels else float
            return values.map(kind, na_action="ignore")
        if cells.type == pa.uuid():
            return pd.Series(cells.to_pylist(), dtype=object).map(str, na_action="ignore")
        return values.astype("category") if pa.types.is_dictionary(schema.types[i]) else values

    rows = file.metadata.num_rows
    return Table(schema.names, rows, column, Places(str(path)), lambda i: column(i, True))
