"""The trace: a record of the calls, transactions and statements that really ran."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from txkit.display import Shown
from txkit.engines.link import Link, Reply, listening
from txkit.engines.sqltext import Kind, kind_of, split
from txkit.options import Isolation, Propagation, level_in_effect
from txkit.transactions.decorator import BEHIND_PROXY, SETTINGS, method_names
from txkit.transactions.physical import Transaction
from txkit.transactions.scope import Scope, ScopeListener, Why, current_scope, runner
from txkit.transactions.settings import Action, Ruling


@dataclass(kw_only=True)
class Line:
    depth: int
    lane: int | None  # 1 for T1, the first physical transaction; None outside any


@dataclass(kw_only=True)
class Call(Line):
    name: str
    propagation: Propagation
    action: Action
    suspended: int | None
    settings: list[str]
    isolation: Isolation = Isolation.DEFAULT  # the level asked for
    in_effect: Isolation = Isolation.DEFAULT
    read_only: bool = False


@dataclass(kw_only=True)
class Return(Line):
    call: Call
    error: str | None  # the name of what the call's own code raised
    raised: str | None  # the name of what its caller got
    ruling: Ruling | None
    why: Why | None
    culprit: str | None


@dataclass(kw_only=True)
class Statement(Line):
    sql: str
    parameters: Any
    reply: Reply
    fate: Literal["kept", "undone", "pending"] | None = None  # for writes


@dataclass(kw_only=True)
class Note(Line):
    kind: str
    name: str
    value: str = ""


@dataclass
class Trace(Shown):
    """As a cell's result, it shows itself. Its lines are also there to be asked about."""

    lines: list[Line] = field(default_factory=list)
    __repr__ = Shown.__repr__

    @property
    def calls(self) -> list[Call]:
        return [line for line in self.lines if isinstance(line, Call)]

    @property
    def statements(self) -> list[Statement]:
        return [line for line in self.lines if isinstance(line, Statement)]

    @property
    def writes(self) -> list[Statement]:
        return [statement for statement in self.statements if statement.fate]

    @property
    def notes(self) -> list[Note]:
        return [line for line in self.lines if isinstance(line, Note)]

    @property
    def transactions(self) -> int:
        """How many physical transactions there were."""
        return max((line.lane or 0 for line in self.lines), default=0)


@contextmanager
def trace() -> Iterator[Trace]:
    """Record what this thread runs inside the block."""
    recorder = _Recorder()
    with listening(recorder):
        yield recorder.trace


@dataclass
class _Lane:
    number: int
    pending: list[Statement] = field(default_factory=list)
    savepoints: list[tuple[str, int]] = field(default_factory=list)  # with the writes before each

    def settle(self, kept: bool, since: int = 0) -> None:
        for write in self.pending[since:]:
            write.fate = "kept" if kept else "undone"
        del self.pending[since:]

    def follow_savepoint(self, kind: Kind, sql: str) -> None:
        """A name may be used again, and then means the latest savepoint that has it."""
        name = split(sql)[0].split()[-1].strip("\"'`").upper()
        if kind is Kind.SAVEPOINT:
            self.savepoints.append((name, len(self.pending)))
            return
        while self.savepoints and self.savepoints[-1][0] != name:
            self.savepoints.pop()
        if kind is Kind.RELEASE:
            del self.savepoints[-1:]
        else:
            self.settle(kept=False, since=self.savepoints[-1][1] if self.savepoints else 0)


