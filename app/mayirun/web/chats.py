"""Routes for the chat page, its composer and the sidebar."""

from flask import Blueprint, Response, g, render_template, request

from mayirun.chat.room import CHAT_ID_LENGTH, GONE, Room, new_id
from mayirun.errors import NotFound
from mayirun.settings import MB
from mayirun.web.access import public, signed_in
from mayirun.web.context import accepted, engine, room, services
from mayirun.web.screen import Screen, chat_list

routes = Blueprint("chats", __name__)


@routes.get("/healthz")
@public
def health() -> Response:
    return Response("ok", mimetype="text/plain")


@routes.get("/")
@signed_in
def new_chat() -> str:
    """The id is chosen now, so that the socket is open before the first message creates the chat."""
    engine().files.prepare(g.user)
    return _page(room(new_id(CHAT_ID_LENGTH)))


@routes.get("/c/<id:chat>")
@signed_in
def page(chat: str) -> str:
    if not room(chat).find_chat():
        raise NotFound(GONE)
    return _page(room(chat))


def _page(here: Room) -> str:
    stored = here.stored()
    settings = services().settings
    return render_template(
        "chat.html",
        chat=stored.chat,
        revision=stored.revision,
        regions=Screen(here).whole(stored),
        model=stored.chat.model or settings.model,
        upload_limit=settings.upload_limit * MB,
    )


@routes.get("/chats/<number:offset>")
@signed_in
def older_chats(offset: int) -> str:
    return chat_list(g.user, request.args.get("current", ""), offset)


@routes.post("/c/<id:chat>/messages")
@signed_in
def send(chat: str) -> Response:
    engine().send(room(chat), request.form.get("text", ""), request.form.get("model", ""))
    return accepted()


@routes.post("/c/<id:chat>/retry")
@signed_in
def retry(chat: str) -> Response:
    engine().retry(room(chat), request.form.get("model", ""))
    return accepted()


@routes.post("/c/<id:chat>/stop")
@signed_in
def stop(chat: str) -> Response:
    engine().stop(room(chat))
    return accepted()


@routes.post("/c/<id:chat>/network")
@signed_in
def network(chat: str) -> Response:
    engine().set_network(room(chat), request.args.get("on") == "true")
    return accepted()


@routes.post("/c/<id:chat>/revoke")
@signed_in
def revoke(chat: str) -> Response:
    engine().revoke_standing_approval(room(chat))
    return accepted()


@routes.post("/c/<id:chat>/rename")
@signed_in
def rename(chat: str) -> Response:
    engine().rename(room(chat), request.form.get("title", ""))
    return accepted()


@routes.post("/c/<id:chat>/delete")
@signed_in
def delete(chat: str) -> Response:
    engine().delete(room(chat))
    return accepted()
