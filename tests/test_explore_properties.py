"""What must hold for any script, tried on seeded random ones."""

import random

import pytest

import txkit

SETUP = "setup: CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 10), (2, 20)\n"
STATEMENTS = [
    "SELECT sum(n) AS n FROM t",
    "SELECT id FROM t WHERE n > 15",
    "UPDATE t SET n = n + 5 WHERE id = {row}",
    "UPDATE t SET n = :n + 1 WHERE id = {row}",
    "UPDATE t SET n = n * 2 WHERE n < 16",
    "INSERT INTO t VALUES ({new}, :n)",
    "DELETE FROM t WHERE id = {row} AND n > 15",
]


def script(seed, sessions=2):
    """Written session after session, so that playing it is a serial schedule."""
    dice, text = random.Random(seed), SETUP
    for number, name in enumerate("ABC"[:sessions]):
        first = f"SELECT count(*) + {number} AS n FROM t WHERE n > {dice.choice([5, 15])}"
        more = [
            sql.format(row=dice.randint(1, 2), new=10 * number + i + 3)
            for i, sql in enumerate(dice.choices(STATEMENTS, k=dice.randint(1, 2)))
        ]
        text += "".join(f"{name}: {sql}\n" for sql in ["BEGIN", first, *more, "COMMIT"])
    return text


@pytest.mark.parametrize("seed", range(20))
def test_no_schedule_is_anomalous_at_serializable(engine, seed):
    found = txkit.explore(script(seed), engine, "SERIALIZABLE")
    assert (found.safe, found.anomalous, found.unjudged) == (True, 0, 0)


@pytest.mark.parametrize("seed", range(10))
def test_a_serial_schedule_is_never_anomalous(engine, seed):
    serial = script(seed, sessions=3)
    assert txkit.play(serial, engine, "READ UNCOMMITTED").serializable is True
    assert txkit.explore(serial, engine, "READ UNCOMMITTED", limit=1).anomalous == 0


def test_playing_a_counterexample_reproduces_it(engine):
    found = [txkit.explore(script(seed), engine, "READ UNCOMMITTED") for seed in range(20)]
    counterexamples = [each.counterexample for each in found if each.counterexample]
    assert len(counterexamples) >= 5
    for run in counterexamples:
        again = txkit.play(run.script, engine, "READ UNCOMMITTED")
        assert again.serializable is False
        assert [(s.sql, s.rows, s.error, s.waited) for s in again.steps] == [
            (s.sql, s.rows, s.error, s.waited) for s in run.steps
        ]
        assert again.tables["t"].equals(run.tables["t"])
