"""The one scheduler, under `play`, `explore` and the judge's serial replays.

Each session is an actor: ordinary blocking code in a greenlet, which is like a thread that
runs only when it is handed control. An actor hands control back before each statement, and
whenever the database says that its statement waits for a lock. So one statement runs at a
time, in exactly the order that is asked for.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from contextvars import copy_context
from itertools import count

from greenlet import getcurrent, greenlet

from txkit import limits
from txkit.engines.link import Link, Listener, listeners
from txkit.errors import LimitExceeded
from txkit.schedules.step import Step
from txkit.schedules.watchdog import heartbeat


class Actor(Listener):
    schedules = True
    scheduler: Scheduler
    thread: greenlet

    def __init__(self, name: str) -> None:
        self.name = name
        self.steps: list[Step] = []
        self.step: Step | None = None  # the one in progress
        self.blockers: list[Link] = []
        self.times_out = False  # the database will end its wait by itself
        self.unfinished = False  # it ended while waiting, or without COMMIT
        self.abandoned = False
        self.alive = False
        self.conflicts = 0

    def live(self) -> None:
        listeners.set((*listeners.get(), self))
        try:
            self.alive = True
            self.act()
        finally:
            self.alive = False

    def act(self) -> None:
        """Run the session, calling `pause`, `begin` and `end` around its statements."""
        raise NotImplementedError

    def result(self) -> Sequence[Hashable]:
        """What the session observed, in a form that can be compared with a serial run's."""
        raise NotImplementedError

    @property
    def failed(self) -> bool:
        raise NotImplementedError

    @property
    def has_mistake(self) -> bool:
        return any(step.is_mistake for step in self.steps)

    def pause(self) -> None:
        if not self.abandoned:
            self.scheduler.home.switch()

    def begin(self, step: Step, link: Link) -> None:
        self.step, step.started = step, next(self.scheduler.clock)
        if self.scheduler.waiting:
            self.scheduler.choose_victim(link)

    def end(self, step: Step) -> None:
        self.step, step.finished, self.blockers = None, next(self.scheduler.clock), []

    def blocked(self, link: Link, blockers: list[Link]) -> None:
        self.blockers = blockers
        if self.times_out and self.step:
            # Nobody else runs until the timeout fires, or the outcome would depend on speed.
            self.step.waited_for = self.scheduler.names(blockers)
            time.sleep(0.002)
        else:
            self.scheduler.home.switch()


def _serve(actor: Actor) -> None:
    """One greenlet lives a session's every schedule: a new one costs more than a statement."""
    while True:
        actor.live()
        actor = actor.scheduler.home.switch()


class Scheduler:
    """Runs one schedule. `threads` keeps each session's greenlet for the next."""

    def __init__(
        self, actors: Sequence[Actor], resolves_deadlocks: bool, threads: dict[str, greenlet]
    ) -> None:
        self.actors, self.resolves_deadlocks = actors, resolves_deadlocks
        for actor in actors:
            actor.scheduler = self
            actor.thread = threads[actor.name] = threads.get(actor.name) or greenlet(_serve)
            actor.thread.gr_context = copy_context()
        self.waiting: list[Actor] = []  # in the order in which they began to wait
        self.overtaken = False
        self.clock = count()
        self.home = getcurrent()
        self._beat = heartbeat()

    def run(self, choose: Callable[[list[Actor]], Actor]) -> None:
        """Let `choose` pick who goes next, until nobody can."""
        try:
            for actor in self.actors:
                self._resume(actor)
            while ready := [a for a in self.actors if a.alive and not a.blockers]:
                # A retry loop against a paused holder would make the schedules endless.
                actor = choose([a for a in ready if a.conflicts < limits.RETRIES] or ready)
                is_awaited = any(actor in self._blocking(waiter) for waiter in self.waiting)
                self._resume(actor)
                if actor.blockers:
                    self.waiting.append(actor)
                if is_awaited:
                    self._settle()
                for waiter in self.waiting:
                    if waiter.step and not waiter.step.waited_for:
                        waiter.step.waited_for = self.names(waiter.blockers)
        finally:
            self._abandon()

    def _resume(self, actor: Actor) -> None:
        self._beat(actor)
        actor.thread.switch(actor)

    def _settle(self) -> None:
        """Let every waiter that the last statement has freed finish its own."""
        queue = {actor: self._blocking(actor) for actor in self.waiting}
        since, moved = time.monotonic(), True
        while moved or self._deadlocked(since):
            moved = False
            for actor in list(self.waiting):
                before = (actor.step, actor.blockers)
                self._resume(actor)
                moved |= actor.step is not before[0] or actor.blockers != before[1]
                if not actor.blockers:
                    self.waiting.remove(actor)
        # PostgreSQL nearly always serves two waiters for one row in order, but not always.
        self.overtaken |= any(
            first in self.waiting and later not in self.waiting and later in self._blocking(first)
            for later, ahead in queue.items()
            for first in ahead
            if later not in queue.get(first, ())  # that was a deadlock, and no queue
        )

    def _blocking(self, actor: Actor) -> list[Actor]:
        runners = [link.runner for link in actor.blockers]
        return [other for other in self.actors if other.thread in runners]

    def names(self, links: list[Link]) -> tuple[str, ...]:
        return tuple(a.name for a in self.actors if any(link.runner is a.thread for link in links))

    def _deadlocked(self, since: float) -> bool:
        """Whether waiters form a cycle, which the database is about to break."""
        cycle = set(self.waiting) if self.resolves_deadlocks else set()
        while free := {actor for actor in cycle if cycle.isdisjoint(self._blocking(actor))}:
            cycle -= free
        if cycle:
            waited = time.monotonic() - since
            if waited > limits.SECONDS:
                raise LimitExceeded(f"A deadlock was not resolved within {limits.SECONDS} s.")
            time.sleep(min(waited / 10, 0.02))  # spare the server a stream of questions
        return bool(cycle)

    def choose_victim(self, link: Link) -> None:
        """Whoever is waited for may close a cycle next, and should be the one to find it.

        The fewer sessions are still free, the sooner it looks, so in a longer cycle the last
        to wait is still the first to look.
        """
        if any(link in actor.blockers for actor in self.waiting):
            free = sum(actor.alive for actor in self.actors) - len(self.waiting) - 1
            link.hasten_deadlock_check(1 + 25 * free)

    def _abandon(self) -> None:
        """Stop those that cannot finish, waiters before holders, so that none wakes and goes on."""
        left = [actor for actor in self.actors if actor.alive]
        while left:
            holders = {holder for actor in left for holder in self._blocking(actor)}
            actor = next((actor for actor in left if actor not in holders), left[0])
            left.remove(actor)
            actor.unfinished = actor.abandoned = True
            actor.thread.throw()
