"""Routes for the Tools page."""

from urllib.parse import quote

from flask import Blueprint, Response, g, render_template, request
from werkzeug.wrappers import Response as BaseResponse

from mayirun.errors import Conflict, NotFound
from mayirun.execution.trial_runs import check_tool_compiles
from mayirun.messages import Tool
from mayirun.userdata import tool_export, tool_form
from mayirun.userdata.tools import ToolLibrary, checked
from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service, go_to, own_chat, services
from mayirun.web.render.sidebar import sidebar_values

routes = Blueprint("tools", __name__, url_prefix="/tools")
VERSIONS_PER_PAGE = 20


def _library() -> ToolLibrary:
    return chat_service().user_data.library


def _current(name: str) -> Tool:
    if tool := _library().everything(g.user).get(name):
        return tool
    raise NotFound("That tool no longer exists; go back to the Tools page.")


@routes.get("")
@signed_in
def listing() -> str:
    tools, deleted = _library().everything(g.user).values(), _library().deleted(g.user)
    return render_template("tools.html", tools=tools, deleted=deleted, **sidebar_values("tools"))


@routes.get("/named/<name>", defaults={"offset": 0})
@routes.get("/named/<name>/<number:offset>")
@signed_in
def page(name: str, offset: int) -> str:
    store = _library().store
    if not (newest := store.versions(g.user, name, 1)):
        raise NotFound("There is no tool of that name.")
    versions = store.versions(g.user, name, VERSIONS_PER_PAGE + 1, offset)
    return render_template(
        "tool.html",
        tool=newest[0],
        parameters=tool_form.fields(newest[0].code),
        versions=versions[:VERSIONS_PER_PAGE],
        older=offset + VERSIONS_PER_PAGE if len(versions) > VERSIONS_PER_PAGE else 0,
        **sidebar_values("tools"),
    )


@routes.post("")
@signed_in
def save() -> BaseResponse:
    """`version` is the one that was being edited; a new tool has none."""
    form = request.form
    tool = checked(form.get("name", "").strip(), form.get("description"), form.get("code"))
    present = _library().everything(g.user).get(tool.name)
    if present and str(present.version) != form.get("version"):
        raise Conflict(
            f"{tool.name} was changed meanwhile; copy your text, reload the page and edit it again."
            if "version" in form
            else f"There is already a tool called {tool.name}; edit that one, or choose another name."
        )
    check_tool_compiles(services().executor, tool.code)
    _library().save(g.user, [tool])
    return go_to(f"/tools/named/{tool.name}")


@routes.post("/named/<name>/delete")
@signed_in
def delete(name: str) -> BaseResponse:
    _library().delete(g.user, _current(name).name)
    return go_to("/tools")


@routes.post("/versions/<number:version>/restore")
@signed_in
def roll_back(version: int) -> BaseResponse:
    return go_to(f"/tools/named/{quote(_library().roll_back(g.user, version).name)}")


@routes.post("/named/<name>/run")
@signed_in
def run(name: str) -> BaseResponse:
    """Only opens a card, in a chat of its own."""
    tool, chat = _current(name), own_chat()
    if tool.recipe:
        raise Conflict(f"{name} is a recipe now; reload the page.")
    chat_service().offer_alone(chat, f"Run {tool.name}", tool_form.block(tool, request.form.getlist("value")))
    return go_to(f"/c/{chat.id}")


@routes.get("/export")
@signed_in
def export() -> Response:
    tools = (
        [_current(request.args["name"])] if "name" in request.args else _library().everything(g.user).values()
    )
    headers = {"Content-Disposition": "attachment; filename=mayirun-tools.json"}
    return Response(tool_export.export(tools), mimetype="application/json", headers=headers)


@routes.post("/import")
@signed_in
def import_tools() -> BaseResponse:
    request.max_content_length = tool_export.MAX_BYTES
    tools = tool_export.read(request.files["file"].read())
    before = _library().everything(g.user)
    saved = _library().save(g.user, tools)
    replaced = sum(tool.name in before for tool in saved)
    return go_to(f"/tools?added={len(saved) - replaced}&replaced={replaced}&same={len(tools) - len(saved)}")
