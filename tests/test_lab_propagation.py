import html
import itertools
import re

from test_spring import recorded

import txkit


def lines_kept(lab):
    table = lab.outcome.value.partition("<b>audit_log</b>")[2].partition("</table>")[0]
    return sorted(re.findall(r">(before|inner|after)<", table))


def test_every_combination_shows_what_spring_does():
    spring = {str(row["tree"]): row for row in recorded("pairs")}
    lab = txkit.labs.propagation()
    options = [[value for _, value in control.options] for control in lab.controls.values()]
    for values in itertools.product(*options):
        for control, value in zip(lab.controls.values(), values, strict=True):
            control.value = value
        outer, inner, fails, catches, engine = values
        failure = [{"raise": "unchecked"}]
        callee = {"name": "inner", "propagation": inner, "steps": [{"write": "inner"}]}
        callee["steps"] += failure * (fails == "inner")
        steps = [{"write": "before"}, {"call": callee, "catch": catches}, {"write": "after"}]
        steps += failure * (fails == "outer")
        tree = {"name": "outer", "propagation": None if outer == "none" else outer, "steps": steps}
        row, shown = spring[str(tree)], html.unescape(lab.outcome.value)
        suspends_a_writer = outer in ("REQUIRED", "REQUIRES_NEW", "NESTED") and inner in (
            "REQUIRES_NEW",
            "NOT_SUPPORTED",
        )
        if engine == "sqlite" and suspends_a_writer:
            assert "SelfDeadlock" in shown and "inner" not in lines_kept(lab), values
        else:
            assert lines_kept(lab) == row["committed"], values
            raised = re.findall(r"✗ (Failure|IllegalTransactionState|UnexpectedRollback)", shown)
            assert raised == (
                [row["raised"].replace("unchecked", "Failure")] if row["raised"] else []
            )


def test_an_error_appears_in_the_lab(monkeypatch):
    txkit.use("sqlite")
    lab = txkit.labs.propagation()
    monkeypatch.setenv("TXKIT_POSTGRES_URL", "not a url")
    lab.controls["engine"].value = "postgres"
    assert "TXKIT_POSTGRES_URL does not work" in lab.outcome.value
