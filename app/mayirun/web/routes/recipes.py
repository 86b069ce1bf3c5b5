"""Routes for saving, editing, running and exporting a recipe. Its page and its versions are a tool's."""

import io
import re
from dataclasses import replace
from typing import BinaryIO, cast
from urllib.parse import quote

from flask import Blueprint, Response, g, render_template, request, send_file
from werkzeug.wrappers import Response as BaseResponse

from mayirun.chat.gate import Policy
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Conflict, NotFound, Refusal
from mayirun.messages import ChatInfo, Tool
from mayirun.recipe_records import Recipe, RecipeInput
from mayirun.recipes import check, draft
from mayirun.recipes.run import offer_recipe
from mayirun.store.projects import Project
from mayirun.userdata import recipe_code, tools
from mayirun.userdata.recipe_inputs import inputs_of
from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service, go_to, macros, own_chat, services
from mayirun.web.render.sidebar import sidebar_values
from mayirun.web.routes import files

routes = Blueprint("recipes", __name__)


def _found(recipes: dict[str, Tool], name: str) -> Tool:
    if name not in recipes:
        raise NotFound("That recipe no longer exists; reload the page.")
    return recipes[name]


def _own(name: str) -> Tool:
    return _found(chat_service().user_data.library.recipes(g.user), name)


def _typed_code() -> str:
    code = request.form.get("code", "").replace("\r\n", "\n")
    if len(code) > tools.MAX_RECIPE:
        raise Refusal(f"The code is over the limit of {tools.MAX_RECIPE:,} characters; shorten it.")
    return code


def _from_form(name: str, inputs: list[RecipeInput]) -> Tool:
    """`shown` names the tables whose columns the form had, and `column` those that are ticked."""
    shown, ticked, code = request.form.getlist("shown"), set(request.form.getlist("column")), _typed_code()
    used = draft.used_inputs(inputs, code)
    recipe = Recipe(
        draft.with_columns(used, lambda table, at: table not in shown or f"{table} {at}" in ticked)
    )
    return tools.checked(name, request.form.get("description", ""), code, recipe)


def _own_project(chat: OpenChat) -> Project | None:
    project = services().projects.store.get(chat.repo.info().project)
    return project if project and project.owner == g.user else None


def _clean_start(chat: OpenChat) -> Policy:
    return chat_service().gate.policy(ChatInfo("", chat.owner, project=chat.repo.info().project))


@routes.get("/c/<id:chat_id>/recipe")
@signed_in
def draft_page(chat_id: str) -> str:
    chat = own_chat(chat_id)
    made = draft.draft_of(chat, chat_service().files)
    return render_template(
        "recipe_draft.html",
        chat=chat.repo.info(),
        draft=made,
        inputs=draft.used_inputs(made.inputs, made.code),
        policy=_clean_start(chat),
        project=_own_project(chat),
        has_recipes=bool(chat_service().user_data.library.recipes(g.user)),
        **sidebar_values("tools"),
    )


@routes.post("/c/<id:chat_id>/recipe")
@signed_in
def save(chat_id: str) -> BaseResponse:
    chat, library, store = own_chat(chat_id), chat_service().user_data.library, services().projects.store
    made = draft.draft_of(chat, chat_service().files)
    tool = _from_form(" ".join(request.form.get("name", "").split()), made.inputs)
    if tool.name in library.tools(g.user):
        raise Conflict(f"There is a tool called {tool.name}; choose another name.")
    if tool.name in library.recipes(g.user) and "replace" not in request.form:
        raise Conflict(
            f"There is a recipe called {tool.name}; choose another name, or tick the box to replace it."
        )
    reproduced, verdict = check.check(chat_service(), chat, made, tool, request.form.get("policy", ""))
    library.save(g.user, [replace(tool, recipe=Recipe(inputs_of(tool), verdict, reproduced))])
    if "in_project" in request.form and (project := _own_project(chat)):
        store.set_recipes(project.id, [*store.recipes(project.id), tool.name])
    return go_to(f"/tools/named/{quote(tool.name)}")


@routes.post("/tools/recipes/<name>")
@signed_in
def edit(name: str) -> BaseResponse:
    present = _own(name)
    if str(present.version) != request.form.get("version"):
        raise Conflict(f"{name} was changed meanwhile; copy your text, reload the page and edit it again.")
    tool = _from_form(name, list(inputs_of(present)))
    if present.recipe and tool.code == present.code:  # Its check still holds.
        tool = replace(tool, recipe=replace(present.recipe, inputs=inputs_of(tool)))
    chat_service().user_data.library.save(g.user, [tool])
    return go_to(f"/tools/named/{quote(name)}")


@routes.post("/tools/recipe-values")
@signed_in
def list_values() -> str:
    return str(macros("recipe.html").value_options(_typed_code()))


@routes.post("/tools/recipe-parameter")
@signed_in
def make_parameter() -> str:
    key, name = request.form.get("value", ""), request.form.get("parameter", "").strip()
    return str(macros("recipe.html").code_editor(recipe_code.with_parameter(_typed_code(), key, name)))


@routes.get("/tools/recipes/<name>/script")
@signed_in
def export_script(name: str) -> Response:
    from mayirun.export.recipe_script import as_script

    script = io.BytesIO(as_script(_own(name)).encode())
    # A script that is called pandas.py or statistics.py would import itself.
    filename = "-".join([*re.findall(r"\w+", name), "recipe.py"])
    return files.confined(send_file(script, "text/x-python", True, filename, conditional=False))


@routes.post("/tools/recipes/<name>/run")
@signed_in
def run(name: str) -> BaseResponse:
    return _run(_own(name), None)


@routes.get("/projects/<id:project>/recipes/<name>")
@signed_in
def page_in_project(project: str, name: str) -> str:
    found = services().projects.open(g.user, project)
    return render_template(
        "project_recipe.html",
        project=found,
        tool=_found(chat_service().recipes.of_project(project), name),
        project_files=services().projects.store.files(project),
        **sidebar_values("projects"),
    )


@routes.post("/projects/<id:project>/recipes/<name>/run")
@signed_in
def run_in_project(project: str, name: str) -> BaseResponse:
    found = services().projects.open(g.user, project)
    return _run(_found(chat_service().recipes.of_project(project), name), found)


def _run(tool: Tool, project: Project | None) -> BaseResponse:
    """Only opens a card, in a chat of its own."""
    files.allow_form_upload(max(1, len(inputs_of(tool))))
    if project and project.owner_reads and g.user != project.owner and "told" not in request.form:
        raise Conflict("The owner now reads the chats that start in this project; reload the page to go on.")
    uploads = {
        name.removeprefix("file-"): (upload.filename, cast(BinaryIO, upload.stream))
        for name, upload in request.files.items()
        if upload.filename
    }
    values = {
        name.removeprefix("value-"): text.replace("\r\n", "\n")
        for name, text in request.form.items()
        if name.startswith("value-")
    }
    chat = services().projects.start_chat(g.user, project) if project else own_chat()
    offer_recipe(chat_service(), chat, tool, uploads, values)
    return go_to(f"/c/{chat.id}")
