"""What a request's handler works with."""

from typing import Any, cast

from flask import Response, current_app, g, redirect, request
from werkzeug.wrappers import Response as BaseResponse

from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.web.auth.connections import OpenConnections
from mayirun.wiring import Services


def services() -> Services:
    return cast(Services, current_app.extensions["mayirun"])


def chat_service() -> ChatService:
    return services().chat_service


def own_chat(chat_id: str = "") -> OpenChat:
    """Always the signed-in user's: another person's chat of the same id looks as if it did not exist."""
    return chat_service().registry.open(g.user, chat_id)


def watched_chat() -> OpenChat:
    return chat_service().registry.open(g.watched.owner, g.watched.id)


def connections() -> OpenConnections:
    return cast(OpenConnections, current_app.extensions["mayirun.connections"])


def macros(template: str) -> Any:
    return current_app.jinja_env.get_template(template).module


def accepted() -> Response:
    """The change itself reaches the page over its socket, as it does every other tab."""
    return Response(status=204)


def reloaded() -> Response:
    """For a page that has no socket."""
    return Response(status=204, headers={"HX-Refresh": "true"})


def go_to(address: str) -> BaseResponse:
    return (
        Response(status=204, headers={"HX-Redirect": address})
        if "HX-Request" in request.headers
        else redirect(address, 303)
    )
