"""Guests' cards that wait for the owner, oldest first. It is worked out from the store, so a restart loses none."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mayirun.chat.gate import Gate
from mayirun.chat.room import Feed, Room
from mayirun.store.sessions import OWNER


class Inbox:
    def __init__(self, feed: Feed, gate: Gate) -> None:
        self._feed, self._gate = feed, gate
        self._lock = threading.Lock()
        self._cards: dict[Room, str] = {}  # With the fingerprint of each room's card.
        self._readers: set[threading.Event] = set()
        feed.observers.append(self._look_at)

    def __len__(self) -> int:
        return len(self._cards)

    def cards(self) -> list[tuple[Room, str]]:
        with self._lock:
            return list(self._cards.items())

    @contextmanager
    def watched(self, wake: threading.Event) -> Iterator[None]:
        with self._lock:
            self._readers.add(wake)
        try:
            yield
        finally:
            with self._lock:
                self._readers.discard(wake)

    def _look_at(self, room: Room) -> None:
        if room.owner == OWNER:
            return
        call = room.offered()
        needs_owner = call and self._gate.needs_owner(room.chat(), call)
        fingerprint = self._gate.fingerprint(room.chat(), call) if call and needs_owner else None
        with self._lock:
            if self._cards.get(room) == fingerprint:
                return
            # A card that changes goes to the end, never in the place of one that the owner has read.
            self._cards.pop(room, None)
            if fingerprint:
                self._cards[room] = fingerprint
            for wake in self._readers:
                wake.set()
        self._feed.wake(OWNER)
