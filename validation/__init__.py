"""The project's evidence. Each study runs as `python -m validation.NAME` and writes NAME.csv."""

from pathlib import Path

import pandas as pd

from pp_dts.report.tables import as_csv

HERE = Path(__file__).parent
FIGURES = HERE.parent / "docs" / "figures"


def record(name: str, rows: list[dict] | pd.DataFrame) -> pd.DataFrame:
    """Print a study's results and keep them beside it, to four significant digits."""
    table = pd.DataFrame(rows).map(lambda v: float(f"{v:.4g}") if isinstance(v, float) else v)
    (HERE / f"{name}.csv").write_bytes(as_csv(table))
    print(table.to_string(index=False))
    return table
