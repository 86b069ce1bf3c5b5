"""Routes for a person's secrets, on the Account page. A value is never sent back."""

from flask import Blueprint, Response, g, request

from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service, reloaded

routes = Blueprint("secrets", __name__, url_prefix="/account/secrets")


@routes.post("")
@signed_in
def save() -> Response:
    chat_service().files.secrets.save(g.user, request.form.get("name", ""), request.form.get("value", ""))
    return _changed()


@routes.post("/<secret:name>/delete")
@signed_in
def delete(name: str) -> Response:
    chat_service().files.secrets.delete(g.user, name)
    return _changed()


def _changed() -> Response:
    """A waiting card may name it."""
    chat_service().registry.notify_owner(g.user)
    return reloaded()
