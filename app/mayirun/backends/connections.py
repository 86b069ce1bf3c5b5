"""Connections to a model server: kept between requests, and each open to being hung up from any thread.

A client here owns one connection and serves one request at a time, which is how a `Line` knows its socket.
"""

import json
import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import httpx

from mayirun.backends.protocol import (
    CONNECT_SECONDS,
    FIRST_TOKEN_PATIENCE,
    LOOKUP_SECONDS,
    Line,
    ModelError,
)

Client = TypeVar("Client")

MAX_IDLE = 16
IDLE_SECONDS = 3  # Less than the 5 after which llama.cpp and uvicorn close their end.
MAX_LINE = 16_000_000  # bytes in one event of a stream


class _Transport(httpx.HTTPTransport):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(verify=tls, limits=httpx.Limits(keepalive_expiry=IDLE_SECONDS))
        self.line = Line()
        self.session = ""
        self.body: bytes | None = None
        self.seconds: float = LOOKUP_SECONDS
        self._socket: socket.socket | None = None

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if self.body is not None:
            request.stream = httpx.ByteStream(self.body)
            request.headers.update(
                {"Content-Length": str(len(self.body)), "Content-Type": "application/json"}
            )
        if self.session:
            request.headers["X-Session-Id"] = self.session
        request.headers["Accept-Encoding"] = "identity"
        request.extensions["timeout"] = httpx.Timeout(self.seconds, connect=CONNECT_SECONDS).as_dict()
        request.extensions["trace"] = self._trace
        if kept := self._socket:
            self.line.connected(kept)
        try:
            response = super().handle_request(request)
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError):
            # A server may close an idle connection just as it is used again.
            if not kept or kept is not self._socket or self.line.hung_up:
                raise
            response = super().handle_request(request)
        if self.body is not None and isinstance(response.stream, httpx.SyncByteStream):
            response.stream = _Lines(response.stream)
        return response

    def _trace(self, event: str, info: Mapping[str, Any]) -> None:
        if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
            self._socket = info["return_value"].get_extra_info("socket")
            self.line.connected(self._socket)


class _Lines(httpx.SyncByteStream):
    """A JSON stream in pieces that are whole lines."""

    def __init__(self, stream: httpx.SyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        for lines in _whole_lines(self._stream):
            # Ollama's client would split a line at these characters, which JSON allows inside a string.
            yield (
                lines.replace(b"\xc2\x85", b"\\u0085")
                .replace(b"\xe2\x80\xa8", b"\\u2028")
                .replace(b"\xe2\x80\xa9", b"\\u2029")
            )

    def close(self) -> None:
        self._stream.close()


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    pending = bytearray()
    for piece in pieces:
        lines, newline, rest = piece.rpartition(b"\n")
        if newline:
            yield bytes(pending) + lines + newline
            pending.clear()
        pending += rest
        if len(pending) > MAX_LINE:
            raise ModelError(f"The model server sent a line of over {MAX_LINE:,} bytes; check --upstream.")
    if pending:
        yield bytes(pending)


class Connections(Generic[Client]):
    def __init__(self, make: Callable[..., Client], url: str, key: str, silence: float) -> None:
        """`make` takes the arguments of `httpx.Client`."""
        self._make, self._silence = make, silence
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        # Loading certificates is slow: do it once, and only when they will be used.
        self._tls = (
            httpx.create_ssl_context() if url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )
        self._lock = threading.Lock()
        self._idle: list[tuple[Client, _Transport]] = []

    @contextmanager
    def lend(
        self, line: Line | None = None, session: str = "", body: Mapping[str, Any] | None = None
    ) -> Iterator[Client]:
        """A client for a few look-ups, or for one stream on `line`, whose request gets `body` as its JSON."""
        with self._lock:
            kept = self._idle.pop() if self._idle else None
        client, transport = kept or self._open()
        transport.line, transport.session = line or Line(), session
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

    def _open(self) -> tuple[Client, _Transport]:
        transport = _Transport(self._tls)
        return self._make(transport=transport, headers=self._headers, follow_redirects=False), transport
