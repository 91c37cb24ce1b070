"""Finds PostgreSQL's programs, and who may run them."""

import os
import pwd
import re
import subprocess
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path
from typing import Any

from txkit.engines.private.install import install, installed

OLDEST = 14
_USUAL = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
]


def postgres_programs() -> Path:
    """The folder of an installed PostgreSQL. If there is none, one is installed first."""
    return find_programs() or install(works=lambda folder: version(folder) >= OLDEST)


def find_programs() -> Path | None:
    folders = [*_candidates(), installed()]
    return next((folder for folder in folders if folder and version(folder) >= OLDEST), None)


def _candidates() -> Iterator[Path]:
    yield Path(sys.prefix, "bin")
    yield from (Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder))
    for pattern in _USUAL:
        newest_first = sorted(glob(pattern), key=_numbers, reverse=True)
        yield from map(Path, newest_first)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def version(folder: Path) -> int:
    """The major version, or 0 if the server's user cannot run a server from this folder."""
    if not (os.path.isfile(folder / "initdb") and os.path.isfile(folder / "postgres")):
        return 0
    try:
        said = subprocess.run(
            [folder / "postgres", "--version"],
            capture_output=True,
            text=True,
            cwd="/",
            **server_user(),
        ).stdout
    except OSError:
        return 0
    return next(iter(_numbers(said)), 0)


def server_user() -> dict[str, Any]:
    """Options for `subprocess`. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
