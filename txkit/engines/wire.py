"""A wire is a link without SQLAlchemy, for scripts: there, an error is a result."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from txkit import limits
from txkit.engines.link import Link, Reply
from txkit.errors import LimitExceeded

# A parameter's value is a column of an earlier one-row reply, so that it keeps its type.
Values = Mapping[str, tuple[Reply, int]]


class Refused(RuntimeError):
    """The database refused one of txkit's own statements."""


class Wire(ABC):
    link: Link
    repeats = False  # the same statements will come again, so it pays to prepare them

    @abstractmethod
    def send(self, sql: str, values: Values) -> Reply: ...

    @abstractmethod
    def close(self) -> None: ...

    def is_open(self) -> bool:
        return self.link.is_open()

    def truncation(self, tables: Sequence[str]) -> list[str]:
        """Statements after which new rows lie in the order of their insertion."""
        return []

    def has_statistics(self, tables: Sequence[str]) -> bool:
        """Whether plans rest on something that emptying the tables would lose."""
        return False

    def send_all(self, statements: Sequence[str]) -> list[Reply]:
        """Run statements until one fails."""
        replies: list[Reply] = []
        for sql in statements:
            replies.append(self.send(sql, {}))
            if replies[-1].error:
                break
        return replies

    def demand(self, statements: Sequence[str]) -> list[Reply]:
        """Run statements of txkit's own, none of which should fail."""
        replies = self.send_all(statements)
        if replies and replies[-1].error:
            raise Refused(f"The scratch database failed: {replies[-1].message}")
        return replies


def too_many_rows() -> LimitExceeded:
    return LimitExceeded(f"a result or table has more than {limits.ROWS:,} rows")
