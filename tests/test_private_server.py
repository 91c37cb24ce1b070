import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from waiting import eventually

from txkit.engines.private import server as server_module
from txkit.engines.private.account import is_root, server_ids
from txkit.engines.private.cluster import Cluster
from txkit.engines.private.programs import postgres_programs
from txkit.engines.private.server import PrivateServer
from txkit.errors import PostgresUnavailable

OWNER = """
import os, pathlib, sys, psycopg
from txkit.engines.private import server as module
server = module.private_server
if cache := os.environ.get("TEST_CACHE"):
    module.cache_folder = lambda: pathlib.Path(cache)
server.start()
print(server._folder, flush=True)
while True:
    try:
        if not (line := sys.stdin.readline()):
            break
        print(eval(line), flush=True)
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""
SELECT = "psycopg.connect(server.conninfo()).execute('SELECT 1').fetchone()"


def processes(folder):
    """The guard's and the server's."""
    everything = psutil.process_iter(["cmdline"])
    return [p for p in everything if folder.name in " ".join(p.info["cmdline"] or [])]


def is_gone(folder):
    return not processes(folder) and not folder.exists()


def lock_file(folder):
    return (folder / "data/postmaster.pid").read_text().splitlines()


def segment(folder):
    return lock_file(folder)[6].split()[1]


def segments():
    listing = subprocess.run(["ipcs", "-m"], capture_output=True, text=True, check=True).stdout
    return {line.split()[1] for line in listing.splitlines() if "0x" in line}


def run(server, *statements):
    with psycopg.connect(server.conninfo(), autocommit=True) as connection:
        cursor = [connection.execute(statement) for statement in statements][-1]
        return [row[0] for row in cursor] if cursor.description else None


@pytest.fixture
def server():
    server = PrivateServer()
    yield server
    server.stop()
    assert is_gone(server._folder)


@pytest.fixture
def open_folder():
    """Unlike tmp_path, one that the server's user can enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


class Owner(subprocess.Popen):
    def __init__(self, **env):
        super().__init__(
            [sys.executable, "-c", OWNER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | env,
            start_new_session=True,
        )
        self.folder = Path(self.stdout.readline().strip())

    def ask(self, expression):
        print(expression, file=self.stdin, flush=True)
        return self.stdout.readline().strip()


def test_its_import_is_light():
    heavy = "{'psycopg', 'sqlalchemy', 'rattler', 'psutil'}"
    code = f"import sys, txkit.engines.private.server; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_settings_and_privacy(server):
    wanted = {"server_encoding": "UTF8", "lc_messages": "C", "TimeZone": "UTC", "fsync": "off"}
    wanted |= {"autovacuum": "off", "jit": "off", "listen_addresses": ""}
    assert {name: run(server, f"SHOW {name}")[0] for name in wanted} == wanted
    assert server._folder.stat().st_mode & 0o777 == 0o700
    postmaster = psutil.Process(int(lock_file(server._folder)[0]))
    assert postmaster.uids().effective == server_ids()[0] != 0


def test_threads_get_one_server(server):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: server.start() or server.conninfo(), range(8)))) == 1


def test_a_crash_keeps_commits_and_loses_open_work(server):
    run(server, "CREATE TABLE t (n int)")
    for n in range(3):
        run(server, f"INSERT INTO t VALUES ({n})")
        before = psutil.Process(int(lock_file(server._folder)[0])).children()
        connection = psycopg.connect(server.conninfo())
        connection.execute("INSERT INTO t VALUES (-1)")
        server.crash()
        assert not set(before) & set(processes(server._folder))
        with pytest.raises(psycopg.OperationalError):
            connection.commit()
        assert run(server, "SELECT n FROM t ORDER BY n") == list(range(n + 1))


