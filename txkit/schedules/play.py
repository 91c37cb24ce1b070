"""`play`: run a script's lines in the order in which they are written."""

from contextlib import closing

from txkit.engines.scratch import borrow
from txkit.options import Isolation
from txkit.schedules.judge import Judge
from txkit.schedules.run import Run, report
from txkit.schedules.scheduler import Actor
from txkit.schedules.script import Source, read
from txkit.schedules.script_actor import ScriptActor
from txkit.schedules.stage import REPLAYS, Stage
from txkit.schedules.watchdog import guarded


def play(script: Source, on: str | None = None, isolation: Isolation | str | None = None) -> Run:
    """Run a script, given as text or a Path, with one real connection for each session."""
    parsed, level = read(script), Isolation.of(isolation or Isolation.DEFAULT)
    with borrow(on, parsed.setup) as scratch:
        return guarded(lambda: _play(Stage(scratch, parsed, level)))


def _play(stage: Stage) -> Run:
    with closing(stage):
        for _ in range(REPLAYS):
            outcome = stage.run(_earliest_line, repeats=False)
            if not outcome.overtaken:
                break
        return report(stage, outcome, Judge(stage).transactions(outcome), explored=False)


def _earliest_line(ready: list[Actor]) -> Actor:
    """Lines that were held while their session waited come first once it wakes."""
    return min(ready, key=lambda a: a.lines[a.position].number if isinstance(a, ScriptActor) else 0)
