"""Routes for the chat page, its composer and the sidebar."""

from flask import Blueprint, Response, g, render_template, request

from mayirun.chat import options
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.updates import read_state
from mayirun.errors import NotFound
from mayirun.messages import ChatInfo
from mayirun.settings import MB
from mayirun.store.chat_repository import GONE
from mayirun.web import share_links
from mayirun.web.auth.access import public, signed_in
from mayirun.web.context import accepted, chat_service, connections, macros, own_chat, services
from mayirun.web.render.page_updater import PageUpdater
from mayirun.web.render.sidebar import chat_list, sidebar_values

routes = Blueprint("chats", __name__)


@routes.get("/healthz")
@public
def health() -> Response:
    return Response("ok", mimetype="text/plain")


@routes.get("/")
@signed_in
def new_chat() -> str:
    """The id is chosen now, so that the socket is open before the first message creates the chat."""
    chat_service().files.prepare(g.user)
    return _page(own_chat())


@routes.get("/c/<id:chat_id>")
@signed_in
def page(chat_id: str) -> str:
    if not own_chat(chat_id).repo.find_info():
        raise NotFound(GONE)
    return _page(own_chat(chat_id))


def _model_of(info: ChatInfo) -> str:
    """A chat from when there was only one server has a plain name, which a server that was added may have too."""
    servers = services().servers
    if info.model and not servers.split(info.model)[0] and info.window:
        return servers.lasting_name(servers.first, info.model)
    return info.model or servers.configured


def _page(chat: OpenChat) -> str:
    """`at` names a message to show, as a search result does."""
    at = request.args.get("at", 0, type=int) % 10**15
    stored = read_state(chat, since=at)
    elsewhere = at and stored.messages and at not in chat.repo.branch() and chat.repo.messages([at])
    settings = services().settings
    return render_template(
        "chat.html",
        chat=stored.info,
        revision=stored.revision,
        regions=PageUpdater(chat).whole(stored),
        model=_model_of(stored.info),
        upload_limit=settings.upload_limit * MB,
        at=at,
        elsewhere=bool(elsewhere),
        **sidebar_values("chat", chat.id),
    )


@routes.get("/chats/<number:offset>")
@signed_in
def older_chats(offset: int) -> str:
    return chat_list(g.user, request.args.get("current", ""), offset)


@routes.get("/c/<id:chat_id>/earlier/<number:message>")
@signed_in
def earlier(chat_id: str, message: int) -> str:
    return PageUpdater(own_chat(chat_id)).up_to(message)


@routes.post("/c/<id:chat_id>/warm")
@signed_in
def warm(chat_id: str) -> Response:
    services().requester.warm(own_chat(chat_id), request.form.get("model", "")[: options.MAX_NAME])
    return accepted()


@routes.get("/c/<id:chat_id>/options")
@signed_in
def show_options(chat_id: str) -> str:
    found = own_chat(chat_id).repo.find_info() or ChatInfo(chat_id, g.user)
    link, projects = share_links.for_others(f"/w/{found.shared}"), services().projects.store.open_to(g.user)
    return str(macros("options.html").options(found, link, projects))


@routes.post("/c/<id:chat_id>/options")
@signed_in
def set_options(chat_id: str) -> Response:
    options.configure(
        own_chat(chat_id), *(request.form.get(name, "") for name in ("instructions", "temperature", "window"))
    )
    return accepted()


@routes.post("/c/<id:chat_id>/share")
@signed_in
def share(chat_id: str) -> str:
    options.share(own_chat(chat_id), request.args.get("on") == "true")
    connections().recheck(g.user)
    found = own_chat(chat_id).repo.info()
    return str(macros("options.html").sharing(found, share_links.for_others(f"/w/{found.shared}")))


@routes.post("/c/<id:chat_id>/messages")
@signed_in
def send(chat_id: str) -> Response:
    chat_service().send(own_chat(chat_id), request.form.get("text", ""), request.form.get("model", ""))
    return accepted()


@routes.post("/c/<id:chat_id>/retry")
@signed_in
def retry(chat_id: str) -> Response:
    chat_service().retry(own_chat(chat_id), request.form.get("model", ""))
    return accepted()


@routes.post("/c/<id:chat_id>/stop")
@signed_in
def stop(chat_id: str) -> Response:
    chat_service().stop(own_chat(chat_id))
    return accepted()


@routes.post("/c/<id:chat_id>/network")
@signed_in
def network(chat_id: str) -> Response:
    chat_service().set_network(own_chat(chat_id), request.args.get("on") == "true")
    return accepted()


@routes.post("/c/<id:chat_id>/revoke")
@signed_in
def revoke(chat_id: str) -> Response:
    options.revoke_standing_approval(own_chat(chat_id))
    return accepted()


@routes.post("/c/<id:chat_id>/rename")
@signed_in
def rename(chat_id: str) -> Response:
    options.rename(own_chat(chat_id), request.form.get("title", ""))
    return accepted()


@routes.post("/c/<id:chat_id>/pin")
@signed_in
def pin(chat_id: str) -> str:
    """Answered with the list, since only a chat's page has a socket that would bring it."""
    options.pin(own_chat(chat_id), request.args.get("on") == "true")
    return chat_list(g.user, request.args.get("current", ""))


@routes.post("/c/<id:chat_id>/delete")
@signed_in
def delete(chat_id: str) -> Response:
    chat_service().delete(own_chat(chat_id))
    services().data.keep_reserve()
    connections().recheck(g.user)
    return accepted()
