"""This process's private server, seen from the kernel. `guard` does the work."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from txkit.engines.private.programs import postgres_programs, server_user
from txkit.errors import PostgresUnavailable


class PrivateServer:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._pipes: tuple[IO[str], IO[str]] | None = None
        self._unanswered = 0  # Ctrl-C may come between a request and its answer
        os.register_at_fork(after_in_child=self._forget)

    def start(self) -> None:
        """Return at once, while the server starts."""
        with self._lock:
            if self._pipes is None:
                program = Path(__file__).with_name("guard.py")
                arguments = [postgres_programs(), json.dumps(server_user())]
                self._launcher = guard = subprocess.Popen(
                    [sys.executable, "-I", "-S", program, *arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                    cwd="/",
                    start_new_session=True,  # out of reach of Interrupt Kernel
                )
                assert guard.stdin and guard.stdout
                self._pipes, self._unanswered = (guard.stdin, guard.stdout), 0

    def conninfo(self) -> str:
        """How to connect. If the server has died, it is first started again, and recovers."""
        # Everything is named, so that the learner's PG* variables change nothing.
        return (
            f"host={self._ask('up')} hostaddr='' port=5432 user=txkit dbname=postgres "
            "sslmode=disable gssencmode=disable channel_binding=disable target_session_attrs=any"
        )

    def crash(self) -> None:
        """SIGKILL every process of the server, and return when it has recovered."""
        self._ask("crash")

    def _ask(self, request: str) -> str:
        with self._lock:
            self.start()
            assert self._pipes
            requests, answers = self._pipes
            answer = ""
            with suppress(BrokenPipeError):
                print(request, file=requests, flush=True)
                self._unanswered += 1
                while self._unanswered:
                    answer = answers.readline()
                    self._unanswered -= 1
            self._launcher.wait()
            status, _, detail = answer.strip().partition(" ")
            if status != "ready":
                self._forget()
                raise PostgresUnavailable(
                    f"PostgreSQL did not start: {detail or 'it was stopped'}. "
                    "Run this again, or run `txkit doctor`. SQLite works without it."
                )
            return detail

    def _forget(self) -> None:
        """Also in a forked child, which must not keep the server alive after its parent."""
        pipes, self._pipes = self._pipes or (), None
        for pipe in pipes:
            with suppress(OSError):
                pipe.close()


private_server = PrivateServer()
