"""The Session outside a transaction: each statement commits by itself, and no change is dropped."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn
from weakref import WeakSet

from sqlalchemy import event, inspect
from sqlalchemy.orm import InstanceState, Mapper, Session

from txkit.engines.database import Database
from txkit.engines.link import link_of
from txkit.errors import IllegalTransactionState, NoTransaction


def _at_once(method: Callable[..., Any]) -> Any:
    """Run a Session method, save what it changed, and give the connection back."""

    @wraps(method)
    def run(self: "AutocommitSession", *args: Any, **kwargs: Any) -> Any:
        if self.busy:
            return method(self, *args, **kwargs)
        if self.is_bypassing():
            raise IllegalTransactionState(
                "This session, or the object that it loaded, is from outside the transaction, so "
                "its work would commit by itself. Call session() again inside the transaction."
            )
        self.busy = True
        try:
            link = link_of(self.connection())
            link.label = self.label
            result = method(self, *args, **kwargs)
            link.refuse_to_stay_open()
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

    def __init__(
        self, database: Database, in_transaction: Callable[[], bool], label: str = ""
    ) -> None:
        super().__init__(
            database.autocommitting,
            expire_on_commit=False,
            execution_options={"populate_existing": True},  # no transaction keeps objects fresh
        )
        self.database, self.label, self.busy = database, label, False
        self.is_bypassing = in_transaction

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
    bulk_save_objects = _at_once(Session.bulk_save_objects)
    bulk_insert_mappings = _at_once(Session.bulk_insert_mappings)
    bulk_update_mappings = _at_once(Session.bulk_update_mappings)

    def begin(self, nested: bool = False) -> NoReturn:
        raise NoTransaction(
            "Outside a transaction each statement of session() commits by itself, so it cannot "
            "begin one, or a savepoint. Use @transactional or `with transaction():`."
        )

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

    def retire(self) -> None:
        """Its call is over, so from now on nothing would save an assignment."""
        self.close()
        self.label = ""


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
                watched = getattr(mapper.class_, attribute.key)
                event.listen(watched, change, _refuse_change, raw=True)


def _refuse_change(state: InstanceState[Any], *_: object) -> None:
    session = state.session
    if isinstance(session, AutocommitSession) and not (session.label or session.busy):
        # A relationship changes both its ends, and a later statement must not save either.
        for cascaded in session.new:
            if cascaded in session:
                session.expunge(cascaded)
        for changed in session.dirty:
            session.expire(changed)
        raise NoTransaction(
            f"This {state.class_.__name__} is outside a transaction, so nothing would save "
            "the change. Load and change it inside @transactional or `with transaction():`."
        )
