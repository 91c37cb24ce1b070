"""A session that is one of the learner's Python functions."""

import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from typing import Any

from greenlet import GreenletExit
from sqlalchemy import Result

from txkit import limits
from txkit.engines.link import Link, Reply
from txkit.engines.sqltext import Kind, is_plain_begin, kind_of
from txkit.errors import (
    IllegalTransactionState,
    LimitExceeded,
    NoTransaction,
    PostgresUnavailable,
    WrongDatabase,
)
from txkit.schedules.scheduler import Actor
from txkit.schedules.step import Step
from txkit.transactions.scope import Backdrop

_BUGS = (NameError, TypeError, AttributeError, ImportError, NoTransaction, IllegalTransactionState)
_TRAVELS = (Kind.SAVEPOINT, Kind.RELEASE)  # no other session can tell when these run


class _Runaway(BaseException):
    """No Exception, so that it gets out of a retry loop."""


class FunctionActor(Actor):
    def __init__(self, name: str, function: Callable[[], object]) -> None:
        super().__init__(name)
        self.function = function
        self.returned: object = None
        self.raised: Exception | None = None
        self._uncommitted: dict[Link, list[Step]] = {}
        self._mentions_timeout = False
        self._result: Hashable = None

    def act(self) -> None:
        try:
            with Backdrop(self.name):
                self.returned = self.function()
                self._result = comparable(self.returned)
        except (WrongDatabase, LimitExceeded, PostgresUnavailable):  # not the function's own doing
            raise
        except Exception as error:
            self.raised, self._result = error, ("raised", type(error).__name__)
        except _Runaway:
            raise LimitExceeded(
                f"{self.name} sent more than {limits.STATEMENTS:,} statements in one schedule. "
                "Look for a loop that never ends, such as a retry without a limit."
            ) from None

    def before(self, link: Link, sql: str) -> None:
        kind = kind_of(sql)
        if kind is not Kind.ROLLBACK and kind is not Kind.ROLLBACK_TO:
            if self.abandoned:
                raise GreenletExit
            if len(self.steps) >= limits.STATEMENTS:
                raise _Runaway
        already_over = kind is Kind.ROLLBACK and (link.is_aborted() or self._just_conflicted())
        if not (kind in _TRAVELS or already_over or is_plain_begin(sql)):
            self.pause()
        self.times_out = self._mentions_timeout and link.has_timeout()
        self._mentions_timeout = self._mentions_timeout or "_timeout" in sql.casefold()
        self.steps.append(Step(self.name, sql))
        self.begin(self.steps[-1], link)

    def _just_conflicted(self) -> bool:
        return bool(self.steps) and self.steps[-1].conflicted

    def after(self, link: Link, sql: str, parameters: Any, reply: Reply) -> None:
        step = self.steps[-1]
        step.parameters, step.reply = parameters, reply
        self.end(step)
        self.conflicts += step.conflicted
        begun = link.is_open() and link not in self._uncommitted
        if begun and kind_of(sql) is not Kind.BEGIN:
            step.opens = link.isolation
        self._uncommitted.setdefault(link, []).append(step)
        if not link.is_open():
            kept = not (reply.error or reply.rolled_back or kind_of(sql) is Kind.ROLLBACK)
            for done in self._uncommitted.pop(link):
                done.committed = kept

    @property
    def failed(self) -> bool:
        return self.unfinished or self.raised is not None

    @property
    def has_mistake(self) -> bool:
        return isinstance(self.raised, _BUGS) or super().has_mistake

    def result(self) -> Sequence[Hashable]:
        return [self._result]


def comparable(value: object, depth: int = 0) -> Hashable:
    """A returned value by its contents, since each schedule makes new objects."""
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if depth > 5:
        return type(value).__name__
    if isinstance(value, Result):
        return comparable(value.all() if getattr(value, "returns_rows", True) else None, depth)
    if isinstance(value, Mapping):
        return frozenset((repr(key), comparable(item, depth + 1)) for key, item in value.items())
    if isinstance(value, Set):
        return frozenset(comparable(item, depth + 1) for item in value)
    if isinstance(value, Sequence | Iterator):
        return tuple(comparable(item, depth + 1) for item in value)
    if hasattr(value, "_sa_instance_state") or type(value).__repr__ is object.__repr__:
        fields = getattr(value, "__dict__", {})
        return comparable({k: v for k, v in fields.items() if not k.startswith("_sa_")}, depth + 1)
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
