"""The Session and the Connection of a transaction, which only the transaction's owner may end."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from sqlalchemy import Connection, event
from sqlalchemy.orm import Session, SessionTransaction

from txkit.errors import IllegalTransactionState


def _refuse(habit: str) -> NoReturn:
    raise IllegalTransactionState(
        f"{habit} would end the transaction half-way. Return from the "
        "@transactional call to commit; raise, or call set_rollback_only(), to roll back."
    )


class TransactionConnection(Connection):
    def commit(self) -> None:
        _refuse("connection.commit()")

    def rollback(self) -> None:
        _refuse("connection.rollback()")

    def close(self) -> None:
        _refuse("connection.close()")

    def __enter__(self) -> NoReturn:
        _refuse("`with session().connection():`")

    def execution_options(self, **options: Any) -> Connection:
        if "isolation_level" in options:  # AUTOCOMMIT would leave nothing to roll back
            raise IllegalTransactionState(
                "The transaction has its isolation level already. "
                "Choose it with @transactional(isolation=...)."
            )
        return super().execution_options(**options)


class TransactionSession(Session):
    def __init__(
        self, connection: Connection, read_only: bool, callbacks: list[Callable[[], object]]
    ) -> None:
        # A read-only transaction has nothing to flush, so the ORM need not look before each query.
        super().__init__(
            connection, autoflush=not read_only, expire_on_commit=False, close_resets_only=False
        )
        self.read_only, self.callbacks = read_only, callbacks
        self.callbacks_before: dict[SessionTransaction, int] = {}  # for each savepoint

    def begin(self, nested: bool = False) -> SessionTransaction:
        if not nested:
            _refuse("session().begin()")
        savepoint = super().begin(nested=True)
        self.callbacks_before[savepoint] = len(self.callbacks)
        return savepoint

    def forget_callbacks_since(self, savepoint: SessionTransaction) -> None:
        del self.callbacks[self.callbacks_before[savepoint] :]

    def flush(self, objects: Sequence[Any] | None = None) -> None:
        if not self.read_only:
            return super().flush(objects)
        for changed in (*self.new, *self.deleted, *filter(self.is_modified, self.dirty)):
            raise IllegalTransactionState(
                f"{type(changed).__name__} was changed in a read-only transaction, "
                "so the change cannot be saved. Make it in a call without read_only=True."
            )

    def commit(self) -> None:
        _refuse("session().commit()")

    def rollback(self) -> None:
        _refuse("session().rollback()")

    def close(self) -> None:
        _refuse("session().close()")

    def reset(self) -> None:
        _refuse("session().reset()")

    def __enter__(self) -> NoReturn:
        _refuse("`with session():`")


@event.listens_for(TransactionSession, "after_rollback")
def _forget_callbacks(session: TransactionSession) -> None:
    """What was to follow the commit of some work goes with that work."""
    if savepoint := session.get_nested_transaction():
        session.forget_callbacks_since(savepoint)
