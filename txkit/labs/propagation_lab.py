"""One call inside another, under any two propagations."""

from txkit.engines.scratch import scratch
from txkit.labs.lab import Lab, engine_menu, menu, run_code
from txkit.language import _
from txkit.options import Propagation


class Failure(Exception):
    pass


def propagation() -> Lab:
    names = [each.name for each in Propagation]
    controls = {
        "outer": menu(_("Outer"), {"none": _("no decorator"), **{n: n for n in names}}, "REQUIRED"),
        "inner": menu(_("Inner"), names, "REQUIRES_NEW"),
        "fails": menu(
            _("Who fails"), {"nobody": _("nobody"), "inner": "inner", "outer": "outer"}, "outer"
        ),
        "catches": menu(_("Outer catches"), {False: _("no"), True: _("yes")}),
        "engine": engine_menu(),
    }
    return Lab("propagation", controls, _run)


def _run(outer: str, inner: str, fails: str, catches: bool, engine: str) -> list[object]:
    with scratch(engine, "bank", all_threads=False) as db:
        listing, *outcome = run_code(
            _source(outer, inner, fails, catches), "outer()", Failure=Failure
        )
        return [*outcome, db.tables("audit_log"), listing]


def _source(outer: str, inner: str, fails: str, catches: bool) -> str:
    call = ["try:", "    inner()", "except Exception:", "    pass"] if catches else ["inner()"]
    return "\n".join(
        [
            f'@transactional(propagation="{inner}")',
            "def inner():",
            "    sql(\"INSERT INTO audit_log VALUES ('inner')\")",
            *(["    raise Failure"] if fails == "inner" else []),
            "",
            *([] if outer == "none" else [f'@transactional(propagation="{outer}")']),
            "def outer():",
            "    sql(\"INSERT INTO audit_log VALUES ('before')\")",
            *(f"    {line}" for line in call),
            "    sql(\"INSERT INTO audit_log VALUES ('after')\")",
            *(["    raise Failure"] if fails == "outer" else []),
        ]
    )
