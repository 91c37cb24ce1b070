"""What `explore` and `compare` found."""

from txkit.language import _, ngettext
from txkit.options import ENGINES, LEVELS
from txkit.schedules.compare import Comparison
from txkit.schedules.explore import Exploration
from txkit.views.blocks import Block, Callout, Cell, Code, Grid, Words, cell
from txkit.views.levels import setting
from txkit.views.registry import view_of
from txkit.views.transcripts import transcript


@view_of(Exploration)
def _exploration(found: Exploration) -> list[Block]:
    counts = {
        _("schedules run"): found.schedules,
        _("not serializable"): found.anomalous,
        **({_("invariant broken"): found.violations} if found.has_invariant else {}),
        **({_("cannot be judged"): found.unjudged} if found.unjudged else {}),
        _("with an abort"): found.aborted,
    }
    numbers = [cell(Words(f"{count:,}")) for count in counts.values()]
    blocks: list[Block] = [
        Words(setting(found), "quiet"),
        _headline(found),
        Grid([cell(Words(label)) for label in counts], [numbers], mirrors=True),
    ]
    if found.stopped_by:
        blocks.append(Words(_stop(found), "warn"))
    if found.never_succeeded and found.schedules:
        sessions = ", ".join(found.never_succeeded)
        blocks.append(
            Words(
                _("Failed or rolled back in every schedule: `{sessions}`.", sessions=sessions),
                "quiet",
            )
        )
    if found.counterexample:
        blocks += [
            Words(_("The simplest schedule that goes wrong:")),
            *transcript(found.counterexample)[1:],
        ]
    elif found.doubtful:
        blocks += [
            Words(_("The first schedule that cannot be judged:")),
            *transcript(found.doubtful)[1:],
        ]
    return blocks


def _headline(found: Exploration) -> Callout:
    if found.safe is None:
        return Callout(
            _("Cannot tell: no schedule was seen to go wrong, but not all were run and judged."),
            "warn",
        )
    if found.safe and found.has_invariant:
        return Callout(_("Safe for this data: the invariant holds after every schedule."), "good")
    if found.safe:
        return Callout(
            _("Safe for this data: every schedule gives what some serial order gives."), "good"
        )
    if found.has_invariant:
        broken = ngettext(
            "Not safe: {n} schedule breaks the invariant.",
            "Not safe: {n} schedules break the invariant.",
            found.violations,
        )
        return Callout(broken, "bad")
    anomalous = ngettext(
        "Not safe: {n} schedule gives what no serial order gives.",
        "Not safe: {n} schedules give what no serial order gives.",
        found.anomalous,
    )
    return Callout(anomalous, "bad")


def _stop(found: Exploration) -> str:
    if found.stopped_by == "limit":
        return _("Stopped at the limit. Raise `limit`, or shorten the sessions, to try the rest.")
    if found.stopped_by == "interrupt":
        return _("Interrupted before every schedule had run.")
    return _(
        "Stopped, because the same schedule ran differently each time. Does the code keep "
        "state in Python, or depend on chance?"
    )


@view_of(Comparison)
def _comparison(comparison: Comparison) -> list[Block]:
    weakest = comparison.weakest_safe
    head = [
        cell(Words(_("level asked for"))),
        *(cell(Words(ENGINES[engine])) for engine in weakest),
    ]
    rows = [
        [
            cell(Code(str(level))),
            *(_summary(comparison.results.get((engine, level))) for engine in weakest),
        ]
        for level in LEVELS
    ]
    blocks: list[Block] = [Grid(head, rows, mirrors=True)]
    for engine, level in weakest.items():
        names = {"engine": ENGINES[engine], "level": level}
        if level:
            blocks.append(
                Callout(
                    _(
                        "On {engine}, the weakest level that is safe for this data is `{level}`.",
                        **names,
                    ),
                    "good",
                )
            )
        else:
            blocks.append(Callout(_("On {engine}, no level was shown to be safe.", **names), "bad"))
    return blocks + ([Code(comparison.unavailable, "warn")] if comparison.unavailable else [])


def _summary(found: Exploration | None) -> Cell:
    if found is None:
        return Cell()
    bad = found.violations if found.has_invariant else found.anomalous
    counts = {"bad": bad, "aborted": found.aborted, "all": found.schedules}
    words = [
        {
            True: Words(_("safe"), "good"),
            False: Words(_("{bad} of {all} go wrong", **counts), "bad"),
            None: Words(_("cannot tell"), "warn"),
        }[found.safe]
    ]
    if found.aborted:
        words.append(Words(_("{aborted} of {all} have an abort", **counts), "quiet"))
    if found.in_effect is not found.isolation:
        words.append(Words(_("runs as `{level}`", level=found.in_effect), "quiet"))
    return cell(*words)
