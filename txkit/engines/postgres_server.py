"""The PostgreSQL server of this process, private or a class's, and our schemas on it."""

import atexit
import os
import re
import secrets
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from txkit.engines.private.server import private_server
from txkit.errors import PostgresUnavailable

C = TypeVar("C", bound=psycopg.Connection[Any])
T = TypeVar("T")

_MARK = "Made by txkit, and dropped when its kernel is gone"
_OUR_SCHEMAS = """SELECT nspname FROM pg_namespace
    WHERE pg_get_userbyid(nspowner) = current_user AND obj_description(oid, 'pg_namespace') = %s"""
_BLOCKERS = b"SELECT unnest(pg_blocking_pids($1) || pg_safe_snapshot_blocking_pids($1))"


class Server:
    """Holds the one connection that makes and drops schemas and asks who waits for whom."""

    def __init__(self, url: str | None) -> None:
        self.url = url
        self.may_choose_victims = False
        self._key = secrets.randbits(63)  # an advisory lock on it says that we are alive
        self._numbers = count(1)
        self._schemas: set[str] = set()
        self._unwanted: deque[str] = deque()
        self._lock = threading.Lock()
        self._admin: psycopg.Connection[Any] | None = None
        self._process = os.getpid()
        if url:
            atexit.register(self._leave)

    def connect(self, kind: type[C], settings: str, **options: Any) -> C:
        if not self.url:
            given = conninfo_to_dict(private_server.conninfo())
        else:
            try:
                given = {"connect_timeout": 5} | conninfo_to_dict(self.url)
            except psycopg.ProgrammingError:
                # The driver's message would quote the URL, password and all.
                raise _unreachable(
                    "it is not of the form postgresql://USER:PASSWORD@HOST/DB"
                ) from None
        options["options"] = f"{given.pop('options', '')} {settings} -c jit=off"
        try:
            return kind.connect(**(given | options), client_encoding="utf8")  # type: ignore[arg-type]
        except psycopg.Error as error:
            reason = " ".join(str(error).split())
        if not self.url:
            raise PostgresUnavailable(f"The private PostgreSQL refused a connection: {reason}")
        if self.url.count("@") > 1:  # part of the password was taken for the host
            reason = "it has two @ signs. In a password, write @ as %40"
        elif "invalid integer" in reason:  # or for the port
            reason = "its port is not a number. In a password, write / as %2F"
        elif given.get("password"):
            reason = re.sub(rf"(?<!\w){re.escape(str(given['password']))}(?!\w)", "***", reason)
        raise _unreachable(reason)

    def _administer(self, task: Callable[[psycopg.Connection[Any]], T]) -> T:
        with self._lock:
            try:
                if self._admin is not None:
                    return task(self._admin)
            except psycopg.OperationalError:
                if self._admin is not None and not self._admin.closed:
                    raise
            self._admin = None  # there was none yet, or the server has restarted
            self._admin = self._introduce()
            return task(self._admin)

    def _introduce(self) -> psycopg.Connection[Any]:
        admin = self.connect(psycopg.Connection, "-c lock_timeout=2s", autocommit=True)
        try:
            admin.pgconn.prepare(b"blockers", _BLOCKERS, [23])
            self.may_choose_victims = not self.url
            if self.url:
                if admin.info.server_version < 150000:
                    raise _unreachable("the server is older than PostgreSQL 15")
                admin.execute("SELECT pg_advisory_lock(%s)", [self._key])
                privilege = "SELECT has_parameter_privilege('deadlock_timeout', 'SET')"
                self.may_choose_victims = admin.execute(privilege).fetchall()[0][0]
                self._reclaim(admin)
        except BaseException:
            admin.close()
            raise
        return admin

    def _reclaim(self, admin: psycopg.Connection[Any]) -> None:
        """Drop the schemas that this role's killed kernels left behind."""
        for (schema,) in admin.execute(_OUR_SCHEMAS, [_MARK]).fetchall():
            name = re.fullmatch(r"txkit_([0-7][0-9a-f]{15})_\d+", schema)
            if not name or (key := int(name[1], 16)) == self._key:
                continue
            # Shared, so that two kernels that both look do not take each other for the owner.
            if admin.execute("SELECT pg_try_advisory_xact_lock_shared(%s)", [key]).fetchall()[0][0]:
                with suppress(psycopg.Error):
                    admin.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")

    def new_schema(self) -> str:
        schema = f"txkit_{self._key:016x}_{next(self._numbers)}"
        self._schemas.add(schema)
        self.renew(schema)
        return schema

    def renew(self, schema: str) -> None:
        """Make the schema empty."""
        self.drop_unwanted()
        create = f"CREATE SCHEMA {schema}; COMMENT ON SCHEMA {schema} IS '{_MARK}'"
        try:
            self._administer(
                lambda admin: admin.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE; {create}")
            )
        except psycopg.errors.InsufficientPrivilege:
            raise _unreachable("the role lacks GRANT CREATE ON DATABASE") from None

    def discard(self, schema: str) -> None:
        # The garbage collector calls this at any moment, even while we hold the lock.
        if os.getpid() == self._process:
            self._unwanted.append(schema)
            # The private server's wait for the next `use`: a DROP flushes the log, and that
            # would rescue the asynchronous commit that a crash is meant to lose.
            if self.url and not self._lock.locked():
                self.drop_unwanted()

    def drop_unwanted(self) -> None:
        with self._lock, suppress(psycopg.Error):  # what is left is tried again later
            while self._unwanted and self._admin is not None:
                self._admin.execute(f"DROP SCHEMA IF EXISTS {self._unwanted[0]} CASCADE")
                self._schemas.discard(self._unwanted.popleft())

    def _leave(self) -> None:
        for schema in list(self._schemas):
            self.discard(schema)

    def blockers(self, pid: int) -> set[int]:
        """The server processes for which this one is waiting."""

        def ask(admin: psycopg.Connection[Any]) -> set[int]:
            found = admin.pgconn.exec_prepared(b"blockers", [b"%d" % pid])
            if found.status != psycopg.pq.ExecStatus.TUPLES_OK:
                raise psycopg.OperationalError(found.get_error_message())
            return {int(found.get_value(row, 0) or 0) for row in range(found.ntuples)}

        return self._administer(ask)


def _unreachable(reason: str) -> PostgresUnavailable:
    return PostgresUnavailable(
        f"TXKIT_POSTGRES_URL does not work: {reason.rstrip('.')}. "
        "Correct it, or unset it to use a private server."
    )


_servers: dict[str | None, Server] = {}


def server_at(url: str | None) -> Server:
    return _servers.get(url) or _servers.setdefault(url, Server(url))
