"""The labs. Each change of a control runs on the real database and shows what came of it."""

from importlib import import_module


def __getattr__(name: str) -> object:
    if name not in (
        "transfer",
        "propagation",
        "isolation",
        "rollback",
        "timeout",
        "traps",
        "playground",
    ):
        raise AttributeError(name)
    return getattr(import_module(f"txkit.labs.{name}_lab"), name)
