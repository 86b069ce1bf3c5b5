"""Who may do what. A route that declares no rule is refused to everyone."""

from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import Flask, Response, abort, current_app, g, redirect, request
from werkzeug.wrappers import Response as BaseResponse

from mayirun.settings import Settings
from mayirun.store.sessions import OWNER
from mayirun.web.context import services
from mayirun.web.perimeter import Perimeter

View = TypeVar("View", bound=Callable[..., Any])

POLICY = "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'self'; frame-ancestors 'none'"
COOKIE_SECONDS = 400 * 86400  # The most that browsers allow; renewed with each new chat page.
SIGN_IN = "To sign in, open the link that `mayirun link` prints on the machine that runs mayirun."


def public(view: View) -> View:
    view.__dict__["access"] = "public"
    return view


def signed_in(view: View) -> View:
    """The route sees only `g.user`'s own things."""
    view.__dict__["access"] = "signed in"
    return view


def owner_only(view: View) -> View:
    view.__dict__["access"] = "owner"
    return view


def rule_of(app: Flask, endpoint: str) -> str | None:
    if endpoint.startswith("proxy."):
        return "bearer"  # The owner's token in the Authorization header.
    return "public" if endpoint == "static" else getattr(app.view_functions[endpoint], "access", None)


def install(app: Flask, settings: Settings) -> None:
    perimeter = Perimeter(settings)
    public_url = urlsplit(settings.public_url.lower())

    @app.before_request
    def guard() -> BaseResponse | None:
        perimeter.check_host()
        if request.routing_exception or not request.url_rule:
            return None
        rule = rule_of(current_app, request.url_rule.endpoint)
        if rule == "bearer":
            perimeter.check_bearer(services().token)
            return None
        if request.url_rule.websocket or request.method not in ("GET", "HEAD"):
            perimeter.check_origin()
        if rule == "public":
            return None
        if rule not in ("signed in", "owner"):
            abort(403, "This route has no access rule.")
        sessions = services().sessions
        secret = request.cookies.get(sessions.cookie_name, "")
        g.user = sessions.user(secret)
        if request.path == "/" and "token" in request.args:
            if not sessions.is_token(request.args["token"]):
                abort(401, f"This sign-in link is not valid. {SIGN_IN}")
            g.cookie = secret if g.user == OWNER else sessions.start(OWNER)
            return redirect("/", 303)
        if g.user is None:
            abort(401, SIGN_IN)
        if rule == "owner" and g.user != OWNER:
            abort(403, "Only the owner of this mayirun can do that; ask them.")
        if request.path == "/":
            g.cookie = secret
        return None

    @app.after_request
    def harden(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        if "cookie" in g:
            secure = request.is_secure or (public_url.scheme == "https" and request.host == public_url.netloc)
            name = services().sessions.cookie_name
            response.set_cookie(name, g.cookie, COOKIE_SECONDS, httponly=True, samesite="Lax", secure=secure)
        return response
