"""Reading a fast stream several tokens at a time.

Waking a thread for a token costs more than reading the token, and a page shows only twenty frames a second.
"""

import http.client
import io
import select
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

GATHER_SECONDS = 0.025
PROMPT_READS = 8  # A reply's start is never held back.

_wanted: ContextVar[bool] = ContextVar("gathering", default=False)


@contextmanager
def gathering() -> Iterator[None]:
    """For the streams that this thread opens meanwhile."""
    token = _wanted.set(True)
    try:
        yield
    finally:
        _wanted.reset(token)


class Response(http.client.HTTPResponse):
    def __init__(self, connection: socket.socket, *arguments: Any, **options: Any) -> None:
        super().__init__(connection, *arguments, **options)
        if _wanted.get():
            self.fp = io.BufferedReader(_Gatherer(self.fp.detach()))


class _Gatherer(io.RawIOBase):
    def __init__(self, source: io.RawIOBase) -> None:
        self._source = source
        self._arrivals = select.poll()
        self._arrivals.register(source, select.POLLIN)
        self._reads, self._due = 0, 0.0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        # Only when it has caught up, so that a stream is never slowed.
        if self._reads >= PROMPT_READS and not self._arrivals.poll(0):
            time.sleep(max(0, self._due - time.monotonic()))
        size = self._source.readinto(buffer)
        self._reads, self._due = self._reads + 1, time.monotonic() + GATHER_SECONDS
        return size

    def close(self) -> None:
        self._source.close()
        super().close()
