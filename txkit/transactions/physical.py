"""A physical transaction: one connection, from BEGIN to COMMIT or ROLLBACK."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, exc
from sqlalchemy.orm import Session, SessionTransaction

from txkit.engines.database import Database
from txkit.engines.link import Link, link_of
from txkit.errors import CannotCreateTransaction, TransactionTimedOut
from txkit.options import Isolation
from txkit.transactions.sessions import TransactionConnection, TransactionSession
from txkit.transactions.settings import Settings


@dataclass(frozen=True)
class Doom:
    """Why a transaction is rollback-only."""

    culprit: str
    error: BaseException | None


class Transaction:
    link: Link | None = None
    doom: Doom | None = None
    _session: TransactionSession | None = None
    _connection: Connection

    def __init__(self, database: Database, name: str, settings: Settings) -> None:
        self.database, self.name, self.settings = database, name, settings
        asked = settings.isolation
        self.isolation = database.default_isolation if asked is Isolation.DEFAULT else asked
        self.deadline = None if settings.timeout is None else time.monotonic() + settings.timeout
        self.callbacks: list[Callable[[], object]] = []

    def session(self) -> Session:
        """The connection is taken at first need, so an empty transaction costs nothing."""
        if self._session is None:
            try:
                self._connection = TransactionConnection(self.database.engine)
            except exc.TimeoutError as error:
                raise CannotCreateTransaction(
                    f"{self.name} got no connection: the pool has none free."
                ) from error
            link = self.link = link_of(self._connection)
            link.configure(self.isolation, self.settings.read_only)
            link.label, link.deadline, link.managed = self.name, self.deadline, True
            self._session = TransactionSession(
                self._connection, self.settings.read_only, self.callbacks
            )
        return self._session

    def is_open(self) -> bool:
        return self.link is not None and not self._connection.closed and self.link.is_open()

    def is_overdue(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    def timed_out(self) -> TransactionTimedOut:
        return TransactionTimedOut(f"The transaction of {self.name} passed its deadline.")

    def is_aborted(self) -> bool:
        """Whether the database, or a failed flush, has already thrown the work away."""
        if self._session is None or self.link is None:
            return False
        return self.link.is_aborted() or not self._session.is_active

    def flush(self) -> None:
        if self._session is not None:
            self._session.flush()

    def commit(self) -> None:
        if self._session is not None and self.link is not None:
            self.link.managed = False
            Session.commit(self._session)

    def close(self) -> None:
        """Roll back whatever is not committed, and give the connection back."""
        if self._session is None or self.link is None:
            return
        link = self.link
        link.managed, link.deadline = False, None
        try:
            if self._session.in_transaction():
                Session.rollback(self._session)
            Session.close(self._session)
            if not self._connection.invalidated:
                Connection.rollback(self._connection)
                link.rollback()  # SQLite stays in a transaction whose COMMIT failed
                link.configure(Isolation.DEFAULT, False)
        except BaseException as error:
            # A connection that is gone has rolled back too, and must not hide the first error.
            self._connection.invalidate()
            if not isinstance(error, Exception):
                raise
        finally:
            Connection.close(self._connection)

    def savepoint(self, name: str) -> SessionTransaction:
        session = self.session()
        if self.doom:
            raise CannotCreateTransaction(
                f"{name} cannot have a savepoint: {self.doom.culprit} has already marked "
                "the transaction rollback-only."
            )
        if self.is_aborted():
            raise CannotCreateTransaction(
                f"{name} cannot have a savepoint: an earlier error has aborted the transaction."
            )
        if self.is_overdue():
            raise self.timed_out()
        nested = session.begin_nested()
        session.connection()  # SQLAlchemy would otherwise put the SAVEPOINT off
        return nested

    def roll_back_to(self, savepoint: SessionTransaction) -> None:
        assert self._session is not None and self.link is not None
        if self._connection.closed:  # the link may be another transaction's by now
            return
        self._session.forget_callbacks_since(savepoint)  # even if the rollback fails
        self.doom = None
        try:
            savepoint.rollback()
        except (exc.SQLAlchemyError, TransactionTimedOut):
            self.link.lost = True  # the savepoint went with the whole transaction
