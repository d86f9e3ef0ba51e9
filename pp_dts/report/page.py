"""A report: one HTML page that needs no other file and no network."""

import base64
import io
from typing import Any, NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure


class Section(NamedTuple):
    """One problem's part of the page."""

    name: str
    about: dict[str, Any]
    table: pd.DataFrame  # of the comparison, with the reference's diagnostics
    faults: list[str]  # of the reference
    overlays: Figure
    bandit: dict[str, Any] | None = None
    estimates: pd.DataFrame | None = None


def render(template: str, **values: Any) -> bytes:
    """The page. Everything put into it is escaped, so a user's text stays text."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"picture": _picture, "number": _number}
    return templates.get_template(template).render(values).encode()


def _picture(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _number(value: float, form: str = ".2f") -> str:
    return "–" if pd.isna(value) else format(value, form)
