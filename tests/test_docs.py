import os
import pkgutil
import re
from pathlib import Path

import pytest

import pp_dts as dts

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text(encoding="utf-8")
    for page in (ROOT / "README.md", ROOT / "validation" / "README.md", *ROOT.glob("docs/**/*.md"))
}


def code(text):
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))


@pytest.mark.manual
@pytest.mark.parametrize(
    "name", sorted(name for name, text in PAGES.items() if "```python" in text)
)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    try:
        exec(code(PAGES[name]), names)
    finally:
        dts.cache_compiled_code(os.environ["JAX_COMPILATION_CACHE_DIR"])  # an example may move it
    assert names["dts"] is dts


def test_every_public_name_is_in_the_manual_with_a_docstring_and_an_example():
    for name in dts.__all__:
        assert f"`{name}`" in PAGES["docs/reference/api.md"]
        assert any(
            f"::: pp_dts.{name}\n" in text and f"dts.{name}" in code(text)
            for text in PAGES.values()
        )
        assert getattr(dts, name).__doc__


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
            assert ((ROOT / name).parent / target).exists(), (name, target)


def test_the_readme_lists_every_page():
    unlisted = [name for name in PAGES if f"({name}" not in PAGES["README.md"]]
    assert all(re.search("README|api-", name) for name in unlisted), unlisted


def test_the_map_of_equations_names_real_functions_and_tests():
    tests = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("tests/**/*.py"))
    page = PAGES["docs/reference/equations.md"]
    rows = re.findall(r"\| `([\w.]+)` \| `(\w+)` \|", page)
    assert len(rows) == page.count("\n| ") - 1
    for function, test in rows:
        assert callable(pkgutil.resolve_name(f"pp_dts.{function}"))
        assert f"def {test}(" in tests
