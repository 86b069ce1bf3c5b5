"""The /v1 routes. The application that mounts them decides who may use them."""

import json
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import chain
from typing import Any

from flask import Blueprint, Response, request
from werkzeug.exceptions import HTTPException

from mayirun.errors import Busy
from mayirun.models.profiles import ModelProfiles
from mayirun.models.protocol import FIRST_TOKEN_PATIENCE, Content, Finish, ModelError, NativeCall, Reasoning
from mayirun.models.server import ModelServer
from mayirun.models.servers import ModelServers
from mayirun.proxy import json_fields
from mayirun.proxy.api_errors import ApiError, as_api_error, invalid
from mayirun.proxy.completions_request import ClientRequest, read_completion, read_model
from mayirun.proxy.completions_writer import CompletionWriter, Part
from mayirun.proxy.recent_items import RecentItems
from mayirun.proxy.relay import Relay
from mayirun.proxy.reply_reader import Piece
from mayirun.proxy.request_monitor import MonitoredRequest, RequestMonitor
from mayirun.proxy.responses_request import NOTHING_STORED, read_response
from mayirun.proxy.responses_writer import ResponseWriter
from mayirun.settings import Settings
from mayirun.toolcalls.events import WasThought

Writer = CompletionWriter | ResponseWriter
# Held for as long as the model is in use.
Admission = Callable[[MonitoredRequest, ModelServer], AbstractContextManager[None]]

KEEPALIVE_SECONDS = 5
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_SERVED = {
    "chat/completions": "POST",
    "responses": "POST",
    "completions": "POST",
    "embeddings": "POST",
    "models": "GET",
}


def blueprint(
    settings: Settings, servers: ModelServers, profiles: ModelProfiles, admit: Admission
) -> Blueprint:
    routes = Blueprint("proxy", __name__, url_prefix="/v1")
    monitor, recent = RequestMonitor(), RecentItems()

    def admitted(name: str, cleanup: ExitStack) -> tuple[ModelServer, str, MonitoredRequest]:
        monitored = monitor.add(request.environ.get("gunicorn.socket"))
        cleanup.callback(monitor.remove, monitored)
        server, model = servers.find(name)
        cleanup.enter_context(admit(monitored, server))
        monitored.allow(settings.model_timeout * FIRST_TOKEN_PATIENCE)
        return server, model, monitored

    def listed() -> list[str]:
        names = [one.name for one in servers.listing()]
        if not names and (failure := servers.first.failure):
            raise failure
        return names

    def answer(client_request: ClientRequest, writer: Writer) -> Response:
        session = request.headers.get("X-Session-Id", "")
        session = session if session.isascii() and session.isprintable() else ""
        with ExitStack() as cleanup:
            server, model, monitored = admitted(client_request.model, cleanup)
            profile = profiles.profile(server, model, monitored.cancel_handle)
            pieces = Relay(settings, server, profile, profiles, client_request, monitored, session).answer()
            cleanup.enter_context(closing(pieces))
            if not client_request.stream:
                return _json(writer.whole(*_gather(pieces)))
            # The status line waits for the model's first token, so that a refusal can have its own.
            events = _events(writer, chain([next(pieces)], pieces), monitored)
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            response = Response(events, headers=headers, content_type="text/event-stream; charset=utf-8")
            response.call_on_close(cleanup.pop_all().close)
            return response

    @routes.get("/models")
    def models() -> Response:
        return _json({"object": "list", "data": [_model(name) for name in listed()]})

    @routes.get("/models/<path:name>")
    def model(name: str) -> Response:
        if not {name, f"{name}:latest"} & set(listed()):
            message = "There is no such model; GET /v1/models lists them."
            raise ApiError(404, message, param="model", code="model_not_found")
        return _json(_model(name))

    @routes.post("/chat/completions")
    def completion() -> Response:
        body = _body()
        client_request = read_completion(body)
        return answer(client_request, CompletionWriter(client_request, body))

    @routes.post("/responses")
    def response() -> Response:
        body = _body()
        client_request, origins = read_response(body, recent)
        return answer(client_request, ResponseWriter(client_request, body, origins, recent))

    @routes.post("/<any(completions, embeddings):path>")
    def passed_on(path: str) -> Response:
        body = _body()
        with ExitStack() as cleanup:
            server, model, monitored = admitted(read_model(body), cleanup)
            pieces = server.backend.forward(
                f"/{path}", body.values | {"model": model}, monitored.cancel_handle
            )
            cleanup.enter_context(closing(pieces))
            first = next(pieces, b"")

            def sent() -> Iterator[bytes]:
                try:
                    for piece in chain([first], pieces):
                        monitored.allow(settings.model_timeout)
                        monitored.sending_since = time.monotonic()
                        yield piece
                        monitored.sending_since = float("inf")
                except ModelError as error:
                    yield f"\n\ndata: {json.dumps(as_api_error(monitored.interruption or error).body())}\n\n".encode()

            kind = "text/event-stream; charset=utf-8" if body.get("stream", bool) else "application/json"
            response = Response(sent(), headers={"X-Accel-Buffering": "no"}, content_type=kind)
            response.call_on_close(cleanup.pop_all().close)
            return response

    @routes.route("/<path:rest>", methods=_METHODS)
    def other(rest: str) -> Response:
        if rest.startswith(("responses/", "conversations")):
            raise invalid(request.path, NOTHING_STORED)
        served = ", ".join(f"{method} /v1/{path}" for path, method in _SERVED.items())
        raise ApiError(405 if rest in _SERVED else 404, f"mayirun serves only {served}.")

    routes.register_error_handler(Exception, explain)
    return routes


