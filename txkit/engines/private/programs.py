"""Finds PostgreSQL's programs."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from glob import glob
from pathlib import Path

from txkit.engines.private.account import as_server, cache_folder
from txkit.engines.private.install import install, installed, unavailable

OLDEST = 14
USUAL_FOLDERS = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
]


def postgres_programs() -> Path:
    """The folder of `postgres` and `initdb`. If there is none, they are installed first."""
    for folder in _candidates():
        if major_version(folder) >= OLDEST:
            return folder
    cache = cache_folder()
    folder = installed(cache) or install(cache)
    if not major_version(folder):
        raise unavailable(f"the copy in {cache} does not run. Delete that folder to install anew")
    return folder


def major_version(folder: Path) -> int:
    """The version of the server in this folder, or 0 if the server's user cannot run one."""
    if not os.access(folder / "initdb", os.X_OK):
        return 0
    try:
        reply = subprocess.run(
            [folder / "postgres", "--version"], capture_output=True, timeout=60, **as_server()
        )
    except (OSError, subprocess.TimeoutExpired):
        return 0
    version = re.search(rb"\(PostgreSQL\) (\d+)", reply.stdout)
    return int(version[1]) if version else 0


def _candidates() -> Iterator[Path]:
    folders = [os.path.join(sys.prefix, "bin"), *os.get_exec_path()]
    for pattern in USUAL_FOLDERS:
        folders += sorted(glob(pattern), key=_numbers, reverse=True)
    for folder in filter(os.path.isabs, folders):
        yield Path(os.path.realpath(f"{folder}/postgres")).parent


def _numbers(path: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path)]
