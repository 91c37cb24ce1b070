"""Lets a result show itself in a notebook without importing the views that draw it."""

from functools import singledispatch


@singledispatch
def as_html(result: object) -> str:
    raise TypeError(f"txkit.views cannot draw a {type(result).__name__}")


@singledispatch
def as_text(result: object) -> str:
    raise TypeError(f"txkit.views cannot write a {type(result).__name__}")


class Shown:
    """A result with a view, which `txkit.views` registers."""

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
