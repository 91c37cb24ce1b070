"""A private database, on either engine."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

from greenlet import getcurrent
from sqlalchemy import Connection, Engine, QueuePool, create_engine, event, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DisconnectionError

from txkit.engines.link import Link, Reply, Roster, Row, error_code, link_of, listeners
from txkit.engines.sqltext import for_sqlalchemy, quoted, split
from txkit.engines.tables import Tables
from txkit.engines.wire import Wire
from txkit.errors import SelfDeadlock
from txkit.options import ENGINES, Isolation, choose
from txkit.paths import DATA

if TYPE_CHECKING:
    from pandas import DataFrame

# Runs some queries and then puts rows back, in one round trip where that matters.
Restore = Callable[[Sequence[str]], list[Reply]]


@dataclass(frozen=True)
class Pool:
    """How many connections a database keeps, and whether it may open more."""

    size: int = 2
    bounded: bool = False
    timeout: float = 30

    def __post_init__(self) -> None:
        if not (isinstance(self.size, int) and self.size >= 1):
            raise ValueError(f"pool_size is a number of connections, from 1, not {self.size!r}.")
        if not (isinstance(self.timeout, int | float) and 0 <= self.timeout < float("inf")):
            raise ValueError(f"pool_timeout is a number of seconds, not {self.timeout!r}.")


@dataclass
class Layout:
    """What a database holds, as far as reading and restoring its rows needs to know."""

    keys: dict[str, list[str]] = field(default_factory=dict)  # table -> its primary key
    stored: dict[str, list[str]] = field(default_factory=dict)  # table -> columns not generated
    unstable: set[tuple[str, str]] = field(default_factory=set)  # filled by a clock or sequence
    has_code: bool = False  # triggers, functions and the like, which may do anything

    def select(self, table: str) -> str:
        key = ", ".join(map(quoted, self.keys[table]))
        return f"SELECT * FROM {quoted(table)}" + (f" ORDER BY {key}" if key else "")


class Database(ABC):
    name: ClassVar[str]
    resolves_deadlocks: ClassVar[bool]
    known_layout: Layout | None = None  # a scratch database's, until the roster sees DDL

    def __init__(
        self, url: str, connect: Callable[[], Link], remove: Callable[[], None], pool: Pool
    ) -> None:
        self.roster, self.pool = Roster(), pool
        self.default_isolation = Isolation.DEFAULT  # for transactions that name none
        self.engine = _engine(url, connect, self.roster, pool)
        self.autocommitting = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        # Nothing that the finalizer holds may refer to self, or it would never run.
        self.close = weakref.finalize(self, _close, self.engine, self.roster, remove)
        self.close.atexit = self.name == "sqlite"  # the server sees to its own schemas
        with unobserved():  # SQLAlchemy asks its first connection a few questions
            self.engine.connect().close()

    def __repr__(self) -> str:
        return f"<{ENGINES[self.name]} database>"

    def query(self, sql: str, /, **parameters: Any) -> DataFrame:
        """The committed rows, as seen from a connection of its own."""
        from txkit.engines.frames import frame  # pandas is slow to import

        return frame(self._observe("db.query", sql, parameters))

    def rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        """As `query`, as a list of tuples."""
        return self._observe("db.rows", sql, parameters).rows or []

    def value(self, sql: str, /, **parameters: Any) -> Any:
        """As `query`, for a single value. None if there is no row."""
        rows = self._observe("db.value", sql, parameters).rows
        return rows[0][0] if rows else None

    def execute(self, sql: str, /, **parameters: Any) -> None:
        """Run one statement or several on a connection of its own. Each commits at once."""
        self._observe("db.execute", sql, parameters)

    def tables(self, *names: str) -> Tables:
        """The committed rows of these tables, or of all."""
        layout = (None if self.roster.reshaped else self.known_layout) or self.layout()
        names = tuple(choose("table", name, layout.keys) for name in names) or tuple(layout.keys)
        return Tables({name: self._observe("db.tables", layout.select(name), {}) for name in names})

    def _observe(self, label: str, sql: str, parameters: dict[str, Any]) -> Reply:
        if not isinstance(sql, str):
            raise not_text(label, sql)
        reply = Reply()
        with self.observer(label) as connection:
            for statement in split(sql):
                result = connection.execute(text(for_sqlalchemy(statement)), parameters)
                if result.returns_rows:
                    rows = [tuple(row) for row in result]
                    reply = Reply(list(result.keys()), rows, len(rows))
            link_of(connection).refuse_to_stay_open()
        return reply

    @contextmanager
    def observer(self, label: str) -> Iterator[Connection]:
        if self.pool.bounded:
            own = [link for link in self.roster.all() if link.runner is getcurrent()]
            if len(own) >= self.pool.size:
                raise SelfDeadlock(
                    f"{label} waits for a connection, but its caller holds them all."
                )
        with self.autocommitting.connect() as connection:
            link = link_of(connection)
            link.label, link.observes = label, True
            yield connection

    def rest(self) -> None:
        """Close the pool's connections, unless one is in use."""
        if all(link.runner is None for link in self.roster.all()):
            self.engine.dispose()

    def advance_sequences(self) -> None:  # noqa: B027 (SQLite has none)
        """Skip many values of every sequence, so that whatever depends on one changes."""

    @abstractmethod
    def crash(self) -> None:
        """Kill the database with SIGKILL, and let it recover."""

    @abstractmethod
    def wipe(self) -> None:
        """Drop everything."""

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def wire(self, isolation: Isolation = Isolation.DEFAULT, dirty_reads: bool = False) -> Wire:
        """A connection for one session of a script."""

    @abstractmethod
    def remember(self, wire: Wire, layout: Layout) -> Restore:
        """A function that puts today's rows back. Sound only if the layout has no code."""


