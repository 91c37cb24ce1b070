"""Lesson 14: incidents 5 to 8."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

from sqlalchemy.exc import OperationalError

from txkit import limits
from txkit.engines.database import unobserved
from txkit.engines.scratch import scratch
from txkit.exercises.checking import Attempt, attempt, exercise, require
from txkit.exercises.lessons.stand_ins import (
    Declined,
    Service,
    Unreachable,
    accept,
    decline,
    orders,
    payments,
    stock,
    time_out,
)
from txkit.language import _
from txkit.views.cells import error


@exercise
def stock_from_nowhere(take_back: Service) -> str:
    sold = "INSERT INTO orders VALUES (1, 1, 1, 'paid'); INSERT INTO payment VALUES (1, 8000)"
    with scratch("postgres", "shop", sold) as db:
        failed = attempt(take_back, 1, time_out)
        require(
            isinstance(failed.error, Unreachable),
            _("When the refund fails, the caller must get that exception."),
            failed,
        )
        require(
            stock(db) == [5, 1] and payments(db) == {1: 80_00},
            _("The refund failed, yet the stock or the payment has changed."),
            failed,
            db.tables("product", "payment"),
        )
    with scratch("postgres", "shop", sold) as db:
        done = attempt(take_back, 1, accept)
        require(
            done.error is None and stock(db) == [6, 1] and not payments(db),
            _("A return must put one keyboard back and delete the payment."),
            done,
        )
    with scratch(
        "postgres", "shop", f"{sold}; CREATE TABLE dispute (id INT REFERENCES payment)"
    ) as db:
        db.execute("INSERT INTO dispute VALUES (1)")
        refused = attempt(take_back, 1, accept)
        require(
            refused.error and stock(db) == [5, 1],
            _("A disputed payment cannot be deleted. That return must raise and change nothing."),
            refused,
        )
    return _("A return happens whole, or not at all.")


@exercise
def broken_product_page(page: Service) -> str:
    with scratch("postgres", "shop", "CREATE TABLE visit (product_id INTEGER NOT NULL)") as db:
        for product, name in [(1, "Keyboard"), (2, "Monitor")]:
            opened = attempt(page, product)
            require(opened.error is None, _("The product page fails."), opened)
            require(
                opened.value == name,
                _("The page of product {id} must return `{name}`.", id=product, name=name),
                opened,
            )
            require(
                db.value("SELECT count(*) FROM visit WHERE product_id = :id", id=product) == 1,
                _("The page opens, but the visit must also be counted, once."),
                opened,
            )
    return _("The page opens, and each visit is counted.")


def _with_an_idle_worker(call: Service, *args: object) -> tuple[Attempt, list[Attempt]]:
    """The worker is as quick as one can be: a job is over before `submit` returns."""
    jobs: list[Future[Attempt]] = []
    with ThreadPoolExecutor(1) as worker:

        def submit(job: Service) -> None:
            jobs.append(worker.submit(attempt, job))
            wait(jobs, timeout=limits.SECONDS)  # it may need a lock that the caller holds

        called = attempt(call, *args, submit)
    return called, [job.result() for job in jobs]


@exercise
def missing_invoices(sell: Service) -> str:
    invoices = "CREATE TABLE invoice (order_id INTEGER REFERENCES orders, quantity INTEGER)"
    with scratch("postgres", "shop", invoices) as db:
        paid, jobs = _with_an_idle_worker(sell, 1, accept)
        require(
            paid.error is None and orders(db) == [1],
            _("An order that is paid must be saved."),
            paid,
        )
        require(jobs, _("The invoice must still be written by the worker, through `submit`."), paid)
        require(
            db.rows("SELECT * FROM invoice") == [(1, 1)],
            _(
                "The order has no invoice, or a wrong one. The second trace is the worker's, "
                "which ran as soon as it was given the job."
            ),
            paid,
            *jobs,
        )
        declined, jobs = _with_an_idle_worker(sell, 2, decline)
        require(
            isinstance(declined.error, Declined) and orders(db) == [1] and not jobs,
            _("A declined payment must raise, and leave no order and no job for the worker."),
            declined,
        )
    return _("However quick the worker is, it finds the order.")


@exercise
def slow_best_seller(ship: Service) -> str:
    refusals: list[OperationalError] = []

    def quote() -> int:
        try:
            with unobserved():
                db.rows("SELECT * FROM product WHERE id = 1 FOR NO KEY UPDATE NOWAIT")
        except OperationalError as refusal:
            refusals.append(refusal)
        return 5_00

    with scratch("postgres", "shop") as db:
        shipped = attempt(ship, 1, quote)
        require(
            not refusals,
            _(
                "A second customer wanted a keyboard during this sale, and could only wait. "
                "The check asks with `NOWAIT`, so the wait shows as an error."
            ),
            shipped,
            *map(error, refusals),
        )
        sold = ([1], {1: 85_00}, [4, 1])
        require(
            shipped.error is None and (orders(db), payments(db), stock(db)) == sold,
            _("A sale must save the order, lower the stock, and charge 80 € plus the quote."),
            shipped,
        )
        unquoted = attempt(ship, 2, time_out)
        require(
            isinstance(unquoted.error, Unreachable)
            and (orders(db), payments(db), stock(db)) == sold,
            _("When there is no quote, the sale must raise and change nothing."),
            unquoted,
        )
        repeated = attempt(ship, 1, quote)
        require(
            (orders(db), payments(db), stock(db)) == sold,
            _("Order 1 was sent a second time. That must change nothing."),
            repeated,
        )
        db.execute("UPDATE product SET stock = 0 WHERE id = 1")
        sold_out = attempt(ship, 3, quote)
        require(
            sold_out.error and (orders(db), payments(db)) == sold[:2],
            _("With no keyboard left, the sale must raise and save nothing."),
            sold_out,
        )
    return _("Nobody waits for the carrier but the customer who asked for the quote.")
