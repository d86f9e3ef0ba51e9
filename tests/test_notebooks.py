from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
LESSONS = sorted(path.name for path in FOLDER.glob("*.ipynb"))


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def complaints(notebook):
    return [o for o in outputs(notebook) if o.output_type == "error" or o.get("name") == "stderr"]


def pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def test_six_lessons_are_kept_with_clean_outputs():
    assert len(LESSONS) == 6
    for name in LESSONS:
        notebook = nbformat.read(FOLDER / name, as_version=4)
        assert pictures(notebook) and not complaints(notebook), name
        assert notebook.cells[-1].source.count("## Answer") == 1, name


@pytest.mark.notebooks
@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_runs_and_its_own_assertions_hold(name):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    kept = pictures(notebook)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": FOLDER}}).execute()
    assert not complaints(notebook)
    assert pictures(notebook) == kept
