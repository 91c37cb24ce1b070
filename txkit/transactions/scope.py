"""A scope is one @transactional call. Several scopes may share one physical transaction.

This is where a call joins, begins, suspends or sets a savepoint, and where its end
commits or rolls back.
"""

from __future__ import annotations

from asyncio import _get_running_loop, current_task
from contextvars import ContextVar
from enum import Enum, auto

from greenlet import getcurrent
from sqlalchemy.orm import SessionTransaction

from txkit.engines.current import current
from txkit.engines.link import Listener, listeners
from txkit.errors import IllegalTransactionState, UnexpectedRollback
from txkit.options import Propagation
from txkit.transactions.autocommit import AutocommitSession
from txkit.transactions.physical import Doom, Transaction
from txkit.transactions.settings import Action, Settings

_JOIN = Action.JOIN
NO_TRANSACTION = Settings(Propagation.NOT_SUPPORTED)


class Why(Enum):
    """Why a scope's work was not kept."""

    RULE = auto()  # it raised an error that rolls back
    ASKED = auto()  # it called set_rollback_only()
    DOOMED = auto()  # a call that joined it asked for a rollback
    ABORTED = auto()  # the database had given up
    OVERDUE = auto()
    FAILED = auto()  # the last flush, or the COMMIT itself, failed


class ScopeListener(Listener):
    def entered(self, scope: Scope) -> None:
        pass

    def left(self, scope: Scope, error: BaseException | None, raised: BaseException | None) -> None:
        """`error` came out of the call's own code, and `raised` is what its caller gets."""

    def noted(self, note: str, name: str, value: str = "") -> None:
        pass


def scope_listeners() -> list[ScopeListener]:
    return [listener for listener in listeners.get() if isinstance(listener, ScopeListener)]


def runner() -> object:
    """The thread or task that is running. A copied context must not carry a transaction off."""
    loop = _get_running_loop()
    return getcurrent() if loop is None else current_task(loop) or loop


_current: ContextVar[Scope | None] = ContextVar("scope", default=None)


def current_scope() -> Scope | None:
    scope = _current.get()
    return scope if scope is not None and scope.owner is runner() else None


def in_transaction() -> bool:
    scope = current_scope()
    return scope is not None and scope.transaction is not None


