"""Lesson 14: the quizzes, and incidents 1 to 4. A check words the symptom, never the cause."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import exc

from txkit.engines.current import borrowed, create
from txkit.engines.database import Database, Pool, dataset, unobserved
from txkit.engines.scratch import scratch
from txkit.errors import CannotCreateTransaction
from txkit.exercises.checking import attempt, exercise, require
from txkit.exercises.lessons.stand_ins import (
    CLOSED_ACCOUNT,
    Declined,
    Service,
    accept,
    balances,
    decline,
    orders,
    payments,
    stock,
)
from txkit.exercises.quizzes import Quiz, prediction
from txkit.language import _
from txkit.transactions.context import after_commit, set_rollback_only, sql
from txkit.transactions.decorator import transaction


@prediction
def next_ticket_number() -> Quiz:
    def run() -> int:
        with scratch("postgres", sql="CREATE TABLE ticket (id SERIAL PRIMARY KEY)") as db:
            for pay in (accept, decline, accept):
                with suppress(Declined), transaction():
                    sql("INSERT INTO ticket DEFAULT VALUES")
                    pay()
            return int(db.value("SELECT max(id) FROM ticket"))

    return Quiz(
        question=_(
            "The first sale gets ticket 1, and the second rolls back. What does the third get?"
        ),
        options={2: _("Ticket 2"), 3: _("Ticket 3")},
        answer=3,
        explanation=_("A sequence never takes a number back, not even after a rollback."),
        run=run,
    )


@prediction
def inside_a_test_transaction() -> Quiz:
    def sign_up(sent: list[str]) -> None:
        sql("INSERT INTO audit_log VALUES ('signed up')")
        after_commit(lambda: sent.append("welcome"))

    def run() -> tuple[bool, int]:
        sent: list[str] = []
        with scratch("postgres", "shop"), transaction():
            raised = attempt(sign_up, sent).error is not None
            set_rollback_only()
        return raised, len(sent)

    return Quiz(
        question=_("`sign_up` has no decorator. What happens when the test calls it?"),
        options={
            (True, 0): _("It raises `NoTransaction`"),
            (False, 1): _("It returns, and the e-mail is sent"),
            (False, 0): _("It returns, and no e-mail is sent"),
        },
        answer=(False, 0),
        explanation=_("It runs in the test's transaction, and that one never commits."),
        run=run,
    )


@exercise
def books_do_not_balance(run_batch: Service) -> str:
    batch = [(1, 2, 100_00), (1, 3, 50_00), (1, 2, 900_00), (2, 1, 20_00)]
    with scratch("postgres", "bank", CLOSED_ACCOUNT) as db:
        night = attempt(run_batch, batch)
        total = sum(balances(db))
        require(
            total == 800_00,
            _("The accounts held 800 € before the batch, and {n} € after it.", n=total // 100),
            night,
            db.tables("account"),
        )
        require(
            night.error is None and balances(db) == [420_00, 380_00, 0],
            _("Two of the four transfers are good. The batch must make those two, and return."),
            night,
            db.tables("account"),
        )
    return _("Each transfer is made whole or not at all, and the books balance.")


@exercise
def charged_for_nothing(buy: Service) -> str:
    with scratch("postgres", "shop") as db:
        first = attempt(buy, 1, 2)
        require(
            first.error is None
            and (orders(db), payments(db), stock(db)) == ([1], {1: 200_00}, [5, 0]),
            _("The first customer must get the monitor: an order, a payment and a lower stock."),
            first,
        )
        second = attempt(buy, 2, 2)
        require(
            type(second.error).__name__ == "SoldOut",
            _("There is no monitor left, so the second customer must get `SoldOut`."),
            second,
        )
        require(
            (orders(db), payments(db), stock(db)) == ([1], {1: 200_00}, [5, 0]),
            _("The second customer was told that it is sold out, yet has an order or a payment."),
            second,
            db.tables("orders", "payment"),
        )
    return _("A customer who gets nothing pays nothing.")


@exercise
def mistyped_coupon(check_out: Service) -> str:
    coupons = "CREATE TABLE coupon (code TEXT PRIMARY KEY); INSERT INTO coupon VALUES ('TEN')"
    with scratch("postgres", "shop", coupons) as db:
        mistyped = attempt(check_out, 1, "TNE", accept)
        require(
            mistyped.error is None and orders(db) == [1],
            _("The customer mistyped a coupon, and the whole checkout failed."),
            mistyped,
        )
        require(
            payments(db) == {1: 80_00},
            _("With a mistyped coupon, the customer must pay the full 80 €."),
            mistyped,
            db.tables("payment"),
        )
        declined = attempt(check_out, 2, "TEN", decline)
        require(
            isinstance(declined.error, Declined)
            and (orders(db), payments(db)) == ([1], {1: 80_00})
            and db.rows("SELECT * FROM coupon"),
            _("A declined payment must raise, save nothing and leave the coupon unused."),
            declined,
        )
        paid = attempt(check_out, 3, "TEN", accept)
        require(
            paid.error is None
            and payments(db) == {1: 80_00, 3: 70_00}
            and not db.rows("SELECT * FROM coupon"),
            _("A good coupon must take 10 € off, and be used up."),
            paid,
        )
    return _("A bad coupon costs the discount, and no longer the order.")


@contextmanager
def _shop_at_its_peak() -> Iterator[Database]:
    """Under full load each request gets one connection, and finds none to spare."""
    db = create("postgres", Pool(size=1, bounded=True, timeout=0.1))
    try:
        with unobserved():
            db.execute(";\n".join(dataset("shop")))
        with borrowed(db, all_threads=True):
            yield db
    finally:
        db.close()


@exercise
def frozen_at_noon(order: Service) -> str:
    with _shop_at_its_peak() as db:
        paid = attempt(order, 1, accept)
        require(
            not isinstance(paid.error, CannotCreateTransaction | exc.TimeoutError),
            _("At the peak, the request waited until it timed out, while the database was idle."),
            paid,
        )
        require(
            paid.error is None and orders(db) == [1] and stock(db) == [4, 1],
            _("An order that is paid must be saved, and lower the stock."),
            paid,
        )
        declined = attempt(order, 2, decline)
        require(
            isinstance(declined.error, Declined) and orders(db) == [1] and stock(db) == [4, 1],
            _("A declined payment must raise, and leave no order and the stock as it was."),
            declined,
        )
        require(
            db.value("SELECT count(*) FROM audit_log") == 2,
            _("Each attempt, paid or declined, must leave one line in `audit_log`."),
            paid,
            declined,
        )
    return _("A request needs one connection at a time, and every attempt is on record.")
