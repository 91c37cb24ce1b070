"""Invisible Unicode marks that keep Latin text and amounts in order inside Arabic prose."""

import re

from txkit.language import direction

_ISOLATE, _END_ISOLATE, _RIGHT_TO_LEFT = "\u2066", "\u2069", "\u200f"
_AMOUNT = re.compile(r"(?:(?<!\w)[-−])?\d(?:[\d,.]*\d)? €")
_BREAK_IN_LATIN = re.compile(r"(?<=[A-Za-z0-9)][.،])(?=\s+[A-Za-z0-9])")


def left_to_right(text: str) -> str:
    return f"{_ISOLATE}{text}{_END_ISOLATE}"


def listed(items: list[str]) -> str:
    """Unmarked, two Latin items side by side would run together from the left."""
    return (f"{_RIGHT_TO_LEFT} · " if direction() == "rtl" else " · ").join(items)


def ordered(prose: str) -> str:
    """Unmarked, "B 300 €" shows as "€ B 300", and "A، B" runs from the left as one phrase."""
    prose = _BREAK_IN_LATIN.sub(_RIGHT_TO_LEFT, prose)
    return _AMOUNT.sub(lambda amount: left_to_right(amount[0].replace(" ", "\u00a0")), prose)
