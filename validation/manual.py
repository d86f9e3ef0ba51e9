"""Fill the manual's tables and pictures from the results: `python -m validation.manual`.

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`, and is the function of
that name in the `page.py` of the page's folder. The table `sources` says where the others on its
page come from. A test fails if a page is not what this would write.
"""

import importlib
import re

import pandas as pd

from validation import ROOT, read
from validation.cells import PICTURES, TABLES

PAGES = sorted((ROOT / "docs" / "results").glob("*.md"))
TABLE = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)

for page in PAGES:
    importlib.import_module(f"validation.{page.stem}.page")  # which registers its tables


def markdown(name: str) -> str:
    """A table."""
    make, files = TABLES[name]
    table = make(pd.concat(map(read, files), ignore_index=True)).fillna("").astype(str)
    heading, *rows = (f"| {' | '.join(row)} |" for row in [list(table), *table.to_numpy()])
    return "\n".join([heading, "|---" * table.shape[1] + "|", *rows])


def sources(names: list[str]) -> str:
    """The results behind some tables, by the machine that they were measured on."""
    by_machine: dict[str, list[str]] = {}
    for file in dict.fromkeys(file for name in names for file in TABLES[name][1]):
        link = f"[`{file}`](../../validation/results/{file}.csv)"
        by_machine.setdefault(read(file)["machine"][0], []).append(link)
    where = "; ".join(f"{', '.join(links)} on {machine}" for machine, links in by_machine.items())
    return f"<small>From [the studies](../../validation/README.md) {where}.</small>"


def filled(text: str) -> str:
    """A page with its tables made anew."""
    names = [name for _, name, _ in TABLE.findall(text) if name != "sources"]

    def fill(found: re.Match[str]) -> str:
        inside = sources(names) if found[2] == "sources" else markdown(found[2])
        return f"{found[1]}\n{inside}\n\n{found[3]}"

    return TABLE.sub(fill, text)


def main() -> None:
    """Rewrite the pages, and redraw the pictures that no study draws itself."""
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
    for draw, file in PICTURES:
        draw(read(file))


if __name__ == "__main__":
    main()
