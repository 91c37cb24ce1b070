"""Makes a server's first data. Unpacking a kept copy is several times quicker than initdb."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from txkit.engines.private.account import as_server, make_cache
from txkit.errors import PostgresUnavailable

_INITDB = [
    "--pgdata=data",
    "--username=txkit",
    "--auth=trust",  # only the socket's folder keeps others out
    "--encoding=UTF8",
    "--locale=C",
    "--wal-segsize=1",
    "--no-sync",
]


def make_data(programs: Path, folder: Path, cache: Path) -> None:
    """Make `folder/data`."""
    program = (programs / "postgres").stat()
    build = repr((programs, program.st_size, program.st_mtime_ns, _INITDB))
    copy = cache / f"initdb-{hashlib.sha256(build.encode()).hexdigest()[:16]}.tar"
    with suppress(OSError, subprocess.CalledProcessError):
        return _unpack(copy, folder)
    shutil.rmtree(folder / "data", ignore_errors=True)
    initdb = subprocess.run(
        [programs / "initdb", *_INITDB], capture_output=True, errors="replace", **as_server(folder)
    )
    if initdb.returncode:
        raise PostgresUnavailable(initdb.stderr)
    with suppress(OSError, subprocess.CalledProcessError):  # the cache may be read-only, or full
        _keep(copy, folder)


def _unpack(copy: Path, folder: Path) -> None:
    with copy.open("rb") as packed:
        subprocess.run(
            ["tar", "-xf", "-"], stdin=packed, capture_output=True, check=True, **as_server(folder)
        )


def _keep(copy: Path, folder: Path) -> None:
    make_cache(copy.parent)
    with tempfile.TemporaryDirectory(dir=copy.parent) as draft:
        with open(Path(draft, copy.name), "wb") as packed:
            subprocess.run(
                ["tar", "-cf", "-", "data"], stdout=packed, check=True, **as_server(folder)
            )
            os.fsync(packed)
        os.replace(packed.name, copy)
