"""Routes for projects: their pages, their files, their chats and sharing them."""

from collections import Counter
from os import SEEK_END
from typing import BinaryIO, cast

from flask import Blueprint, Response, g, render_template, request
from werkzeug.wrappers import Response as BaseResponse

from mayirun.errors import Refusal
from mayirun.projects.overview import overview
from mayirun.store.owner import OWNER
from mayirun.store.projects import Project
from mayirun.web import share_links
from mayirun.web.auth.access import owner_only, signed_in
from mayirun.web.context import chat_service, connections, go_to, macros, own_chat, reloaded, services
from mayirun.web.render.model_choices import choice_of
from mayirun.web.render.sidebar import sidebar_values
from mayirun.web.routes import files
from mayirun.web.routes.share import invite_from_form

routes = Blueprint("projects", __name__)


def _open(project: str) -> Project:
    return services().projects.open(g.user, project)


def _own(project: str) -> Project:
    return services().projects.own(g.user, project)


@routes.get("/projects")
@signed_in
def listing() -> str:
    projects = services().projects.store.open_to(g.user)
    return render_template("projects.html", projects=projects, **sidebar_values("projects"))


@routes.post("/projects")
@signed_in
def create() -> BaseResponse:
    return go_to(f"/projects/{services().projects.create(g.user, request.form.get('name', '')).id}")


@routes.get("/projects/<id:project>")
@signed_in
def page(project: str) -> str:
    found, store = _open(project), services().projects.store
    values: dict[str, object] = {
        "project": found,
        "files": list(store.files(project).values()),
        "recipes": chat_service().recipes.of_project(project),
        "own_chats": [info for info in store.chats(project) if info.owner == g.user and info.title],
        "can_change": found.owner == g.user,
    }
    if found.owner == g.user:
        people = services().guests.people
        invitations = people.credentials(g.user, "invitation")
        values |= {
            "own_recipes": chat_service().user_data.library.recipes(g.user),
            "members": store.members(project),
            "guests": [one for one in people.everyone() if g.user == OWNER != one.id and not one.removed],
            "invitations": [one for one in invitations if one.project == project and one.is_valid],
            "address": share_links.for_others(""),
            "overview": _overview(found) if found.owner_reads else "",
        }
    return render_template("project.html", **values, **sidebar_values("projects"))


@routes.get("/projects/<id:project>/models")
@signed_in
def models(project: str) -> str:
    """Apart from the page, which must not wait for a model server."""
    found = _own(project)
    choices = [choice_of(one) for one in services().servers.listing() if one.is_for_chat]
    return str(macros("project_parts.html").model_options(found.model, choices))


@routes.post("/projects/<id:project>")
@signed_in
def describe(project: str) -> Response:
    fields = (request.form.get(name, "") for name in ("name", "instructions", "model"))
    services().projects.describe(_own(project), *fields)
    chat_service().registry.notify_everyone()
    return reloaded()


@routes.post("/projects/<id:project>/delete")
@signed_in
def delete(project: str) -> BaseResponse:
    found = _own(project)
    members = services().projects.store.members(project)
    services().projects.delete(found)
    _recheck(members)
    return go_to("/projects")


@routes.post("/projects/<id:project>/recipes")
@signed_in
def choose_recipes(project: str) -> Response:
    names = chat_service().user_data.library.recipes(g.user).keys() & request.form.getlist("recipe")
    services().projects.store.set_recipes(_own(project).id, names)
    return reloaded()


# Files


@routes.post("/projects/<id:project>/files")
@signed_in
def add_files(project: str) -> Response:
    found = _own(project)
    files.allow_form_upload(1)
    uploads, refusals = request.files.getlist("file"), []
    for upload in uploads:
        size = upload.stream.seek(0, SEEK_END)
        upload.stream.seek(0)
        try:
            services().projects.add_file(found, upload.filename or "", cast(BinaryIO, upload.stream), size)
        except Refusal as refusal:
            refusals.append(refusal)
    if refusals:
        added = " The other files were added; reload the page to see them." * (len(refusals) < len(uploads))
        raise type(refusals[0])(" ".join(dict.fromkeys(map(str, refusals))) + added)
    return reloaded()


@routes.get("/projects/<id:project>/files/<name>")
@signed_in
def download(project: str, name: str) -> Response:
    return files.serve(services().projects.folder(_open(project)).open(name), name)


@routes.post("/projects/<id:project>/files/<name>/table")
@signed_in
def reread(project: str, name: str) -> Response:
    services().projects.reread_file(_own(project), name, files.read_options())
    return reloaded()


@routes.post("/projects/<id:project>/files/<name>/remove")
@signed_in
def remove_file(project: str, name: str) -> Response:
    services().projects.remove_file(_own(project), name)
    return reloaded()


# Chats


@routes.post("/projects/<id:project>/chats")
@signed_in
def new_chat(project: str) -> BaseResponse:
    return go_to(f"/c/{services().projects.empty_chat(g.user, _open(project)).id}")


@routes.post("/c/<id:chat_id>/project")
@signed_in
def move(chat_id: str) -> BaseResponse:
    services().projects.move(own_chat(chat_id), request.form.get("project", ""))
    connections().recheck(g.user)
    return go_to(f"/c/{chat_id}")


# Sharing


def _recheck(people: set[int]) -> None:
    """The owner may be reading a chat of theirs that is no longer open to that."""
    for person in people:
        connections().recheck(person)


@routes.post("/projects/<id:project>/guests")
@owner_only
def share(project: str) -> Response:
    """`was` names the members that the page showed, so that a guest who has joined since then stays."""
    guests = {one.id for one in services().guests.people.everyone()} - {OWNER}
    chosen, was = (guests.intersection(request.form.getlist(name, int)) for name in ("guest", "was"))
    services().projects.share(_own(project), chosen - was, was - chosen)
    _recheck(was)
    return reloaded()


@routes.post("/projects/<id:project>/invitations")
@owner_only
def invite(project: str) -> Response:
    invite_from_form(_own(project).name, project)
    return reloaded()


@routes.post("/projects/<id:project>/reading")
@owner_only
def set_owner_reads(project: str) -> Response:
    services().projects.set_owner_reads(_own(project), request.args.get("on") == "true")
    _recheck(services().projects.store.members(project))
    return reloaded()


@routes.get("/projects/<id:project>/overview")
@owner_only
def live_overview(project: str) -> str:
    return _overview(_own(project))


def _overview(project: Project) -> str:
    rows = overview(services().projects.store, services().guests.people, chat_service().registry, project.id)
    asking = {chat.id for chat, _ in services().inbox.cards()}
    counts = Counter(row.state for row in rows)
    return str(macros("project_parts.html").overview(rows, counts, asking, connections().pages()))
