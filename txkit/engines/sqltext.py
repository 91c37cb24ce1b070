"""Just enough reading of SQL to split it, find its parameters and tell what it does."""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache

# Comments and quoted text, in which nothing has a meaning.
_OPAQUE = re.compile(
    r"""(?P<comment> --[^\n]* | /\*.*?\*/ )
      | (?<!\w)[eE]'(?:[^'\\]|\\.|'')*+' | '[^']*+' | "[^"]*+" | `[^`]*+`
      | (?<![\w$])\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$
      | (?P<unclosed> (?:['"`] | /\* | (?<![\w$])\$(?:[^\W\d]\w*)?\$) .* )""",
    re.VERBOSE | re.DOTALL,
)
_PARAMETER = re.compile(r"(?<![:\w]):([^\W\d]\w*)")


class Kind(Enum):
    READ = auto()
    WRITE = auto()
    BEGIN = auto()
    COMMIT = auto()
    ROLLBACK = auto()
    SAVEPOINT = auto()
    RELEASE = auto()
    ROLLBACK_TO = auto()
    LOCAL = auto()  # leaves nothing behind when its transaction ends
    SETTING = auto()  # stays with the connection
    DDL = auto()


_KINDS = [
    (Kind.ROLLBACK_TO, r"ROLLBACK\b.*\bTO\b"),
    (Kind.ROLLBACK, r"(ROLLBACK|ABORT)\b"),
    (Kind.COMMIT, r"(COMMIT|END)\b"),
    (Kind.BEGIN, r"(BEGIN|START)\b"),
    (Kind.SAVEPOINT, r"SAVEPOINT\b"),
    (Kind.RELEASE, r"RELEASE\b"),
    (Kind.WRITE, r"(INSERT|UPDATE|DELETE|REPLACE|MERGE)\b"),
    (Kind.WRITE, r"WITH\b.*\b(INTO|DELETE|(?<!FOR )(?<!KEY )UPDATE)\b"),
    (Kind.DDL, r"SELECT\b.*\bINTO\b|EXPLAIN\b.*\bCREATE\b"),
    (Kind.READ, r"[( ]*(SELECT|WITH|VALUES|TABLE)\b"),
    (Kind.LOCAL, r"(SET (LOCAL|TRANSACTION|CONSTRAINTS)|LOCK|SHOW|EXPLAIN)\b"),
    (Kind.SETTING, r"(SET|RESET|PRAGMA|PREPARE|DECLARE|LISTEN|DISCARD|ATTACH)\b"),
]
_LINGERS = re.compile(r"\b(TEMP|TEMPORARY|SET_CONFIG|PG_(TRY_)?ADVISORY_LOCK\w*)\b|^(DO|CALL)\b")
_LOCKS = re.compile(r"\bFOR (NO KEY |KEY )?(UPDATE|SHARE)\b")
_CUTS = re.compile(r"\b(LIMIT|OFFSET|FETCH|DISTINCT ON)\b")
_ELSEWHERE = re.compile(
    r"^(CREATE SCHEMA|ATTACH|SET (\w+ )?SEARCH_PATH)\b|\bSET SCHEMA\b(?! ?=)|\bPUBLIC\."
)
GATHERS = re.compile(r"\b(\w+_AGG|GROUP_CONCAT|JSON_GROUP_\w+) ?\(")
RANDOM = re.compile(r"\b(RANDOM\w*|\w*UUID\w*)\s*\(|\bTABLESAMPLE\b", re.IGNORECASE)
VOLATILE = re.compile(
    rf"""{RANDOM.pattern} | '(NOW|TODAY)' | \b(CURRENT_(TIME\w*|DATE)|LOCALTIME\w*|XMIN|XMAX|CTID)\b
      | \b(NOW|\w+_TIMESTAMP|TIMEOFDAY|AGE|TXID_\w+|PG_(CURRENT|BACKEND|TRY)_\w+)\s*\(
      | \b(UNIXEPOCH|DATE|TIME|DATETIME|JULIANDAY)\s*\(\s*\) | \bSTRFTIME\s*\(\s*'[^']*'\s*\)
      | \bPG_(LOCKS|STAT\w*)\b | ^\s*EXPLAIN\b""",
    re.IGNORECASE | re.VERBOSE,
)


