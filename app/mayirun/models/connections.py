"""Clients of a model server, each with one connection, kept between requests and lent to one at a time."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import httpx

from mayirun.models.protocol import FIRST_TOKEN_PATIENCE, LOOKUP_SECONDS, CancelHandle
from mayirun.models.transport import Transport

Client = TypeVar("Client")

MAX_IDLE = 16


class Connections(Generic[Client]):
    def __init__(self, make: Callable[..., Client], url: str, key: str, silence: float) -> None:
        """`make` takes the arguments of `httpx.Client`."""
        self._make, self._silence = make, silence
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Loading certificates is slow: do it once, and only when they will be used.
        self._tls = httpx.create_ssl_context() if url.startswith("https") else None
        self._lock = threading.Lock()
        self._idle: list[tuple[Client, Transport]] = []

    @contextmanager
    def lend(
        self, line: CancelHandle | None = None, session: str = "", body: Mapping[str, Any] | None = None
    ) -> Iterator[Client]:
        """A client for a few look-ups, or for one stream on `line`, whose request gets `body` as its JSON."""
        with self._lock:
            kept = self._idle.pop() if self._idle else None
        client, transport = kept or self._open()
        transport.line, transport.session = line or CancelHandle(), session
        transport.body = None if body is None else json.dumps(body).encode()
        transport.seconds = self._silence * FIRST_TOKEN_PATIENCE if line else LOOKUP_SECONDS
        keep = False
        try:
            yield client
            keep = True
        finally:
            transport.line.release()
            transport.body = None
            with self._lock:
                if keep := keep and not transport.line.hung_up and len(self._idle) < MAX_IDLE:
                    self._idle.append((client, transport))
            if not keep:
                transport.close()

    def _open(self) -> tuple[Client, Transport]:
        transport = Transport(self._tls)
        return self._make(transport=transport, headers=self._headers, follow_redirects=False), transport
