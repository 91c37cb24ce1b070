"""A transfer that fails at any point, with a transaction or without."""

from txkit.engines.scratch import scratch
from txkit.labs.lab import Lab, engine_menu, menu, run_code
from txkit.language import _
from txkit.views.blocks import Callout
from txkit.views.values import euros

_TOTAL = "SELECT sum(balance_cents) FROM account"
_STEPS_BEFORE_FAILURE = {"before": 0, "between": 1, "after": 2}


class TransferFailed(Exception):
    pass


def transfer() -> Lab:
    kinds = {"none": _("none"), "manual": _("by hand"), "decorator": "@transactional"}
    failures = {
        "none": _("none"),
        "before": _("before the updates"),
        "between": _("between the updates"),
        "after": _("after the updates"),
    }
    controls = {
        "transaction": menu(_("Transaction"), kinds),
        "failure": menu(_("Failure"), failures, "between"),
        "cents": menu(_("Amount"), {"10000": "100 €", "60000": "600 €"}),
        "first": menu(_("First statement"), {"debit": _("debit"), "credit": _("credit")}),
        "engine": engine_menu(),
    }
    return Lab("transfer", controls, _run)


def _run(transaction: str, failure: str, cents: str, first: str, engine: str) -> list[object]:
    with scratch(engine, "bank", all_threads=False) as db:
        before = db.value(_TOTAL)
        source = _source(transaction, failure, cents, first)
        listing, *outcome = run_code(source, "transfer()", db=db, TransferFailed=TransferFailed)
        return [_verdict(before, db.value(_TOTAL)), *outcome, db.tables("account"), listing]


def _verdict(before: int, after: int) -> Callout:
    amounts = {"total": euros(after), "gap": euros(abs(after - before))}
    if after < before:
        return Callout(_("The total is {total}: {gap} has vanished.", **amounts), "bad")
    if after > before:
        return Callout(_("The total is {total}: {gap} has come from nowhere.", **amounts), "bad")
    return Callout(_("The total is still {total}.", **amounts), "good")


def _source(transaction: str, failure: str, cents: str, first: str) -> str:
    send = "connection.exec_driver_sql" if transaction == "manual" else "sql"
    body = [f"{send}(DEBIT)", f"{send}(CREDIT)"]
    if first == "credit":
        body.reverse()
    if failure != "none":
        body.insert(_STEPS_BEFORE_FAILURE[failure], "raise TransferFailed")
    if transaction == "manual":
        body = [
            "with db.autocommitting.connect() as connection:",
            f'    {send}("BEGIN")',
            "    try:",
            *(f"        {line}" for line in body),
            f'        {send}("COMMIT")',
            "    except BaseException:",
            f'        {send}("ROLLBACK")',
            "        raise",
        ]
    return "\n".join(
        [
            f'DEBIT = "UPDATE account SET balance_cents = balance_cents - {cents} WHERE id = 1"',
            f'CREDIT = "UPDATE account SET balance_cents = balance_cents + {cents} WHERE id = 2"',
            "",
            *(["@transactional"] if transaction == "decorator" else []),
            "def transfer():",
            *(f"    {line}" for line in body),
        ]
    )
