"""What a request's handler works with."""

from typing import Any, cast

from flask import Response, current_app, g

from mayirun.chat.engine import Engine
from mayirun.chat.room import Room
from mayirun.web.presence import Presence
from mayirun.wiring import Services


def services() -> Services:
    return cast(Services, current_app.extensions["mayirun"])


def engine() -> Engine:
    return services().engine


def room(chat: str) -> Room:
    """Always the signed-in user's room: another person's chat of the same id looks as if it did not exist."""
    return engine().feed.room(g.user, chat)


def watched_room() -> Room:
    return engine().feed.room(g.watched.owner, g.watched.id)


def presence() -> Presence:
    return cast(Presence, current_app.extensions["mayirun.presence"])


def macros(template: str) -> Any:
    return current_app.jinja_env.get_template(template).module


def accepted() -> Response:
    """The change itself reaches the page over its socket, as it does every other tab."""
    return Response(status=204)


def reloaded() -> Response:
    """For a page that has no socket."""
    return Response(status=204, headers={"HX-Refresh": "true"})