def test_a_crash_loses_an_asynchronous_commit(server):
    run(server, "CREATE TABLE t (n int)")
    for n in range(5):
        run(server, "SET synchronous_commit = off", f"INSERT INTO t VALUES ({n})")
        server.crash()
    assert len(run(server, "TABLE t")) <= 1  # the log's writer may happen to pass by


def test_the_wal_writer_is_renewed_without_harm(server):
    writer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
    eventually(lambda: run(server, writer))
    first = run(server, writer)
    with psycopg.connect(server.conninfo()) as connection:
        cluster = Cluster(postgres_programs(), server._folder, Path())
        cluster.renew_wal_writer()
        eventually(lambda: run(server, writer) not in ([], first))
        assert connection.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize("victim", ["postmaster", "backend", "guard"])
def test_it_comes_back_with_its_data(server, victim):
    run(server, "CREATE TABLE t AS SELECT 1")
    postmaster, used = int(lock_file(server._folder)[0]), segment(server._folder)
    busy = psycopg.connect(server.conninfo())
    busy.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")  # deaf to the server's death
    pids = {"postmaster": postmaster, "backend": busy.info.backend_pid, "guard": server._guard.pid}
    dying = psutil.Process(pids["guard"] if victim == "guard" else postmaster)
    os.kill(pids[victim], signal.SIGKILL)
    eventually(lambda: dying.status() == psutil.STATUS_ZOMBIE)
    assert run(server, "TABLE t") == [1]
    busy.close()
    server.stop()
    assert used not in segments()


@pytest.mark.parametrize("victim", ["server", "guard"])
def test_what_has_died_is_cleared_up_too(server, victim):
    server.conninfo()
    used = segment(server._folder)
    assert used in segments()
    dying = psutil.Process(
        server._guard.pid if victim == "guard" else int(lock_file(server._folder)[0])
    )
    dying.kill()
    eventually(lambda: dying.status() == psutil.STATUS_ZOMBIE)
    server.stop()
    assert used not in segments()


def test_it_comes_back_when_its_folder_was_deleted(server):
    server.conninfo()
    used = segment(server._folder)
    shutil.rmtree(server._folder)
    assert run(server, "SELECT 1") == [1]
    assert used not in segments()


def test_it_is_gone_when_its_owner_has_exited():
    with Owner() as owner:
        assert owner.ask(SELECT) == "(1,)"
    assert is_gone(owner.folder)


@pytest.mark.parametrize("moment", ["", ".", "data/global", ".s.PGSQL.5432"])
def test_owner_killed_during_the_start(moment, tmp_path):
    with Owner(TEST_CACHE=str(tmp_path)) as owner:
        eventually(lambda: not moment or (owner.folder / moment).exists())
        os.killpg(owner.pid, signal.SIGKILL)
    eventually(lambda: is_gone(owner.folder))


def test_owner_killed_after_a_crash():
    with Owner() as owner:
        owner.ask(SELECT)
        used = {segment(owner.folder)}
        owner.ask("server.crash()")
        used.add(segment(owner.folder))
        owner.kill()
    eventually(lambda: is_gone(owner.folder))
    assert not used & segments()


def test_an_interrupt_leaves_the_server_alone():
    with Owner() as owner:
        owner.ask(SELECT)
        before = lock_file(owner.folder)
        os.killpg(owner.pid, signal.SIGINT)
        assert owner.ask(SELECT) == "interrupted"
        assert owner.ask(SELECT) == "(1,)"
        assert lock_file(owner.folder) == before
    assert is_gone(owner.folder)


def test_an_interrupt_while_waiting_for_the_start(server):
    server.start()
    server._guard.send_signal(signal.SIGSTOP)
    replies = server._guard.stdout

    def interrupted():
        raise KeyboardInterrupt
        yield

    server._guard.stdout = interrupted()
    with pytest.raises(KeyboardInterrupt):
        server.conninfo()
    server._guard.stdout = replies
    server._guard.send_signal(signal.SIGCONT)
    run(server, "CREATE TABLE t AS SELECT 1")
    before = lock_file(server._folder)[0]
    server.crash()  # it would return too soon if it took the stale reply for its own
    assert lock_file(server._folder)[0] != before


