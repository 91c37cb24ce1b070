"""This process's private server. Its start overlaps the slow imports, so it makes none."""

import atexit
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from itertools import count
from pathlib import Path

from txkit.engines.private.account import cache_folder, is_root
from txkit.engines.private.programs import postgres_programs
from txkit.errors import PostgresUnavailable

_SOCKET = ".s.PGSQL.5432"
_LONGEST_SOCKET_PATH = 103  # bytes, on macOS; Linux allows 107

# libpq takes what a connection string leaves out from these variables, meant for other servers.
_OVERRIDES = {
    "PGHOSTADDR": "hostaddr=''",
    "PGOPTIONS": "options=''",
    "PGCLIENTENCODING": "client_encoding=UTF8",
    "PGCONNECT_TIMEOUT": "connect_timeout=0",
    "PGTARGETSESSIONATTRS": "target_session_attrs=any",
    "PGREQUIREPEER": "requirepeer=''",
    "PGREQUIREAUTH": "require_auth=''",
    "PGCHANNELBINDING": "channel_binding=disable",
    "PGSSLROOTCERT": "sslrootcert=''",
    "PGSSLCERTMODE": "sslcertmode=allow",
    "PGSSLNEGOTIATION": "sslnegotiation=postgres",
    "PGMINPROTOCOLVERSION": "min_protocol_version=3.0",
}
_WITHOUT_OVERRIDE = ("PGTZ", "PGDATESTYLE", "PGGEQO")


class PrivateServer:
    """Talks to the guard, a process that runs the server and outlives us to remove it."""

    def __init__(self) -> None:
        self._guard: subprocess.Popen[bytes] | None = None
        self._folder = Path()
        self._inherited = False
        self._tickets = count()
        self._lock = threading.RLock()
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self._after_fork)

    def start(self) -> None:
        """Begin to start the server, and do not wait for it."""
        if not self._is_guarded() and not self._is_parents():
            with self._lock:
                self._live_guard()

    def conninfo(self) -> str:
        """The libpq string of a server that accepts connections now."""
        if not self._is_parents():
            self._ask("run")
        for name in _WITHOUT_OVERRIDE:
            os.environ.pop(name, None)
        host = str(self._folder).replace("\\", "\\\\").replace("'", "\\'")
        given = f"host='{host}' port=5432 user=txkit dbname=postgres"
        # A service file, like a variable, can set any of them.
        overrides = [o for name, o in _OVERRIDES.items() if {name, "PGSERVICE"} & os.environ.keys()]
        return " ".join([given, "sslmode=disable gssencmode=disable", *overrides])

    def crash(self) -> None:
        """SIGKILL every process of the server, and wait until it has recovered."""
        if self._is_parents():
            raise PostgresUnavailable("Only the process that started PostgreSQL can crash it.")
        self._ask("crash")

    def stop(self) -> None:
        """Remove the server and its data."""
        if self._guard:
            if self._guard.poll() == -signal.SIGKILL:
                self._live_guard()  # to clear up what that one left
            self._hang_up().wait()

    def _is_guarded(self) -> bool:
        return self._guard is not None and self._guard.poll() is None

    def _is_parents(self) -> bool:
        """A forked child shares its parent's server for as long as there is one."""
        return self._inherited and (self._folder / _SOCKET).exists()

    def _live_guard(self) -> subprocess.Popen[bytes]:
        if self._guard and self._is_guarded():
            return self._guard
        programs = postgres_programs()
        if self._guard:
            self._hang_up()  # it was killed: the next one takes over its folder
        else:
            self._folder, self._inherited = _new_folder(), False
        module = "txkit.engines.private.guard"
        self._guard = subprocess.Popen(
            [sys.executable, "-m", module, programs, self._folder, cache_folder()],
            cwd=Path(__file__).parents[3],  # this txkit, and none of the learner's modules
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Interrupt Kernel signals the kernel's whole group
        )
        return self._guard

    def _ask(self, command: str) -> None:
        with self._lock:
            guard, ticket = self._live_guard(), b"%d " % next(self._tickets)
            assert guard.stdin and guard.stdout
            with suppress(BrokenPipeError):
                guard.stdin.write(ticket + command.encode() + b"\n")
            line = b""
            for line in guard.stdout:  # replies to interrupted requests come first
                if line.startswith(ticket):
                    reason = line.removeprefix(ticket).strip()
                    break
            else:
                guard.wait()
                reason = b"its guard process ended. " + line.strip()
        if reason:
            raise PostgresUnavailable(
                f"The private PostgreSQL did not start: {reason.decode(errors='replace')}\n"
                "Run it again, or run `txkit doctor` in a terminal. "
                'SQLite still works: txkit.use("sqlite").'
            )

    def _hang_up(self) -> subprocess.Popen[bytes]:
        guard, self._guard = self._guard, None
        assert guard and guard.stdin and guard.stdout
        guard.stdin.close()
        guard.stdout.close()
        return guard

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        if self._guard:
            self._hang_up().poll()  # or our copy of the pipe would keep the server alive
            self._inherited = True


def _new_folder() -> Path:
    """Only its name: the guard makes it, so it never exists unguarded."""
    name = f"txkit-pg-{secrets.token_hex(6)}"
    folder = Path(tempfile.gettempdir()).resolve() / name
    fits = len(os.fsencode(folder / _SOCKET)) <= _LONGEST_SOCKET_PATH
    is_plain = str(folder).isprintable() and "," not in str(folder)  # a comma parts two hosts
    is_reachable = not is_root() or all(p.stat().st_mode & 0o001 for p in folder.parents)
    return folder if fits and is_plain and is_reachable else Path("/tmp", name)


private_server = PrivateServer()
