"""The manual's results are those of the studies, and the studies know when they are out of date."""

import pytest

from validation import HERE, manual
from validation.__main__ import STUDIES, code_of


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_a_page_of_results_has_a_picture_and_the_tables_that_the_studies_recorded(page):
    text = page.read_text(encoding="utf-8")
    assert "![" in text.partition("\n## ")[0] and "<!-- table" in text
    assert manual.filled(text) == text, "Run python -m validation.manual"


def test_the_one_command_knows_every_study():
    sources = {file.stem: file.read_text(encoding="utf-8") for file in HERE.glob("[a-z]*.py")}
    assert {name for name, text in sources.items() if "record(" in text} == set(STUDIES)


def test_a_studys_code_includes_the_cases_that_it_shares_with_the_tests():
    files = code_of("power")
    assert {"validation/power.py", "tests/cases/faults.py", "tests/cases/two_modes.py"} < set(files)
    assert "tests/cases/awkward.py" not in files
