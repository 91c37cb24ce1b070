"""Is an outcome one that the same work, done one piece at a time, could have had?

The judge has no theory of anomalies. It replays serial orders for real, and compares.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import combinations

from txkit import limits
from txkit.engines.link import Reply
from txkit.engines.sqltext import GATHERS, RANDOM, VOLATILE, Kind, keywords, kind_of
from txkit.schedules.scheduler import Actor
from txkit.schedules.script import Script
from txkit.schedules.script_actor import ScriptActor, observed
from txkit.schedules.stage import Outcome, Stage


class Doubt(Enum):
    """Why an outcome cannot be judged."""

    UNREPEATABLE = auto()
    SKIP_LOCKED = auto()
    TOO_MANY_ORDERS = auto()
    UNFINISHED = auto()
    MISTAKE = auto()


@dataclass(frozen=True)
class Verdict:
    serializable: bool | None
    order: tuple[str, ...] = ()  # a serial order with the same outcome
    doubt: Doubt | None = None
    tables_differ: bool = False  # from those of every serial order


@dataclass(frozen=True)
class Unit:
    """A piece of work that a serial order runs whole: a transaction, or a session."""

    name: str
    session: str
    result: tuple[Hashable, ...]
    replay: Callable[[], Actor]


class Judge:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self._units: dict[str, Unit] = {}
        self._serial = lru_cache(maxsize=limits.SERIAL_ORDERS)(self._replay)
        self._verdicts: dict[Hashable, Verdict] = {}

    def transactions(self, outcome: Outcome) -> Verdict:
        """For `play`: the units are the committed transactions."""
        found = [
            (actor.steps[lines[-1]].finished or 0, self._transaction(actor, number, lines))
            for actor in outcome.actors
            if isinstance(actor, ScriptActor)
            for number, lines in enumerate(actor.transactions, 1)
        ]
        units = [unit for _, unit in sorted(found, key=lambda pair: pair[0])]
        return self._judge(outcome, [units])

    def _transaction(self, actor: ScriptActor, number: int, lines: range) -> Unit:
        # A conflict that a savepoint contained would not happen again, so it is left out.
        steps = {i: actor.steps[i] for i in lines}
        kept = [
            i for i, s in steps.items() if not (s.conflicted or s.skipped or s.error == "25P02")
        ]

        def replay() -> Actor:
            wire = self.stage.wire(actor.name)
            again = ScriptActor(actor.name, [actor.lines[i] for i in kept], wire)
            again.values = {
                new: actor.values[old] for new, old in enumerate(kept) if old in actor.values
            }
            return again

        name = actor.name if len(actor.transactions) == 1 else f"{actor.name}#{number}"
        return Unit(name, actor.name, tuple(observed(steps[i]) for i in kept), replay)

    def sessions(self, outcome: Outcome) -> Verdict:
        """For `explore`: the units are whole sessions, so a forgotten BEGIN shows."""
        actors = outcome.actors
        if any(actor.has_mistake for actor in actors):
            return Verdict(None, doubt=Doubt.MISTAKE)
        if any(actor.unfinished for actor in actors):
            return Verdict(None, doubt=Doubt.UNFINISHED)
        results = [(actor.failed, tuple(actor.result())) for actor in actors]
        key = hash((*results, outcome.rows()))
        if key not in self._verdicts:
            if len(self._verdicts) > 10_000:  # keeps memory flat
                self._verdicts.clear()
            self._verdicts[key] = self._judge(outcome, list(self._casts(actors)))
        return self._verdicts[key]

    def _casts(self, actors: Sequence[Actor]) -> Iterator[list[Unit]]:
        """Those that succeeded, then also those that failed but may have left work behind."""

        def unit(actor: Actor) -> Unit:
            return Unit(
                actor.name, actor.name, tuple(actor.result()), partial(self.stage.actor, actor.name)
            )

        succeeded = [unit(actor) for actor in actors if not actor.failed]
        partly = [unit(a) for a in actors if a.failed and any(step.committed for step in a.steps)]
        for size in range(len(partly) + 1):
            for extra in combinations(partly, size):
                yield [*succeeded, *extra]

    def _judge(self, outcome: Outcome, casts: list[list[Unit]]) -> Verdict:
        statements = [step.sql for actor in outcome.actors for step in actor.steps]
        if any(RANDOM.search(sql) for sql in statements):
            return Verdict(None, doubt=Doubt.UNREPEATABLE)  # even a match would be luck
        rows = outcome.rows()
        tried: list[tuple[str, ...]] = []
        for units in casts:
            self._units.update((unit.name, unit) for unit in units)
            for order in _orders(units):
                if len(tried) == limits.SERIAL_ORDERS:
                    return Verdict(None, doubt=Doubt.TOO_MANY_ORDERS)
                serial = self._serial(order)
                tried.append(order)
                if serial.rows() == rows and _results(serial) == [
                    self._units[n].result for n in order
                ]:
                    return Verdict(True, order)
        if any("SKIP LOCKED" in keywords(sql) for sql in statements):
            return Verdict(None, doubt=Doubt.SKIP_LOCKED)
        if any(VOLATILE.search(sql) for sql in statements) or self._is_chance(outcome, tried):
            return Verdict(None, doubt=Doubt.UNREPEATABLE)
        alike = [order for order in tried if self._serial(order).rows() == rows]
        if any(self._is_row_order(order, statements) for order in alike):
            return Verdict(None, doubt=Doubt.UNREPEATABLE)
        return Verdict(False, tables_differ=not alike)

    def _is_row_order(self, order: tuple[str, ...], statements: list[str]) -> bool:
        """Whether a script's results differ from this order's only in how they are arranged.

        Ties under ORDER BY, and the items of array_agg, come as the rows happen to lie on disk.
        """
        if not isinstance(self.stage.program, Script):
            return False
        gathers = any(GATHERS.search(keywords(sql)) for sql in statements)

        def loosely(seen: Hashable) -> object:
            if not isinstance(seen, tuple):
                return seen
            return sorted(sorted(re.findall(r"[-\w.]+", row)) if gathers else row for row in seen)

        return all(
            list(map(loosely, self._units[name].result)) == list(map(loosely, serial))
            for name, serial in zip(order, _results(self._serial(order)), strict=True)
        )

    def _replay(self, order: tuple[str, ...]) -> Outcome:
        return self.stage.run_serially([self._units[name].replay for name in order])

    def _is_chance(self, outcome: Outcome, orders: list[tuple[str, ...]]) -> bool:
        """Whether the mismatch lies only in values that are not repeatable.

        Each order is replayed again with the sequences moved on. A column that then differs
        owes its values to a sequence, a clock or Python's own state, and proves nothing.
        """
        scratch = self.stage.scratch
        unstable = set(scratch.layout.unstable)
        written = " ".join(
            step.sql.casefold()
            for actor in outcome.actors
            for step in actor.steps
            if kind_of(step.sql) is Kind.WRITE
        )
        suspect = any(table.casefold() in written for table, _ in unstable)
        if self.stage.is_plain_sql() and not unstable:
            return False
        for order in orders:
            first = self._serial(order)
            second = self.stage.run_serially(
                [self._units[n].replay for n in order], skip_ahead=True
            )
            if first.drew_random:
                return True
            differing = _differing_columns(first.tables, second.tables)
            suspect |= bool(differing - unstable) or _results(first) != _results(second)
            unstable |= differing
        stable = _without(outcome.tables, unstable)
        return suspect and any(_without(self._serial(o).tables, unstable) == stable for o in orders)


def _orders(units: list[Unit]) -> Iterator[tuple[str, ...]]:
    """Every order that keeps each session's own, beginning with the order given."""
    places = range(len(units))
    stack: list[tuple[tuple[int, ...], list[int]]] = [((), list(places))]
    while stack:
        done, left = stack.pop()
        if not left:
            yield tuple(units[i].name for i in done)
        heads = {units[i].session: i for i in reversed(left)}
        for head in sorted(heads.values(), reverse=True):
            stack.append(((*done, head), [i for i in left if i != head]))


def _results(outcome: Outcome) -> list[tuple[Hashable, ...]]:
    return [tuple(actor.result()) for actor in outcome.actors]


def _columns(tables: dict[str, Reply]) -> dict[tuple[str, str], list[str]]:
    return {
        (name, column): sorted(repr(row[i]) for row in table.rows or ())
        for name, table in tables.items()
        for i, column in enumerate(table.columns or ())
    }


def _differing_columns(first: dict[str, Reply], second: dict[str, Reply]) -> set[tuple[str, str]]:
    others = _columns(second)
    return {column for column, values in _columns(first).items() if others.get(column) != values}


def _without(tables: dict[str, Reply], unstable: set[tuple[str, str]]) -> dict[str, list[str]]:
    rest = {}
    for name, table in tables.items():
        stable = [
            i for i, column in enumerate(table.columns or ()) if (name, column) not in unstable
        ]
        rest[name] = sorted(repr([row[i] for i in stable]) for row in table.rows or () if stable)
    return rest
