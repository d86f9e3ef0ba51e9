"""What MkDocs needs to make a site of pages that are written to be read in the repository.

The lessons and the files that pages link to become pages. Mathematics becomes MathML, which
browsers draw with no script and no network.
"""

import html
import logging
import os
import re
from pathlib import Path
from typing import Any

import nbformat
from latex2mathml.converter import convert
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"(?<=\]\()[^)#:]+(?=[)#])")
MATH = re.compile(r'(?<=class="arithmatex">)\\([(\[])(.*?)\\[)\]](?=</)', re.DOTALL)


def on_files(files: Any, config: Any) -> Any:
    """Add each file outside `docs` that a page leads to."""
    waiting = [file for page in ROOT.glob("docs/**/*.md") for file in _linked(page, _text(page))]
    while waiting:
        file = waiting.pop()
        if file.exists() and not files.get_file_from_path(_address(file)):
            text = _text(file)
            files.append(File.generated(config, _address(file), content=_relinked(file, text)))
            waiting += _linked(file, text)
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Point a page's links at those."""
    if page.file.generated_by:
        return markdown
    return _relinked(Path(page.file.abs_src_path), markdown)


def on_page_content(content: str, **_: Any) -> str:
    """Draw the mathematics."""

    def draw(found: re.Match[str]) -> str:
        formula = html.unescape(found[2]).replace("{aligned}", "{align*}")
        drawn = convert(formula, display="block" if found[1] == "[" else "inline")
        if "\\" in drawn:
            logging.getLogger("mkdocs").warning(f"This has a command that is not drawn: {formula}")
        return drawn.replace("&#x0007E;", "∼")

    return MATH.sub(draw, content)


def _address(file: Path) -> str:
    """In the site."""
    if file.is_relative_to(ROOT / "docs"):
        return file.relative_to(ROOT / "docs").as_posix()
    path = file.relative_to(ROOT)
    if file.suffix in (".md", ".ipynb"):
        return path.with_suffix(".md").as_posix()
    return f"source/{path.as_posix()}.md"


def _linked(file: Path, text: str) -> list[Path]:
    return [(file.parent / target).resolve() for target in LINK.findall(text)]


def _relinked(file: Path, text: str) -> str:
    def address(found: re.Match[str]) -> str:
        target = _address((file.parent / found[0]).resolve())
        return Path(os.path.relpath(target, Path(_address(file)).parent)).as_posix()

    return LINK.sub(address, text)


def _text(file: Path) -> str:
    """As Markdown."""
    if file.is_dir():
        return "\n".join(f"- [{part.name}]({file.name}/{part.name})" for part in file.glob("*.py"))
    if file.suffix == ".ipynb":
        return "\n\n".join(map(_cell, nbformat.read(file, as_version=4).cells))
    text = file.read_text(encoding="utf-8")
    return text if file.suffix == ".md" else f"# {file.name}\n\n````{file.suffix[1:]}\n{text}````"


def _cell(cell: Any) -> str:
    if cell.cell_type == "markdown":
        return cell.source
    parts = [f"```python\n{cell.source}\n```"]
    for output in cell.outputs:
        data = output.get("data", {"text/plain": output.get("text")})
        if "image/png" in data:
            parts.append(f"![A plot](data:image/png;base64,{data['image/png'].strip()})")
        else:
            parts.append(data.get("text/html") or f"```text\n{data['text/plain'].rstrip()}\n```")
    return "\n\n".join(parts)
