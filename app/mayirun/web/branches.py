"""Routes for one stored message: copying it, and branching at it."""

from flask import Blueprint, Response, request

from mayirun.chat.branches import restore_files
from mayirun.chat.wording import fenced, lines
from mayirun.web.access import signed_in
from mayirun.web.context import accepted, engine, reloaded, room

routes = Blueprint("branches", __name__, url_prefix="/c/<id:chat>")


@routes.get("/messages/<number:message>/text")
@signed_in
def text(chat: str, message: int) -> Response:
    found = room(chat).message(message)
    calls = [fenced(call) for call in found.calls if call.state != "edited"]
    return Response(lines(found.text, *calls, gap="\n\n"), mimetype="text/plain")


@routes.post("/messages/<number:message>/edit")
@signed_in
def edit(chat: str, message: int) -> Response:
    engine().send(room(chat), request.form.get("text", ""), request.form.get("model", ""), instead_of=message)
    return accepted()


@routes.post("/messages/<number:message>/regenerate")
@signed_in
def regenerate(chat: str, message: int) -> Response:
    engine().regenerate(room(chat), message, request.form.get("model", ""))
    return accepted()


@routes.post("/messages/<number:message>/switch")
@signed_in
def switch(chat: str, message: int) -> Response:
    engine().switch(room(chat), message)
    return reloaded() if "reload" in request.args else accepted()


@routes.post("/restore")
@signed_in
def restore(chat: str) -> Response:
    restore_files(room(chat), engine().files)
    return accepted()
