"""The `mcp` package's HTTP transport, which is ASGI, for a request on one of the server's threads.

It keeps no protocol sessions. A host's state is its key's chat, under either revision.
"""

import json
import threading
from collections.abc import Callable, Generator, MutableMapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

import anyio
from anyio.from_thread import start_blocking_portal
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from mayirun.errors import Busy
from mayirun.mcp_server.protocol import Context, make_server
from mayirun.mcp_server.session import HostRequest, HostSession

MAX_REQUESTS, MAX_OF_ONE_PERSON = 64, 8  # at once; each holds a thread
POLL_SECONDS = 0.1

Message = MutableMapping[str, Any]


@dataclass(eq=False)
class _Exchange:
    person: int
    session: HostSession
    id: object  # The host's own, for the request.
    request: HostRequest = field(default_factory=HostRequest)


class HttpTransport:
    def __init__(self, libraries: str) -> None:
        def exchange(context: Context) -> _Exchange:
            assert context.request
            found: _Exchange = context.request.scope["mayirun"]
            return found

        server = make_server(
            lambda context: exchange(context).session, lambda context: exchange(context).request, libraries
        )
        self._manager, self._stack = StreamableHTTPSessionManager(server, stateless=True), ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.enter_context(self._portal.wrap_async_context_manager(self._manager.run()))
        self._lock, self._open = threading.Lock(), set[_Exchange]()

    def answer(
        self,
        person: int,
        session: HostSession,
        headers: list[tuple[str, str]],
        body: bytes,
        has_left: Callable[[], bool],
    ) -> Generator[Message, None, None]:
        """The ASGI messages of the response. Closing the iterator cancels the call, and so does the host's leaving."""
        exchange, sent = self._admit(person, session, body), SimpleQueue[Message | None]()
        unread = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            if not unread:
                await anyio.sleep_forever()
            return unread.pop()

        async def send(message: Message) -> None:
            sent.put(message)

        encoded = [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        scope = {"type": "http", "method": "POST", "path": "/mcp", "query_string": b"", "headers": encoded}
        task = self._portal.start_task_soon(
            self._manager.handle_request, scope | {"mayirun": exchange}, receive, send
        )
        task.add_done_callback(lambda _: sent.put(None))
        try:
            while not has_left():
                with suppress(Empty):
                    if (message := sent.get(timeout=POLL_SECONDS)) is None:
                        return
                    yield message
        finally:
            exchange.request.cancelled = True
            task.cancel()
            with self._lock:
                self._open.discard(exchange)

    def _admit(self, person: int, session: HostSession, body: bytes) -> _Exchange:
        """Before 2026 a host cancels with a request of its own, which the package could not match without sessions."""
        number = cancelled = None
        with suppress(ValueError, RecursionError, AttributeError, KeyError, TypeError):
            number = (message := json.loads(body)).get("id")
            cancelled = (
                message["params"]["requestId"] if message["method"] == "notifications/cancelled" else None
            )
        with self._lock:
            for other in self._open:
                if cancelled is not None and other.session is session and other.id == cancelled:
                    other.request.cancelled = True
            is_full = (
                len(self._open) >= MAX_REQUESTS
                or sum(one.person == person for one in self._open) >= MAX_OF_ONE_PERSON
            )
            if is_full and cancelled is None:
                raise Busy("Too many MCP calls are under way; try again when one has ended.")
            self._open.add(exchange := _Exchange(person, session, number))
        return exchange
