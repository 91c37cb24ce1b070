"""The SQLAlchemy Session of a transaction, which only the transaction's owner may end."""

from collections.abc import Sequence
from typing import Any, NoReturn

from sqlalchemy import Connection
from sqlalchemy.orm import Session

from txkit.errors import IllegalTransactionState


def _refuse(method: str) -> NoReturn:
    raise IllegalTransactionState(
        f"session().{method}() would end the transaction half-way. Return from the "
        "@transactional call to commit; raise, or call set_rollback_only(), to roll back."
    )


class TransactionSession(Session):
    def __init__(self, connection: Connection, read_only: bool) -> None:
        # A read-only transaction has nothing to flush, so the ORM need not look before each query.
        super().__init__(
            connection, autoflush=not read_only, expire_on_commit=False, close_resets_only=False
        )
        self.read_only = read_only

    def flush(self, objects: Sequence[Any] | None = None) -> None:
        if not self.read_only:
            return super().flush(objects)
        for changed in (*self.new, *self.deleted, *filter(self.is_modified, self.dirty)):
            raise IllegalTransactionState(
                f"{type(changed).__name__} was changed in a read-only transaction, "
                "so the change cannot be saved. Make it in a call without read_only=True."
            )

    def commit(self) -> None:
        _refuse("commit")

    def rollback(self) -> None:
        _refuse("rollback")

    def close(self) -> None:
        _refuse("close")
