"""Grades calls that run at the same time, by exploring every schedule of them."""

from collections.abc import Callable, Mapping
from functools import partial

from txkit.engines.database import Database, dataset
from txkit.exercises.checking import require
from txkit.language import _
from txkit.schedules.explore import explore


class Race:
    """An invariant sees only the tables, so `answers` keeps what each call last returned."""

    def __init__(self, calls: Mapping[str, Callable[[], object]]) -> None:
        self.calls = calls
        self.answers: dict[str, object] = {}

    def _call(self, name: str) -> object:
        self.answers.pop(name, None)
        self.answers[name] = self.calls[name]()
        return self.answers[name]

    def require(
        self, holds: Callable[[Database], bool], message: str, data: str | None, sql: str = ""
    ) -> None:
        """In every schedule, all the calls must return, and `holds` must be true afterwards."""
        statements = ";\n".join([*(dataset(data) if data else ()), sql])
        found = explore(
            {name: partial(self._call, name) for name in self.calls},
            on="postgres",
            setup=lambda db: db.execute(statements),
            invariant=lambda db: len(self.answers) == len(self.calls) and holds(db),
        )
        if found.counterexample and found.counterexample.raised:
            message = _("No call may fail, but one does in this schedule.") + " " + message
        require(found.safe, message, found.counterexample or found)
