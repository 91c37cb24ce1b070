"""Installs PostgreSQL from conda-forge into the cache, once."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from txkit.engines.private.account import make_cache
from txkit.errors import PostgresUnavailable

CHANNEL = "https://conda.anaconda.org/conda-forge"
VERSION = 18
_PREFIX = f"postgresql-{VERSION}"
# conda-forge's programs cannot be moved into place when whole, so a last file says that they are.
_COMPLETE = "complete"


def installed(cache: Path) -> Path | None:
    return cache / _PREFIX / "bin" if os.path.exists(cache / _PREFIX / _COMPLETE) else None


def install(cache: Path) -> Path:
    try:
        make_cache(cache)
        with open(cache / "install.lock", "w") as lock:
            print(
                f"Installing PostgreSQL {VERSION} from conda-forge into {cache}. "
                "This happens once.",
                file=sys.stderr,
                flush=True,
            )
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not installed(cache):  # by another process, while we waited
                _download(cache / _PREFIX, cache / "downloads", lock.fileno())
    except OSError as error:
        raise unavailable(f"it could not be installed into {cache}: {error.strerror}") from error
    return cache / _PREFIX / "bin"


def _download(prefix: Path, downloads: Path, lock: int) -> None:
    for leftover in (prefix, downloads):
        shutil.rmtree(leftover, ignore_errors=True)
    script = Path(__file__).with_name("conda.py")
    try:
        # A process of its own can be interrupted, and gives its memory back.
        subprocess.run(
            [sys.executable, "-P", script, CHANNEL, f"postgresql={VERSION}", prefix, downloads],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=True,
            umask=0o022,
            pass_fds=[lock],  # if we are killed, the next install waits until this one ends
        )
        (prefix / _COMPLETE).touch()
    except subprocess.CalledProcessError as error:
        reason = " ".join(error.stderr.split()) or f"exit status {error.returncode}"
        raise unavailable(f"installing it from conda-forge failed: {reason}") from None
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
        if not (prefix / _COMPLETE).exists():
            shutil.rmtree(prefix, ignore_errors=True)


def unavailable(reason: str) -> PostgresUnavailable:
    return PostgresUnavailable(
        f"No usable PostgreSQL was found, and {reason.rstrip('.')}.\n"
        "Try again with an internet connection, or install it yourself: "
        "`sudo apt install postgresql` on Debian and Ubuntu, "
        f"`brew install postgresql@{VERSION}` on macOS.\n"
        'SQLite still works: txkit.use("sqlite").'
    )
