"""Routes for joining, and for a person's name, instructions, devices and API keys."""

from secrets import token_urlsafe
from typing import Literal

from flask import Blueprint, Response, g, redirect, render_template, request
from werkzeug.wrappers import Response as BaseResponse

from mayirun.chat.options import checked_instructions
from mayirun.errors import Conflict, NotFound, Refusal
from mayirun.web import share_links
from mayirun.web.auth.access import invited, signed_in
from mayirun.web.auth.session_cookie import session_secret, sign_in
from mayirun.web.context import connections, macros, reloaded, services
from mayirun.web.render.sidebar import sidebar_values

routes = Blueprint("account", __name__)


@routes.get("/join/<secret:secret>")
@invited
def join_page(secret: str, problem: str = "") -> BaseResponse:
    """Opening the link uses nothing up, since messengers open links to preview them."""
    people = services().guests.people
    found = people.find(secret)
    if g.user and found and not found.is_valid:  # The link by which they came in, kept as a bookmark.
        return redirect("/", 303)
    found = services().guests.find_link(secret)
    page = render_template(
        "join.html",
        kind=found.kind,
        holder=people.person(found.owner),
        me=people.person(g.user) if g.user else None,
        project=services().projects.store.get(found.project or ""),
        problem=problem,
        action=token_urlsafe(),
    )
    return Response(page, 400 if problem else 200)


@routes.post("/join/<secret:secret>")
@invited
def join(secret: str) -> BaseResponse:
    project = services().guests.find_link(secret).project
    if g.user and project:
        services().guests.enter_project(secret, g.user)
        return redirect(f"/projects/{project}", 303)
    if g.user:
        raise Conflict("This browser is signed in already; sign out on the Account page first.")
    services().data.make_room()
    try:
        return sign_in(
            services().guests.enter(secret, request.form.get("name", "")),
            f"/projects/{project}" if project else "/",
        )
    except NotFound:
        raise
    except Refusal as refusal:
        return join_page(secret, str(refusal))


def _kind() -> Literal["key", "mcp"]:
    return "mcp" if request.args.get("kind") == "mcp" else "key"


def _keys(kind: Literal["key", "mcp"], new: str = "") -> str:
    return str(macros("people.html").keys(services().guests.people.credentials(g.user, kind), kind, new))


@routes.get("/account")
@signed_in
def page() -> str:
    return render_template(
        "account.html",
        keys=_keys("key"),
        mcp_keys=_keys("mcp"),
        mcp=share_links.for_others("/mcp"),
        secrets=sorted(services().chat_service.files.secrets.values(g.user)),
        api=share_links.for_others("/v1"),
        used=services().chat_service.files.quota.used(g.user),
        allowed=services().settings.guest_disk,
        **sidebar_values("account"),
    )


@routes.post("/account/name")
@signed_in
def rename() -> Response:
    services().guests.rename(g.user, request.form.get("name", ""))
    return reloaded()


@routes.post("/account/instructions")
@signed_in
def set_instructions() -> Response:
    services().guests.people.set_instructions(
        g.user, checked_instructions(request.form.get("instructions", ""))
    )
    return reloaded()


@routes.post("/account/device")
@signed_in
def device_link() -> str:
    link = share_links.for_others(f"/join/{services().guests.device_link(g.user)}")
    return str(macros("people.html").device_link(link, "you"))


@routes.post("/account/keys")
@signed_in
def new_key() -> str:
    return _keys(_kind(), services().guests.new_key(g.user, _kind(), request.form.get("label", "")))


@routes.post("/account/keys/<number:key>/revoke")
@signed_in
def revoke_key(key: int) -> str:
    services().guests.people.revoke(g.user, key)
    connections().recheck(g.user)
    return _keys(_kind())


@routes.post("/account/sign-out")
@signed_in
def sign_out() -> Response:
    if "others" in request.args:
        services().sessions.end_others(g.user, session_secret())
        services().guests.revoke_device_link(g.user)
    else:
        services().sessions.end(session_secret())
        g.cookie = ""
    connections().recheck(g.user)
    return reloaded()
