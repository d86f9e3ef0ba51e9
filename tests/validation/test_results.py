"""The manual's results are those of the studies, and the studies know when they are out of date."""

import pytest

from validation import RESULTS, manual
from validation.__main__ import STUDIES
from validation.cells import TABLES
from validation.staleness import code_of, reached


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_a_page_of_results_has_a_picture_and_the_tables_that_the_studies_recorded(page):
    text = page.read_text(encoding="utf-8")
    assert "![" in text and "<!-- table: sources" in text
    assert manual.filled(text) == text, "Run python -m validation.manual"


def test_every_study_has_a_table_on_the_page_of_its_folder():
    for name, file in STUDIES.items():
        page = next(page for page in manual.PAGES if page.stem == file.parent.name)
        tables = [table for _, table, _ in manual.TABLE.findall(page.read_text(encoding="utf-8"))]
        shown = {file for table in tables if table in TABLES for file in TABLES[table][1]}
        assert (name in shown) == (RESULTS / f"{name}.csv").exists()


def test_a_studys_code_is_what_it_can_reach():
    code = code_of(STUDIES["power"])
    runs = {"tests/cases/faults.py", "pp_dts/checks/compare.py", "pp_dts/inference/recursion.py"}
    assert runs < set(code)
    others = "tests/cases/awkward.py", "pp_dts/evaluation/evaluate.py", "pp_dts/agent/engine.py"
    assert not set(others) & set(code)
    methods = {name for one in code["pp_dts/inference/posterior.py"] for name in one.names}
    assert "sample" in methods and "explain" not in methods


LIBRARY = '''
from maths import scale
STEPS = 3
class Sampler:
    """Draws."""
    def __init__(self): self.count = STEPS
    def draw(self): return scale(1)
    def save(self): return 2
'''


@pytest.mark.parametrize(
    ("old", "new", "is_stale"),
    [
        ("scale(1)", "scale(2)", True),
        ("STEPS = 3", "STEPS = 4", True),
        ("from maths", "from algebra", True),
        ("return 2", "return 3", False),
        ('"""Draws."""', '"""Other words."""  # and a comment', False),
    ],
)
def test_only_a_change_to_what_runs_makes_a_study_stale(old, new, is_stale):
    study = "from library import Sampler as Named\nprint(Named().draw())"
    before = reached({"study": study, "library": LIBRARY})
    after = reached({"study": study, "library": LIBRARY.replace(old, new)})
    assert (before != after) == is_stale
