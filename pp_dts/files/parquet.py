"""Open a Parquet file, whose columns keep the types that they were saved with."""

import base64
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from pp_dts.files.tables import Table, reading
from pp_dts.tables.frames import from_arrow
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
    def column(i: int) -> pd.Series:
        values = from_arrow(file.read([schema.names[i]])[schema.names[i]])
        return values.astype("category") if pa.types.is_dictionary(schema.types[i]) else values

    return Table(schema.names, file.metadata.num_rows, column, Places(str(path)))
