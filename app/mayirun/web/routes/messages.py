"""Routes for one stored message: copying it, checking it, and branching at it."""

from flask import Blueprint, Response, request

from mayirun.prompting.wording import fenced_call, lines
from mayirun.web.auth.access import signed_in
from mayirun.web.context import accepted, chat_service, own_chat, reloaded

routes = Blueprint("messages", __name__, url_prefix="/c/<id:chat_id>")


@routes.get("/messages/<number:message>/text")
@signed_in
def text(chat_id: str, message: int) -> Response:
    found = own_chat(chat_id).repo.message(message)
    calls = [fenced_call(call) for call in found.calls if call.state != "edited"]
    return Response(lines(found.text, *calls, gap="\n\n"), mimetype="text/plain")


@routes.post("/messages/<number:message>/edit")
@signed_in
def edit(chat_id: str, message: int) -> Response:
    chat_service().send(
        own_chat(chat_id), request.form.get("text", ""), request.form.get("model", ""), instead_of=message
    )
    return accepted()


@routes.post("/messages/<number:message>/regenerate")
@signed_in
def regenerate(chat_id: str, message: int) -> Response:
    chat_service().regenerate(own_chat(chat_id), message, request.form.get("model", ""))
    return accepted()


@routes.post("/messages/<number:message>/check")
@signed_in
def check(chat_id: str, message: int) -> Response:
    chat_service().check_answer(own_chat(chat_id), message, request.form.get("model", ""))
    return accepted()


@routes.post("/messages/<number:message>/switch")
@signed_in
def switch(chat_id: str, message: int) -> Response:
    chat_service().switch(own_chat(chat_id), message)
    return reloaded() if "reload" in request.args else accepted()
