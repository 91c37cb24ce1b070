"""A session of a script."""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from txkit.engines.link import ENDS, Reply
from txkit.engines.sqltext import (
    Kind,
    is_plain_begin,
    keywords,
    kind_of,
    may_set_timeout,
    parameters,
)
from txkit.engines.wire import Values, Wire
from txkit.errors import LimitExceeded, ScriptError
from txkit.schedules.scheduler import Actor
from txkit.schedules.script import Line
from txkit.schedules.step import Step

_parameters = lru_cache(maxsize=1024)(parameters)


class ScriptActor(Actor):
    def __init__(
        self, name: str, lines: Sequence[Line], wire: Wire, begin_travels: bool = True
    ) -> None:
        super().__init__(name)
        self.lines, self.wire, self.begin_travels = lines, wire, begin_travels
        self.steps = [Step(name, line.sql) for line in lines]
        self.position = 0
        self.values: dict[int, Values] = {}  # what each line's parameters were bound to
        self.transactions: list[range] = []  # the lines of each one that committed

    def act(self) -> None:
        wire, link = self.wire, self.wire.link
        link.taken()
        first, travelling, refused, mentions_timeout = 0, False, False, False
        for self.position, step in enumerate(self.steps):  # noqa: B020
            if refused:
                step.skipped, refused = "refused", kind_of(step.sql) not in ENDS
                continue
            if not travelling:
                self.pause()
            travelling = self.begin_travels and is_plain_begin(step.sql)
            was_open = wire.is_open()
            if not was_open:
                first = self.position
            self.times_out = mentions_timeout and link.has_timeout()
            mentions_timeout = mentions_timeout or may_set_timeout(step.sql)
            self._send(step)
            error = step.reply.error
            if error and error.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")) and wire.is_open():
                wire.send("ROLLBACK", {})  # as an application would
                refused = kind_of(step.sql) not in ENDS
            elif not wire.is_open() and not (error or step.skipped or step.reply.rolled_back):
                kind = kind_of(step.sql)
                if kind is not Kind.ROLLBACK and (was_open or kind is not Kind.COMMIT):
                    self.transactions.append(range(first, self.position + 1))
                    for done in self.steps[first : self.position + 1]:
                        done.committed = True
        self.unfinished = wire.is_open()

    def _send(self, step: Step) -> None:
        values = self._bind(step) if ":" in step.sql else {}
        self.begin(step, self.wire.link)
        try:
            if not step.skipped:
                step.reply = self.wire.send(step.sql, values)
        except LimitExceeded as limit:
            raise LimitExceeded(f"Line {self.lines[self.position].number}: {limit}.") from None
        self.end(step)

    def _bind(self, step: Step) -> Values:
        if self.position not in self.values:
            found = {name: self._latest(name, step) for name in _parameters(step.sql)}
            self.values[self.position] = {name: source for name, source in found.items() if source}
        values = self.values[self.position]
        step.parameters = {name: (reply.rows or [()])[0][i] for name, (reply, i) in values.items()}
        return values

    def _latest(self, name: str, step: Step) -> tuple[Reply, int] | None:
        """The column of that name in the latest one-row result that has it."""
        came_to_nothing, too_many = False, False
        for earlier in reversed(self.steps[: self.position]):
            columns = [column.casefold() for column in earlier.columns or ()]
            if name.casefold() in columns:
                if earlier.rowcount == 1:
                    return earlier.reply, columns.index(name.casefold())
                came_to_nothing |= earlier.rowcount == 0
                too_many |= earlier.rowcount > 1
            came_to_nothing |= bool(earlier.error or earlier.skipped)
        if came_to_nothing:
            step.skipped = name
            return None
        cause = (
            "its result had several rows" if too_many else f"{self.name} has read no such column"
        )
        number = self.lines[self.position].number
        raise ScriptError(f"Line {number}: :{name} has no value, because {cause}.")

    @property
    def failed(self) -> bool:
        return self.unfinished or not self.transactions or any(s.reply.error for s in self.steps)

    def result(self) -> Sequence[Hashable]:
        return [observed(step) for step in self.steps if step.committed]


def observed(step: Step) -> Hashable:
    reply = step.reply
    if not reply.rows:
        return reply.error or reply.rowcount
    rows = list(map(repr, reply.rows))
    return tuple(rows if len(rows) == 1 or "ORDER BY" in keywords(step.sql) else sorted(rows))
