"""Routes for the model picker, and for getting a model when there is none."""

from collections.abc import Sequence

from flask import Blueprint, Response, g, request

from mayirun.chat import options
from mayirun.messages import ChatInfo
from mayirun.models.servers import ListedModel
from mayirun.models.setup import amount
from mayirun.store.owner import OWNER
from mayirun.web.auth.access import owner_only, signed_in
from mayirun.web.context import accepted, chat_service, macros, own_chat, services
from mayirun.web.render.model_choices import ModelChoice, choice_of

routes = Blueprint("models", __name__)


@routes.get("/models")
@signed_in
def models() -> str:
    servers = services().servers
    if not servers.ready:
        servers.refresh()
    listed = [one for one in servers.listing() if one.is_for_chat]
    chat_id = request.values.get("chat", "")[:32]
    info = own_chat(chat_id).repo.find_info() or ChatInfo(chat_id, g.user)
    chosen = _chosen(request.values.get("model", "")[: options.MAX_NAME], listed)
    setup, offer = servers.setup, servers.setup.offer
    # Whoever has a model elsewhere is not urged to download one.
    shows_setup = setup.stage != "ready" and (
        setup.stage not in ("looking", "offered", "unavailable")
        or not any(one.server is not servers.first for one in listed)
    )
    choices = [choice_of(one, info.thinking) for one in listed]
    if shows_setup and not (chosen and chosen in listed):
        # The engine answers to any name, and a message sent now may yet go to an Ollama that is started instead.
        value = offer.name if offer and not servers.first.is_built_in else ""
        selected = ModelChoice(value, offer.name if offer else "No model")
    else:
        selected = (
            choice_of(chosen, info.thinking)
            if chosen
            else ModelChoice("", "Pick a model" if listed else "No model")
        )
    is_up = {server for server in servers.all if not server.failure}
    problems = [str(server.failure) for server in servers.all if server.failure and not server.is_built_in]
    if not (listed or problems or shows_setup) and all(server.has_listed for server in is_up):
        problems = [servers.no_model()]
    return str(
        macros("models.html").picker(
            sorted({*choices, selected}, key=lambda choice: (choice.is_remote, choice.name)),
            selected,
            chat_id,
            problems,
            is_pending=any(not server.has_described for server in is_up),
            setup=setup if shows_setup else None,
            is_owner=g.user == OWNER,
            amount=amount,
        )
    )


@routes.post("/c/<id:chat_id>/thinking")
@signed_in
def thinking(chat_id: str) -> str:
    options.set_thinking(own_chat(chat_id), request.args.get("on") == "true")
    return models()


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


def _chosen(wanted: str, listed: Sequence[ListedModel]) -> ListedModel | None:
    """A chat's model may be gone. It is kept if its server is only down, and never replaced by one elsewhere."""
    servers = services().servers
    for name in filter(None, (wanted, servers.configured)):
        if found := _named(name, listed):
            return found
        server, model = servers.locate(name)
        # Some servers list few of the models that they have.
        if name == servers.configured or (
            server and not server.is_built_in and (server.failure or not server.has_listed)
        ):
            return ListedModel(name, model, server or servers.first, None)
    used = (_named(info.model, listed) for info in chat_service().registry.chat_list.recent(g.user, 10))
    return servers.usual_among([*filter(None, used), *listed])


def _named(name: str, listed: Sequence[ListedModel]) -> ListedModel | None:
    server, model = services().servers.locate(name)
    return next(
        (one for one in listed if one.server is server and one.model in (model, f"{model}:latest")), None
    )
