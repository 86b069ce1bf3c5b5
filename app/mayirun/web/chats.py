"""Routes for the chat page, its composer and the sidebar."""

from flask import Blueprint, Response, g, render_template, request

from mayirun.chat import options
from mayirun.chat.room import CHAT_ID_LENGTH, GONE, Room, new_id
from mayirun.errors import NotFound
from mayirun.messages import Chat
from mayirun.settings import MB
from mayirun.web import links
from mayirun.web.access import public, signed_in
from mayirun.web.context import accepted, engine, macros, presence, room, services
from mayirun.web.frame import chat_list, frame
from mayirun.web.screen import Screen

routes = Blueprint("chats", __name__)

MAX_QUERY = 200  # characters
MAX_HITS = 30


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
    """`at` names a message to show, as a search result does."""
    at = request.args.get("at", 0, type=int) % 10**15
    stored = here.stored(since=at)
    shown = {message.id for message in stored.messages}
    elsewhere = at not in shown and at not in here.store.branch(stored.chat) if at else False
    settings = services().settings
    return render_template(
        "chat.html",
        chat=stored.chat,
        revision=stored.revision,
        regions=Screen(here).whole(stored),
        model=stored.chat.model or settings.model,
        upload_limit=settings.upload_limit * MB,
        at=at,
        elsewhere=elsewhere and here.store.message(here.id, at) if stored.messages else None,
        **frame("chat", here.id),
    )


@routes.get("/chats/<number:offset>")
@signed_in
def older_chats(offset: int) -> str:
    return chat_list(g.user, request.args.get("current", ""), offset)


@routes.get("/search")
@signed_in
def search() -> str:
    words = options.checked(request.args.get("q", ""), "search", MAX_QUERY, "shorten it").strip()
    hits = services().search.find(g.user, words, MAX_HITS)
    return str(macros("sidebar.html").results(hits, len(hits) == MAX_HITS)) if words else " "


@routes.get("/c/<id:chat>/earlier/<number:message>")
@signed_in
def earlier(chat: str, message: int) -> str:
    return Screen(room(chat)).up_to(message)


@routes.post("/c/<id:chat>/warm")
@signed_in
def warm(chat: str) -> Response:
    engine().turns.asker.warm(room(chat), request.form.get("model", "")[: options.MAX_NAME])
    return accepted()


@routes.get("/c/<id:chat>/options")
@signed_in
def show_options(chat: str) -> str:
    found = room(chat).find_chat() or Chat(chat, g.user)
    return str(macros("options.html").options(found, links.for_others(f"/w/{found.shared}")))


@routes.post("/c/<id:chat>/options")
@signed_in
def set_options(chat: str) -> Response:
    options.configure(
        room(chat), *(request.form.get(name, "") for name in ("instructions", "temperature", "window"))
    )
    return accepted()


@routes.post("/c/<id:chat>/share")
@signed_in
def share(chat: str) -> str:
    options.share(room(chat), request.args.get("on") == "true")
    presence().recheck(g.user)
    found = room(chat).chat()
    return str(macros("options.html").sharing(found, links.for_others(f"/w/{found.shared}")))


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
    options.revoke_standing_approval(room(chat))
    return accepted()


@routes.post("/c/<id:chat>/rename")
@signed_in
def rename(chat: str) -> Response:
    options.rename(room(chat), request.form.get("title", ""))
    return accepted()


@routes.post("/c/<id:chat>/delete")
@signed_in
def delete(chat: str) -> Response:
    engine().delete(room(chat))
    presence().recheck(g.user)
    return accepted()
