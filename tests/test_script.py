import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import txkit
from txkit.schedules.script import parse, read

CLEAN = """setup: CREATE TABLE t (n INT)
A: BEGIN
A: INSERT INTO t VALUES (1)
B: SELECT count(*) AS n FROM t
A: COMMIT
B: SELECT :n + count(*) FROM t
"""
TYPED = {
    "lower case": CLEAN.lower(),
    "mixed names": CLEAN.replace("A: COMMIT", "a: Commit").replace("setup", "SETUP"),
    "semicolons and comments": CLEAN.replace("\n", "; -- it's B: here\n"),
    "blank lines": CLEAN.replace("\n", "\n \t\n\n"),
    "tabs": CLEAN.replace(": ", ":\t"),
    "spaces round the colon": CLEAN.replace(": ", " :  "),
    "indented": "\n" + "".join(f"        {line}\n" for line in CLEAN.splitlines()) + "    ",
    "indented after the first line": CLEAN.replace("\n", "\n    "),
    "a column for each session": CLEAN.replace("B: ", "\t\t\tB: "),
    "CRLF and BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "marks of direction": CLEAN.replace("\n", "\u200e\n\u200f").replace(" FROM", "\u200b FROM"),
    "Arabic names": CLEAN.replace("A:", "أ:").replace("B:", "ب:"),
    "standard words": CLEAN.replace("BEGIN", "START TRANSACTION").replace("COMMIT", "END"),
    "continued": CLEAN.replace(" FROM", "\n-- why\n   FROM").replace("SELECT :n", "SELECT\n  :n"),
    "block comment": "/* two\nlines: of it */\n" + CLEAN,
}


@pytest.mark.parametrize("text", TYPED.values(), ids=TYPED)
def test_scripts_as_people_type_them(text, engine, tmp_path):
    (tmp_path / "script.sql").write_bytes(text.encode())
    for source in (text, tmp_path / "script.sql"):
        run = txkit.play(source, engine)
        assert [step.rows for step in run.steps] == [None, None, [(0,)], None, [(1,)]]
        assert len(run.sessions) == 2


def test_odd_spaces_are_kept_inside_quotes(engine):
    assert txkit.play("A: SELECT\u00a0'a\u00a0b\u200f'", engine).steps[0].rows == [
        ("a\u00a0b\u200f",)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A: BEGIN\nSELECT 1", "Line 2: expected 'NAME: SQL'"),
        ("A: BEGIN\n\nB:  -- later", "Line 3: there is nothing after"),
        ("A: SELECT 'oops\nB: SELECT 1", "Line 1: a quote"),
        ("A: SELECT 1; SELECT 2", "Line 1: it has 2 statements"),
        ("data: bnak\nA: SELECT 1", "Line 1: Unknown dataset 'bnak'. Choose from: bank"),
        ("A: SELECT 1 AS n\nB: SELECT :n", "Line 2: :n has no value"),
        ("A: SELECT 1 AS n\nA: SELECT :m", "Line 2: :m has no value"),
        ("A: SELECT 1 AS n UNION SELECT 2\nA: SELECT :n", "Line 2: .* several rows"),
        ("\nsetup: CREATE TABEL t\nA: SELECT 1", "Line 2: the set-up failed"),
        ("-- nothing", "no session"),
        ("\n".join(f"S{i}: SELECT 1" for i in range(13)), "Line 13: .* 12 sessions"),
        ("A: SELECT 1\n" * 2001, "Line 2001: .* 2,000 lines"),
        ("-" * 1_000_001, "characters"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_scripts_get_their_line_and_cause(text, message):
    with pytest.raises(txkit.ScriptError, match=message):
        txkit.play(text, "sqlite")


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "script.sql").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(txkit.ScriptError, match="UTF-8"):
        read(tmp_path / "script.sql")


seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


@seeded
@given(st.text(st.sampled_from("AB:;'\"-/*$ \t\r\nx1é\0"), max_size=40))
def test_any_text_is_parsed_or_refused_with_a_line(text):
    try:
        assert all(line.sql.strip() for line in parse(text).lines)
    except txkit.ScriptError as error:
        assert str(error).startswith("Line ")


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["A", "b2", "ب"]),
            st.text(st.sampled_from("A:;'\"-/*$ x"), max_size=12),
            st.sampled_from(["", ";", " ; -- it's", " /* ; */"]),
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["", "  ", "\t"]),
)
def test_literals_survive_whatever_surrounds_them(lines, newline, margin):
    wanted = [(name, "SELECT '" + text.replace("'", "''") + "'") for name, text, _ in lines]
    written = [f"{margin}{n}: {sql}{line[2]}" for (n, sql), line in zip(wanted, lines, strict=True)]
    assert [(line.session, line.sql) for line in parse(newline.join(written)).lines] == wanted
