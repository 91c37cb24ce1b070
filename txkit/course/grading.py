"""Finds which exercises a learner's notebook passes, by running it."""

import ast
import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from txkit.course.copies import CodeCell, Copy, read_copy
from txkit.course.kernel import Kernel, KernelLost, error_in, start_kernel

STATUSES = ("untouched", "failed", "passed")  # from worst to best
CHECK = re.compile(r"""\bcheck\(\s*(?:name\s*=\s*)?["']([^"']+)["']""")
READ_RESULTS = """__import__("json").dumps(
    getattr(__import__("sys").modules.get("txkit.exercises.checking"), "results", {}))"""


@dataclass(frozen=True)
class Original:
    """A lesson as it is handed out, in either edition."""

    starters: dict[str, CodeCell]  # by the exercise's name
    set_up: frozenset[str]
    code: frozenset[str]
    versions: frozenset[str | None]


@dataclass(frozen=True)
class Mark:
    status: str
    note: str = ""


def originals(course: Path) -> dict[str, Original]:
    """The lessons that have exercises, in order."""
    found = {}
    for path in sorted(course.glob("*.ipynb")):
        editions = [read_copy(path), read_copy(course / "ar" / path.name)]
        exercises = [cell for cell in editions[0].code if cell.is_exercise]
        if starters := {name: cell for cell in exercises for name in CHECK.findall(cell.text)}:
            found[path.stem] = Original(
                starters,
                set_up=frozenset(cell.text for each in editions for cell in each.code[:1]),
                code=frozenset(cell.text for each in editions for cell in each.code),
                versions=frozenset(each.version for each in editions if each.readable),
            )
    return found


def grade(copy: Copy, original: Original, timeout: float) -> dict[str, Mark]:
    if not copy.readable:
        return dict.fromkeys(original.starters, Mark("failed", f"{copy.path.name} cannot be read"))
    marks = {name: _unless_it_passes(name, copy, original) for name in original.starters}
    cells = [cell.text for cell in copy.code]
    if original.code.issuperset(cells):
        return marks  # nothing of the learner's own to run, and no starter passes

    # An exercise needs only the set-up cell, so the lesson's slow experiments are left out, unless
    # an attempt fails without them: the learner may have used something that they define.
    experiments = original.code - original.set_up - {c.text for c in original.starters.values()}
    attempted = {name for name, mark in marks.items() if mark == Mark("failed")}
    run = _Run(copy.path.parent, timeout)
    run.cells([cell for cell in cells if cell not in experiments])
    if attempted - run.passed and experiments.intersection(cells):
        run.cells(cells)
    for name in attempted:
        notes = (note for cell, note in run.trouble.items() if name in CHECK.findall(cell))
        marks[name] = Mark("failed", next(notes, ""))
    return marks | {name: Mark("passed") for name in marks if name in run.passed}


def _unless_it_passes(name: str, copy: Copy, original: Original) -> Mark:
    starter = original.starters[name]
    cells = [c.text for c in copy.code if c.id == starter.id or name in CHECK.findall(c.text)]
    if cells:
        return Mark("untouched" if set(cells) == {starter.text} else "failed")
    if copy.version in original.versions:
        return Mark("failed", "its cell has been deleted")
    return Mark("untouched", "not in this version of the lesson")


class _Run:
    """Runs cells as Run All would, but goes on past one that raises, hangs or kills the kernel."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self.passed: set[str] = set()
        self.trouble: dict[str, str] = {}  # by the cell's text
        self._left_out: set[str] = set()
        self._folder = folder
        self._timeout = timeout

    def cells(self, cells: list[str]) -> None:
        # In a scratch folder, so that what the cells write does not land among the learner's files.
        with tempfile.TemporaryDirectory(prefix="txkit-progress-") as scratch:
            for script in (*self._folder.glob("*.py"), *self._folder.glob("*.sql")):
                if script.is_file():
                    shutil.copy(script, scratch)
            finished = False
            while not finished:
                with start_kernel(Path(scratch)) as kernel:
                    kernel.run("get_ipython().ask_exit = lambda: None")  # disarm exit()
                    finished = all(self._cell(kernel, c) for c in cells if c not in self._left_out)

    def _cell(self, kernel: Kernel, cell: str) -> bool:
        """False if the rest needs a new kernel."""
        try:
            outputs = kernel.run(cell, self._timeout)
            # After each cell, since a starter left further down would overwrite a pass.
            results = kernel.run(READ_RESULTS, self._timeout)
        except KernelLost as lost:
            self.trouble[cell] = str(lost)
            self._left_out.add(cell)
            return False
        if error := error_in(outputs):
            self.trouble[cell] = f"its cell raised {error['ename']}"
        else:
            self.trouble.pop(cell, None)
        for output in results:
            if output["output_type"] == "execute_result":
                checks = json.loads(ast.literal_eval(output["data"]["text/plain"]))
                self.passed |= {name for name, passed in checks.items() if passed}
        return True
