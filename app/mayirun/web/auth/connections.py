"""Connections that stay open: to count them, cap them, and end those whose right to be there has gone."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from mayirun.errors import Busy
from mayirun.store.owner import OWNER

MAX_SOCKETS = 500  # Each holds one of the server's threads.
OWNERS_SOCKETS = 50  # Of those, kept for the owner.
GUESTS_SOCKETS = 12
WATCHERS = 100  # of one person's chats


@dataclass(eq=False)
class OpenConnection:
    person: int  # For a watcher, the person whose chat it is.
    kind: Literal["page", "watcher", "api"]
    is_allowed: Callable[[], bool]
    interrupt: Callable[[], None]
    revoked: bool = False


class OpenConnections:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connections: set[OpenConnection] = set()
        self.closing = False

    @contextmanager
    def admitted(self, connection: OpenConnection) -> Iterator[None]:
        with self._lock:
            if connection.kind != "api":  # The model's queue limits those.
                self._reserve_space(connection)
            self._connections.add(connection)
        try:
            self._recheck(connection)  # Its right may have gone since its request was let in.
            yield
        finally:
            with self._lock:
                self._connections.discard(connection)

    def _reserve_space(self, connection: OpenConnection) -> None:
        counts: Counter[tuple[int, str]] = Counter(
            (other.person, other.kind) for other in self._connections if other.kind != "api"
        )
        own = counts[connection.person, connection.kind]
        is_owners = (connection.person, connection.kind) == (OWNER, "page")
        if connection.kind == "watcher" and own >= WATCHERS:
            raise Busy(f"{WATCHERS} people are watching, which is the limit; wait until one leaves.")
        if connection.kind == "page" and not is_owners and own >= GUESTS_SOCKETS:
            raise Busy(f"You have {GUESTS_SOCKETS} pages open, which is the limit; close one.")
        if counts.total() >= (limit := MAX_SOCKETS - (0 if is_owners else OWNERS_SOCKETS)):
            raise Busy(f"This mayirun has {limit} pages open, which is the limit; wait until one is closed.")

    def pages(self) -> Counter[int]:
        return Counter(connection.person for connection in self._all() if connection.kind == "page")

    def recheck(self, person: int) -> None:
        for connection in self._all():
            if connection.person == person:
                self._recheck(connection)

    def close(self) -> None:
        """Called from a signal handler, so it takes no lock."""
        self.closing = True
        for connection in self._connections.copy():
            connection.interrupt()

    def _all(self) -> list[OpenConnection]:
        with self._lock:
            return list(self._connections)

    def _recheck(self, connection: OpenConnection) -> None:
        if not connection.is_allowed():
            connection.revoked = True
            connection.interrupt()
