"""The queue in front of one model server. People take turns, however many requests each of them sends."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mayirun.errors import Busy
from mayirun.store.owner import OWNER

GUEST_REQUESTS, OWNER_REQUESTS = 8, 256  # waiting or under way
REPORT_SECONDS = 0.5  # How often a waiter reports its place; reporting every move would be quadratic.


@dataclass(eq=False)
class Ticket:
    person: int
    stopped: Callable[[], bool]
    wake: threading.Event = field(default_factory=threading.Event)  # Set it to have `stopped` seen at once.
    place: int = 0  # Counted from 1 while it waits.
    admitted: bool = False


class ModelQueue:
    def __init__(self, slots: Callable[[], int], is_shared: Callable[[], bool]) -> None:
        """While the server `is_shared`, nobody gets every slot, since a reply cannot be paused for another."""
        self._slots, self._is_shared = slots, is_shared
        self._keeps_one_free = False
        self._lock = threading.Lock()
        self._waiting: list[Ticket] = []
        self._active: Counter[int] = Counter()
        self._served: dict[int, int] = {}  # When each person last got or left a slot, by `_clock`.
        self._clock = itertools.count(1)

    @property
    def is_idle(self) -> bool:
        with self._lock:
            return not (self._waiting or self._active.total())

    @contextmanager
    def slot(self, ticket: Ticket, report_place: Callable[[int], None] = lambda _: None) -> Iterator[bool]:
        """Waits, reporting each new place in line. Yields False if the ticket was stopped first."""
        self._keeps_one_free = self._is_shared()
        with self._lock:
            count = self._active[ticket.person] + sum(t.person == ticket.person for t in self._waiting)
            if count >= (OWNER_REQUESTS if ticket.person == OWNER else GUEST_REQUESTS):
                raise Busy(
                    f"You have {count} requests for the model under way, which is the limit; let one end."
                )
            self._waiting.append(ticket)
            self._admit()
        try:
            reported = 0
            while not (ticket.admitted or ticket.stopped()):
                if reported != (place := ticket.place):
                    report_place(reported := place)
                ticket.wake.wait(REPORT_SECONDS)
            yield not ticket.stopped()
        finally:
            with self._lock:
                if ticket.admitted:
                    self._active[ticket.person] -= 1
                    self._served[ticket.person] = next(self._clock)
                else:
                    self._waiting.remove(ticket)
                self._admit()

    def _admit(self) -> None:
        """First whoever has the fewest slots, then whoever has gone longest without one."""
        ahead = self._active.copy()

        def rank(ticket: Ticket) -> tuple[int, int]:
            ahead[ticket.person] += 1
            return ahead[ticket.person], self._served.get(ticket.person, 0)

        self._waiting.sort(key=rank)
        slots = self._slots()
        most = max(1, slots - self._keeps_one_free)
        while self._waiting and self._active.total() < slots and self._active[self._waiting[0].person] < most:
            ticket = self._waiting.pop(0)
            self._active[ticket.person] += 1
            self._served[ticket.person] = next(self._clock)
            ticket.admitted = True
            ticket.wake.set()
        for place, ticket in enumerate(self._waiting, 1):
            ticket.place = place