def not_text(function: str, statement: object) -> TypeError:
    return TypeError(
        f"{function}() takes SQL as a string, not a {type(statement).__name__}. "
        "SQLAlchemy's own statements go to session().execute()."
    )


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep txkit's own statements out of traces and schedules."""
    token = listeners.set(())
    try:
        yield
    finally:
        listeners.reset(token)


@cache
def dataset(name: str) -> Sequence[str]:
    """The statements that build one of the datasets in data/."""
    names = sorted(file.stem for file in DATA.glob("*.sql"))
    return split((DATA / f"{choose('dataset', name, names)}.sql").read_text(encoding="utf-8"))


def _engine(url: str, connect: Callable[[], Link], roster: Roster, pool: Pool) -> Engine:
    def enrol() -> Link:
        link = connect()
        link.join(roster)
        return link

    engine = create_engine(
        url,
        creator=enrol,
        poolclass=QueuePool,
        pool_size=pool.size,
        max_overflow=0 if pool.bounded else -1,
        pool_timeout=pool.timeout,
        **({"use_native_hstore": False} if url.startswith("postgresql") else {}),
    )

    def reset_level(link: Any, reset: Any = engine.dialect.reset_isolation_level) -> None:
        if link.is_alive():  # a connection that was never closed may outlive its database
            reset(link)

    engine.dialect.reset_isolation_level = reset_level  # type: ignore[method-assign, assignment]

    @event.listens_for(engine, "checkout")
    def take(link: Link, *_: object) -> None:
        if not link.is_alive():
            raise DisconnectionError  # after a crash; the pool then opens another
        link.taken()

    @event.listens_for(engine, "checkin")
    def give_back(link: Link | None, *_: object) -> None:
        if link is not None:
            link.returned()

    @event.listens_for(engine, "handle_error")
    def keep_cause(context: ExceptionContext) -> None:
        # 25P02 only repeats that an earlier statement failed.
        connection, error = context.connection, context.sqlalchemy_exception
        if connection and error and error_code(error) != "25P02" and not connection.invalidated:
            link_of(connection).last_error = error

    return engine


def _close(engine: Engine, roster: Roster, remove: Callable[[], None]) -> None:
    engine.dispose()
    for link in roster.all():
        link.hang_up()
    remove()