def blanked(sql: str) -> str:
    """The same length of text, with comments turned to spaces and quoted text to quotes."""
    return _OPAQUE.sub(lambda part: (" " if part["comment"] else "'") * len(part[0]), sql)


def is_unclosed(sql: str) -> bool:
    return any(part["unclosed"] for part in _OPAQUE.finditer(sql))


@lru_cache(maxsize=1024)
def keywords(sql: str) -> str:
    """The statement in upper case on one line, without comments or quoted text."""
    return " ".join(blanked(sql).upper().split())


@lru_cache(maxsize=1024)
def kind_of(sql: str) -> Kind:
    words = keywords(sql)
    return next((kind for kind, pattern in _KINDS if re.match(pattern, words)), Kind.DDL)


@lru_cache(maxsize=1024)
def lingers(sql: str) -> bool:
    """Whether the statement may leave something on its connection, such as a setting."""
    return kind_of(sql) is Kind.SETTING or bool(_LINGERS.search(keywords(sql)))


@lru_cache(maxsize=1024)
def follows_row_order(sql: str, several_rows: bool) -> bool:
    """Whether what the statement takes or locks first may depend on where the rows lie."""
    words = keywords(sql)
    locks = kind_of(sql) is Kind.WRITE or bool(_LOCKS.search(words))
    return (several_rows and locks) or bool(_CUTS.search(words) or GATHERS.search(words))


@lru_cache(maxsize=1024)
def may_set_timeout(sql: str) -> bool:
    return "_timeout" in sql.casefold() or "SET_CONFIG" in keywords(sql)


@lru_cache(maxsize=1024)
def reaches_another_schema(sql: str) -> str | None:
    """The words with which it does so."""
    found = _ELSEWHERE.search(keywords(sql))
    return found[0].rstrip(".") if found else None


def is_plain_begin(sql: str) -> bool:
    return keywords(sql) in ("BEGIN", "BEGIN TRANSACTION", "BEGIN WORK", "START TRANSACTION")


def split(sql: str) -> list[str]:
    """The statements of a text, without the comments and semicolons around them."""
    code, statements, start = blanked(sql) + ";", [], 0
    for semicolon in re.finditer(";", code):
        piece = code[start : semicolon.start()]
        has_body = re.match(r"\s*CREATE\b.*\bBEGIN\b", piece, re.IGNORECASE | re.DOTALL)
        ends_body = re.search(r";\s*END\s*$", piece, re.IGNORECASE) if has_body else None
        if has_body and not ends_body and semicolon.end() < len(code):
            continue  # a trigger's body has semicolons of its own
        if piece.strip():
            statements.append(
                sql[start + len(piece) - len(piece.lstrip()) : start + len(piece.rstrip())]
            )
        start = semicolon.end()
    return statements


def parameters(sql: str) -> list[str]:
    return _PARAMETER.findall(blanked(sql))


def replace_parameters(sql: str, placeholder: Callable[[str], str]) -> str:
    pieces, start = [], 0
    for parameter in _PARAMETER.finditer(blanked(sql)):
        pieces += [sql[start : parameter.start()], placeholder(parameter[1])]
        start = parameter.end()
    return "".join(pieces) + sql[start:]


@lru_cache(maxsize=1024)
def for_sqlalchemy(sql: str) -> str:
    """Escape the colons that `text()` would take for parameters, as in '{"a":1}'."""
    code = blanked(sql)
    starts = {parameter.start() for parameter in _PARAMETER.finditer(code)}
    return re.sub(":", lambda colon: ":" if colon.start() in starts else r"\:", sql)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
