"""A stage runs one schedule after another in a scratch database, each from the same start."""

import random
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from threading import get_ident

from greenlet import greenlet

from txkit.engines.link import Reply
from txkit.engines.scratch import Scratch
from txkit.engines.sqltext import follows_row_order, keywords
from txkit.engines.wire import Wire
from txkit.errors import ScriptError
from txkit.options import Isolation
from txkit.schedules.function_actor import FunctionActor
from txkit.schedules.scheduler import Actor, Scheduler
from txkit.schedules.script import Script
from txkit.schedules.script_actor import ScriptActor
from txkit.schedules.watchdog import heartbeat

Functions = Mapping[str, Callable[[], object]]
Choose = Callable[[list[Actor]], Actor]
REPLAYS = 20  # how often a schedule is tried again when a race in the server sent it astray


@dataclass
class Outcome:
    actors: Sequence[Actor]
    tables: dict[str, Reply]
    overtaken: bool = False
    drew_random: bool = False  # from Python's `random`

    def rows(self) -> Hashable:
        return tuple((name, *sorted(map(repr, t.rows or ()))) for name, t in self.tables.items())


class Stage:
    def __init__(self, scratch: Scratch, program: Script | Functions, isolation: Isolation) -> None:
        self.scratch, self.program, self.isolation = scratch, program, isolation
        self.sessions = program.sessions if isinstance(program, Script) else list(program)
        self._fresh = True
        self._threads: dict[str, greenlet] = {}
        self.dirty_reads = False
        if isinstance(program, Script):
            self._lines = {s: [x for x in program.lines if x.session == s] for s in self.sessions}
            words = [keywords(line.sql) for line in program.lines]
            self.dirty_reads = isolation is Isolation.READ_UNCOMMITTED or any(
                "READ UNCOMMITTED" in each for each in words
            )
        else:
            scratch.db.default_isolation = isolation

    def close(self) -> None:
        """Call this from the thread that ran the schedules: no other can end its greenlets."""
        for thread in self._threads.values():
            thread.throw()

    def reset(self) -> None:
        heartbeat()(None)
        if not self._fresh:
            self.scratch.reset()
        self._fresh = False

    def is_plain_sql(self) -> bool:
        """Whether all that runs is SQL that txkit can read, with no sequence in it."""
        if not isinstance(self.program, Script) or self.scratch.layout.has_code:
            return False
        return not any("NEXTVAL" in keywords(line.sql) for line in self.program.lines)

    def wire(self, name: str) -> Wire:
        return self.scratch.wire(f"session {name}", self.isolation, self.dirty_reads)

    def actor(self, name: str, repeats: bool = True) -> Actor:
        if not isinstance(self.program, Script):
            return FunctionActor(name, self.program[name])
        wire = self.wire(name)
        wire.repeats = repeats and not self.scratch.layout.has_code
        return ScriptActor(name, self._lines[name], wire, begin_travels=repeats)

    def perform(self, actors: Sequence[Actor], choose: Choose) -> bool:
        """Run actors as far as they can go, and roll back what is left. True if overtaken."""
        scheduler = Scheduler(actors, self.scratch.db.resolves_deadlocks, self._threads)
        threads = self.scratch.db.roster.last_threads
        threads.clear()
        scheduler.run(choose)
        if set(threads) - {get_ident()}:
            raise ScriptError(
                "An explored function used the database from a thread of its own, where explore "
                "cannot order its statements. Give that work to explore as another session."
            )
        if any(actor.unfinished for actor in actors):
            self.scratch.release_wires()
        for actor in actors:
            if isinstance(actor, FunctionActor) and any(
                link.runner is actor.thread and link.is_open()
                for link in self.scratch.db.roster.all()
            ):
                raise ScriptError(
                    f"{actor.name} returned with a transaction of its own still open."
                )
        return scheduler.overtaken

    def run(self, choose: Choose, repeats: bool = True, keep_rows: bool = False) -> Outcome:
        self.reset()
        actors = [self.actor(name, repeats) for name in self.sessions]
        overtaken = self.perform(actors, choose)
        self.scratch.keeps_row_order = self.scratch.keeps_row_order or any(
            follows_row_order(step.sql, step.reply.rowcount > 1)
            for actor in actors
            for step in actor.steps
        )
        return Outcome(actors, self._tables(keep_rows), overtaken)

    def run_serially(
        self, order: Sequence[Callable[[], Actor]], skip_ahead: bool = False
    ) -> Outcome:
        self.reset()
        if skip_ahead:
            self.scratch.db.advance_sequences()
        actors, dice = [], random.getstate()
        for make in order:
            actors.append(make())
            self.perform(actors[-1:], lambda ready: ready[0])
        return Outcome(actors, self._tables(), drew_random=random.getstate() != dice)

    def _tables(self, keep_rows: bool = False) -> dict[str, Reply]:
        heartbeat()(None)
        return self.scratch.tables(last_look=not keep_rows)