class _Recorder(ScopeListener):
    def __init__(self) -> None:
        self.trace = Trace()
        self.owner = runner()
        self.open: dict[Scope, Call] = {}
        self.lanes: dict[Transaction | Link, _Lane] = {}
        self.lanes_used = 0
        self.last_lost: object = None

    def lane(self, key: Transaction | Link) -> _Lane:
        if key not in self.lanes:
            self.lanes_used += 1
            self.lanes[key] = _Lane(self.lanes_used)
        return self.lanes[key]

    def number(self, scope: Scope | None) -> int | None:
        return self.lane(scope.transaction).number if scope and scope.transaction else None

    def entered(self, scope: Scope) -> None:
        if not scope.visible or runner() is not self.owner:
            return
        outer, lane = self.number(scope.parent), self.number(scope)
        call = Call(
            depth=len(self.open),
            lane=lane,
            name=scope.name,
            propagation=scope.settings.propagation,
            action=scope.action,
            suspended=outer if outer != lane else None,
            settings=scope.settings.physical(),
        )
        self.trace.lines.append(call)
        self.open[scope] = call
        if scope.action is Action.BEGIN and scope.transaction:
            call.isolation, call.read_only = scope.transaction.isolation, scope.settings.read_only
            call.in_effect = level_in_effect(scope.transaction.database.name, call.isolation)
        elif scope.action is not Action.REFUSE and call.settings:
            ignored = "ignored" if scope.transaction else "ignored_without"
            self.note(ignored, scope.name, ", ".join(call.settings), lane)
        shared = scope.transaction if scope.action in (Action.JOIN, Action.SAVEPOINT) else None
        if shared and shared.settings.read_only and not scope.settings.read_only:
            self.note("joined_read_only", scope.name, shared.name, lane)
        if scope.receiver is not None and _is_called_by_itself(scope.receiver):
            self.note("spring_would_bypass", scope.name, "", lane)

    def left(self, scope: Scope, error: BaseException | None, raised: BaseException | None) -> None:
        if (call := self.open.pop(scope, None)) is None:
            return
        call.action = scope.action
        # The statement that ends a savepoint is the result of the return, so it comes after.
        last = self.trace.lines[-1]
        follows = (
            scope.action is Action.SAVEPOINT
            and isinstance(last, Statement)
            and kind_of(last.sql) in (Kind.RELEASE, Kind.ROLLBACK_TO)
        )
        if follows:
            last.depth = call.depth
        self.trace.lines.insert(
            len(self.trace.lines) - follows,
            Return(
                depth=call.depth,
                lane=call.lane,
                call=call,
                error=None if error is None else type(error).__name__,
                raised=None if raised is None else type(raised).__name__,
                ruling=None if error is None else scope.settings.ruling(error),
                why=scope.why,
                culprit=scope.doom.culprit if scope.doom else None,
            ),
        )
        if scope.action is Action.BEGIN and scope.transaction:
            self.lanes.pop(scope.transaction).settle(kept=scope.why is None)

    def noted(self, note: str, name: str, value: str = "") -> None:
        if runner() is self.owner:
            self.note(note, name, value, self.number(current_scope()))

    def note(self, kind: str, name: str, value: str, lane: int | None) -> None:
        self.trace.lines.append(
            Note(depth=len(self.open), lane=lane, kind=kind, name=name, value=value)
        )

    def after(self, link: Link, sql: str, parameters: Any, reply: Reply) -> None:
        if runner() is not self.owner:
            return
        kind, scope = kind_of(sql), current_scope()
        while scope and not (scope.transaction and scope.transaction.link is link):
            scope = scope.parent
        ends = kind in (Kind.COMMIT, Kind.ROLLBACK)
        if scope and scope.transaction:
            lane: _Lane | None = self.lane(scope.transaction)
            if ends and not reply.error:
                return  # the line on which its call returns says so
        else:
            lane = self.lane(link) if link.is_open() or link in self.lanes else None
        self.note_lost_decorator()
        number = lane.number if lane else None
        statement = Statement(
            depth=len(self.open), lane=number, sql=sql, parameters=parameters, reply=reply
        )
        self.trace.lines.append(statement)
        if kind in (Kind.WRITE, Kind.DDL) and not reply.error:
            statement.fate = "pending" if lane else "kept"
            if lane:
                lane.pending.append(statement)
        if lane and not reply.error and kind in (Kind.SAVEPOINT, Kind.RELEASE, Kind.ROLLBACK_TO):
            lane.follow_savepoint(kind, sql)
        if link in self.lanes and not link.is_open():
            committed = kind is not Kind.ROLLBACK and not (reply.error or reply.rolled_back)
            self.lanes.pop(link).settle(kept=committed)

    def note_lost_decorator(self) -> None:
        """Nothing of txkit runs when an override is called, so look for it on the stack."""
        for frame in _frames():
            name = frame.f_code.co_name
            if name in method_names and frame.f_code.co_argcount:
                cls = type(frame.f_locals.get(frame.f_code.co_varnames[0]))
                if getattr(cls, BEHIND_PROXY, False) or hasattr(getattr(cls, name, None), SETTINGS):
                    continue
                for base in cls.__mro__[1:]:
                    if hasattr(vars(base).get(name), SETTINGS) and frame is not self.last_lost:
                        self.last_lost = frame
                        self.noted("interface", f"{cls.__name__}.{name}", base.__name__)
                        return


def _frames() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _is_called_by_itself(receiver: object) -> bool:
    """Whether the method being entered was called from another method of the same object."""
    frames = _frames()
    for frame in frames:
        if frame.f_code.co_name == "in_scope":
            caller = frame.f_back
            code = caller.f_code
            is_method = "." in code.co_qualname.rpartition("<locals>.")[2]
            return (
                is_method
                and code.co_argcount > 0
                and caller.f_locals.get(code.co_varnames[0]) is receiver
            )
    return False
