"""Routes for the MCP servers on the owner's Settings page."""

from flask import Blueprint, request

from mayirun.store.owner import OWNER
from mayirun.web.auth.access import owner_only
from mayirun.web.context import macros, services

routes = Blueprint("mcp_settings", __name__, url_prefix="/settings/mcp")


@routes.get("")
@owner_only
def listing() -> str:
    servers = services().mcp_servers
    servers.load()
    guests = [one for one in services().guests.people.everyone() if one.id != OWNER and not one.removed]
    return str(macros("mcp.html").listing(servers, guests))


@routes.post("")
@owner_only
def add() -> str:
    form = request.form
    services().mcp_servers.add(form.get("name", "").strip(), form.get("target", ""), form.get("settings", ""))
    return listing()


@routes.post("/remove")
@owner_only
def remove() -> str:
    services().mcp_servers.remove(request.values.get("server", ""))
    return listing()


@routes.post("/restart")
@owner_only
def restart() -> str:
    services().mcp_servers.restart(request.values.get("server", ""))
    return listing()


@routes.post("/tool")
@owner_only
def choose() -> str:
    services().mcp_servers.choose(*(request.values.get(name, "") for name in ("server", "digest", "choice")))
    return listing()


@routes.post("/guests")
@owner_only
def allow_guests() -> str:
    guests = {one.id for one in services().guests.people.everyone()} & set(request.form.getlist("guest", int))
    services().mcp_servers.allow_guests(request.values.get("server", ""), guests)
    return listing()
