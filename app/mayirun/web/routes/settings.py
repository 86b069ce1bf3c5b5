"""Routes for the owner's Settings page: model servers, their keys and models, instructions and limits."""

from flask import Blueprint, Response, render_template, request

from mayirun import settings
from mayirun.errors import Refusal
from mayirun.models.builtin.llama_server import LlamaServer
from mayirun.models.ollama import OllamaBackend
from mayirun.models.server import ModelServer
from mayirun.web.auth.access import owner_only
from mayirun.web.context import chat_service, macros, reloaded, services
from mayirun.web.render.server_cards import download_status, server_cards
from mayirun.web.render.sidebar import sidebar_values

routes = Blueprint("settings", __name__, url_prefix="/settings")

LABELS = {
    "run_timeout": "Seconds for a run",
    "memory_limit": "Memory for a run (MB)",
    "disk_limit": "A chat’s folder (MB)",
    "upload_limit": "One attached file (MB)",
    "guest_disk": "All that a guest keeps (MB)",
    "max_steps": "Runs in one turn",
    "model_timeout": "Seconds of a model’s silence",
}


def _server() -> ModelServer:
    return services().servers.by_label(request.values.get("server", ""))


def _keeper(server: ModelServer) -> OllamaBackend | LlamaServer:
    if not isinstance(server.backend, OllamaBackend | LlamaServer):
        raise Refusal("This server's models are downloaded and deleted in the server itself.")
    return server.backend


def _model() -> str:
    if not (0 < len(name := request.values.get("model", "").strip()) <= 200 and name.isprintable()):
        raise Refusal("Type the model's name, of at most 200 characters.")
    return name


@routes.get("")
@owner_only
def page() -> str:
    now = services().settings
    limits = [
        (name, LABELS[name], f"{getattr(now, name):.12g}", name in now.given) for name in settings.PAGE_LIMITS
    ]
    return render_template(
        "settings.html",
        servers=server_cards(),
        instructions=now.instructions,
        instructions_given="instructions" in now.given,
        limits=limits,
        cluster=now.cluster,
        **sidebar_values("settings"),
    )


@routes.get("/cluster")
@owner_only
def cluster() -> str:
    return str(macros("cluster.html").nodes(services().executor.status()))


@routes.post("")
@owner_only
def save() -> str:
    now, limits = services().settings, services().executor.limits
    changed = settings.save(now, request.form)
    vars(limits).update({name: getattr(now, name) for name in changed & vars(limits).keys()})
    services().servers.set_timeout()
    if changed & {"memory_limit", "disk_limit"}:  # A worker keeps the limits that it started with.
        for person in services().guests.people.everyone():
            chat_service().files.retire_workers(person.id)
    return "Saved."


@routes.post("/servers")
@owner_only
def add() -> Response:
    services().servers.add(request.form.get("address", ""), request.form.get("key", "").strip())
    return reloaded()


@routes.post("/servers/test")
@owner_only
def test() -> str:
    server = _server()
    server.forget_facts()
    try:
        count, problem = len(server.backend.models()), ""
    except Refusal as refusal:
        count, problem = 0, str(refusal)
    return str(macros("server.html").finding(count, problem))


@routes.post("/servers/remove")
@owner_only
def remove() -> Response:
    services().servers.remove(_server())
    return reloaded()


@routes.post("/servers/key")
@owner_only
def set_key() -> Response:
    services().servers.set_key(_server(), request.form.get("key", "").strip())
    return reloaded()


@routes.post("/models/download")
@owner_only
def download() -> str:
    backend = _keeper(server := _server())
    backend.downloader.start(backend.offer_of(_model()))
    return download_status(server, is_watched=True)


@routes.get("/models/download")
@owner_only
def progress() -> str | Response:
    downloader = _keeper(server := _server()).downloader
    return download_status(server) if downloader.is_running or downloader.state.problem else reloaded()


@routes.post("/models/cancel")
@owner_only
def cancel() -> Response:
    _keeper(_server()).cancel()
    return reloaded()


@routes.post("/models/delete")
@owner_only
def delete() -> Response:
    _keeper(server := _server()).delete(_model())
    server.forget_facts()
    return reloaded()