class Scope:
    rollback_only = False
    why: Why | None = None
    doom: Doom | None = None  # kept for the trace
    visible = True
    _savepoint: SessionTransaction
    _session: AutocommitSession | None = None

    def __init__(self, name: str, settings: Settings, receiver: object = None) -> None:
        """Enter the scope. `receiver` is the `self` of a method."""
        self.name, self.settings, self.receiver = name, settings, receiver
        self.owner: object = runner()
        parent = _current.get()
        if parent is not None and parent.owner is not self.owner:
            parent = None
        self.parent = parent
        self.transaction: Transaction | None = parent.transaction if parent else None
        self.action = settings.outside if self.transaction is None else settings.inside
        if self.action is not _JOIN or listeners.get():
            self._start()
        _current.set(self)

    def _start(self) -> None:
        if self.parent and self.parent._session:
            self.parent._session.save()
        if self.action is Action.BEGIN:
            self.transaction = Transaction(current(), self.name, self.settings)
        elif self.action is Action.WITHOUT:
            self.transaction = None
        audience = scope_listeners()
        for listener in audience:
            listener.entered(self)
        try:
            if self.action is Action.REFUSE:
                raise self._refusal()
            if self.action is Action.SAVEPOINT and self.transaction:
                self._savepoint = self.transaction.savepoint(self.name)
        except BaseException as error:
            self.action = Action.REFUSE
            for listener in audience:
                listener.left(self, None, error)
            raise

    def _refusal(self) -> IllegalTransactionState:
        if self.transaction:
            return IllegalTransactionState(
                f"{self.name} is NEVER, but its caller has a transaction."
            )
        return IllegalTransactionState(
            f"{self.name} is MANDATORY, but its caller has no transaction."
        )

    def autocommit_session(self) -> AutocommitSession:
        if self._session is None:
            self._session = AutocommitSession(current(), in_transaction, self.name)
        return self._session

    def leave(self, error: BaseException | None) -> None:
        """End the scope. This raises only if the caller must get something other than `error`."""
        if (
            error is None
            and self.action is _JOIN
            and not self.rollback_only
            and not listeners.get()
        ):
            self.owner = None
            _current.set(self.parent)
            return
        if self.owner is None:  # it has ended already, and `error` came of that
            return
        raised = error
        try:
            self._finish(error)
        except BaseException as failure:
            raised = failure
            if self.action is Action.BEGIN and self.transaction and self.transaction.is_open():
                self.why = self.why or Why.FAILED  # Ctrl-C cut the ending short
                self.transaction.close()
            raise
        finally:
            self.owner = None
            _current.set(self.parent)
            for listener in scope_listeners():
                listener.left(self, error, raised)
        if self.action is Action.BEGIN and self.why is None and self.transaction:
            self._call_back(self.transaction)

    def leave_out_of_turn(self, error: BaseException | None) -> None:
        """End a scope that is not the innermost, as a block in a generator may be."""
        innermost = later = _current.get()
        while later and later.parent is not self:
            later = later.parent
        try:
            if later:
                later.parent = self.parent
                shared = self.transaction if later.transaction is self.transaction else None
                if shared and self.action is not _JOIN:
                    refusal = IllegalTransactionState(
                        f"{self.name} ended while {later.name} was still using its transaction. "
                        "Do not yield inside the block: return a list."
                    )
                    shared.session()  # so that what `later` does next finds it closed
                    self.rollback_only = True
                    self.leave(refusal)
                    shared.doom = Doom(self.name, refusal)
                    raise refusal from error
            self.leave(error)
        finally:
            _current.set(innermost)

    def _finish(self, error: BaseException | None) -> None:
        transaction = self.transaction
        if transaction is None:
            if self._session:
                self._session.retire()
            return
        if error is not None and self.settings.ruling(error).rolls_back:
            self.why = Why.RULE
        elif self.rollback_only:
            self.why = Why.ASKED

        if self.action is _JOIN:
            # It cannot roll back only its own part, so it dooms the whole.
            if self.why and transaction.doom is None:
                transaction.doom = Doom(self.name, error if self.why is Why.RULE else None)
            return
        try:
            if self.why is None:
                self._commit(transaction)
        except BaseException:
            self.why = self.why or Why.FAILED
            raise
        finally:
            if self.action is Action.BEGIN:
                transaction.close()
            elif self.why:
                transaction.roll_back_to(self._savepoint)

    def _commit(self, transaction: Transaction) -> None:
        if transaction.is_overdue():
            self.why = Why.OVERDUE
            raise transaction.timed_out()
        if doom := transaction.doom:
            self.why, self.doom = Why.DOOMED, doom
            how = (
                f"raised {type(doom.error).__name__}"
                if doom.error
                else "called set_rollback_only()"
            )
            raise UnexpectedRollback(
                f"{self.name} was rolled back: {doom.culprit} {how}, "
                "which marked the shared transaction rollback-only."
            ) from doom.error
        if transaction.is_aborted():
            self.why = Why.ABORTED
            raise UnexpectedRollback(
                f"{self.name} was rolled back: an error had already aborted the transaction."
            ) from (transaction.link.last_error if transaction.link else None)
        transaction.flush()
        if self.action is Action.BEGIN:
            transaction.commit()
        else:
            self._savepoint.commit()

    def _call_back(self, transaction: Transaction) -> None:
        for callback in transaction.callbacks:
            # Outside any transaction: this one is over, and a suspended one is not theirs.
            with Scope("after_commit", NO_TRANSACTION):
                callback()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.leave(error)


class Backdrop(Scope):
    """Stands behind code that may lack a decorator, so that its ORM changes are still saved."""

    visible = False

    def __init__(self, name: str) -> None:
        super().__init__(name, _AS_THE_CALLER)

    def _finish(self, error: BaseException | None) -> None:
        if self.transaction is None:
            super()._finish(error)


_AS_THE_CALLER = Settings(Propagation.SUPPORTS)
