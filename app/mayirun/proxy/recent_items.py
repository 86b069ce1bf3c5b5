"""The output items of recent responses, kept in memory for clients that send them back by reference."""

import json
import threading
import time
from typing import Any

MAX_CHARACTERS = 16_000_000
SECONDS = 3600  # since an item was last used


class RecentItems:
    """An id is 96 random bits, so only the client that was given it can name it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._items: dict[str, tuple[str, float]] = {}  # The least recently used comes first.
        self._size = 0

    def add(self, item: dict[str, Any]) -> None:
        text = json.dumps(item, ensure_ascii=False)
        with self._lock:
            self._items[item["id"]] = text, time.monotonic()
            self._size += len(text)
            self._prune()

    def get(self, item_id: str) -> str:
        """Its JSON, or nothing."""
        with self._lock:
            self._prune()
            text, _ = self._items.pop(item_id, ("", 0))
            if text:
                self._items[item_id] = text, time.monotonic()
            return text

    def _prune(self) -> None:
        while self._items:
            oldest, (text, used) = next(iter(self._items.items()))
            if self._size <= MAX_CHARACTERS and time.monotonic() - used < SECONDS:
                return
            del self._items[oldest]
            self._size -= len(text)
