"""Who may do what. A route that declares no rule is refused to everyone."""

import socket
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from flask import Flask, Response, abort, current_app, g, redirect, request
from werkzeug.wrappers import Response as BaseResponse

from mayirun.settings import Settings
from mayirun.store.sessions import OWNER
from mayirun.web.context import services

View = TypeVar("View", bound=Callable[..., Any])

POLICY = "default-src 'self'; base-uri 'none'; object-src 'none'; form-action 'self'; frame-ancestors 'none'"
WILDCARDS = ("0.0.0.0", "::")
COOKIE_SECONDS = 400 * 86400  # The most that browsers allow; renewed with each new chat page.
SIGN_IN = "To sign in, open the link that `mayirun link` prints on the machine that runs mayirun."


def public(view: View) -> View:
    view.__dict__["access"] = "public"
    return view


def signed_in(view: View) -> View:
    """The route sees only `g.user`'s own things."""
    view.__dict__["access"] = "signed in"
    return view


def rule_of(app: Flask, endpoint: str) -> str | None:
    return "public" if endpoint == "static" else getattr(app.view_functions[endpoint], "access", None)


def allowed_hosts(settings: Settings) -> frozenset[str]:
    """Any other name may be an attacker's, pointed at this machine to get past the same-origin rule."""
    hosts = {"localhost", "127.0.0.1", "::1", urlsplit(settings.public_url).hostname or ""}
    if settings.listen_host in WILDCARDS:
        import psutil

        name = socket.gethostname()
        hosts |= {name, f"{name.partition('.')[0]}.local"}
        hosts |= {
            address.address.partition("%")[0]
            for addresses in psutil.net_if_addrs().values()
            for address in addresses
            if address.family in (socket.AF_INET, socket.AF_INET6)
        }
    else:
        hosts.add(settings.listen_host)
    return frozenset(host.lower() for host in hosts if host)


def install(app: Flask, settings: Settings) -> None:
    hosts = allowed_hosts(settings)
    public_url = urlsplit(settings.public_url.lower())

    @app.before_request
    def guard() -> BaseResponse | None:
        host = request.headers.get("Host", "").lower()
        if _host_name(host) not in hosts:
            abort(403, "mayirun does not answer to this host name; use its own address, or set public_url.")
        if request.routing_exception or not request.url_rule:
            return None
        if request.url_rule.websocket or request.method not in ("GET", "HEAD"):
            origins = [f"{request.scheme}://{host}", f"{public_url.scheme}://{public_url.netloc}"]
            if request.headers.get("Origin", "").lower() not in origins[: 2 if settings.public_url else 1]:
                abort(403, "This request came from another site; behind a reverse proxy, set public_url.")

        rule = rule_of(current_app, request.url_rule.endpoint)
        if rule == "public":
            return None
        if rule != "signed in":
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


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
