"""Routes for the model picker."""

from flask import Blueprint, g, request

from mayirun.backends.protocol import ModelError
from mayirun.web.access import signed_in
from mayirun.web.context import engine, macros

routes = Blueprint("models", __name__)


@routes.get("/models")
@signed_in
def models() -> str:
    chosen = request.args.get("model", "")
    try:
        names, problem = engine().models.available(), ""
    except ModelError as error:
        names, problem = [], str(error)
    if chosen not in names and f"{chosen}:latest" in names:
        chosen += ":latest"
    if not chosen:
        used = (chat.model for chat in engine().feed.store.recent(g.user, 10))
        chosen = next((name for name in used if name in names), names[0] if names else "")
    return str(macros("models.html").models(sorted({*names, chosen} - {""}), chosen, problem))
