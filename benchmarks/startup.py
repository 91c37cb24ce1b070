"""The first cell, in a new process, beside the same work done one piece after another."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.timing import Result

OURS = """
import txkit
from txkit import sql, transactional
txkit.use("postgres", "bank")
"""
# A lesson needs these at its first table or widget, so txkit's side must pay for them too.
THE_REST = "import pandas, ipywidgets\n"
IN_TURN = """
import os, shutil, subprocess, tempfile
import sqlalchemy.orm, sqlalchemy.dialects.postgresql.psycopg, psycopg, pandas, ipywidgets
from txkit.engines.private.programs import postgres_programs, server_user
programs, user, folder = postgres_programs(), server_user(), tempfile.mkdtemp(dir="/tmp")
if user:
    os.chown(folder, user["user"], user["group"])
options = dict(check=True, cwd="/", stdout=subprocess.DEVNULL, **user)
subprocess.run([programs / "initdb", "-N", "-A", "trust", "-U", "me", "-D", folder], **options)
server = subprocess.Popen(
    [programs / "postgres", "-D", folder, "-k", folder, "-h", ""],
    cwd="/", stderr=subprocess.DEVNULL, **user)
while psycopg.pq.PGconn.ping(f"host={folder} user=me".encode()):
    time.sleep(0.002)
psycopg.connect(host=folder, user="me", dbname="postgres").close()
"""


def _timed(code: str, then: str = "") -> float:
    # A kernel has imported IPython before its first cell.
    program = f"import IPython, time\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)\n{then}"
    return float(subprocess.check_output([sys.executable, "-c", program]))


def measure() -> Iterator[Result]:
    alone = Result("First cell", [], [])
    whole = Result("First cell, with pandas and ipywidgets imported after it", [], alone.baseline)
    for _ in range(7):
        alone.ours.append(_timed(OURS))
        whole.ours.append(_timed(OURS + THE_REST))
        alone.baseline.append(
            _timed(IN_TURN, "server.terminate(); server.wait(); shutil.rmtree(folder)")
        )
    yield from (alone, whole)
