"""Run as a program, this owns one PostgreSQL server for as long as its standard input is open.

The kernel holds the other end of that pipe, so however the kernel ends, the guard sees the
end of the file, stops the server and removes its folder. Each line that it reads is a request,
`up` or `crash`, and gets one line back: `ready FOLDER` or `failed REASON`.
"""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

SETTINGS = {
    "listen_addresses": "",
    "max_connections": "100",
    "shared_buffers": "16MB",
    "dynamic_shared_memory_type": "mmap",  # files in our folder, so a crash leaks nothing
    "max_wal_size": "48MB",
    "min_wal_size": "8MB",
    "temp_file_limit": "1GB",
    "fsync": "off",  # matters when the machine crashes, not when a process does
    "full_page_writes": "off",
    "wal_writer_delay": "10s",  # so that a crash really loses an asynchronous commit
    "bgwriter_lru_maxpages": "0",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_logical_replication_workers": "0",
    "autovacuum": "off",  # ANALYZE changes which transactions SERIALIZABLE aborts
    "timezone": "UTC",
    "log_min_messages": "fatal",
    "log_min_error_statement": "panic",
    "log_checkpoints": "off",
}


class Guard:
    def __init__(self, programs: str, user: dict[str, Any]) -> None:
        self.programs, self.user = Path(programs), user
        self.server: subprocess.Popen[bytes] | None = None
        # Under /tmp, which any user can enter and whose path is short enough for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="txkit-postgres-", dir="/tmp"))
        self.data, self.log = self.folder / "data", self.folder / "log"
        self.output = self.log.open("ab")
        if user:
            os.chown(self.folder, user["user"], user["group"])

    def spawn(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [self.programs / program, "-D", self.data, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"},
            **self.user,
        )

    def create(self) -> None:
        options = ["--username=txkit", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        self.spawn("initdb", *options, "--no-sync", "--wal-segsize=4").wait()

    def up(self) -> str:
        deadline, attempts = time.monotonic() + 60, 0
        while time.monotonic() < deadline:
            if self.server is None or self.server.poll() is not None:
                # A start fails while processes of a killed server are still on their way out.
                if attempts == 30:
                    break
                time.sleep(0.02 * attempts)
                attempts += 1
                options = [f"--{name}={value}" for name, value in SETTINGS.items()]
                self.server = self.spawn("postgres", "-k", str(self.folder), *options)
            with suppress(OSError, IndexError):
                lines = (self.data / "postmaster.pid").read_text().split("\n")
                if lines[0] == str(self.server.pid) and lines[7].strip() == "ready":
                    return f"ready {self.folder}"
            time.sleep(0.002)
        return "failed " + " ".join(self.log.read_text(errors="replace").split())[-400:]

    def crash(self) -> None:
        """Freeze every process first, so that none can react to the death of another."""
        if self.server is None or self.server.poll() is not None:
            return
        self.server.send_signal(signal.SIGSTOP)
        children = _children(self.server.pid)
        for signal_number in (signal.SIGSTOP, signal.SIGKILL):
            for child in children:
                with suppress(ProcessLookupError):
                    os.kill(child, signal_number)
        while _children(self.server.pid):
            time.sleep(0.002)
        self.server.kill()
        self.server.wait()

    def close(self) -> None:
        if self.server is not None:
            self.server.send_signal(signal.SIGQUIT)  # at once, but freeing its shared memory
            self.server.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


def _children(parent: int) -> list[int]:
    if os.path.isdir("/proc/self"):  # small Linux systems have no `ps`
        table = []
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                state, ppid = stat.read_bytes().rpartition(b")")[2].split()[:2]
                table.append([stat.parent.name.encode(), ppid, state])
    else:
        listing = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="])
        table = [line.split() for line in listing.splitlines()]
    return [int(pid) for pid, ppid, state in table if int(ppid) == parent and state[:1] != b"Z"]


def main() -> None:
    if os.fork():  # leave the kernel's process tree, which Jupyter kills on a restart
        os._exit(0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    guard = Guard(sys.argv[1], json.loads(sys.argv[2]))
    try:
        guard.create()
        if not select.select([sys.stdin], (), (), 0)[0]:
            guard.up()  # nobody has asked yet, but somebody will
        for request in sys.stdin:
            if request == "crash\n":
                guard.crash()
            print(guard.up(), flush=True)
    finally:
        guard.close()


if __name__ == "__main__":
    main()
