import re

import nbformat
import pytest

from notebooks import checks, course

TEMPLATE = "9"  # a notebook to copy, with no exercises
LESSONS = [number for number in course.LESSONS if number != TEMPLATE]

# For each exercise, a likely slip: some text of its solution, and what to put in its place.
SLIPS = [
    ("1.1", "np.sqrt(variances[k + 1])", "variances[k + 1]"),
    ("1.1", "size=(K, d))", "size=d) * np.ones((K, 1))"),
    ("1.2", "1 / centre_precision + spread", "1 / centre_precision"),
    ("2.1", "link.T @ G_crossed @ link", "link @ G_crossed @ link.T"),
    ("2.1", "inv(Sigma[k])", "inv(Sigma[0])"),
    ("2.2", "m = W[k] @ draw", "m = W[k].T @ draw"),
    ("2.2", "Sigma[k + 1]", "Sigma[k]"),
    ("2.2", "cholesky(C) @", "C @"),
    ("2.2", "*evidence[k])", "*evidence[k]) * 0"),
    ("2.3", "gains[k - 1]", "gains[k]"),
    ("3.1", "log_likelihood(draw) <", "log_likelihood(draw) >"),
    ("3.2", "* 0.7", "* 1.0"),
    ("3.2", "(theta - mean) * 0.7 + mean", "theta * 0.7"),
    ("4.1", " - 1 / variance", ""),
    ("4.2", "np.var(", "np.std("),
    ("5.1", "theta * contexts", "theta * contexts[0]"),
    ("5.2", "np.sqrt(spread)", "spread"),
    ("6.1", "np.linalg.matrix_rank", "len"),
    ("6.2", "np.sum(weights**2)", "np.sum(weights)"),
    ("6.3", "same_action * ", ""),
    ("7.1", "len(rewards) / sigma**2", "len(rewards) / sigma"),
    ("7.2", "ips / weights.mean()", "ips"),
    ("7.2", "(policy * predictions).sum(1)", "predictions[logged]"),
    ("8.1", "1 - bar / bar_before", "bar_before - bar"),
    ("8.2", "contexts @ spread @ contexts.T + ", ""),
]


# A last cell, which moves each control of each explorer that a lesson has shown.
MOVE = """
import explorer, jax

compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: compiled.append(event) if "backend_compile" in event else None
)
for shown in [value for value in Out.values() if isinstance(value, explorer.Explorer)]:
    for name, control in shown.controls.items():
        before = shown.picture.value
        control.value = control.options[-1] if hasattr(control, "options") else control.max
        assert shown.picture.value != before, name
assert not compiled
jax.jit(lambda x: x + 1)(1)
assert compiled
"""
EXPLORERS = {"2": 1, "4": 2}


def exercises(lesson):
    """The names of the functions that each exercise hands to its check."""
    cells = [cell.source for cell in lesson.cells if "exercise" in cell.metadata.get("tags", [])]
    calls = [re.search(r'^check\("(.*)", (.*)\)$', cell, re.MULTILINE) for cell in cells]
    return {call[1]: call[2].split(", ") for call in calls}


def outcomes(lesson):
    printed = "".join(output.get("text", "") for output in course.outputs(lesson))
    return dict(re.findall(r"^Exercise (\S+) ([a-z ]+)\.", printed, re.MULTILINE))


def pictures(lesson):
    return sum("image/png" in output.get("data", {}) for output in course.outputs(lesson))


@pytest.mark.parametrize("number", EXPLORERS)
def test_a_saved_explorer_shows_frames_and_needs_no_kernel(number):
    shown = [output.get("data", {}) for output in course.outputs(course.read(number))]
    frames = [re.findall(r'<details.*src="(.*?)"', data.get("text/html", "")) for data in shown]
    assert sum(len(set(each)) >= 4 for each in frames) == EXPLORERS[number]
    assert not any(course.WIDGET in data for data in shown)


@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_is_saved_clean_and_unsolved(number):
    lesson = course.read(number)
    assert pictures(lesson) and not course.complaints(lesson)
    assert all(cell.execution_count for cell in lesson.cells if cell.cell_type == "code")
    assert "This lesson teaches" in lesson.cells[0].source
    assert lesson.cells[-1].source.startswith("## Answer")
    assert len(exercises(lesson)) in (2, 3)
    assert outcomes(lesson) == dict.fromkeys(exercises(lesson), "is not solved yet")


def test_links_lead_somewhere():
    texts = [cell.source for number in course.LESSONS for cell in course.read(number).cells]
    texts.append((course.FOLDER / "README.md").read_text(encoding="utf-8"))
    for target in re.findall(r"\]\(([\w./-]+)[)#]", "\n".join(texts)):
        assert (course.FOLDER / target).exists(), target


def test_every_exercise_has_a_check_and_a_slip():
    posed = {name for number in course.LESSONS for name in exercises(course.read(number))}
    assert list("12345678") == LESSONS
    assert posed == set(checks.CHECKS) == {slip[0] for slip in SLIPS}


@pytest.mark.parametrize(("exercise", "right", "wrong"), SLIPS)
@pytest.mark.slow
def test_a_check_refuses_a_slip(exercise, right, wrong, capsys):
    number, answers = exercise[0], {}
    source = (course.FOLDER / "solutions" / f"lesson_{number}.py").read_text(encoding="utf-8")
    assert source.count(right) == 1
    exec(source.replace(right, wrong), answers)
    checks.check(exercise, *(answers[name] for name in exercises(course.read(number))[exercise]))
    assert capsys.readouterr().out.startswith(f"Exercise {exercise} is not right yet.")


@pytest.mark.parametrize("exercise", checks.CHECKS)
def test_a_check_refuses_an_answer_that_returns_nothing(exercise, capsys):
    names = exercises(course.read(exercise[0]))[exercise]
    checks.check(exercise, *[lambda *_: None] * len(names))
    assert capsys.readouterr().out.startswith(f"Exercise {exercise} is not right yet.")


@pytest.mark.notebooks
def test_the_notebook_to_copy_runs():
    notebook = course.read(TEMPLATE)
    course.run(notebook)
    assert not course.complaints(notebook)
    assert pictures(notebook) == pictures(course.read(TEMPLATE)) > 0


@pytest.mark.notebooks
@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_runs_and_its_solutions_pass(number):
    lesson = course.solved(number)
    if number in EXPLORERS:
        lesson.cells.append(nbformat.v4.new_code_cell(MOVE))
    course.run(lesson)
    assert not course.complaints(lesson)
    assert outcomes(lesson) == dict.fromkeys(exercises(lesson), "passed")
    assert pictures(lesson) == pictures(course.read(number))
