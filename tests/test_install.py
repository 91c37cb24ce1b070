import os
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
from test_private_server import eventually

from txkit.engines.private import install, programs
from txkit.engines.private.account import cache_folder, is_root
from txkit.engines.private.programs import postgres_programs
from txkit.errors import PostgresUnavailable

WITHOUT_POSTGRES = """
import os, pathlib, sys, psycopg
from txkit.engines.private import account
account.cache_folder = lambda: pathlib.Path(sys.argv[1])
from txkit.engines.private import programs, server
programs._candidates = list
os.umask(0o077)
print(psycopg.connect(server.private_server.conninfo()).info.server_version // 10000)
"""


@pytest.fixture
def folder():
    """Unlike tmp_path, one that the server's user can enter."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


@pytest.fixture
def bare(folder, monkeypatch):
    """A machine whose only programs are those that a test puts in this folder."""
    monkeypatch.setattr(sys, "prefix", str(folder / "env"))
    monkeypatch.setenv("PATH", f"{folder}/first/bin:{folder}/second/bin")
    monkeypatch.setattr(programs, "USUAL_FOLDERS", [f"{folder}/usual/*/bin"])
    monkeypatch.setattr(programs, "cache_folder", lambda: folder / "cache")
    umask = os.umask(0o022)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(install, "CHANNEL", f"http://127.0.0.1:{deaf.getsockname()[1]}/forge")
        yield folder
    os.umask(umask)


def put(prefix, version, names=("postgres", "initdb")):
    (prefix / "bin").mkdir(parents=True)
    for name in names:
        (prefix / "bin" / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}'\n")
        (prefix / "bin" / name).chmod(0o755)
    return prefix / "bin"


def test_the_search_order(bare):
    for place, version in [("usual/14", 14), ("usual/17", 17), ("second", 16), ("first", 15)]:
        assert put(bare / place, f"{version}.1") == postgres_programs()
    assert put(bare / "env", "14.2") == postgres_programs()


def test_old_and_client_only_installs_do_not_count(bare):
    put(bare / "env", "13.9")
    put(bare / "first", "17.0", ["psql", "initdb"])
    put(bare / "second", "17.0", ["postgres"])
    assert put(bare / "usual/18", "18beta1") == postgres_programs()


def test_a_link_leads_to_the_other_programs(bare):
    real = put(bare / "cellar", "16.1")
    (put(bare / "first", "", []) / "postgres").symlink_to(real / "postgres")
    assert postgres_programs() == real


def test_root_passes_over_what_the_servers_user_cannot_reach(bare):
    closed, usual = put(bare / "env", "17.0"), put(bare / "usual/15", "15.0")
    closed.parent.chmod(0o700)
    assert postgres_programs() == (usual if is_root() else closed)


def test_the_cache(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/some cache")
    assert cache_folder() == Path("/var/cache/txkit" if is_root() else "/some cache/txkit")


def test_offline(bare):
    with pytest.raises(PostgresUnavailable, match="(?s)127.0.0.1.*apt install.*SQLite still works"):
        postgres_programs()
    assert os.listdir(bare / "cache") == ["install.lock"]


def test_a_cache_that_cannot_be_written(bare):
    (bare / "cache").touch()
    with pytest.raises(PostgresUnavailable, match="could not be installed into .*cache"):
        postgres_programs()


def test_a_damaged_install(bare):
    put(bare / "cache/postgresql-18", "", []).with_name("complete").touch()
    with pytest.raises(PostgresUnavailable, match="Delete that folder"):
        postgres_programs()


@pytest.fixture
def conda_forge():
    index = urllib.request.Request(f"{install.CHANNEL}/noarch/repodata.json.zst", method="HEAD")
    if os.environ.get("CI") != "true":
        try:
            urllib.request.urlopen(index, timeout=10).close()
        except OSError as error:
            pytest.skip(f"conda-forge is unreachable: {error}")


def test_an_install_cut_short_and_then_two_at_once(conda_forge, folder):
    cache = folder / "ذاكرة مؤقتة"

    def learner():
        return subprocess.Popen(
            [sys.executable, "-c", WITHOUT_POSTGRES, cache],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    with learner() as first:
        eventually(lambda: (cache / "postgresql-18/lib").exists() or first.poll() is not None)
        assert first.poll() is None, first.stderr.read()
        os.killpg(first.pid, signal.SIGKILL)
    assert not install.installed(cache)

    outputs = [process.communicate() for process in [learner(), learner()]]
    assert [out for out, _ in outputs] == ["18\n", "18\n"], outputs
    assert any("Installing PostgreSQL 18" in err for _, err in outputs)
    assert learner().communicate() == ("18\n", "")
    assert not (cache / "downloads").exists()
