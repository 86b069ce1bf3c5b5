"""The pages and terminals that are showing a chat.

A viewer is told only *what* changed, and fetches it when it is ready: a slow one sees fewer frames, and nothing piles
up for it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Viewer:
    def __init__(self, wake: threading.Event, revision: str, since: int) -> None:
        self.since = since  # A message that the page reaches back to.
        self.wake = wake
        self.revision: str | None = revision  # What it showed before its first update.
        self.changed = threading.Event()  # Something stored has changed, and not only a step's progress.
        self.changed.set()
        self.messages: set[int] | None = set()  # Those that changed; None if it needs them all.
        self.chats_changed = False


class Viewers:
    def __init__(self, lock: threading.RLock) -> None:
        self._lock = lock
        # Replaced, never changed in place: other chats' threads read it without the lock.
        self._all: list[Viewer] = []

    def __iter__(self) -> Iterator[Viewer]:
        return iter(self._all)

    @contextmanager
    def subscribe(self, wake: threading.Event, revision: str = "", since: int = 0) -> Iterator[Viewer]:
        """A viewer that already shows `revision` is spared the first whole view."""
        viewer = Viewer(wake, revision, since)
        with self._lock:
            self._all = [*self._all, viewer]
            wake.set()
        try:
            yield viewer
        finally:
            with self._lock:
                self._all = [other for other in self._all if other is not viewer]

    def mark_changed(self, message: int | None) -> None:
        for viewer in self:
            viewer.messages = (
                None if message is None or viewer.messages is None else viewer.messages | {message}
            )

    def wake(self) -> None:
        for viewer in self:
            viewer.wake.set()
