"""Routes for answering a card, for opening one, and for taking its run back."""

from flask import Blueprint, Response, request

from mayirun.chat.cells import run_cell
from mayirun.chat.undo import undo_run
from mayirun.errors import NotFound
from mayirun.web.auth.access import signed_in
from mayirun.web.context import accepted, chat_service, macros, own_chat
from mayirun.web.render import markdown
from mayirun.web.render.streaming import partial

routes = Blueprint("cards", __name__, url_prefix="/c/<id:chat_id>")


@routes.post("/calls/<id:call>/approve")
@signed_in
def approve(chat_id: str, call: str) -> Response:
    form = request.form
    chat_service().approve(
        own_chat(chat_id),
        call,
        form.get("fingerprint", ""),
        edited=form.get("code"),
        standing="standing" in form,
    )
    return accepted()


@routes.post("/calls/<id:call>/cancel")
@signed_in
def cancel(chat_id: str, call: str) -> Response:
    chat_service().cancel(own_chat(chat_id), call, request.form.get("reason", ""))
    return accepted()


@routes.post("/calls/<id:call>/show")
@signed_in
def just_show(chat_id: str, call: str) -> Response:
    chat_service().just_show(own_chat(chat_id), call)
    return accepted()


@routes.post("/calls/<id:call>/input")
@signed_in
def answer_input(chat_id: str, call: str) -> Response:
    chat_service().answer_input(own_chat(chat_id), call, request.form.get("answer", ""))
    return accepted()


@routes.post("/calls/<id:call>/again")
@signed_in
def run_again(chat_id: str, call: str) -> Response:
    chat_service().offer_again(own_chat(chat_id), call, with_network="network" in request.args)
    return accepted()


@routes.get("/calls/<id:call>/code")
@signed_in
def stored_code(chat_id: str, call: str) -> Response:
    """For the cell: a card's own text has hidden characters spelled out."""
    return Response(own_chat(chat_id).repo.call(call).code, mimetype="text/plain")


@routes.post("/cells")
@signed_in
def cell(chat_id: str) -> Response:
    language, code, policy = (request.form.get(name, "") for name in ("language", "code", "policy"))
    run_cell(own_chat(chat_id), chat_service(), language, code, policy)
    return accepted()


@routes.post("/calls/<id:call>/undo", defaults={"action": "undo"})
@routes.post("/calls/<id:call>/redo", defaults={"action": "redo"})
@signed_in
def undo(chat_id: str, call: str, action: str) -> Response:
    chat, seen = own_chat(chat_id), request.form.getlist("accepted")
    if warnings := undo_run(chat, chat_service().checkpoints, call, redo=action == "redo", accepted=seen):
        question = macros("effects.html").question(request.path, action, warnings)
        return Response(partial("undo-question", "innerHTML", question))
    return accepted()


@routes.post("/restart")
@signed_in
def restart_python(chat_id: str) -> Response:
    chat_service().variables.restart(own_chat(chat_id))
    return accepted()


@routes.post("/messages/<number:message>/install")
@signed_in
def install_reader(chat_id: str, message: int) -> Response:
    chat_service().offer_reader(own_chat(chat_id), message)
    return accepted()


@routes.post("/replay")
@signed_in
def replay(chat_id: str) -> Response:
    chat_service().offer_replay(own_chat(chat_id))
    return accepted()


@routes.post("/messages/<number:message>/blocks/<number:block>")
@signed_in
def run_block(chat_id: str, message: int, block: int) -> Response:
    """The code comes from the stored reply, never from the page."""
    stored = own_chat(chat_id).repo.message(message)
    blocks = markdown.runnable_blocks(stored.text) if stored.role == "assistant" else []
    if block >= len(blocks):
        raise NotFound("That code block no longer exists; reload the page.")
    chat_service().offer(own_chat(chat_id), *blocks[block])
    return accepted()
