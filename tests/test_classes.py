from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, wraps
from typing import final

import pytest
from bank import Account, Boom, balance, log, logged

import txkit
from txkit import in_transaction, service, session, transactional


@pytest.fixture(autouse=True)
def bank():
    return txkit.use("sqlite", "bank")


def noted(call):
    with txkit.trace() as t:
        result = call()
    return result, [note.kind for note in t.notes]


def read_only():
    return in_transaction() and session().read_only


@pytest.mark.parametrize("bean", [lambda cls: cls, service])
def test_class_settings_reach_down_but_not_up_and_never_merge(bean):
    class Parent:
        def inherited(self):
            return in_transaction()

    @transactional(read_only=True)
    class Reports(Parent):
        def read(self):
            return read_only()

        @transactional(timeout=60)
        def write(self):
            return in_transaction(), read_only()

        def _private(self):
            return in_transaction()

    class More(Reports):
        def added(self):
            return read_only()

    @transactional
    class Writing(Reports):
        def added(self):
            return in_transaction(), read_only()

    more = bean(More)()
    assert (more.inherited(), more._private()) == (False, False)
    assert (more.read(), more.added(), more.write()) == (True, True, (True, False))
    assert bean(Writing)().added() == (True, False)


class Traps:
    def through_self(self):
        return self.public()

    def through_proxy(self):
        return self.me.public()

    @transactional
    def public(self):
        return in_transaction()

    @transactional
    def _private(self):
        return in_transaction()

    @final
    @transactional
    def sealed(self):
        return in_transaction()


def test_the_proxy_has_springs_traps_and_the_trace_names_them():
    bean = service(type("Bean", (Traps,), {}))()
    bean.me = bean
    assert isinstance(bean, Traps)
    assert noted(bean.public) == noted(bean.through_proxy) == (True, [])
    assert noted(bean.through_self) == (False, ["self_invocation"])
    assert noted(bean._private) == (False, ["private"])
    assert noted(bean.sealed) == (False, ["final"])


def test_without_a_proxy_every_call_works_and_the_trace_warns():
    assert noted(Traps().through_self) == (True, ["spring_would_bypass"])
    assert noted(Traps().sealed) == noted(Traps()._private) == (True, [])


def test_a_final_class_is_refused_in_either_order():
    with pytest.raises(TypeError, match="final"):
        service(final(type("Sealed", (), {})))
    with pytest.raises(TypeError, match="final"):
        final(service(type("Sealed", (), {})))()


def test_an_annotation_on_an_interface():
    class Interface(ABC):
        @transactional
        @abstractmethod
        def save(self): ...

    class Plain(Interface):
        def save(self):
            log("saved")
            return in_transaction()

    assert noted(Plain().save) == (False, ["interface"])
    assert noted(service(type("Bean", (Plain,), {}))().save) == (True, [])
    with pytest.raises(TypeError, match="abstract"):
        service(type("Unfinished", (Interface,), {}))()


def test_a_service_is_built_once_and_saves_orm_changes_without_a_transaction(bank):
    @service
    class Teller:
        def __init__(self, built):
            built.append(self)
            self.built = built

        def empty(self):
            session().get(Account, 1).balance_cents = 0
            return self

    teller = Teller([])
    assert teller.empty() is teller
    assert (len(teller.built), balance(bank)) == (1, 0)


@pytest.mark.parametrize("bean", [lambda cls: cls, service])
@pytest.mark.parametrize("copy_name", [wraps, lambda method: lambda wrapper: wrapper])
def test_a_retry_above_the_decorator_gets_a_transaction_for_each_attempt(bank, bean, copy_name):
    def retry(method):
        @copy_name(method)
        def twice(self):
            try:
                return method(self, "first")
            except Boom:
                return method(self, "second")

        return twice

    @bean
    class Shop:
        @retry
        @transactional
        def order(self, attempt):
            log(attempt)
            if attempt == "first":
                raise Boom

    Shop().order()
    assert logged(bank) == ["second"]


def test_a_covered_method_still_falls_into_the_self_invocation_trap():
    def timed(method):
        return wraps(method)(lambda *args: method(*args))

    @service
    class Shop:
        @timed
        @transactional(propagation="NEVER")
        def never(self):
            return "not refused"

        @timed
        @transactional
        def order(self):
            return in_transaction(), self.never()

    assert noted(Shop().order) == ((True, "not refused"), ["self_invocation"])


@pytest.mark.parametrize("bean", [lambda cls: cls, service])
def test_calling_the_object_and_reading_a_property_are_public(bean):
    @bean
    @transactional
    class Transfer:
        def __call__(self):
            return in_transaction()

        @property
        @transactional
        def total(self):
            return in_transaction()

    assert (Transfer()(), Transfer().total) == (True, True)


def test_a_dataclass_with_slots_passes_its_settings_down():
    @dataclass(slots=True)
    @transactional
    class Parent:
        limit: int = 1

    class Child(Parent):
        def run(self):
            return in_transaction()

    assert Child().run()


def test_a_cached_method_of_a_service_gets_its_transaction():
    @service
    class Shop:
        @cache  # noqa: B019
        @transactional
        def look(self):
            return in_transaction()

    assert noted(Shop().look) == (True, [])
