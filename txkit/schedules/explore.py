"""`explore`: run every order of the sessions' statements that the locks allow."""

from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from itertools import pairwise

from txkit import limits
from txkit.display import Shown
from txkit.engines.current import borrowed
from txkit.engines.database import Database
from txkit.engines.scratch import Setup, borrow, setup_from
from txkit.errors import LimitExceeded
from txkit.options import Isolation, level_in_effect
from txkit.schedules.judge import Doubt, Judge, Verdict
from txkit.schedules.progress import progress
from txkit.schedules.run import Run, names_its_own_level, report
from txkit.schedules.script import Script, Source, read
from txkit.schedules.search import Search
from txkit.schedules.stage import Functions, Outcome, Stage
from txkit.schedules.watchdog import guarded, heartbeat

Invariant = Callable[[Database], object]
Fill = str | Callable[[Database], object] | None


@dataclass(repr=False)
class Exploration(Shown):
    engine: str
    isolation: Isolation
    in_effect: Isolation
    has_invariant: bool
    own_levels: bool = False  # some transaction named a level of its own
    schedules: int = 0
    anomalous: int = 0
    unjudged: int = 0
    violations: int = 0
    aborted: int = 0
    complete: bool = False
    counterexample: Run | None = None
    doubtful: Run | None = None  # the first schedule that stands in the way of "safe"
    stopped_by: str | None = None  # "limit", "interrupt" or "unrepeatable"
    never_succeeded: list[str] = field(default_factory=list)

    @property
    def safe(self) -> bool | None:
        if self.counterexample is not None:
            return False
        return True if self.complete and self.doubtful is None else None


def explore(
    work: Source | Functions,
    on: str | None = None,
    isolation: Isolation | str | None = None,
    *,
    setup: Fill = None,
    invariant: Invariant | None = None,
    limit: int = limits.SCHEDULES,
) -> Exploration:
    """Try every schedule of a script, or of {"A": function, "B": function}.

    `setup` is a dataset's name or a function of the Database. `invariant` is a function of
    the Database that must be true after each schedule; without one, each schedule must give
    what some serial order gives.
    """
    program = _checked(work) if isinstance(work, Mapping) else read(work)
    level = Isolation.of(isolation or Isolation.DEFAULT)
    if not (isinstance(limit, int) and limit > 0):
        raise ValueError(f"limit is a number of schedules, at least 1, not {limit!r}.")
    with borrow(on, _setup(program, setup)) as scratch:
        explorer = _Explorer(Stage(scratch, program, level), invariant)
        found = explorer.found
        runs_python = invariant or callable(setup) or not isinstance(program, Script)
        with borrowed(scratch.db, all_threads=True) if runs_python else nullcontext():
            try:
                with progress(lambda: found.schedules) as show:
                    guarded(lambda: explorer.run(limit), show)
            except KeyboardInterrupt:
                found.complete, found.stopped_by = False, "interrupt"
                scratch.spoiled = True
    return found


def _checked(functions: Functions) -> Functions:
    if not 0 < len(functions) <= limits.SESSIONS:
        raise LimitExceeded(f"explore takes from 1 to {limits.SESSIONS} functions.")
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(
                f"{name!r} is {function!r}, not a function. Write {{{name!r}: lambda: f(...)}}, "
                "so that explore makes the call."
            )
    return {str(name): function for name, function in functions.items()}


def _setup(program: Script | Functions, fill: Fill) -> Setup:
    own = program.setup if isinstance(program, Script) else ()
    if not callable(fill):
        return (*setup_from(fill), *own)

    def both(database: Database) -> None:
        for sql, _ in own:
            database.execute(sql)
        guarded(lambda: fill(database))

    return both


class _Explorer:
    def __init__(self, stage: Stage, invariant: Invariant | None) -> None:
        self.stage, self.invariant, self.judge = stage, invariant, Judge(stage)
        database, is_script = stage.scratch.db, isinstance(stage.program, Script)
        in_effect = level_in_effect(database.name, stage.isolation, is_script)
        self.found = Exploration(database.name, stage.isolation, in_effect, invariant is not None)
        self.found.never_succeeded = list(stage.sessions)
        self._simplest: tuple[int, ...] | None = None

    def run(self, limit: int) -> None:
        search = Search()
        with closing(self.stage):
            while not search.exhausted and self.found.schedules < limit:
                outcome = self.stage.run(search.choose, keep_rows=self.invariant is not None)
                if search.accept(outcome.overtaken):
                    self._count(outcome)
        self.found.complete = search.exhausted and search.repeatable
        if not self.found.complete:
            self.found.stopped_by = "limit" if search.repeatable else "unrepeatable"

    def _count(self, outcome: Outcome) -> None:
        found = self.found
        broken = not self._holds()  # first, because the judge's replays change the rows
        verdict = self.judge.sessions(outcome)
        if not found.schedules:
            found.own_levels = names_its_own_level(self.stage, outcome)
        found.schedules += 1
        found.violations += broken
        found.anomalous += verdict.serializable is False
        found.unjudged += verdict.serializable is None
        found.aborted += any(step.conflicted for actor in outcome.actors for step in actor.steps)
        if found.never_succeeded:
            failed = {actor.name for actor in outcome.actors if actor.failed}
            found.never_succeeded = [name for name in found.never_succeeded if name in failed]

        if broken if self.invariant else verdict.serializable is False:
            complexity = _complexity(outcome, verdict)
            if self._simplest is None or complexity < self._simplest:
                run = report(self.stage, outcome, verdict, explored=True)
                run.broke_invariant = broken
                self._simplest, found.counterexample = complexity, run
        elif found.doubtful is None and self._stands_in_the_way(verdict.doubt):
            found.doubtful = report(self.stage, outcome, verdict, explored=True)

    def _stands_in_the_way(self, doubt: Doubt | None) -> bool:
        """An invariant needs no serial order, but it proves nothing about code that did not run."""
        return doubt in (Doubt.MISTAKE, Doubt.UNFINISHED) if self.invariant else doubt is not None

    def _holds(self) -> bool:
        if self.invariant is None:
            return True
        heartbeat()(None)
        answer = self.invariant(self.stage.scratch.db)
        if answer is None:  # a forgotten `return` must not read as a broken invariant
            raise TypeError(
                "The invariant returned None. Return True if it holds, and False if not."
            )
        return bool(answer)


def _complexity(outcome: Outcome, verdict: Verdict) -> tuple[int, ...]:
    """A run is simpler with fewer errors, fewer switches between sessions and fewer waits."""
    steps = [step for actor in outcome.actors for step in actor.steps if step.started is not None]
    steps.sort(key=lambda step: step.started or 0)
    return (
        sum(step.error is not None for step in steps),
        sum(one.session != other.session for one, other in pairwise(steps)),
        sum(step.waited for step in steps),
        not verdict.tables_differ,
    )
