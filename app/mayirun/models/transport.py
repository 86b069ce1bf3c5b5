"""One lasting connection to a model server, as a transport for httpx and for Ollama's client.

It is built on `http.client`, which reads a token for a fraction of the CPU that httpx's own transport needs,
and shows its socket, so that a `Line` can hang it up. It serves one request at a time.
"""

import http.client
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from mayirun.models import gathering
from mayirun.models.protocol import CONNECT_SECONDS, LOOKUP_SECONDS, CancelHandle, ModelError

IDLE_SECONDS = 60  # Longer, and a router on the way may have forgotten the connection without a word.
MAX_LINE = 16_000_000  # bytes in one event of a stream


class Transport(httpx.BaseTransport):
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._connection: http.client.HTTPConnection | None = None
        self._used_at = 0.0
        # Set for each request.
        self.line = CancelHandle()
        self.session = ""
        self.body: bytes | None = None  # Replaces the client's own.
        self.seconds: float = LOOKUP_SECONDS

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if time.monotonic() - self._used_at > IDLE_SECONDS:
            self.close()
        was_open = bool(self._connection and self._connection.sock)
        with _as_httpx_errors():
            try:
                answer = self._send(request)
            except (ConnectionError, ssl.SSLError):
                if not was_open or self.line.hung_up:
                    raise
                self.close()  # The server had closed it meanwhile.
                answer = self._send(request)
        return httpx.Response(answer.status, headers=_headers(answer), stream=_Lines(answer, self))

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def finished(self) -> None:
        self._used_at = time.monotonic()

    def _send(self, request: httpx.Request) -> http.client.HTTPResponse:
        if not (self._connection and self._connection.sock):
            self._connection = self._connect(request.url)
        connection = self._connection
        connection.sock.settimeout(self.seconds)
        self.line.connected(connection.sock)
        # `http.client` supplies both of these, and asks for no compression.
        headers = {k: v for k, v in request.headers.items() if k not in ("content-length", "accept-encoding")}
        if self.body is not None:
            headers["content-type"] = "application/json"
        if self.session:
            headers["x-session-id"] = self.session
        body = request.read() or None if self.body is None else self.body
        connection.request(request.method, request.url.raw_path.decode(), body, headers)
        return connection.getresponse()

    def _connect(self, url: httpx.URL) -> http.client.HTTPConnection:
        host = url.raw_host.decode()
        connection = (
            http.client.HTTPSConnection(host, url.port or 443, timeout=CONNECT_SECONDS, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(host, url.port or 80, timeout=CONNECT_SECONDS)
        )
        connection.response_class = gathering.Response
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise httpx.ConnectError(str(error)) from error
        return connection


class _Lines(httpx.SyncByteStream):
    """A body of JSON, in pieces that are whole lines."""

    def __init__(self, answer: http.client.HTTPResponse, transport: Transport) -> None:
        self._answer, self._transport = answer, transport
        self._read_to_end = False

    def __iter__(self) -> Iterator[bytes]:
        pending = bytearray()
        with _as_httpx_errors():
            while piece := self._answer.read1(65536):
                lines, newline, rest = piece.rpartition(b"\n")
                if newline:
                    yield _escaped(bytes(pending) + lines + newline)
                    pending.clear()
                pending += rest
                if len(pending) > MAX_LINE:
                    raise ModelError(
                        f"The model server sent a line of over {MAX_LINE:,} bytes; check --upstream."
                    )
            if self._answer.length:
                raise http.client.IncompleteRead(b"", self._answer.length)
        self._read_to_end = True
        if pending:
            yield _escaped(bytes(pending))

    def close(self) -> None:
        self._answer.close()
        self._transport.finished() if self._read_to_end else self._transport.close()


def _escaped(lines: bytes) -> bytes:
    """Ollama's client would split a line at these characters, which JSON allows inside a string."""
    if lines.isascii():
        return lines
    return (
        lines.replace(b"\xc2\x85", b"\\u0085")
        .replace(b"\xe2\x80\xa8", b"\\u2028")
        .replace(b"\xe2\x80\xa9", b"\\u2029")
    )


def _headers(answer: http.client.HTTPResponse) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in answer.getheaders()]


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise httpx.ReadTimeout(str(error)) from error
    except (OSError, http.client.HTTPException) as error:
        raise httpx.ReadError(str(error)) from error
