"""What code can ask of the transaction that it runs in."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

from sqlalchemy import CursorResult, text
from sqlalchemy.orm import Session

from txkit.engines.current import current
from txkit.engines.database import not_text
from txkit.engines.sqltext import for_sqlalchemy
from txkit.errors import NoTransaction
from txkit.transactions.autocommit import AutocommitSession
from txkit.transactions.scope import current_scope, scope_listeners
from txkit.transactions.scope import in_transaction as in_transaction

_outside = threading.local()


def session() -> Session:
    """The SQLAlchemy Session of the current transaction. Without one, each statement commits."""
    scope = current_scope()
    if scope is not None:
        return scope.transaction.session() if scope.transaction else scope.autocommit_session()
    database = current()
    found: AutocommitSession | None = getattr(_outside, "session", None)
    if found is None or found.database is not database:
        found = _outside.session = AutocommitSession(database, in_transaction)
    return found


def sql(statement: str, /, **parameters: Any) -> CursorResult[Any]:
    """Short for `session().execute(text(statement), parameters)`."""
    if not isinstance(statement, str):
        raise not_text("sql", statement)
    return session().execute(text(for_sqlalchemy(statement)), parameters)  # type: ignore[return-value]


def set_rollback_only() -> None:
    """Make the current call roll back when it ends, without raising anything."""
    scope = current_scope()
    while scope is not None and not scope.visible:
        scope = scope.parent
    if scope is None:
        raise NoTransaction("set_rollback_only() was called outside any @transactional call.")
    scope.rollback_only = True
    for listener in scope_listeners():
        listener.noted("marked" if scope.transaction else "nothing_to_mark", scope.name)


def after_commit(callback: Callable[[], object]) -> None:
    """Call `callback` once the transaction has committed, and never if it rolls back."""
    if not callable(callback):
        raise TypeError(
            f"after_commit takes a function, not {callback!r}. Write after_commit(lambda: ...)."
        )
    if inspect.iscoroutinefunction(callback) or inspect.isgeneratorfunction(callback):
        raise TypeError(
            "after_commit takes a plain function: calling a generator or async function "
            "does not run its body."
        )
    scope = current_scope()
    if scope is None or scope.transaction is None:
        raise NoTransaction(
            "after_commit() was called outside a transaction, so no commit follows."
        )
    scope.transaction.callbacks.append(callback)
