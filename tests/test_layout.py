"""The tests stand without the studies, so that a study can change or go."""

import ast
from pathlib import Path

TESTS = Path(__file__).parent


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def test_only_the_tests_of_the_studies_import_them():
    importers = [file for file in TESTS.rglob("*.py") if "validation" in imported_packages(file)]
    strays = [file for file in importers if file.parent != TESTS / "validation"]
    assert importers
    assert not strays, "Move the test to tests/validation, or what it needs to tests/cases."
