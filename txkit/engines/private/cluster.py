"""One server's folder and processes. Only the guard uses this."""

import os
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil  # type: ignore[import-untyped]

from txkit.engines.private.account import as_server, server_ids
from txkit.engines.private.datafiles import make_data
from txkit.errors import PostgresUnavailable

SETTINGS = {
    "listen_addresses": "",
    "port": 5432,  # only the name of the socket
    "timezone": "UTC",
    "jit": "off",
    "autovacuum": "off",  # dead rows stay until a lesson removes them
    "fsync": "off",  # what a killed process has written is safe with the operating system
    "restart_after_crash": "off",  # `Cluster.run` does it, and knows when it is done
    # As little as possible writes the log, so a crash loses an asynchronous commit.
    "wal_writer_delay": "10s",
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "bgwriter_lru_maxpages": 0,
    "checkpoint_timeout": "1d",
    # Small in memory and on disk.
    "max_connections": 100,
    "shared_buffers": "16MB",
    "min_wal_size": "2MB",
    "max_wal_size": "32MB",
    "max_parallel_workers_per_gather": 0,
    "max_logical_replication_workers": 0,
    "dynamic_shared_memory_type": "mmap",  # in the folder, so removed with it
    "log_min_messages": "fatal",
    "log_min_error_statement": "panic",
    "log_line_prefix": "",
}
_PATIENCE = 120  # seconds
_PAUSE = 0.002


class Cluster:
    def __init__(self, programs: Path, folder: Path, cache: Path) -> None:
        self.programs, self.folder, self.cache = programs, folder, cache
        self._data = folder / "data"
        self._postmaster: subprocess.Popen[Any] | None = None
        self._log = tempfile.TemporaryFile("a+", errors="replace", dir=folder.parent)  # noqa: SIM115

    def run(self) -> None:
        """Return when the server accepts connections."""
        self._log.truncate(0)
        if self._is_ready():
            return
        self._quit()
        self._make_folder()
        if not (self._data / "PG_VERSION").exists():
            make_data(self.programs, self.folder, self.cache)
        self._start()

    def kill(self) -> None:
        """SIGKILL every process. All are stopped first, so none can react to another's death."""
        stopped: set[psutil.Process] = set()
        while running := set(self._processes()) - stopped:
            _send(signal.SIGSTOP, running)
            stopped |= running
        _send(signal.SIGKILL, stopped)
        while any(map(_is_alive, stopped)):
            time.sleep(_PAUSE)
        if self._postmaster:
            self._postmaster.kill()
            self._postmaster.wait()

    def remove(self) -> None:
        with suppress(PostgresUnavailable, OSError):
            if (self._data / "postmaster.pid").exists():
                self.run()  # a killed server's shared memory is freed by its successor
        self._quit()
        shutil.rmtree(self.folder, ignore_errors=True)

    def renew_wal_writer(self) -> None:
        """After 50 idle rounds it hibernates, and then writes an asynchronous commit at once."""
        _send(signal.SIGTERM, set(self._processes("walwriter")))  # the server starts another

    def _quit(self) -> None:
        """Ask first, so that the server frees its shared memory."""
        if self._postmaster:
            self._postmaster.send_signal(signal.SIGQUIT)
            with suppress(subprocess.TimeoutExpired):
                self._postmaster.wait(10)
        self.kill()

    def _make_folder(self) -> None:
        user, group = server_ids()
        with suppress(FileExistsError):
            self.folder.mkdir(0o700)
            os.chown(self.folder, user, group, follow_symlinks=False)
        found = self.folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != user or found.st_mode & 0o077:
            raise PostgresUnavailable(f"{self.folder} is not a private folder")

    def _start(self) -> None:
        # A dead server's number in these may by now be another process's.
        for lock in (self._data / "postmaster.pid", self.folder / ".s.PGSQL.5432.lock"):
            lock.unlink(missing_ok=True)
        settings = SETTINGS | {
            "cluster_name": self.folder.name,
            "unix_socket_directories": self.folder,
        }
        if int((self._data / "PG_VERSION").read_text()) >= 18:
            settings["io_method"] = "sync"  # three processes fewer
        options = [f"--{name}={value}" for name, value in settings.items()]
        self._postmaster = subprocess.Popen(
            [self.programs / "postgres", "-D", "data", *options],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            **as_server(self.folder),
        )
        deadline = time.monotonic() + _PATIENCE
        while not self._is_ready():
            if self._postmaster.poll() is not None or time.monotonic() > deadline:
                self._log.seek(0)
                raise PostgresUnavailable(self._log.read() or "it never accepted connections")
            time.sleep(_PAUSE)

    def _is_ready(self) -> bool:
        if self._postmaster is None or self._postmaster.poll() is not None:
            return False
        try:
            return (self._data / "postmaster.pid").read_bytes().split()[-1:] == [b"ready"]
        except FileNotFoundError:
            return False

    def _processes(self, role: str = "") -> list[psutil.Process]:
        """Found by the cluster's random name: they have no common group, nor always a parent."""
        name, (user, _) = self.folder.name, server_ids()
        found = []
        for pid in psutil.pids():
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.uids().real == user:
                    words = process.cmdline()
                    is_child = " ".join(words).startswith(f"postgres: {name}: {role}")
                    if is_child or (not role and f"--cluster_name={name}" in words):
                        found.append(process)
        return found


def _send(number: int, processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
