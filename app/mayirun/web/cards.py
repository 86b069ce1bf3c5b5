"""Routes for answering a card, and for opening one."""

from flask import Blueprint, Response, request

from mayirun.chat.undo import undo_run
from mayirun.errors import NotFound
from mayirun.web import markdown
from mayirun.web.access import signed_in
from mayirun.web.context import accepted, engine, room

routes = Blueprint("cards", __name__, url_prefix="/c/<id:chat>")


@routes.post("/calls/<id:call>/approve")
@signed_in
def approve(chat: str, call: str) -> Response:
    form = request.form
    engine().approve(
        room(chat), call, form.get("fingerprint", ""), edited=form.get("code"), standing="standing" in form
    )
    return accepted()


@routes.post("/calls/<id:call>/cancel")
@signed_in
def cancel(chat: str, call: str) -> Response:
    engine().cancel(room(chat), call, request.form.get("reason", ""))
    return accepted()


@routes.post("/calls/<id:call>/show")
@signed_in
def just_show(chat: str, call: str) -> Response:
    engine().just_show(room(chat), call)
    return accepted()


@routes.post("/calls/<id:call>/input")
@signed_in
def answer_input(chat: str, call: str) -> Response:
    engine().answer_input(room(chat), call, request.form.get("answer", ""))
    return accepted()


@routes.post("/calls/<id:call>/again")
@signed_in
def run_again(chat: str, call: str) -> Response:
    engine().offer_again(room(chat), call, with_network="network" in request.args)
    return accepted()


@routes.post("/calls/<id:call>/undo")
@signed_in
def undo(chat: str, call: str) -> Response:
    undo_run(room(chat), engine().files, call)
    return accepted()


@routes.post("/replay")
@signed_in
def replay(chat: str) -> Response:
    engine().offer_replay(room(chat))
    return accepted()


@routes.post("/messages/<number:message>/blocks/<number:block>")
@signed_in
def run_block(chat: str, message: int, block: int) -> Response:
    """The code comes from the stored reply, never from the page."""
    stored = room(chat).message(message)
    blocks = markdown.runnable_blocks(stored.text) if stored.role == "assistant" else []
    if block >= len(blocks):
        raise NotFound("That code block no longer exists; reload the page.")
    engine().offer(room(chat), *blocks[block])
    return accepted()
