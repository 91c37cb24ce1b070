"""Reads a script: lines of `NAME: SQL`, where each name is one connection."""

import os
import re
import textwrap
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from txkit import limits
from txkit.engines.database import dataset
from txkit.engines.sqltext import (
    blanked,
    is_unclosed,
    keywords,
    parameters,
    reaches_another_schema,
    split,
)
from txkit.errors import LimitExceeded, ScriptError

Source = str | os.PathLike[str]

_HEAD = re.compile(r"([^\s:;,()'\"=*<>-][^\s:;,()'\"=*<>]*)\s*:(?!:)\s*(.*)", re.DOTALL)
_STATEMENT = re.compile(r"(BEGIN|START|SELECT|INSERT|UPDATE|DELETE|COMMIT|END|ROLLBACK|CREATE)\b")
_LEADING_COMMENT = re.compile(r"^([ \t]*)/\*.*?(\*/|\Z)", re.DOTALL | re.MULTILINE)
_MARKS = "\u200b\u200e\u200f\u061c\u202a-\u202e\u2066-\u2069"  # of no width, or of direction
_ODD_SPACE = re.compile(rf"[^\S\x00-\x7f]|[{_MARKS}]")
_UNSUPPORTED = re.compile(
    r"^(COPY|PREPARE TRANSACTION)\b|\bAND CHAIN$"
    # A script's connections must last as long as it does.
    r"|\bPG_TERMINATE_BACKEND\b|(?<=^SET )(\w+ )?(IDLE_\w+|TRANSACTION)_TIMEOUT\b"
)


@dataclass(frozen=True)
class Line:
    number: int
    session: str
    sql: str


@dataclass(frozen=True)
class Script:
    setup: tuple[tuple[str, str], ...]  # each statement, with where it stands
    lines: tuple[Line, ...]

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(line.session for line in self.lines))


def read(source: Source) -> Script:
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"A script is text or a Path, not {type(source).__name__}.")
    if not isinstance(source, str):
        try:
            with Path(source).open(encoding="utf-8") as file:
                source = file.read(limits.SCRIPT_CHARACTERS + 1)
        except UnicodeDecodeError:
            raise ScriptError(f"{source} is not UTF-8 text. Save it as UTF-8.") from None
    if len(source) > limits.SCRIPT_CHARACTERS:
        raise LimitExceeded(f"The script has more than {limits.SCRIPT_CHARACTERS:,} characters.")
    return parse(source.removeprefix("\ufeff"))


def parse(text: str) -> Script:
    data: list[tuple[str, str]] = []
    setup: list[tuple[str, str]] = []
    lines: list[Line] = []
    spellings: dict[str, str] = {}
    for number, name, body in _entries(text):
        where = f"Line {number}"
        if is_unclosed(body):
            raise ScriptError(f"{where}: a quote or a /* comment is never closed.")
        statements = split(_plainly_spaced(body))
        if not statements:
            raise ScriptError(f"{where}: there is nothing after '{name}:'.")
        if name.casefold() == "data":
            try:
                data += [(sql, where) for sql in dataset("; ".join(statements))]
            except ValueError as error:
                raise ScriptError(f"{where}: {error}") from None
        elif name.casefold() == "setup":
            setup += [(_supported(where, sql), where) for sql in statements]
        else:
            if len(statements) > 1:
                raise ScriptError(
                    f"{where}: it has {len(statements)} statements. Give each a line of its own, "
                    "so that other sessions can run between them."
                )
            name = spellings.setdefault(unicodedata.normalize("NFC", name.casefold()), name)
            line = Line(number, name, _supported(where, statements[0]))
            if (needed := parameters(line.sql)) and not any(x.session == name for x in lines):
                raise ScriptError(
                    f"{where}: :{needed[0]} has no value, because {name} has read nothing yet."
                )
            lines.append(line)
        if len(spellings) > limits.SESSIONS:
            raise LimitExceeded(f"{where}: a script may have {limits.SESSIONS} sessions at most.")
        if len(lines) > limits.STATEMENTS:
            raise LimitExceeded(f"{where}: sessions may have {limits.STATEMENTS:,} lines at most.")
    if not lines:
        raise ScriptError("Line 1: the script has no session. Add a line such as 'A: SELECT 1'.")
    return Script((*data, *setup), tuple(lines))


def _plainly_spaced(sql: str) -> str:
    """SQL copied from a page has spaces and marks that the databases take for letters."""
    code = blanked(sql)
    return _ODD_SPACE.sub(lambda odd: " " if code[odd.start()] == odd[0] else odd[0], sql)


def _supported(where: str, sql: str) -> str:
    if found := _UNSUPPORTED.search(keywords(sql)):
        raise ScriptError(f"{where}: scripts do not support {found[0]}.")
    if words := reaches_another_schema(sql):
        raise ScriptError(
            f"{where}: scripts do not support {words}, because txkit compares and "
            "resets only the script's own schema. Name each table without a schema."
        )
    return sql


def _only_its_newlines(comment: re.Match[str]) -> str:
    return "\n" * comment[0].count("\n") + comment[1] if comment[2] else comment[0]


def _entries(text: str) -> list[tuple[int, str, str]]:
    """Each `NAME: ...` with its line number, and with the deeper lines that continue it."""
    entries: list[tuple[int, str, list[str]]] = []
    margin = 0
    text = _LEADING_COMMENT.sub(_only_its_newlines, re.sub(r"\r\n?", "\n", text))
    for number, line in enumerate(text.split("\n"), 1):
        if "\0" in line:
            raise ScriptError(f"Line {number}: it holds a NUL character. Save the script as UTF-8.")
        line = re.sub(rf"^(\s*)[{_MARKS}]+", r"\1", line)
        content = line.strip()
        indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
        head = _HEAD.fullmatch(content)
        # `B: SELECT` is a new entry however it is indented; `WHERE :id = id` is not.
        is_entry = head is not None and (
            indent <= margin
            or not entries
            or bool(_STATEMENT.match(keywords(head[2])) and content[len(head[1])] == ":")
            or head[1].casefold() in {"setup", "data", entries[-1][1].casefold()}
        )
        deeper = bool(entries) and (indent > margin or not content)
        if deeper and (not is_entry or is_unclosed("\n".join(entries[-1][2]))):
            entries[-1][2].append(line)
        elif head and is_entry and not content.startswith("/*"):
            entries.append((number, head[1], [line.lstrip()[head.start(2) :]]))
            margin = indent
        elif keywords(content):
            raise ScriptError(
                f"Line {number}: expected 'NAME: SQL', as in 'A: BEGIN', but found "
                f"{textwrap.shorten(content, 60)!r}. To continue the line above, indent it."
            )
    return [(number, name, "\n".join(body)) for number, name, body in entries]
