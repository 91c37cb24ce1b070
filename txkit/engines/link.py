"""A link is a driver's connection that txkit can watch, for deadlines, waits and traces."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import get_ident
from typing import Any
from weakref import WeakSet

from greenlet import getcurrent
from sqlalchemy import Connection

from txkit import limits
from txkit.engines.sqltext import Kind, kind_of, lingers, split
from txkit.errors import IllegalTransactionState, LimitExceeded, SelfDeadlock, TransactionTimedOut
from txkit.options import Isolation

Row = tuple[Any, ...]
# Named once, because every statement passes here and an Enum's members are slow to look up.
ENDS, _DDL = (Kind.COMMIT, Kind.ROLLBACK), Kind.DDL


@dataclass(slots=True)
class Reply:
    """What the database answered to one statement."""

    columns: list[str] | None = None
    rows: list[Row] | None = None
    rowcount: int = -1
    error: str | None = None  # the SQLSTATE, or SQLite's name for the error
    message: str = ""
    rolled_back: bool = False  # a COMMIT of a transaction that had already failed
    native: Any = field(default=None, repr=False)


class Listener:
    """Told of each statement, COMMIT and ROLLBACK that runs in its context."""

    schedules = False

    def before(self, link: Link, sql: str) -> None:
        pass

    def after(self, link: Link, sql: str, parameters: Any, reply: Reply) -> None:
        pass

    def blocked(self, link: Link, blockers: list[Link]) -> None:
        """The statement waits for a lock. Told only to a listener that `schedules`."""


listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    listeners.set((*listeners.get(), listener))
    try:
        yield
    finally:
        listeners.set(tuple(other for other in listeners.get() if other is not listener))


def scheduler() -> Listener | None:
    return next((listener for listener in listeners.get() if listener.schedules), None)


class Roster:
    """The links of one database, and what they have done to it beyond changing rows."""

    def __init__(self) -> None:
        self.links: WeakSet[Link] = WeakSet()
        self.reshaped = False
        self.retuned = False
        self.shape = 0  # counts changes to the tables' definitions
        self.last_threads: deque[int] = deque(maxlen=2)  # the latest to take a link, if they differ

    def note(self, sql: str) -> Kind:
        kind = kind_of(sql)
        if kind is _DDL:
            self.reshaped, self.shape = True, self.shape + 1
        self.retuned |= lingers(sql)
        return kind

    def all(self) -> list[Link]:
        # Copying the references is one step, so another thread may connect meanwhile.
        references = list(self.links.data)  # type: ignore[attr-defined]
        return [link for reference in references if (link := reference()) is not None]


class Link:
    """What SQLite's and PostgreSQL's connections have in common."""

    roster: Roster
    runner: object = None  # the thread, or explored function, that took it from the pool
    label = ""  # who is using it, for messages
    managed = False  # a txkit transaction owns it
    observes = False  # it serves Database.query or Database.execute
    isolation = Isolation.DEFAULT  # of the transactions that it begins
    deadline: float | None = None
    lost = False  # its transaction was rolled back behind its owner's back
    last_error: BaseException | None = None

    def join(self, roster: Roster) -> None:
        self.roster = roster
        roster.links.add(self)

    def taken(self) -> None:
        self.runner, threads = getcurrent(), self.roster.last_threads
        if get_ident() not in threads:
            threads.append(get_ident())

    def returned(self) -> None:
        self.runner, self.label, self.deadline, self.last_error = None, "", None, None
        self.managed = self.observes = self.lost = False

    def admit(self, sql: str) -> Kind:
        """Refuse a statement that its transaction's owner must not send."""
        kind = self.roster.note(sql)
        if self.managed:
            # PostgreSQL takes several statements at once, as in "UPDATE ...; COMMIT".
            if kind in ENDS or (";" in sql and _any_ends(sql)):
                self.refuse_to_end()
            if self.deadline is not None and kind not in (Kind.ROLLBACK_TO, Kind.RELEASE):
                self.check_deadline()
        return kind

    def refuse_to_end(self) -> None:
        raise IllegalTransactionState(
            f"Only the end of {self.label} may end its transaction. Return to commit; "
            "raise, or call set_rollback_only(), to roll back."
        )

    def refuse_to_stay_open(self) -> None:
        """For a link that goes back to the pool after each call, where a BEGIN would be lost."""
        if self.is_open():
            self.rollback()
            raise IllegalTransactionState(
                "A transaction begun here cannot outlast the call, so it was rolled back. "
                "Use `with transaction():`, or keep one connection from db.engine.connect()."
            )

    def overdue(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def check_deadline(self) -> None:
        if self.overdue():
            raise TransactionTimedOut(f"The transaction of {self.label} passed its deadline.")

    def is_endless(self, since: float) -> bool:
        """Whether a statement has run for too long, with no deadline or watchdog to end it."""
        too_long = time.monotonic() - since > limits.SECONDS
        return too_long and self.deadline is None and scheduler() is None

    def own_links(self) -> list[Link]:
        """The links that cannot let go of a lock until this one's statement returns."""
        return [
            other
            for other in self.roster.all()
            if other is not self
            and other.runner is self.runner
            and (other.managed or self.observes)
        ]

    def self_deadlock(self, holder: Link) -> SelfDeadlock:
        owner = f"the transaction of {holder.label}" if holder.label else "an open transaction"
        return SelfDeadlock(
            f"{self.label or 'A statement'} waits for a lock held by {owner}, "
            "which cannot end until this call returns."
        )

    def reported(self, sql: str, parameters: Any, send: Callable[[], Reply]) -> None:
        """Run `send`, with the listeners told before and after."""
        audience = listeners.get()
        for listener in audience:
            listener.before(self, sql)
        try:
            reply = send()
        except Exception as error:
            for listener in audience:
                listener.after(self, sql, parameters, failure(error))
            raise
        for listener in audience:
            listener.after(self, sql, parameters, reply)

    def rollback(self) -> None:
        raise NotImplementedError

    def configure(self, isolation: Isolation, read_only: bool) -> None:
        """Set how the transactions on this link begin, until it is configured again."""
        raise NotImplementedError

    def is_open(self) -> bool:
        """Whether a transaction is in progress."""
        raise NotImplementedError

    def is_aborted(self) -> bool:
        """Whether the database has already given up the transaction."""
        return self.lost

    def is_alive(self) -> bool:
        raise NotImplementedError

    def hang_up(self) -> None:
        """Close the connection, from any thread, whatever it is doing."""
        raise NotImplementedError

    def hasten_deadlock_check(self, milliseconds: int) -> None:
        """Make this link the one to notice a deadlock, and so its victim."""

    def has_timeout(self) -> bool:
        """Whether the database will end this link's waits by itself."""
        return False


def _any_ends(sql: str) -> bool:
    return any(kind_of(statement) in ENDS for statement in split(sql))


def too_slow() -> LimitExceeded:
    return LimitExceeded(
        f"The statement ran for more than {limits.SECONDS} s, so txkit stopped it. "
        "To allow more, run it in a transaction with a longer timeout."
    )


def too_large() -> LimitExceeded:
    return LimitExceeded(
        f"The result is too large: txkit keeps up to {limits.ROWS:,} rows, and fewer if they are "
        "very wide. Add a LIMIT, or let the database count or sum them."
    )


def link_of(connection: Connection) -> Link:
    link = connection.connection.dbapi_connection
    assert isinstance(link, Link)
    return link


def error_code(error: BaseException) -> str | None:
    """The SQLSTATE, or SQLite's name, of a driver's error or of SQLAlchemy's wrapper of it."""
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)


def error_message(error: BaseException) -> str:
    """The first line only: the rest holds process ids and other things that vary."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def failure(error: BaseException) -> Reply:
    return Reply(error=error_code(error) or type(error).__name__, message=error_message(error))
