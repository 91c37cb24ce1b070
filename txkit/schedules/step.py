"""One statement of one session, and what came of it."""

from dataclasses import dataclass, field
from typing import Any

from txkit.engines.link import Reply, Row
from txkit.options import Isolation

# Errors that another session causes, and that a serial run therefore never meets.
CONFLICTS = (
    "40001",
    "40P01",
    "55P03",
    "57014",
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "TransactionTimedOut",
)
_NO_REPLY = Reply()


@dataclass(slots=True)
class Step:
    session: str
    sql: str
    parameters: Any = None
    reply: Reply = field(default_factory=lambda: _NO_REPLY)
    waited_for: tuple[str, ...] = ()
    # Ticks of the run's clock. A step that never ran, or never woke, lacks them.
    started: int | None = None
    finished: int | None = None
    skipped: str | None = None  # "refused", or the parameter that had no value
    committed: bool = False
    opens: Isolation | None = None  # the level of the BEGIN that the driver sent before it

    @property
    def columns(self) -> list[str] | None:
        return self.reply.columns

    @property
    def rows(self) -> list[Row] | None:
        return self.reply.rows

    @property
    def rowcount(self) -> int:
        return self.reply.rowcount

    @property
    def error(self) -> str | None:
        return self.reply.error

    @property
    def waited(self) -> bool:
        return bool(self.waited_for)

    @property
    def conflicted(self) -> bool:
        return self.reply.error is not None and self.reply.error.startswith(CONFLICTS)

    @property
    def is_mistake(self) -> bool:
        """Whether the SQL itself is wrong, as with a misspelt table."""
        return self.reply.error is not None and self.reply.error.startswith(
            ("42", "0A", "SQLITE_ERROR")
        )
