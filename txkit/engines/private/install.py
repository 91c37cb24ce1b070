"""Installs PostgreSQL from conda-forge into the user's cache, once."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from txkit.errors import PostgresUnavailable

CHANNEL = "conda-forge"
HOW_TO_GET = (
    "Connect to the internet and run this again, or install PostgreSQL 14 or newer yourself: "
    "`apt install postgresql`, or `brew install postgresql@18`. SQLite works without it."
)
_SECONDS = 600


def cache() -> Path:
    if chosen := os.environ.get("TXKIT_CACHE"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:  # the server's user cannot enter root's home
        return Path("/var/cache/txkit")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "txkit"


def installed() -> Path | None:
    """The mark is written last, so an install that was cut short does not count."""
    prefix = cache() / "postgresql"
    return prefix / "bin" if os.path.exists(prefix / "complete") else None


def install(works: Callable[[Path], bool]) -> Path:
    prefix = cache() / "postgresql"
    try:
        if not cache().exists():
            cache().mkdir(parents=True, exist_ok=True)
            cache().chmod(0o755)
        with open(cache() / "install.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another kernel may be installing too
            if not (installed() and works(prefix / "bin")):
                _fetch(prefix, lock.fileno())
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _failed(str(error)) from None
    if not works(prefix / "bin"):
        raise _failed(f"the server's user cannot run the programs in {prefix}")
    return prefix / "bin"


def _fetch(prefix: Path, lock: int) -> None:
    print(
        f"Installing PostgreSQL from conda-forge into {prefix}. This happens once.", file=sys.stderr
    )
    # conda-forge's programs work only where they were installed, so there is no staging folder.
    downloads = prefix.with_name("downloads")
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    # A child, which keeps the lock for as long as it lives, and needs no event loop of ours.
    child = subprocess.run(
        [sys.executable, "-m", "txkit.engines.private.download", CHANNEL, prefix, downloads],
        capture_output=True,
        text=True,
        timeout=_SECONDS,
        pass_fds=[lock],
        umask=0o022,
    )
    shutil.rmtree(downloads, ignore_errors=True)
    if child.returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        raise _failed(" ".join(child.stderr.split())[-300:] or "the download was stopped")
    (prefix / "complete").touch()


def _failed(reason: str) -> PostgresUnavailable:
    return PostgresUnavailable(
        f"PostgreSQL is not installed, and installing it failed ({reason}). {HOW_TO_GET}"
    )
