"""Exercises about concurrency are judged by behaviour, so every real cure must pass."""

from contextlib import suppress

import pytest
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm.exc import StaleDataError

import txkit
from txkit import sql, transactional


def retrying(function, isolation="DEFAULT"):
    attempt = transactional(isolation=isolation)(function)

    def call(*args):
        for _ in range(4):
            with suppress(OperationalError, StaleDataError):
                return attempt(*args)
        return attempt(*args)

    return call


def after(lock, function):
    @transactional
    def call(*args):
        sql(lock)
        return function(*args)

    return call


def save_order(order, product):
    sql("INSERT INTO orders VALUES (:id, :product)", id=order, product=product)
    return True


def buy(order, product):
    stock = sql("SELECT stock FROM product WHERE id = :id", id=product).scalar()
    if stock == 0:
        return False
    sql("UPDATE product SET stock = :n WHERE id = :id", n=stock - 1, id=product)
    return save_order(order, product)


@transactional
def buy_atomically(order, product):
    update = "UPDATE product SET stock = stock - 1 WHERE id = :id AND stock > 0"
    return sql(update, id=product).rowcount == 1 and save_order(order, product)


def buy_versioned(order, product):
    stock, version = sql("SELECT stock, version FROM product WHERE id = :id", id=product).one()
    if stock == 0:
        return False
    update = "UPDATE product SET stock = :n, version = :v + 1 WHERE id = :id AND version = :v"
    if sql(update, n=stock - 1, v=version, id=product).rowcount == 0:
        raise StaleDataError
    return save_order(order, product)


def activate(user):
    if sql("SELECT count(*) >= (SELECT seats FROM licence) FROM users WHERE active").scalar():
        return False
    sql("UPDATE users SET active = TRUE WHERE id = :id", id=user)
    return True


def add(account, cents):
    sql("UPDATE account SET balance_cents = balance_cents + :n WHERE id = :id", id=account, n=cents)


def transfer(source, target, cents):
    add(source, -cents)
    add(target, cents)


@transactional
def transfer_downwards(source, target, cents):
    for account, change in sorted([(source, -cents), (target, cents)], reverse=True):
        add(account, change)


NEXT_JOB = "SELECT id FROM job WHERE status = 'new' LIMIT 1 FOR UPDATE SKIP LOCKED"


@transactional
def mark_then_handle(handle):
    job = sql(f"UPDATE job SET status = 'done' WHERE id = ({NEXT_JOB}) RETURNING id").scalar()
    if job:
        handle(job)


def claim_then_handle(handle):
    job = sql(f"UPDATE job SET status = 'taken' WHERE id = ({NEXT_JOB}) RETURNING id").scalar()
    status = "new"
    try:
        if job:
            handle(job)
            status = "done"
    finally:
        sql("UPDATE job SET status = :status WHERE id = :id", status=status, id=job)


CURES = {
    "sell_each_once": {
        "atomic update": buy_atomically,
        "for update": after("SELECT id FROM product ORDER BY id FOR UPDATE", buy),
        "version column": retrying(buy_versioned),
        "repeatable read": retrying(buy, "REPEATABLE READ"),
        "serializable": retrying(buy, "SERIALIZABLE"),
    },
    "stay_within_the_licence": {
        "lock the licence": after("SELECT seats FROM licence FOR UPDATE", activate),
        "lock every user": after("SELECT id FROM users ORDER BY id FOR UPDATE", activate),
        "lock the table": after("LOCK TABLE users IN EXCLUSIVE MODE", activate),
        "serializable": retrying(activate, "SERIALIZABLE"),
    },
    "transfer_both_ways": {
        "higher id first": transfer_downwards,
        "lock both at once": after("SELECT id FROM account ORDER BY id FOR UPDATE", transfer),
        "retry": retrying(transfer),
    },
    "share_the_queue": {"mark first": mark_then_handle, "claim and commit": claim_then_handle},
}


@pytest.mark.parametrize(
    ("exercise", "cure"), [(exercise, cure) for exercise in CURES for cure in CURES[exercise]]
)
def test_every_cure_passes(exercise, cure):
    result = txkit.check(exercise, CURES[exercise][cure])
    assert result.passed, result


def refuse(*args):
    raise RuntimeError


@pytest.mark.parametrize("exercise", CURES)
@pytest.mark.parametrize("answer", [refuse, lambda *args: False, lambda *args: True])
def test_avoiding_the_work_is_no_cure(exercise, answer):
    assert not txkit.check(exercise, answer).passed
