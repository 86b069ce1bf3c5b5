"""Having the model loaded, and the start of its prompt read, while the person is still typing.

A warm-up asks for one token. It is the very prefix of the request to come, and it is skipped whenever it could push
someone else's prompt out of the server's cache.
"""

import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace

from mayirun.errors import Refusal
from mayirun.models.protocol import Backend, CancelHandle, Request
from mayirun.models.queue import ModelQueue

WARM_SECONDS = 240  # Ollama unloads a model after five minutes.
COURTESY_SECONDS = 120  # How long another person's prompt is left in the cache.


class ModelWarmer:
    def __init__(self, backend: Backend, queue: ModelQueue) -> None:
        self._backend, self._queue = backend, queue
        self._lock = threading.Lock()
        self._cancel_handle: CancelHandle | None = None
        self._person, self._used_at = 0, float("-inf")
        self._cached_prefix: object = None  # Names what the server's cache holds.

    @property
    def is_cold(self) -> bool:
        """Whether the server has probably unloaded its model."""
        return time.monotonic() - self._used_at > WARM_SECONDS

    def used(self, person: int, prefix: object = None) -> None:
        """A real request begins or has ended. A server keeps what it has read of a warm-up that is cancelled."""
        with self._lock:
            self._person, self._used_at, self._cached_prefix = person, time.monotonic(), prefix
            if self._cancel_handle:
                self._cancel_handle.cancel()

    def warm(self, person: int, prefix: object, request: Callable[[CancelHandle], Request]) -> None:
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

    def _send(self, make_request: Callable[[CancelHandle], Request], cancel_handle: CancelHandle) -> None:
        try:
            with suppress(Refusal):  # The real request will meet the same fault, and show it.
                request = make_request(cancel_handle)
                request = replace(request, options={**request.options, "max_tokens": 1})
                with closing(self._backend.stream(request, cancel_handle)) as chunks:
                    next(chunks, None)
        finally:
            with self._lock:
                self._cancel_handle = None
