"""Which open transactions hold back VACUUM, as lesson 12 tells it."""

import pytest
from sqlalchemy import text

import txkit

READ = "SELECT * FROM note"
WRITE = "INSERT INTO note VALUES ('draft')"


def grows(db):
    """Does the table still grow, once VACUUM has had the chance to free room for reuse?"""
    sizes = []
    for _ in range(4):
        with txkit.transaction():
            for _ in range(300):  # more versions than fit in a page
                txkit.sql("UPDATE account SET balance_cents = balance_cents + 1 WHERE id = 1")
        db.execute("VACUUM account")
        sizes.append(db.value("SELECT pg_relation_size('account')"))
    return sizes[-1] > max(sizes[:2])


@pytest.mark.parametrize(
    ("level", "statement", "holds_back"),
    [
        ("READ COMMITTED", READ, False),  # so at this level it is the write that counts
        ("READ COMMITTED", WRITE, True),
        ("REPEATABLE READ", READ, True),
        ("SERIALIZABLE", READ, True),
    ],
)
def test_a_transaction_on_another_table_holds_back_vacuum(level, statement, holds_back):
    db = txkit.use("postgres", "bank", private=True)
    db.execute("CREATE TABLE note (body TEXT)")
    with db.engine.connect() as idle:
        idle.execution_options(isolation_level=level)
        idle.execute(text(statement))
        assert grows(db) == holds_back
        idle.commit()
        assert not grows(db)
