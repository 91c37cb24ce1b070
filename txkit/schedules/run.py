"""One finished schedule, as the learner sees it."""

from dataclasses import dataclass, field

from txkit.display import Shown
from txkit.engines.link import error_message
from txkit.engines.sqltext import keywords
from txkit.engines.tables import Tables
from txkit.options import Isolation, level_in_effect
from txkit.schedules.function_actor import FunctionActor
from txkit.schedules.judge import Verdict
from txkit.schedules.script import Script
from txkit.schedules.script_actor import ScriptActor
from txkit.schedules.stage import Outcome, Stage
from txkit.schedules.step import Step


@dataclass(repr=False)
class Run(Shown):
    engine: str
    isolation: Isolation  # as asked for
    in_effect: Isolation
    sessions: list[str]
    steps: list[Step]
    tables: Tables
    verdict: Verdict
    unfinished: list[str]
    script: str | None = None  # this very schedule, as a script to play again
    returned: dict[str, object] = field(default_factory=dict)  # by each function that returned
    raised: dict[str, str] = field(default_factory=dict)  # by each that did not
    broke_invariant: bool = False
    own_levels: bool = False  # some transaction named a level of its own

    @property
    def serializable(self) -> bool | None:
        return self.verdict.serializable


def report(stage: Stage, outcome: Outcome, verdict: Verdict, explored: bool) -> Run:
    """A played run lists its steps in script order, and an explored one as they started."""
    database, program = stage.scratch.db, stage.program
    if explored:
        steps = [step for _, step in sorted(_with_times(outcome), key=lambda pair: pair[0])]
    else:
        numbered = [
            (line.number, step)
            for actor in outcome.actors
            if isinstance(actor, ScriptActor)
            for line, step in zip(actor.lines, actor.steps, strict=True)
        ]
        steps = [step for _, step in sorted(numbered, key=lambda pair: pair[0])]
    run = Run(
        database.name,
        stage.isolation,
        level_in_effect(database.name, stage.isolation, isinstance(program, Script)),
        stage.sessions,
        steps,
        Tables(outcome.tables),
        verdict,
        [actor.name for actor in outcome.actors if actor.unfinished],
        own_levels=names_its_own_level(stage, outcome),
    )
    if isinstance(program, Script):
        lines = [("setup", sql) for sql, _ in program.setup] + [(s.session, s.sql) for s in steps]
        run.script = "\n".join(f"{name}: {_indented(sql)}" for name, sql in lines)
    for actor in outcome.actors:
        if isinstance(actor, FunctionActor) and actor.raised:
            message = error_message(actor.raised)
            run.raised[actor.name] = type(actor.raised).__name__ + (
                f": {message}" if message else ""
            )
        elif isinstance(actor, FunctionActor) and not actor.unfinished:
            run.returned[actor.name] = actor.returned
    return run


def names_its_own_level(stage: Stage, outcome: Outcome) -> bool:
    return any(
        step.opens not in (None, Isolation.DEFAULT, stage.isolation)
        or "ISOLATION LEVEL" in keywords(step.sql)
        for actor in outcome.actors
        for step in actor.steps
    )


def _with_times(outcome: Outcome) -> list[tuple[int, Step]]:
    """A step that never started follows the one before it in its session."""
    timed = []
    for actor in outcome.actors:
        time = 0
        for step in actor.steps:
            time = time if step.started is None else step.started
            timed.append((time, step))
    return timed


def _indented(sql: str) -> str:
    first, *rest = sql.split("\n")
    return "\n".join([first, *(line if line[:1].isspace() else f"  {line}" for line in rest)])
