"""Connections that stay open: to count them, cap them, and end those whose right to be there has gone."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from mayirun.errors import Busy
from mayirun.store.sessions import OWNER

MAX_SOCKETS = 500  # Each holds one of the server's threads.
OWNERS_SOCKETS = 50  # Of those, kept for the owner.
GUESTS_SOCKETS = 12
WATCHERS = 100  # of one person's chats


@dataclass(eq=False)
class Stay:
    person: int  # For a watcher, the person whose chat it is.
    kind: Literal["page", "watcher", "api"]
    is_allowed: Callable[[], bool]
    interrupt: Callable[[], None]
    expelled: bool = False


class Presence:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._stays: set[Stay] = set()
        self.closing = False

    @contextmanager
    def admitted(self, stay: Stay) -> Iterator[None]:
        with self._lock:
            if stay.kind != "api":  # The model's queue limits those.
                self._check_room(stay)
            self._stays.add(stay)
        try:
            self._recheck(stay)  # Its right may have gone since its request was let in.
            yield
        finally:
            with self._lock:
                self._stays.discard(stay)

    def _check_room(self, stay: Stay) -> None:
        counts: Counter[tuple[int, str]] = Counter(
            (other.person, other.kind) for other in self._stays if other.kind != "api"
        )
        own = counts[stay.person, stay.kind]
        is_owners = (stay.person, stay.kind) == (OWNER, "page")
        if stay.kind == "watcher" and own >= WATCHERS:
            raise Busy(f"{WATCHERS} people are watching, which is the limit; wait until one leaves.")
        if stay.kind == "page" and not is_owners and own >= GUESTS_SOCKETS:
            raise Busy(f"You have {GUESTS_SOCKETS} pages open, which is the limit; close one.")
        if counts.total() >= (limit := MAX_SOCKETS - (0 if is_owners else OWNERS_SOCKETS)):
            raise Busy(f"This mayirun has {limit} pages open, which is the limit; wait until one is closed.")

    def pages(self) -> Counter[int]:
        return Counter(stay.person for stay in self._all() if stay.kind == "page")

    def recheck(self, person: int) -> None:
        for stay in self._all():
            if stay.person == person:
                self._recheck(stay)

    def close(self) -> None:
        """Called from a signal handler, so it takes no lock."""
        self.closing = True
        for stay in self._stays.copy():
            stay.interrupt()

    def _all(self) -> list[Stay]:
        with self._lock:
            return list(self._stays)

    def _recheck(self, stay: Stay) -> None:
        if not stay.is_allowed():
            stay.expelled = True
            stay.interrupt()
