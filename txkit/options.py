"""The choices that a transaction offers, and how their names are read."""

from collections.abc import Collection
from enum import Enum
from typing import Self


def choose(what: str, given: object, choices: Collection[str]) -> str:
    """The choice that `given` names, in any letter case, with spaces or underscores."""
    wanted = "_".join(str(given).split()).casefold()
    for choice in choices:
        if choice.casefold() == wanted:
            return choice
    raise ValueError(f"Unknown {what} {given!r}. Choose from: {', '.join(choices)}.")


class _Named(Enum):
    @classmethod
    def of(cls, given: Self | str) -> Self:
        if isinstance(given, cls):
            return given
        return cls[choose(cls.__name__.lower(), given, cls.__members__)]

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class Propagation(_Named):
    """What a call does about its caller's transaction."""

    REQUIRED = "REQUIRED"
    REQUIRES_NEW = "REQUIRES_NEW"
    SUPPORTS = "SUPPORTS"
    MANDATORY = "MANDATORY"
    NOT_SUPPORTED = "NOT_SUPPORTED"
    NEVER = "NEVER"
    NESTED = "NESTED"


class Isolation(_Named):
    """How much a transaction may see of the others. DEFAULT is the database's own level."""

    DEFAULT = "DEFAULT"
    READ_UNCOMMITTED = "READ UNCOMMITTED"
    READ_COMMITTED = "READ COMMITTED"
    REPEATABLE_READ = "REPEATABLE READ"
    SERIALIZABLE = "SERIALIZABLE"


LEVELS: tuple[Isolation, ...] = tuple(
    level for level in Isolation if level is not Isolation.DEFAULT
)
ENGINES = {"postgres": "PostgreSQL", "sqlite": "SQLite"}


def level_in_effect(engine: str, asked: Isolation, in_script: bool = False) -> Isolation:
    """The level at which an engine really runs a transaction that asks for `asked`."""
    if engine == "sqlite":
        # Scripts get SQLite's shared cache, the one place where it has dirty reads.
        dirty = in_script and asked is Isolation.READ_UNCOMMITTED
        return asked if dirty else Isolation.SERIALIZABLE
    weak = asked in (Isolation.DEFAULT, Isolation.READ_UNCOMMITTED)
    return Isolation.READ_COMMITTED if weak else asked
