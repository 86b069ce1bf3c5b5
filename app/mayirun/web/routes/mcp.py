"""`/mcp`, for hosts on other machines. Each key has one chat, in which its calls wait for their person."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from flask import Blueprint, Response, current_app, g, request

from mayirun.execution.interpreters import named_libraries
from mayirun.mcp_server.session import HostSession
from mayirun.proxy.request_monitor import MonitoredRequest
from mayirun.store.owner import OWNER
from mayirun.web.auth.access import with_mcp_key
from mayirun.web.auth.connections import OpenConnection
from mayirun.web.context import chat_service, connections, own_chat, services
from mayirun.web.routes.files import STALL_SECONDS

if TYPE_CHECKING:
    from mayirun.mcp_server.http import HttpTransport

routes = Blueprint("mcp", __name__)
_lock = threading.Lock()


def _transport() -> "HttpTransport":
    from mayirun.mcp_server.http import HttpTransport

    with _lock:
        if "mayirun.mcp" not in current_app.extensions:
            libraries = ", ".join(named_libraries(chat_service().files.modules(OWNER)))
            current_app.extensions["mayirun.mcp"] = HttpTransport(libraries)
        transport: HttpTransport = current_app.extensions["mayirun.mcp"]
    return transport


def _session() -> HostSession:
    """The chat's id comes from the key's digest, so nobody else can take it first."""
    valid = {key.digest for key in services().guests.people.credentials(g.user, "mcp")}
    with _lock:
        everyones: dict[int, dict[str, HostSession]] = current_app.extensions.setdefault(
            "mayirun.mcp_sessions", {}
        )
        own = everyones[g.user] = {
            digest: each for digest, each in everyones.get(g.user, {}).items() if digest in valid
        }
        if g.key.digest not in own:
            chat = own_chat(hashlib.sha256(f"chat of {g.key.digest}".encode()).hexdigest()[:16])
            own[g.key.digest] = HostSession(chat_service(), chat, f"MCP: {g.key.label}", approves=False)
        return own[g.key.digest]


@routes.post("/mcp")
@with_mcp_key
def exchange() -> Response:
    body, client = request.get_data(), MonitoredRequest(socket := request.environ.get("gunicorn.socket"))
    if socket:
        socket.settimeout(STALL_SECONDS)

    def interrupt() -> None:
        client.abandoned = True

    def has_left() -> bool:
        client.check()
        return client.abandoned

    with ExitStack() as stack:
        stack.enter_context(connections().admitted(OpenConnection(g.user, "api", g.is_allowed, interrupt)))
        messages = _transport().answer(g.user, _session(), list(request.headers), body, has_left)
        if not (start := next(stack.enter_context(closing(messages)), None)):
            return Response("The key was revoked, or mayirun is stopping.", 503, mimetype="text/plain")
        chunks: Iterator[bytes] = (message.get("body", b"") for message in messages)
        headers = [
            (name.decode(), value.decode()) for name, value in start["headers"] if name != b"connection"
        ]
        response = Response(chunks, start["status"], headers)
        response.call_on_close(stack.pop_all().close)
    return response
