"""Scratch databases: reused from run to run, and put back to their set-up between schedules."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from txkit import limits
from txkit.engines.current import borrowed, create, engine_name, shared_url
from txkit.engines.database import Database, Layout, Pool, Restore, dataset, unobserved
from txkit.engines.link import Reply
from txkit.engines.sqltext import VOLATILE, lingers, split
from txkit.engines.wire import Refused, Wire
from txkit.errors import LimitExceeded, ScriptError, TransactionTimedOut
from txkit.options import Isolation

# SQL statements, each with where it came from, or a function that fills the database.
Setup = tuple[tuple[str, str], ...] | Callable[[Database], object]


class Scratch:
    def __init__(self, engine: str) -> None:
        self.db = create(engine, Pool(size=4))
        self.setup: Setup = ()
        self.layout = Layout()
        self.spoiled = False  # its work was cut short, so it is not to be used again
        self.keeps_row_order = False  # resets are slower, but leave rows lying as they first did
        self._wires: dict[object, Wire] = {}
        self._own: Wire | None = None
        self._restore: Restore | None = None
        self._selects: list[str] = []
        self._restored = False  # and nothing has run since

    def prepare(self, setup: Setup) -> None:
        repeatable = not callable(setup) and not any(VOLATILE.search(sql) for sql, _ in setup)
        alive = self._own is not None and self._own.link.is_alive()
        if not (repeatable and alive and setup == self.setup):
            self.setup, self._restore = setup, None
        self._restored, self.keeps_row_order = False, True
        self.reset()
        self.keeps_row_order = False

    def reset(self) -> None:
        if self._restored:
            self._restored = False
        elif self._put_rows_back(()) is None:
            self._rebuild()

    def _put_rows_back(self, queries: Sequence[str]) -> list[Reply] | None:
        """The queries' replies from just before, or None if it takes a rebuild."""
        if self._restore is None or self.db.roster.reshaped or self.db.roster.retuned:
            return None
        assert self._own is not None
        first = self._own.truncation(list(self.layout.keys)) if self.keeps_row_order else []
        try:
            return self._restore([*queries, *first])[: len(queries)]
        except Refused:  # a NOT VALID constraint refuses rows that the set-up left
            self._restore = None
            return None

    def _rebuild(self) -> None:
        roster = self.db.roster
        # SQLite changes its journal mode only for a connection that is alone.
        roster.retuned |= not callable(self.setup) and any(lingers(sql) for sql, _ in self.setup)
        self._hang_up()
        self.db.known_layout = None
        self.db.wipe()
        self._fill()
        if roster.retuned:
            self._hang_up()
        self._own = self.db.wire()
        self._look()
        more_than_rows = self.layout.has_code or self._own.has_statistics(list(self.layout.keys))
        self._restore = None if more_than_rows else self.db.remember(self._own, self.layout)
        self._own.repeats = self._restore is not None
        self.db.known_layout = None if self.layout.has_code else self.layout
        roster.reshaped = roster.retuned = False

    def _fill(self) -> None:
        if callable(self.setup):
            with borrowed(self.db, all_threads=False):
                self.setup(self.db)
            return
        wire = self.wire("setup")
        for sql, origin in self.setup:
            wire.link.deadline = time.monotonic() + limits.SECONDS
            try:
                reply = wire.send(sql, {})
            except TransactionTimedOut:
                raise LimitExceeded(f"{origin}: it ran for more than {limits.SECONDS} s.") from None
            except LimitExceeded as limit:
                raise LimitExceeded(f"{origin}: {limit}.") from None
            if reply.error:
                raise ScriptError(f"{origin}: the set-up failed: {reply.message}")
        if wire.is_open():
            raise ScriptError(f"{self.setup[-1][1]}: the set-up has a BEGIN without a COMMIT.")
        self.release_wires()

    def _look(self) -> None:
        self.layout = self.db.layout()
        self._selects = [self.layout.select(table) for table in self.layout.keys]

    def tables(self, last_look: bool) -> dict[str, Reply]:
        """What is committed now. A last look may share its round trip with the next reset."""
        assert self._own is not None
        if last_look and (replies := self._put_rows_back(self._selects)) is not None:
            self._restored = True
            return dict(zip(self.layout.keys, replies, strict=True))
        if self.db.roster.reshaped or self.layout.has_code:
            self._own.close()  # what it has prepared may no longer fit the tables
            self._own, self._restore = self.db.wire(), None
            self._look()
        return dict(zip(self.layout.keys, self._own.demand(self._selects), strict=True))

    def wire(
        self, name: str, isolation: Isolation = Isolation.DEFAULT, dirty_reads: bool = False
    ) -> Wire:
        if name not in self._wires:
            self._wires[name] = self.db.wire(isolation, dirty_reads)
        return self._wires[name]

    def release_wires(self) -> None:
        while self._wires:
            self._wires.popitem()[1].close()

    def _hang_up(self) -> None:
        self.release_wires()
        if self._own:
            self._own.close()
            self._own = None
        if self.db.roster.retuned:
            self.db.engine.dispose()

    def close(self) -> None:
        self._hang_up()
        self.db.close()


_idle: dict[tuple[str, str | None], Scratch] = {}


@contextmanager
def borrow(engine: str | None, setup: Setup) -> Iterator[Scratch]:
    """A scratch database that holds just what `setup` puts there."""
    key = (engine_name(engine), shared_url())
    with unobserved():
        found = _idle.pop(key, None) or Scratch(key[0])
        try:
            found.prepare(setup)
            yield found
            found.release_wires()
        except BaseException:
            found.close()  # there is no telling what state it is in
            raise
        found.db.default_isolation = Isolation.DEFAULT
        left_open = any(link.is_open() for link in found.db.roster.all())
        if found.spoiled or left_open or _idle.setdefault(key, found) is not found:
            found.close()


def setup_from(data: str | None, more: str = "") -> tuple[tuple[str, str], ...]:
    statements: Sequence[str] = [*(dataset(data) if data else ()), *split(more)]
    return tuple((sql, f"Dataset {data}" if data else "Set-up") for sql in statements)


@contextmanager
def scratch(
    engine: str | None = None, data: str | None = None, sql: str = "", *, all_threads: bool = True
) -> Iterator[Database]:
    """Work in a throw-away database, with a dataset and more set-up SQL if they are given.

    Inside the block, `@transactional` uses it. The database in use is not touched.
    """
    with borrow(engine, setup_from(data, sql)) as found, borrowed(found.db, all_threads):
        yield found.db
