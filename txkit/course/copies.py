"""Learners' copies of the course. Plain JSON is read, since a class has hundreds of notebooks."""

import json
from dataclasses import dataclass
from pathlib import Path

DEFAULT_FOLDER = Path("txkit-course")


@dataclass(frozen=True)
class CodeCell:
    id: str
    text: str
    is_exercise: bool


@dataclass(frozen=True)
class Copy:
    path: Path
    lesson: str
    version: str | None = None
    code: tuple[CodeCell, ...] = ()
    readable: bool = True


def read_copy(path: Path) -> Copy:
    try:
        notebook = json.loads(path.read_bytes())
        stamp = notebook["metadata"].get("txkit", {})
        code = tuple(
            CodeCell(cell.get("id", ""), text, "exercise" in cell["metadata"].get("tags", []))
            for cell in notebook["cells"]
            if cell["cell_type"] == "code" and (text := "".join(cell["source"]).strip())
        )
        return Copy(path, str(stamp.get("lesson", path.stem)), stamp.get("built_from"), code)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return Copy(path, path.stem, readable=False)


def visible_files(folder: Path, pattern: str = "*") -> list[Path]:
    """At any depth, leaving out hidden ones such as JupyterLab's checkpoints."""
    return sorted(
        path
        for path in folder.rglob(pattern)
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )


def copy_course(course: Path, folder: Path) -> list[Path]:
    """Add the files that `folder` lacks. Returns its lessons that have a newer version."""
    outdated = []
    for original in visible_files(course):
        name = original.relative_to(course)
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with target.open("xb") as new:
                new.write(original.read_bytes())
        except FileExistsError:
            if read_copy(target).version not in (None, read_copy(original).version):
                outdated.append(name)
    return outdated
