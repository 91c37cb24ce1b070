"""Runs schedules in a worker thread, so that neither a hang nor Ctrl-C can harm the kernel."""

import ctypes
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from txkit import limits
from txkit.errors import LimitExceeded

T = TypeVar("T")


class Stop(BaseException):
    """Raised inside the worker. It is no Exception, so that a retry loop does not swallow it."""


class _Pulse:
    def __init__(self) -> None:
        self.stopping = False
        self.beat(None)

    def beat(self, actor: Any) -> None:
        if self.stopping:
            raise Stop
        self.actor, self.time = actor, time.monotonic()


_pulse: ContextVar[_Pulse] = ContextVar("pulse")


def heartbeat() -> Callable[[Any], None]:
    """The function by which the worker says which actor it is about to run."""
    return _pulse.get().beat


def guarded(work: Callable[[], T], meanwhile: Callable[[], None] = lambda: None) -> T:
    pulse, outcome = _Pulse(), Future[T]()

    def run() -> None:
        _pulse.set(pulse)
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=copy_context().run, args=[run], name="txkit", daemon=True)
    try:
        worker.start()
        while not wait([outcome], timeout=0.25).done:
            if time.monotonic() - pulse.time > limits.SECONDS:
                raise LimitExceeded(_hang(pulse.actor))
            meanwhile()
    except BaseException:
        _stop(worker, pulse)
        raise
    worker.join()
    return outcome.result()


def _stop(worker: threading.Thread, pulse: _Pulse) -> None:
    """Ask first. Then raise Stop inside it. A thread stuck in C gets that when it wakes."""
    pulse.stopping = True
    if not worker.is_alive():  # one that has yet to start stops at its first beat
        return
    worker.join(0.3)
    if worker.is_alive():
        raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
        raise_in(ctypes.c_ulong(worker.ident or 0), ctypes.py_object(Stop))
        worker.join(2)


def _hang(actor: Any) -> str:
    if actor is None:
        return (
            f"The set-up or the invariant ran for more than {limits.SECONDS} s, so txkit stopped."
        )
    if actor.step:
        sql = " ".join(actor.step.sql.split())[:80]
        return f"{actor.name}'s statement ran for more than {limits.SECONDS} s: {sql}"
    return (
        f"{actor.name} ran for more than {limits.SECONDS} s without a statement, so txkit stopped. "
        "Look for an endless loop, or for a wait on a Python lock: only one session runs at a time."
    )
