"""The Flask application's factory."""

import logging

from flask import Flask, Response, current_app, render_template, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.routing import BaseConverter

from mayirun import metrics
from mayirun.chat.service import MAX_MESSAGE
from mayirun.errors import BUG, Busy, Conflict, Forbidden, NotFound, Refusal, TooLarge
from mayirun.proxy import routes as proxy
from mayirun.web import preloading, repeated_requests
from mayirun.web.auth import access, guest_disk
from mayirun.web.auth.connections import OpenConnections
from mayirun.web.auth.session_cookie import session_secret
from mayirun.web.render import filters
from mayirun.web.routes import (
    account,
    assets,
    cards,
    chats,
    data,
    exports,
    files,
    frames,
    inbox,
    mcp,
    mcp_settings,
    messages,
    model_profile,
    models,
    outputs,
    projects,
    reading,
    recipes,
    search,
    secrets,
    settings,
    share,
    socket,
    tools,
    watch_link,
)
from mayirun.web.routes import metrics as metrics_route
from mayirun.web.routes.proxy_queue import queued
from mayirun.wiring import Services

log = logging.getLogger(__name__)

MAX_REQUEST = 2_000_000  # bytes; uploads have their own limit
TOO_LONG = f"That is over the limit of {MAX_MESSAGE:,} characters; shorten it, or attach it as a file."
_STATUS = {Forbidden: 403, NotFound: 404, Conflict: 409, TooLarge: 413, Busy: 429}


class IdConverter(BaseConverter):
    regex = "[a-z0-9]{9,32}"


class NumberConverter(BaseConverter):
    regex = "[0-9]{1,15}"  # Fits SQLite's integers.

    def to_python(self, value: str) -> int:
        return int(value)


class SecretConverter(BaseConverter):
    regex = "[A-Za-z0-9_-]{1,64}"


def create_app(services: Services) -> Flask:
    app = Flask(
        "mayirun", static_folder=assets.root() / "static", template_folder=assets.root() / "templates"
    )
    app.config.update(
        MAX_CONTENT_LENGTH=MAX_REQUEST,
        MAX_FORM_MEMORY_SIZE=MAX_REQUEST,
        SEND_FILE_MAX_AGE_DEFAULT=86400,
        PROVIDE_AUTOMATIC_OPTIONS=False,
        SOCK_SERVER_OPTIONS={"max_message_size": 1024},
    )
    app.extensions["mayirun"] = services
    app.extensions["mayirun.connections"] = OpenConnections()
    app.url_map.converters.update(id=IdConverter, number=NumberConverter, secret=SecretConverter)
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    filters.install(app.jinja_env)
    access.install(app, services.settings)
    repeated_requests.install(app)
    guest_disk.install(app)
    preloading.install(app)
    chat_page = (chats, messages, cards, files, outputs, frames, exports, models, socket)
    for module in (
        *chat_page,
        reading,
        assets,
        search,
        tools,
        recipes,
        projects,
        data,
        account,
        secrets,
        settings,
        mcp_settings,
        mcp,
        model_profile,
        share,
        inbox,
        watch_link,
        metrics_route,
    ):
        app.register_blueprint(module.routes)
    app.register_blueprint(proxy.blueprint(services.settings, services.servers, services.profiles, queued))
    app.register_error_handler(Exception, _explain)
    return app


def _explain(error: Exception) -> Response:
    if isinstance(error, Refusal):
        status, sentence = _STATUS.get(type(error), 400), str(error)
    elif isinstance(error, RequestEntityTooLarge):
        status, limit = 413, request.max_content_length or 0
        sentence = (
            f"The file is over the limit of {limit >> 20} MB; split it." if limit > MAX_REQUEST else TOO_LONG
        )
    elif isinstance(error, HTTPException):
        status = error.code or 500
        sentence = "There is no page at this address." if status == 404 else error.description or error.name
    elif isinstance(error, ConnectionError) and "Upgrade" in request.headers:
        status, sentence = 400, "The socket was closed as it opened."
    else:
        log.error("%s %s failed", request.method, request.path, exc_info=error)
        metrics.errors.labels("bug").inc()
        status, sentence = 500, BUG
    headers = {"Retry-After": str(wait)} if (wait := getattr(error, "retry_after", None)) else {}
    if "text/html" in request.headers.get("Accept", "") and "HX-Request" not in request.headers:
        is_signed_in = current_app.extensions["mayirun"].sessions.user(session_secret()) is not None
        page = render_template("error.html", sentence=sentence, is_signed_in=is_signed_in)
        return Response(page, status, headers)
    return Response(sentence, status, headers, mimetype="text/plain")
