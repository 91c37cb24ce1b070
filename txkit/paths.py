"""Where the course's files are: inside the package once installed, beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent

DATA = _ROOT / "data"
SCRIPTS = DATA / "scripts"
NOTEBOOKS = _ROOT / "notebooks"
