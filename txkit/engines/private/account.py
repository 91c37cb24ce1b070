"""Who runs the server, and where txkit keeps things for them. PostgreSQL refuses root."""

import os
import pwd
import sys
from pathlib import Path
from typing import Any

from txkit.errors import PostgresUnavailable


def is_root() -> bool:
    return os.geteuid() == 0


def server_ids() -> tuple[int, int]:
    """The user and the group of the server."""
    if not is_root():
        return os.geteuid(), os.getegid()
    try:
        nobody = pwd.getpwnam("nobody")
    except KeyError:
        raise PostgresUnavailable(
            "PostgreSQL refuses to run as root, and there is no user 'nobody' to run it. "
            "Run txkit as an ordinary user."
        ) from None
    return nobody.pw_uid, nobody.pw_gid


def as_server(folder: Path = Path("/")) -> dict[str, Any]:
    """Options for `subprocess`: the server's user, and none of the learner's settings."""
    kept = ("PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
    env = {name: os.environ[name] for name in kept if name in os.environ}
    options: dict[str, Any] = {"cwd": folder, "env": env | {"LC_ALL": "C", "TZ": "UTC"}}
    if is_root():
        user, group = server_ids()
        options |= {"user": user, "group": group, "extra_groups": []}
    return options


def cache_folder() -> Path:
    if is_root():
        return Path("/var/cache/txkit")  # `nobody` cannot enter root's home
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return (chosen if chosen.is_absolute() else Path(usual).expanduser()) / "txkit"


def make_cache(cache: Path) -> None:
    try:
        cache.mkdir(parents=True)
    except FileExistsError:
        return
    cache.chmod(0o755)  # whatever the umask, the server's user must get in