def test_a_forked_child_shares_the_server_and_leaves_it_running():
    with Owner() as owner:
        owner.ask(SELECT)
        child = f"sys.exit(7 * ({SELECT} == (1,) and server._guard is None))"
        assert owner.ask(f"os.wait()[1] >> 8 if os.fork() else {child}") == "7"
        assert (owner.folder / ".s.PGSQL.5432").exists()
    assert is_gone(owner.folder)


def test_a_forked_child_does_not_keep_the_server_alive():
    with Owner() as owner:
        owner.ask(SELECT)
        child = psutil.Process(int(owner.ask("os.fork() or __import__('signal').pause()")))
        try:
            owner.kill()
            eventually(lambda: is_gone(owner.folder))
            assert child.is_running()
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()


@pytest.mark.parametrize("name", ["a b", "مجلد مؤقت", 'it\'s "$x" \\', "a,b", "long" * 30])
def test_odd_temporary_and_cache_folders(open_folder, name):
    odd = open_folder / name
    odd.mkdir()
    odd.chmod(0o755)
    for _ in ("initdb", "its kept copy"):
        with Owner(TMPDIR=str(odd), TEST_CACHE=str(odd / "cache")) as owner:
            assert owner.ask(SELECT) == "(1,)"
            assert (owner.folder.parent == odd) == (name not in ("a,b", "long" * 30))
        assert is_gone(owner.folder)
    assert [file.suffix for file in (odd / "cache").iterdir()] == [".tar"]


def test_a_temporary_folder_that_only_its_owner_can_enter(open_folder):
    open_folder.chmod(0o700)
    with Owner(TMPDIR=str(open_folder)) as owner:
        assert owner.ask(SELECT) == "(1,)"
        assert (owner.folder.parent == open_folder) != is_root()
    assert is_gone(owner.folder)


def test_a_damaged_or_impossible_cache(server, monkeypatch, tmp_path):
    monkeypatch.setattr(server_module, "cache_folder", lambda: tmp_path)
    server.conninfo()
    server.stop()
    (copy,) = tmp_path.iterdir()
    os.truncate(copy, 1_000_001)
    assert run(server, "SELECT 1") == [1]
    assert copy.stat().st_size > 1_000_001
    server.stop()
    monkeypatch.setattr(server_module, "cache_folder", lambda: copy / "not a folder")
    assert run(server, "SELECT 1") == [1]


def test_variables_meant_for_other_servers(server, monkeypatch):
    variables = """HOST=/absent HOSTADDR=invalid PORT=1 USER=x DATABASE=x DATA=/absent OPTIONS=-bad
        SSLMODE=verify-full SSLROOTCERT=system SSLNEGOTIATION=direct SSLCERTMODE=require
        GSSENCMODE=require CHANNELBINDING=require REQUIREAUTH=md5 REQUIREPEER=x TZ=Asia/Tokyo
        TARGETSESSIONATTRS=standby DATESTYLE=German CLIENTENCODING=LATIN1 CONNECT_TIMEOUT=x"""
    for variable in variables.split():
        monkeypatch.setenv(*f"PG{variable}".split("="))
    moment = "SELECT 'ع ' || to_timestamp(0)"
    assert run(server, moment) == ["ع 1970-01-01 00:00:00+00"]


def test_a_failed_start_gives_its_cause_and_can_be_tried_again(server):
    server.conninfo()
    settings = server._folder / "data/postgresql.auto.conf"
    settings.write_text("no_such_setting = 1")
    with pytest.raises(
        PostgresUnavailable, match="(?s)auto.conf. contains errors.*SQLite still works"
    ):
        server.crash()
    settings.write_text("")
    assert run(server, "SELECT 1") == [1]
