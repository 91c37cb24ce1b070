"""The verdict on a run, in a sentence."""

from txkit.language import _
from txkit.schedules.judge import Doubt
from txkit.schedules.run import Run
from txkit.views.blocks import Block, Callout, Words


def verdict(run: Run) -> list[Block]:
    notes = []
    if run.unfinished:
        sessions = ", ".join(run.unfinished)
        notes.append(
            _(
                "Still waiting or uncommitted at the end, and so rolled back: `{sessions}`.",
                sessions=sessions,
            )
        )
    if run.engine == "sqlite" and any(step.waited for step in run.steps):
        notes.append(
            _(
                "SQLite has no queue for its lock, so txkit retried the waiting statement "
                "after each step."
            )
        )
    return [_judgement(run), *(Words(note, "quiet") for note in notes)]


def _judgement(run: Run) -> Callout:
    found = run.verdict
    if run.broke_invariant:
        return Callout(
            _("This schedule breaks the invariant, the rule that must always hold."), "bad"
        )
    if found.doubt:
        return Callout(_("This run cannot be judged: {reason}", reason=doubt(found.doubt)), "warn")
    if found.serializable and len(found.order) > 1:
        order = " → ".join(found.order)
        return Callout(
            _(
                "Serializable: running `{order}`, one at a time, gives the same results and "
                "tables.",
                order=order,
            ),
            "good",
        )
    if found.serializable and found.order:
        return Callout(
            _(
                "Serializable: only `{name}` committed, and alone it gives the same results "
                "and tables.",
                name=found.order[0],
            ),
            "good",
        )
    if found.serializable:
        return Callout(_("Serializable: nothing was committed, and nothing changed."), "good")
    if found.tables_differ:
        return Callout(
            _(
                "Not serializable: run one at a time, in any order, this work never leaves "
                "these tables."
            ),
            "bad",
        )
    return Callout(
        _(
            "Not serializable: run one at a time, in any order, this work never gives these "
            "results."
        ),
        "bad",
    )


def doubt(reason: Doubt) -> str:
    match reason:
        case Doubt.UNREPEATABLE:
            return _(
                "it depends on a clock, a sequence, chance or Python's own state, which a "
                "replay cannot repeat."
            )
        case Doubt.SKIP_LOCKED:
            return _("`SKIP LOCKED` is meant to give results that no serial order gives.")
        case Doubt.TOO_MANY_ORDERS:
            return _("it has too many serial orders to replay them all.")
        case Doubt.UNFINISHED:
            return _("a session never finished. Is a `COMMIT` missing?")
        case Doubt.MISTAKE:
            return _("a session failed on what looks like a mistake in its code.")
