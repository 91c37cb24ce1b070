"""A session that is one of the learner's Python functions."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from functools import partial
from typing import Any

from greenlet import GreenletExit
from sqlalchemy import Result

from txkit import limits
from txkit.engines.link import Link, Reply
from txkit.engines.sqltext import (
    Kind,
    is_plain_begin,
    keywords,
    kind_of,
    may_set_timeout,
    reaches_another_schema,
)
from txkit.errors import (
    IllegalTransactionState,
    LimitExceeded,
    NoTransaction,
    PostgresUnavailable,
    SelfDeadlock,
    WrongDatabase,
)
from txkit.schedules.scheduler import Actor
from txkit.schedules.step import Step
from txkit.transactions.scope import Backdrop

_BUGS = (
    *(NameError, TypeError, AttributeError, ImportError),
    *(NoTransaction, IllegalTransactionState, SelfDeadlock),  # the last is a hang outside txkit
)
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
                _refuse_work_not_done(self.returned)
                self._result = comparable(self.returned, self._unordered())
        except (WrongDatabase, LimitExceeded, PostgresUnavailable):  # not the function's own doing
            raise
        except Exception as error:
            self.raised, self._result = error, ("raised", type(error).__name__)
        except _Runaway:
            raise LimitExceeded(
                f"{self.name} sent more than {limits.STATEMENTS:,} statements in one schedule. "
                "Look for a loop that never ends, such as a retry without a limit."
            ) from None

    def _unordered(self) -> dict[int, Reply]:
        """The latest result of each length whose rows came in no promised order."""
        return {
            step.rowcount: step.reply
            for step in self.steps
            if step.rows and step.rowcount > 1 and "ORDER BY" not in keywords(step.sql)
        }

    def before(self, link: Link, sql: str) -> None:
        if words := reaches_another_schema(sql):
            raise WrongDatabase(
                f"{self.name} uses {words}, but explore compares and resets only its own schema. "
                "Name each table without a schema."
            )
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
        self._mentions_timeout = self._mentions_timeout or may_set_timeout(sql)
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


def _refuse_work_not_done(returned: object) -> None:
    """Work that never ran would pass for safe."""
    if inspect.iscoroutine(returned):
        returned.close()
        raise TypeError("explore does not run async functions.")
    if inspect.isfunction(returned) or inspect.ismethod(returned):
        raise TypeError(f"It returned {returned.__name__} without calling it.")


def comparable(value: object, unordered: Mapping[int, Reply], depth: int = 0) -> Hashable:
    """A returned value by its contents, since each schedule makes new objects."""
    if value is None or isinstance(value, str | bytes | int | float):
        return repr(value)
    if depth > 5:
        return type(value).__name__
    inner = partial(comparable, unordered=unordered, depth=depth + 1)
    if isinstance(value, Result):
        return inner(value.all() if getattr(value, "returns_rows", True) else None)
    if isinstance(value, Mapping):
        return frozenset((repr(key), inner(item)) for key, item in value.items())
    if isinstance(value, Set):
        return frozenset(map(inner, value))
    if isinstance(value, Sequence | Iterator):
        items = tuple(map(inner, value))
        if isinstance(value, list | Iterator) and (source := unordered.get(len(items))):
            # Its order is where the rows happened to lie. If Python sorted it, the rows tell.
            rows = source.rows if source.rows and len(source.rows) == len(items) else []
            return frozenset(Counter(items).items()), tuple(sorted(map(repr, rows)))
        return items
    if hasattr(value, "_sa_instance_state") or type(value).__repr__ is object.__repr__:
        fields = getattr(value, "__dict__", {})
        return inner({k: v for k, v in fields.items() if not k.startswith("_sa_")})
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
