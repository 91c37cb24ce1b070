"""`txkit progress`: which exercises each learner passes, and the lesson to take next."""

import csv
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from txkit.course.copies import DEFAULT_FOLDER, Copy, read_copy, visible_files
from txkit.course.grading import STATUSES, Mark, Original, grade, originals
from txkit.paths import NOTEBOOKS

Marks = dict[tuple[str, str], Mark]  # by lesson and exercise

# What a spreadsheet would take for a formula, a number or a date.
NOT_TEXT = re.compile(r"\s*[=+\-@]|[\t\r]|\d[\d\s.,/:%eE+-]*$")


def report(folders: list[Path], as_csv: bool, timeout: float, course: Path = NOTEBOOKS) -> int:
    if not timeout > 0:
        raise ValueError("--timeout must be more than 0 seconds.")
    lessons = originals(course)
    learners: dict[Path, list[Copy]] = {}
    exit_code = 0
    for folder in folders or [DEFAULT_FOLDER if DEFAULT_FOLDER.is_dir() else Path()]:
        if found := _learners(folder, lessons):
            learners |= found
        else:
            cause = "holds no lesson with exercises" if folder.is_dir() else "is not a folder"
            print(f"txkit: {folder} {cause}.", file=sys.stderr)
            exit_code = 2
    if as_csv and learners:
        _write_row("learner", "lesson", "exercise", "status", "note", "next_lesson")
    for learner, marks in _grade_all(learners, lessons, timeout):
        (_write_csv if as_csv else _write_text)(learner, marks)
        sys.stdout.flush()
    return exit_code


def _learners(folder: Path, lessons: dict[str, Original]) -> dict[Path, list[Copy]]:
    """A learner is any folder with lessons in it, or in its ar/."""
    found: dict[Path, list[Copy]] = {}
    for copy in map(read_copy, visible_files(folder, "*.ipynb")):
        if copy.lesson in lessons:
            home = copy.path.parent
            found.setdefault(home.parent if home.name == "ar" else home, []).append(copy)
    return found


def _grade_all(
    learners: dict[Path, list[Copy]], lessons: dict[str, Original], timeout: float
) -> Iterator[tuple[Path, Marks]]:
    # Each worker drives a kernel, which has a PostgreSQL server of its own.
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 4))
    try:
        jobs = {
            copy.path: pool.submit(grade, copy, lessons[copy.lesson], timeout)
            for copies in learners.values()
            for copy in copies
        }
        for learner, copies in learners.items():
            marks = {}
            for lesson, original in lessons.items():
                graded = [jobs[copy.path].result() for copy in copies if copy.lesson == lesson]
                for name in original.starters:
                    marks[lesson, name] = _best([each[name] for each in graded])
            yield learner, marks
    finally:
        pool.shutdown(cancel_futures=True)


def _best(marks: list[Mark]) -> Mark:
    """Either edition counts, and so does a renamed copy."""
    missing = Mark("untouched", "the notebook is missing")
    return max(marks, key=lambda mark: STATUSES.index(mark.status), default=missing)


def _next_lesson(marks: Marks) -> str:
    return next((lesson for (lesson, _), mark in marks.items() if mark.status != "passed"), "")


def _write_text(learner: Path, marks: Marks) -> None:
    lesson_width, name_width = (max(map(len, column)) for column in zip(*marks, strict=True))
    print(learner)
    previous = None
    for (lesson, name), mark in marks.items():
        title = "" if lesson == previous else lesson
        note = mark.note and f" ({mark.note})"
        print(f"  {title:{lesson_width}}  {name:{name_width}}  {mark.status}{note}")
        previous = lesson
    counts = Counter(mark.status for mark in marks.values())
    totals = ", ".join(f"{counts[status]} {status}" for status in reversed(STATUSES))
    print(f"  {totals}. Next: {_next_lesson(marks) or 'nothing, the course is done'}\n")


def _write_csv(learner: Path, marks: Marks) -> None:
    for (lesson, name), mark in marks.items():
        _write_row(str(learner), lesson, name, mark.status, mark.note, _next_lesson(marks))


def _write_row(*cells: str) -> None:
    csv.writer(sys.stdout).writerow(f"'{cell}" if NOT_TEXT.match(cell) else cell for cell in cells)
