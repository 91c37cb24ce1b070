"""`txkit build`, on small lessons of its own."""

import subprocess
import sys

import nbformat
import pytest

from txkit.cli import main
from txkit.course import notebooks
from txkit.course.lessons import select

LESSON = """# A lesson

```{code-cell} ipython3
import ipywidgets

class Lab(ipywidgets.HTML):
    def _repr_mimebundle_(self, **options):
        return super()._repr_mimebundle_(**options) | {"text/html": self.value}

Lab("<b>first outcome</b>")
```

Predict.

+++

Predict.

```{code-cell} ipython3
:tags: [answer]
print(6 * 7, flush=True)
print("apart", flush=True)
```
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "lessons" / "04_small.md"
    path.parent.mkdir()
    path.write_text(LESSON)
    return path


@pytest.fixture
def built(tmp_path):
    return tmp_path / "notebooks" / "04_small.ipynb"


def test_notebook_holds_real_outputs_is_stable_and_passes_nbval(source, built):
    assert main(["build", "04"]) == 0
    first = built.read_bytes()
    assert main(["build", "04"]) == 0
    assert built.read_bytes() == first

    notebook = notebooks.read(built)
    _, lab, _, _, answer = notebook.cells
    assert len({cell.id for cell in notebook.cells}) == 5
    assert lab.outputs[0].data["text/html"] == "<b>first outcome</b>"
    assert b"widget-view" not in first
    assert answer.metadata.jupyter.outputs_hidden
    assert [output.get("text") for output in answer.outputs] == [None, "42\napart\n"]

    nbval = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", built]
    assert "2 passed" in subprocess.run(nbval, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("code", "cause"),
    [("1 / 0", "raised ZeroDivisionError"), ("import os; os._exit(1)", "failed: the kernel died")],
)
def test_a_failing_cell_is_named_and_other_lessons_are_built(source, built, capsys, code, cause):
    source.write_text(f"Text\n\n```{{code-cell}}\n{code}\n```\n")
    source.with_stem("05_next").write_text("Text")
    assert main(["build"]) == 1
    assert f"04_small.md:3: code cell 1 (`{code}`) {cause}" in capsys.readouterr().err
    assert [path.name for path in built.parent.iterdir()] == ["05_next.ipynb"]


def test_edits_by_hand_are_kept_until_the_source_has_them(source, built, capsys):
    source.write_text("Old")
    main(["build"])
    notebook = notebooks.read(built)
    notebook.cells[0].source = "Mine"
    nbformat.write(notebook, built)
    assert main(["build"]) == 1
    assert "edited by hand" in capsys.readouterr().err
    assert notebooks.read(built).cells[0].source == "Mine"

    source.write_text("Mine")
    assert main(["build"]) == 0


def test_running_a_notebook_is_no_edit(source, built):
    source.write_text("Old")
    main(["build"])
    notebook = notebooks.read(built)
    notebook.cells.append(nbformat.v4.new_code_cell(""))
    nbformat.write(notebook, built)
    source.write_text("New")
    assert main(["build"]) == 0
    assert [cell.source for cell in notebooks.read(built).cells] == ["New"]


@pytest.mark.parametrize(
    ("tags", "cause"), [("[anwser]", "04_small.md:19: ['anwser']"), ("answer", "['tags']")]
)
def test_a_mistyped_tag_is_refused(source, capsys, tags, cause):
    source.write_text(LESSON.replace("[answer]", tags))
    assert main(["build"]) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("word", ["4", "04", "small", "04_small", "lessons/04_small.md"])
def test_ways_to_name_a_lesson(source, tmp_path, word):
    source.with_stem("14_other").touch()
    assert [lesson.name for lesson in select(tmp_path, [word])] == ["04_small"]


def test_an_unknown_lesson_gets_the_choices(source, capsys):
    assert main(["build", "99"]) == 2
    assert "has: 04_small" in capsys.readouterr().err
