"""Values and statements as short pieces of text."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from txkit import limits
from txkit.engines.sqltext import blanked

_PLACEHOLDER = re.compile(r"%\((\w+)\)s(?:::(?:INTEGER|VARCHAR|BIGINT)\b)?|(?<![:\w]):(\w+)|\?")


def euros(cents: int | float | Decimal) -> str:
    return f"{cents / 100:,.2f} €"


def shown(value: object, column: str = "") -> str:
    """Columns whose names end in `cents` hold money."""
    if value is None:
        return "NULL"
    if column.casefold().endswith("cents") and isinstance(value, int | float | Decimal):
        return euros(value)
    return clipped(str(value))


def clipped(text: str) -> str:
    return text if len(text) <= limits.CHARACTERS_SHOWN else text[: limits.CHARACTERS_SHOWN] + "…"


def literal(value: object) -> str:
    if value is None or isinstance(value, int | float | Decimal):
        return shown(value)
    return "'" + clipped(str(value)).replace("'", "''") + "'"


def filled(sql: str, parameters: Any) -> str:
    """The statement on one line with its values in place. It is only shown, never run."""
    named = isinstance(parameters, Mapping)
    if isinstance(parameters, list) and parameters and isinstance(parameters[0], Mapping):
        return "; ".join(filled(sql, each) for each in parameters[:3]) + "; …" * (
            len(parameters) > 3
        )
    ordered, code = iter(() if named else parameters or ()), blanked(sql)

    def value(placeholder: re.Match[str]) -> str:
        name = placeholder[1] or placeholder[2]
        if code[placeholder.start()] != placeholder[0][0]:  # inside quotes
            return placeholder[0]
        if name:
            return literal(parameters[name]) if named and name in parameters else placeholder[0]
        return next(map(literal, ordered), "?")

    text = _PLACEHOLDER.sub(value, sql.replace("%%", "%\0") if named else sql).replace("%\0", "%")
    return clipped(re.sub(r"\s*\n\s*", " ", text.strip()))
