"""A program that runs the server for its owner, and removes it when the owner is gone.

The owner writes "NUMBER run" or "NUMBER crash", and reads "NUMBER", then the cause if it failed.
However the owner ends, even by SIGKILL, the pipe closes, and the guard cleans up.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from txkit.engines.private.cluster import Cluster
from txkit.errors import PostgresUnavailable

_RENEW_WAL_WRITER = 240  # seconds


def serve(cluster: Cluster) -> None:
    # A signal only wakes the loop, so it cannot cut a start or the cleaning short.
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

    obey(cluster, "run")
    renewal = time.monotonic() + _RENEW_WAL_WRITER
    with open(0, "rb", buffering=0) as requests, suppress(BrokenPipeError):
        while True:
            wait = max(0, renewal - time.monotonic())
            ready, _, _ = select.select([requests.fileno(), signalled], [], [], wait)
            if not ready:
                cluster.renew_wal_writer()
                renewal = time.monotonic() + _RENEW_WAL_WRITER
                continue
            if signalled in ready or not (request := requests.readline()):
                return
            ticket, command = request.decode().split()
            os.write(1, f"{ticket} {obey(cluster, command)}\n".encode(errors="replace"))


def obey(cluster: Cluster, command: str) -> str:
    """Why it failed, on one line, or nothing."""
    try:
        if command == "crash":
            cluster.kill()
        cluster.run()
    except (PostgresUnavailable, OSError) as error:
        return " ".join(str(error).split())[-1000:] or "it gave no reason"
    return ""


if __name__ == "__main__":
    cluster = Cluster(*map(Path, sys.argv[1:]))
    try:
        serve(cluster)
    finally:
        cluster.remove()
