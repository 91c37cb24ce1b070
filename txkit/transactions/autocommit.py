"""The Session outside a transaction: each statement commits by itself, and no change is dropped."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from weakref import WeakSet

from sqlalchemy import event, inspect
from sqlalchemy.orm import Mapper, Session, object_session

from txkit.engines.database import Database
from txkit.engines.link import link_of
from txkit.errors import NoTransaction


def _at_once(method: Callable[..., Any]) -> Any:
    """Run a Session method, save what it changed, and give the connection back."""

    @wraps(method)
    def run(self: "AutocommitSession", *args: Any, **kwargs: Any) -> Any:
        if self.busy:
            return method(self, *args, **kwargs)
        self.busy = True
        try:
            link_of(self.connection()).label = self.label
            result = method(self, *args, **kwargs)
            self.commit()
        except BaseException:
            Session.rollback(self)
            raise
        finally:
            self.busy = False
        return result

    return run


class AutocommitSession(Session):
    """`label` names the call that it serves, whose end saves any change to a loaded object."""

    def __init__(self, database: Database, label: str = "") -> None:
        super().__init__(
            database.autocommitting,
            expire_on_commit=False,
            execution_options={"populate_existing": True},  # no transaction keeps objects fresh
        )
        self.database, self.label, self.busy = database, label, False

    execute = _at_once(Session.execute)
    scalar = _at_once(Session.scalar)
    scalars = _at_once(Session.scalars)
    add = _at_once(Session.add)
    add_all = _at_once(Session.add_all)
    delete = _at_once(Session.delete)
    delete_all = _at_once(Session.delete_all)
    merge = _at_once(Session.merge)
    merge_all = _at_once(Session.merge_all)
    refresh = _at_once(Session.refresh)
    flush = _at_once(Session.flush)

    def get(self, *args: Any, **kwargs: Any) -> Any:
        kwargs["populate_existing"] = True
        return super().get(*args, **kwargs)

    def save(self) -> None:
        if self.dirty or self.new:
            self.flush()

    def rollback(self) -> None:
        self.save()  # as with a statement, there is nothing to take back
        super().rollback()

    def close(self) -> None:
        self.save()
        super().close()


_guarded: WeakSet[Mapper[Any]] = WeakSet()


@event.listens_for(AutocommitSession, "loaded_as_persistent")
@event.listens_for(AutocommitSession, "pending_to_persistent")
@event.listens_for(AutocommitSession, "detached_to_persistent")
def _guard(session: AutocommitSession, instance: object) -> None:
    """Outside any call, nothing would ever save an assignment, so it is refused."""
    mapper = inspect(type(instance))
    assert isinstance(mapper, Mapper)
    if not session.label and mapper not in _guarded:
        _guarded.add(mapper)
        for attribute in (*mapper.column_attrs, *mapper.relationships):
            for change in ("set", "append", "remove"):
                event.listen(getattr(mapper.class_, attribute.key), change, _refuse_change)


def _refuse_change(instance: object, *_: object) -> None:
    session = object_session(instance)
    if isinstance(session, AutocommitSession) and not (session.label or session.busy):
        raise NoTransaction(
            f"This {type(instance).__name__} was loaded outside a transaction, so nothing would "
            "save the change. Load and change it inside @transactional or `with transaction():`."
        )
