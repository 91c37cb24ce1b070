"""`txkit progress`, on a small course of its own and on the real one."""

import csv
import io
import shutil

import nbformat
import pytest

from txkit.cli import main
from txkit.course import grading, markdown, notebooks
from txkit.course.lessons import Cell
from txkit.course.progress import report
from txkit.paths import NOTEBOOKS

# Stands in for the real module, so that these kernels need not load the whole library.
SET_UP = """import sys, types
results = {}
sys.modules["txkit.exercises.checking"] = types.SimpleNamespace(results=results)
def check(name, answer):
    results[name] = answer == 42"""


def exercise(name, answer="None"):
    return f'check("{name}", {answer})'


def write(path, *code, set_up=SET_UP):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [Cell("code", text, ("exercise",) if "check(" in text else ()) for text in code]
    nbformat.write(notebooks.assemble(path.stem, [Cell("code", set_up), *cells]), path)


def change(path, edit):
    """Replace the cells after the set-up cell with what `edit` makes of their texts."""
    notebook = notebooks.read(path)
    texts = edit(*(cell.source for cell in notebook.cells[1:]))
    notebook.cells[1:] = [nbformat.v4.new_code_cell(text) for text in texts]
    nbformat.write(notebook, path)


@pytest.fixture
def course(tmp_path):
    for folder, set_up in (("course", SET_UP), ("course/ar", SET_UP + "\n# Arabic")):
        first = ("shown = 42", exercise("a"), exercise("b"))
        write(tmp_path / folder / "01_first.ipynb", *first, set_up=set_up)
        write(tmp_path / folder / "02_second.ipynb", exercise("c"), set_up=set_up)
    return tmp_path / "course"


@pytest.fixture
def learner(course, tmp_path):
    return shutil.copytree(course, tmp_path / "class" / "A")


@pytest.fixture
def rows(course, capsys):
    def graded(*folders, timeout=60):
        assert report(list(folders), True, timeout, course) == 0
        return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))

    return graded


def statuses(rows):
    return " ".join(row["status"] for row in rows)


def test_an_unchanged_class_starts_no_kernel(learner, rows, monkeypatch):
    shutil.copytree(learner, learner.with_name("B") / "txkit-course")
    shutil.copytree(learner, learner / ".ipynb_checkpoints")
    monkeypatch.delattr(grading, "start_kernel")
    assert statuses(rows(learner.parent)).split() == ["untouched"] * 6


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda shown, a, b: [shown, exercise("a", 42), exercise("b", 41)], "passed failed"),
        (lambda shown, a, b: [exercise("b", 42), "x = 1", b, a], "untouched passed"),
        (lambda shown, a, b: [shown, exercise("a", "shown"), b], "passed untouched"),
        (lambda shown, a, b: ["mine = 42", exercise("a", "mine")], "passed failed"),
        (
            lambda *_: ["1 +", "input()", "exit()", exercise("a", "1/0"), exercise("b", 42)],
            "failed passed",
        ),
        (lambda shown, a, b: ["import os; os._exit(1)", a, exercise("b", 42)], "untouched passed"),
    ],
    ids=["answered", "moved", "uses the lesson", "added and deleted", "errors", "kernel dies"],
)
def test_learners_edits(learner, rows, edit, expected):
    change(learner / "01_first.ipynb", edit)
    assert statuses(rows(learner)) == f"{expected} untouched"


def test_a_hanging_cell_stops_nothing_else(learner, rows):
    hanging = f"import time; time.sleep(1000)\n{exercise('a', 42)}"
    change(learner / "01_first.ipynb", lambda *_: [hanging, exercise("b", 42)])
    found = rows(learner, timeout=5)
    assert statuses(found) == "failed passed untouched"
    assert found[0]["note"] == "the cell did not end in 5 s"


def test_either_edition_counts_and_nothing_is_changed(learner, course, capsys):
    solved = ["open('litter', 'w')", exercise("a", 42), exercise("b", 42)]
    change(learner / "ar/01_first.ipynb", lambda *_: solved)
    (learner / "02_second.ipynb").write_text("{ damaged")

    def files():
        return {path: path.read_bytes() for path in learner.rglob("*") if path.is_file()}

    before = files()
    assert report([learner], False, 60, course) == 0
    assert capsys.readouterr().out.splitlines()[1:5] == [
        "  01_first   a  passed",
        "             b  passed",
        "  02_second  c  failed (02_second.ipynb cannot be read)",
        "  2 passed, 1 failed, 0 untouched. Next: 02_second",
    ]
    assert files() == before


def test_an_exercise_added_since_the_copy_was_made_is_untouched(learner, course, rows):
    for folder in (course, course / "ar"):
        write(folder / "02_second.ipynb", exercise("c"), exercise("d"))
    assert statuses(rows(learner)).split() == ["untouched"] * 4


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(1)", "007", "1-2"])
def test_names_stay_text_in_a_spreadsheet(learner, rows, monkeypatch, name):
    monkeypatch.chdir(learner.parent)
    folder = learner.rename(name)
    assert rows(folder)[0]["learner"] == f"'{name}"


def test_a_printed_solution_passes_in_the_real_course(tmp_path, capsys):
    notebook = notebooks.read(NOTEBOOKS / "04_propagation.ipynb")
    cells = notebook.cells
    n = next(n for n, cell in enumerate(cells) if "exercise" in cell.metadata.get("tags", []))
    cells[n].source = [c for kind, c in markdown.fences(cells[n + 1].source) if kind == "python"][
        -1
    ]
    nbformat.write(notebook, tmp_path / "renamed.ipynb")
    assert main(["progress", str(tmp_path), "--csv"]) == 0
    found = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [(row["exercise"], row["status"]) for row in found if row["status"] != "untouched"] == [
        (grading.CHECK.findall(cells[n].source)[0], "passed")
    ]
