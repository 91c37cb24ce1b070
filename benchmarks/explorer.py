"""`explore` beside PostgreSQL's isolationtester, and beside the bare calls of its functions."""

import subprocess
from collections.abc import Iterator
from glob import glob
from itertools import count
from unittest import mock

from sqlalchemy.orm import sessionmaker

import txkit
from benchmarks.decorator import work
from benchmarks.plain import conninfo, plain_engine
from benchmarks.timing import Result, side_by_side
from txkit.schedules.search import Search

TABLE = "CREATE TABLE wallet (id INT PRIMARY KEY, coins INT NOT NULL)"
FILL = "INSERT INTO wallet VALUES (1, 100), (2, 100), (3, 100)"
READ = "SELECT sum(coins) FROM wallet"
WRITE = "UPDATE wallet SET coins = coins - 10 WHERE id = {}"
CASES = {
    "3 × 3 steps, with waits": {
        "A": [READ, WRITE.format(1)],
        "B": [READ, WRITE.format(1)],
        "C": [READ, WRITE.format(3)],
    },
    "3 × 3 steps, no waits": {name: [READ, WRITE.format(row)] for row, name in enumerate("ABC", 1)},
    "2 × 6 steps, no waits": {
        name: [READ, WRITE.format(row)] * 2 + [READ] for row, name in enumerate("AB", 1)
    },
}


def measure() -> Iterator[Result]:
    for name, sessions in CASES.items():
        yield _beside_isolationtester(name, sessions)
    for engine in ("postgres", "sqlite"):
        for names in ("AB", "ABC"):
            yield _beside_bare_calls(engine, names)


def _beside_isolationtester(what: str, sessions: dict[str, list[str]]) -> Result:
    testers = glob("/usr/lib/postgresql/*/lib/pgxs/src/test/isolation/isolationtester")
    if not testers:
        raise SystemExit("isolationtester is missing. Debian's postgresql-client package has it.")
    script = f"setup: {TABLE}; {FILL}\n" + "".join(
        f"{name}: {sql}\n"
        for name, lines in sessions.items()
        for sql in ["BEGIN", *lines, "COMMIT"]
    )
    schedules = _schedules(script)
    spec = f"setup {{ DELETE FROM wallet; {FILL} }}\n"
    for name, (first, *rest) in sessions.items():
        steps = [f"BEGIN; {first}", *rest, "COMMIT"]
        spec += f"session {name}\n" + "".join(
            f"step {name}{i} {{ {sql} }}\n" for i, sql in enumerate(steps)
        )
    for order in schedules:
        spec += (
            "permutation "
            + " ".join(f"{n}{order[:i].count(n)}" for i, n in enumerate(order))
            + "\n"
        )
    db = txkit.use("postgres")
    address = conninfo(db)

    def tester() -> None:
        db.execute(f"DROP TABLE IF EXISTS wallet; {TABLE}")
        done = subprocess.run(
            [testers[0], address], input=spec, text=True, capture_output=True, check=True
        )
        assert done.stdout.count("starting permutation") == len(schedules)

    what = f"`explore`, {what}, {len(schedules):,} schedules"
    return side_by_side(what, lambda: txkit.explore(script, "postgres"), tester, 3, warm_up=False)


def _schedules(script: str) -> list[list[str]]:
    """The schedules that `explore` runs, so that isolationtester gets the very same."""
    found, accept = [], Search.accept

    def record(search: Search, overtaken: bool) -> bool:
        order = [names[choice] for names, choice in search._path]
        if accepted := accept(search, overtaken):
            found.append(order)
        return accepted

    with mock.patch.object(Search, "accept", record):
        assert txkit.explore(script, "postgres").schedules == len(found)
    return found


def _beside_bare_calls(engine: str, names: str) -> Result:
    """All write one row, so explore meets waits and conflicts that the bare calls do not."""
    made = count()

    @txkit.transactional
    def deposit() -> None:
        next(made)
        work(txkit.session(), 1)

    functions = dict.fromkeys(names, deposit)
    schedules = txkit.explore(functions, engine, setup="bank").schedules
    calls = next(made)  # those of the judge's serial replays too
    db = txkit.use(engine, "bank")
    begin = sessionmaker(plain_engine(db)).begin

    def bare() -> None:
        for _ in range(calls):
            with begin() as session:
                work(session, 1)

    what = f"`explore`, {len(names)} functions, {schedules:,} schedules, {engine}"
    rounds = 21 if schedules < 100 else 3
    return side_by_side(what, lambda: txkit.explore(functions, engine, setup="bank"), bare, rounds)
