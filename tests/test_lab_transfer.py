"""Every setting of the transfer lab, against outcomes worked out on paper."""

import html
import re
from itertools import product

import pytest

import txkit

# With no transaction: (amount, first statement, failure) -> A's euros, B's euros, the error.
UNPROTECTED = {
    ("10000", "debit", "none"): (400, 400, None),
    ("10000", "debit", "before"): (500, 300, "TransferFailed"),
    ("10000", "debit", "between"): (400, 300, "TransferFailed"),
    ("10000", "debit", "after"): (400, 400, "TransferFailed"),
    ("10000", "credit", "none"): (400, 400, None),
    ("10000", "credit", "before"): (500, 300, "TransferFailed"),
    ("10000", "credit", "between"): (500, 400, "TransferFailed"),
    ("10000", "credit", "after"): (400, 400, "TransferFailed"),
    ("60000", "debit", "none"): (500, 300, "IntegrityError"),
    ("60000", "debit", "before"): (500, 300, "TransferFailed"),
    ("60000", "debit", "between"): (500, 300, "IntegrityError"),
    ("60000", "debit", "after"): (500, 300, "IntegrityError"),
    ("60000", "credit", "none"): (500, 900, "IntegrityError"),
    ("60000", "credit", "before"): (500, 300, "TransferFailed"),
    ("60000", "credit", "between"): (500, 900, "TransferFailed"),
    ("60000", "credit", "after"): (500, 900, "IntegrityError"),
}
VERDICTS = {
    700: "The total is 700.00 €: 100.00 € has vanished.",
    800: "The total is still 800.00 €.",
    900: "The total is 900.00 €: 100.00 € has come from nowhere.",
    1400: "The total is 1,400.00 €: 600.00 € has come from nowhere.",
}


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
@pytest.mark.parametrize("transaction", ["none", "manual", "decorator"])
def test_every_setting(engine, transaction):
    lab = txkit.labs.transfer()
    lab.controls["engine"].value = engine
    lab.controls["transaction"].value = transaction
    varied = [lab.controls[key] for key in ("cents", "first", "failure")]
    for setting in product(*([value for _, value in each.options] for each in varied)):
        for control, value in zip(varied, setting, strict=True):
            control.value = value
        a, b, error = UNPROTECTED[setting]
        if error and transaction != "none":
            a, b = 500, 300
        page = " ".join(html.unescape(re.sub("<[^>]+>", " ", lab.outcome.value)).split())
        outcome, listing = page.split("DEBIT =")
        assert f"1 A {a}.00 € 2 B {b}.00 €" in outcome, setting
        assert VERDICTS[a + b] in outcome, setting
        errors = set(re.findall("TransferFailed|IntegrityError", outcome))
        assert errors == ({error} if error else set()), setting
        assert ("@transactional" in listing) == (transaction == "decorator")
        assert ("BEGIN" in listing) == (transaction == "manual")
