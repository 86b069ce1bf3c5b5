"""Guests' cards that wait for the owner, oldest first. It is worked out from the store, so a restart loses none."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mayirun.chat.gate import Gate
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.registry import ChatRegistry
from mayirun.store.owner import OWNER


class OwnerInbox:
    def __init__(self, registry: ChatRegistry, gate: Gate) -> None:
        self._registry, self._gate = registry, gate
        self._lock = threading.Lock()
        self._cards: dict[OpenChat, str] = {}  # With the fingerprint of each chat's card.
        self._readers: set[threading.Event] = set()
        registry.observers.append(self._look_at)

    def __len__(self) -> int:
        return len(self._cards)

    def cards(self) -> list[tuple[OpenChat, str]]:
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

    def _look_at(self, chat: OpenChat) -> None:
        if chat.owner == OWNER:
            return
        call = chat.repo.offered()
        decision = self._gate.decide(chat.repo.info(), call) if call else None
        fingerprint = decision.fingerprint if decision and decision.needs_owner else None
        with self._lock:
            if self._cards.get(chat) == fingerprint:
                return
            # A card that changes goes to the end, never in the place of one that the owner has read.
            self._cards.pop(chat, None)
            if fingerprint:
                self._cards[chat] = fingerprint
            for wake in self._readers:
                wake.set()
        self._registry.wake(OWNER)
