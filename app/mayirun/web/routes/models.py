"""Routes for the model picker, and for getting a model when there is none."""

from flask import Blueprint, Response, g, request

from mayirun.models.protocol import ModelError
from mayirun.models.setup import amount
from mayirun.store.sessions import OWNER
from mayirun.web.auth.access import owner_only, signed_in
from mayirun.web.context import accepted, chat_service, macros, services

routes = Blueprint("models", __name__)


@routes.get("/models")
@signed_in
def models() -> str:
    servers = services().servers
    names, problem = [], ""
    if servers.ready or servers.refresh().stage == "ready":
        try:
            names = services().requester.profiles.available()
        except ModelError as error:
            problem = str(error)
    if (setup := servers.setup).stage != "ready":
        # The engine answers to any name, and a message sent now may yet go to an Ollama that is started instead.
        value = setup.offer.name if setup.offer and not servers.is_built_in else ""
        return str(macros("models.html").setting_up(setup, value, g.user == OWNER, amount))
    chosen = _chosen(request.args.get("model", ""), names)
    return str(macros("models.html").models(sorted({*names, chosen} - {""}), chosen, problem))


@routes.post("/models/proceed")
@owner_only
def proceed() -> str:
    services().servers.proceed()
    return models()


@routes.post("/models/cancel")
@owner_only
def cancel() -> Response:
    services().servers.cancel()
    return accepted()


def _chosen(wanted: str, names: list[str]) -> str:
    """A chat's model may be gone. Only one that the settings name is kept unlisted, as some servers list few."""
    named = "" if services().servers.is_built_in else services().settings.model
    for name in (wanted, named):
        if listed := next((n for n in (name, f"{name}:latest") if n in names), None):
            return listed
        if name and (name == named or not names):
            return name
    used = (info.model for info in chat_service().registry.chat_list.recent(g.user, 10))
    return next((name for name in used if name in names), names[0] if names else "")
