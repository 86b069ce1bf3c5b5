"""Having the model loaded, and the start of its prompt read, while the person is still typing.

A warm-up asks for one token. It is the very prefix of the request to come, and it is skipped whenever it could push
someone else's prompt out of the server's cache.
"""

import ipaddress
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from urllib.parse import urlsplit

from mayirun.errors import Refusal
from mayirun.models.protocol import CancelHandle, Request
from mayirun.models.queue import ModelQueue
from mayirun.models.servers import ModelServers

WARM_SECONDS = 240  # Ollama unloads a model after five minutes.
COURTESY_SECONDS = 120  # How long another person's prompt is left in the cache.


class ModelWarmer:
    def __init__(self, servers: ModelServers, queue: ModelQueue, enabled: bool) -> None:
        self._servers, self._queue, self._enabled = servers, queue, enabled
        self._lock = threading.Lock()
        self._cancel_handle: CancelHandle | None = None
        self._person, self._used_at = 0, float("-inf")
        self._cached_prefix: object = None  # Names what the server's cache holds.

    @property
    def is_cold(self) -> bool:
        """Whether a model server on this network has probably unloaded its model."""
        return time.monotonic() - self._used_at > WARM_SECONDS and _is_nearby(self._servers.address)

    def used(self, person: int, prefix: object = None) -> None:
        """A real request begins or has ended. A server keeps what it has read of a warm-up that is cancelled."""
        with self._lock:
            self._person, self._used_at, self._cached_prefix = person, time.monotonic(), prefix
            if self._cancel_handle:
                self._cancel_handle.cancel()

    def warm(self, person: int, prefix: object, request: Callable[[], Request]) -> None:
        if not (self._enabled and self._servers.ready and _is_nearby(self._servers.address)):
            return
        with self._lock:
            age = time.monotonic() - self._used_at
            needless = prefix == self._cached_prefix and age < WARM_SECONDS
            would_evict = person != self._person and age < COURTESY_SECONDS
            if needless or would_evict or self._cancel_handle or not self._queue.is_idle:
                return
            self._person, self._used_at, self._cached_prefix = person, time.monotonic(), prefix
            self._cancel_handle = cancel_handle = CancelHandle()
        threading.Thread(
            target=self._send, args=(request, cancel_handle), name="warm-up", daemon=True
        ).start()

    def _send(self, make_request: Callable[[], Request], cancel_handle: CancelHandle) -> None:
        try:
            with suppress(Refusal):  # The real request will meet the same fault, and show it.
                request = make_request()
                request = replace(request, options={**request.options, "max_tokens": 1})
                with closing(self._servers.stream(request, cancel_handle)) as chunks:
                    next(chunks, None)
        finally:
            with self._lock:
                self._cancel_handle = None


def _is_nearby(address: str) -> bool:
    """A hosted service needs no warming, and would charge for it."""
    host = urlsplit(address).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".lan", ".internal", ".home.arpa"))
