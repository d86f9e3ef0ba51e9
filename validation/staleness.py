"""Whether a study's results are of the present code.

A study's code is the functions, classes and constants that it can reach. Its results are stale once
one of those differs from the commit that they record, in more than comments and docstrings.

Reach is judged by names, among the modules that the study imports. So it errs only towards stale.
"""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import grimp

from validation import RESULTS, ROOT, git, module_of, read

HARNESS = "validation"  # which only spreads a study's tasks, and writes its results


class Definition(NamedTuple):
    """A statement of a module, or a method of a class."""

    names: frozenset[str]  # by any of which it is reached; with none, it always runs
    uses: frozenset[str]
    text: str


def changes(study: Path) -> list[str]:
    """The files that make a study's results stale, which is the study itself if it has none."""
    if not (RESULTS / f"{study.stem}.csv").exists():
        return [study.name]
    commit = read(study.stem)["commit"][0]
    now = code_of(study)
    then = reached({file: _text_at(commit, file) for file in _files_of(study)})
    return [file for file in now if now[file] != then.get(file)]


def code_of(study: Path) -> dict[str, set[Definition]]:
    """What a study can reach, by git's path of each file."""
    return reached({file: _text(file) for file in _files_of(study)})


def reached(sources: dict[str, str]) -> dict[str, set[Definition]]:
    """The definitions that always run, and then those whose names they use, and so on."""
    waiting = {(file, one) for file, text in sources.items() for one in definitions(text)}
    found: dict[str, set[Definition]] = {}
    used: set[str] = set()
    while new := {(file, one) for file, one in waiting if not one.names or one.names & used}:
        waiting -= new
        for file, one in new:
            found.setdefault(file, set()).add(one)
            used |= one.uses
    return dict(sorted(found.items()))


@functools.cache
def definitions(source: str) -> set[Definition]:
    """Those in a module's text."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(
            node
        ):
            del node.body[0]
    return {one for statement in tree.body for one in _parts(statement)}


def _parts(node: ast.stmt, owner: str = "") -> Iterator[Definition]:
    """A statement's definitions. A class's special methods go with it, and the others apart."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        module = getattr(node, "module", "")
        for alias in node.names:
            name = frozenset([alias.asname or alias.name.partition(".")[0]])
            yield Definition(name, frozenset([alias.name]), f"from {module}")
        return
    if isinstance(node, ast.ClassDef):
        for member in list(node.body):
            if isinstance(member, ast.FunctionDef) and not member.name.startswith("__"):
                node.body.remove(member)
                yield from _parts(member, node.name)
    inside = list(ast.walk(node))
    words = (getattr(one, field, None) for one in inside for field in ("id", "attr", "value"))
    uses = {word for word in words if isinstance(word, str)}  # a string may name one, for getattr
    uses |= {one.name for one in inside if isinstance(one, ast.alias)}
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        names = {node.name}
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        names = {
            one.id for one in inside if isinstance(one, ast.Name) and type(one.ctx) is ast.Store
        }
    else:
        names = set()
    yield Definition(frozenset(names), frozenset(uses), f"{owner}: {ast.unparse(node)}")


def _files_of(study: Path) -> list[str]:
    """Git's paths for a study, and for the modules that it imports, directly or through others."""
    found = set()
    waiting = [module_of(study)]
    while waiting:
        module = waiting.pop()
        if module not in found and module != HARNESS:
            found.add(module)
            waiting += _imports(module)
    return sorted(map(_file_of, found))


def _imports(module: str) -> set[str]:
    """The modules that one imports. `dts.name` loads its module lazily, and counts as an import."""
    imported = _graph().find_modules_directly_imported_by(module)
    if "pp_dts" in imported:
        used = set(re.findall(r"\bdts\.(\w+)", _text(_file_of(module))))
        imported |= {home for name, home in _homes().items() if name in used}
    return imported


@functools.cache
def _graph() -> grimp.ImportGraph:
    return grimp.build_graph("pp_dts", "validation", "tests", cache_dir=None)


@functools.cache
def _homes() -> dict[str, str]:
    """The module of each public name."""
    lines = re.findall(r"from \.([\w.]+) import (\w+)", _text("pp_dts/__init__.pyi"))
    homes = {name: f"pp_dts.{module}" for module, name in lines}
    return homes | {"policies": "pp_dts.experiments.policies"}


def _file_of(module: str) -> str:
    path = module.replace(".", "/")
    return f"{path}/__init__.py" if (ROOT / path).is_dir() else f"{path}.py"


def _text(file: str) -> str:
    return (ROOT / file).read_text(encoding="utf-8")


@functools.cache
def _text_at(commit: str, file: str) -> str:
    """A file's text at a commit, which is empty if git does not know either."""
    return git("show", f"{commit}:{file}").stdout
