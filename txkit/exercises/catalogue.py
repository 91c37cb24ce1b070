"""Finds quizzes and exercises by name."""

import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from txkit.options import choose

T = TypeVar("T")


@cache
def load_lessons() -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("lessons"))]):
        import_module(f"txkit.exercises.lessons.{module.name}")


def find(what: str, name: str, known: dict[str, T]) -> T:
    load_lessons()
    return known[choose(what, name, sorted(known))]
