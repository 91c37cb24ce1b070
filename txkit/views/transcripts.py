"""A run: one column for each session, with time running down, and then the verdict."""

from txkit.engines.sqltext import Kind, kind_of
from txkit.engines.tables import Tables
from txkit.language import _
from txkit.options import Isolation
from txkit.schedules.run import Run
from txkit.schedules.step import Step
from txkit.views.blocks import Block, Cell, Code, Grid, Words, cell
from txkit.views.levels import setting
from txkit.views.registry import blocks_of, view_of
from txkit.views.rows import abridged, answer
from txkit.views.values import clipped, filled
from txkit.views.verdicts import verdict

Moment = tuple[Step, bool]  # a step, and whether this is the moment at which it wakes


def moments(run: Run) -> list[Moment]:
    """The rows of the transcript. A step that waits has two."""
    timed: list[tuple[float, Moment]] = []
    latest: dict[str, float] = {}
    for step in run.steps:
        never = latest.get(step.session, 0) if step.skipped else float("inf")
        timed.append((never if step.started is None else step.started, (step, False)))
        if step.finished is not None:
            latest[step.session] = step.finished
            if step.waited:
                timed.append((step.finished, (step, True)))
    return [moment for _time, moment in sorted(timed, key=lambda pair: pair[0])]


@view_of(Run)
def transcript(run: Run, upto: int | None = None) -> list[Block]:
    """With `upto`, only that many rows, and no verdict before the last."""
    everything = moments(run)
    wakes = {id(step): row for row, (step, waking) in enumerate(everything, 1) if waking}
    waiting: set[str] = set()
    rows = []
    for number, (step, waking) in enumerate(everything[:upto], 1):
        if waking:
            blocks = [Words(_("the wait ends"), "quiet"), *_result(step)]
            waiting.discard(step.session)
        elif step.waited:
            blocks = [*_statement(step), Words(_wait(step, wakes.get(id(step))), "warn")]
            waiting.add(step.session)
        else:
            blocks = [*_statement(step), *_result(step)]
        rows.append(
            [cell(Code(str(number), "quiet")), *_across(run, step.session, blocks, waiting)]
        )
    ended = upto is None or upto >= len(everything)
    if ended and (run.returned or run.raised):
        rows.append([Cell(), *(cell(*_ending(run, name)) for name in run.sessions)])
    head = [cell(Code(name, strong=True), lane=lane) for lane, name in enumerate(run.sessions, 1)]
    table: list[Block] = [
        Words(setting(run), "quiet"),
        Grid([Cell(), *head], abridged(rows), "transcript"),
    ]
    return [*table, *verdict(run), *_tables(run)] if ended else table


def _tables(run: Run) -> list[Block]:
    """An empty table that no step names is only noise."""
    named = " ".join(step.sql for step in run.steps).casefold()
    shown = {
        n: table for n, table in run.tables.replies.items() if table.rows or n.casefold() in named
    }
    return blocks_of(Tables(shown)) if shown else []


def _across(run: Run, session: str, blocks: list[Block], waiting: set[str]) -> list[Cell]:
    return [
        Cell(blocks, lane)
        if name == session
        else Cell(lane=lane, paused=True)
        if name in waiting
        else Cell()
        for lane, name in enumerate(run.sessions, 1)
    ]


def _statement(step: Step) -> list[Block]:
    ran = step.started is not None and not step.skipped
    sql = Code(filled(step.sql, step.parameters), "plain" if ran else "quiet")
    if step.opens is None:
        return [sql]
    level = "" if step.opens is Isolation.DEFAULT else f" ISOLATION LEVEL {step.opens}"
    return [Code(f"BEGIN{level}", "quiet"), sql]


def _wait(step: Step, until: int | None) -> str:
    holders = ", ".join(step.waited_for)
    if until is None:
        return _("waits for `{holders}`, to the end", holders=holders)
    return _("waits for `{holders}`, until step {step}", holders=holders, step=until)


def _result(step: Step) -> list[Block]:
    if step.skipped == "refused":
        return [
            Words(_("skipped: SQLite refused this transaction, so it was rolled back"), "quiet")
        ]
    if step.skipped:
        return [Words(_("skipped: no row gave `:{name}` a value", name=step.skipped), "quiet")]
    if step.finished is None:
        return [Words(_("never ran"), "quiet")]
    if step.reply.rolled_back and kind_of(step.sql) is Kind.COMMIT:
        return [Words(_("rolled back instead: the transaction had already failed"), "bad")]
    return answer(step.reply)


def _ending(run: Run, name: str) -> list[Block]:
    if name in run.raised:
        return [Code(clipped(f"raise {run.raised[name]}"), "bad")]
    if name not in run.returned:
        return []
    value = run.returned[name]
    return [Code("return" if value is None else clipped(f"return {value!r}"), strong=True)]