def explain(error: Exception) -> Response:
    wait = getattr(error, "retry_after", None)
    if isinstance(error, Busy):
        error = ApiError(429, str(error))
    if isinstance(error, HTTPException):
        code = "invalid_api_key" if error.code == 401 else None
        error = ApiError(error.code or 500, error.description or error.name, code=code)
    failure = as_api_error(error)
    response = _json(failure.body(), failure.status)
    if wait:
        response.headers["Retry-After"] = str(wait)
    if failure.final:
        response.headers["x-should-retry"] = "false"
    if failure.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _json(value: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(value), status, content_type="application/json")


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "mayirun"}


def _body() -> json_fields.Fields:
    if (request.content_length or 0) > json_fields.MAX_BODY:
        raise json_fields.too_large()
    # A body of unknown length is cut at this limit without a word, so one byte more shows that it was over.
    request.max_content_length = json_fields.MAX_BODY + 1
    return json_fields.parse(request.get_data(cache=False))


def _gather(pieces: Iterable[Piece | Finish]) -> tuple[list[Part], Finish]:
    parts: list[Part] = []
    for piece in pieces:
        if isinstance(piece, Finish):
            return parts, piece
        if isinstance(piece, WasThought):
            parts = [Reasoning(part.text) for part in parts if not isinstance(part, NativeCall)]
        elif not _is_empty(piece):
            parts.append(piece)
    raise AssertionError("A reply always ends in a Finish.")


def _events(
    writer: Writer, pieces: Iterator[Piece | Finish], monitored: MonitoredRequest
) -> Generator[bytes, None, None]:
    yield writer.start().encode()
    sent_at = time.monotonic()
    try:
        for piece in pieces:
            if isinstance(piece, Finish):
                text = writer.end(piece)
            elif not isinstance(piece, WasThought) and not _is_empty(piece):
                text = writer.add(piece)
            elif time.monotonic() - sent_at > KEEPALIVE_SECONDS:
                text = ": working\n\n"
            else:
                continue
            sent_at = monitored.sending_since = time.monotonic()
            yield text.encode()
            monitored.sending_since = float("inf")
    except Exception as error:  # A stream that just ended would look like a whole reply.
        yield writer.fail(as_api_error(error)).encode()


def _is_empty(part: Part) -> bool:
    return isinstance(part, Content) and not part.text
