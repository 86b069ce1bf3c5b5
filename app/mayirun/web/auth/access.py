"""Who may do what. A route that declares no rule is refused to everyone.

| rule      | who                                      | what the view gets                |
|-----------|------------------------------------------|-----------------------------------|
| public    | anyone                                   |                                   |
| signed in | a browser with a session                 | `g.user`, and sees only their own |
| owner     | the owner's browser                      | `g.user`                          |
| invited   | whoever has an invitation or device link | `g.user`, which may be None       |
| watcher   | whoever has a chat's watch link, and the | `g.watched`, that chat            |
|           | owner, by the id of a class's chat       |                                   |
| bearer    | a program with the token or a key        | `g.user`                          |
| owner key | the same, if it is the owner's           | `g.user`                          |
| mcp key   | a host with an MCP key, and no other     | `g.user`, `g.key`                 |

`g.is_allowed()` says whether the same request would still be let in.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import Flask, abort, current_app, g, request
from werkzeug.wrappers import Response

from mayirun.accounts.guests import REMOVED, SPENT
from mayirun.errors import NotFound
from mayirun.messages import ChatInfo
from mayirun.settings import Settings
from mayirun.store.owner import OWNER
from mayirun.store.people import Credential
from mayirun.web.auth.rate_limits import RequestLimiter
from mayirun.web.auth.request_checks import RequestChecks, matches, trust_proxies
from mayirun.web.auth.security_headers import add_security_headers
from mayirun.web.auth.session_cookie import send_cookie, session_secret, sign_in
from mayirun.web.context import services
from mayirun.web.http_worker import recognise_connection

View = TypeVar("View", bound=Callable[..., Any])

WATCHERS_FACTOR = 4  # All who watch one person's chats share this many times a guest's requests.
SIGN_IN = (
    "You are not signed in. A guest needs an invitation link from the owner; "
    "the owner opens the link that `mayirun link` prints."
)
NEEDS_KEY = "Use an API key from mayirun's Account page, or the owner's token (the end of `mayirun link`)."


def _rule(name: str) -> Callable[[View], View]:
    def declare(view: View) -> View:
        view.__dict__["access"] = name
        return view

    return declare


public = _rule("public")
signed_in = _rule("signed in")
owner_only = _rule("owner")
invited = _rule("invited")
watcher = _rule("watcher")
with_owners_key = _rule("owner key")
with_mcp_key = _rule("mcp key")


def rule_of(app: Flask, endpoint: str) -> str | None:
    if endpoint.startswith("proxy."):
        return "bearer"
    return "public" if endpoint == "static" else getattr(app.view_functions[endpoint], "access", None)


def install(app: Flask, settings: Settings) -> None:
    checks, limiter = RequestChecks(settings), RequestLimiter()
    trust_proxies(app, settings)
    app.after_request(add_security_headers)
    app.after_request(send_cookie)

    @app.before_request
    def guard() -> Response | None:
        checks.check_host()
        if request.routing_exception or not request.url_rule:
            return None
        rule, is_socket = rule_of(current_app, request.url_rule.endpoint), request.url_rule.websocket
        if rule not in ("bearer", "mcp key") and (is_socket or request.method not in ("GET", "HEAD")):
            checks.check_origin()
        if rule == "public":
            return None
        if rule not in _CHECKS:
            abort(403, "This route has no access rule.")
        if answer := _CHECKS[rule](checks):
            return answer
        if rule in ("owner", "owner key") and g.user != OWNER:
            abort(403, "Only the owner of this mayirun can do that; ask them.")
        if g.user not in (None, OWNER) or rule == "watcher":
            who, factor = ((rule, g.watched.owner), WATCHERS_FACTOR) if rule == "watcher" else (g.user, 1)
            limiter.begin(who, factor)
            if is_socket:
                limiter.end(who)  # Open sockets have a limit of their own.
            else:
                g.counted = who
        if rule != "invited":
            recognise_connection()
        return None

    @app.teardown_request
    def leave(_: BaseException | None) -> None:
        if "counted" in g:
            limiter.end(g.pop("counted"))


def _check_session(checks: RequestChecks) -> Response | None:
    sessions, secret = services().sessions, session_secret()
    g.user = sessions.user(secret)
    g.is_allowed = lambda: sessions.user(secret) is not None
    if request.path == "/" and "token" in request.args:
        if not checks.look_up(request.args["token"], lambda offered: matches(offered, services().token)):
            abort(401, "This sign-in link is not valid; `mayirun link` prints the right one.")
        return sign_in(OWNER)
    if g.user is None:
        abort(401, REMOVED if sessions.is_of_removed_guest(secret) else SIGN_IN)
    if request.path == "/":
        g.cookie = secret
    return None


def _check_invited(checks: RequestChecks) -> None:
    g.user = services().sessions.user(session_secret())
    if not checks.look_up((request.view_args or {})["secret"], services().guests.people.find):
        raise NotFound(SPENT)


def _check_watcher(checks: RequestChecks) -> None:
    chats, secret = services().chat_service.registry.chat_list, (request.view_args or {})["secret"]
    sessions, session = services().sessions, session_secret()

    def watched(secret: str) -> ChatInfo | None:
        return chats.shared(secret) or (
            chats.read_by_owner(secret) if sessions.user(session) == OWNER else None
        )

    g.user, g.watched = None, checks.look_up(secret, watched)
    g.is_allowed = lambda: watched(secret) is not None
    if not g.watched:
        raise NotFound("This chat is not shared, or no longer; ask for a new link.")


def _check_bearer(checks: RequestChecks) -> None:
    token, people, key = services().token, services().guests.people, checks.bearer()

    def holder(offered: str) -> int | None:
        if matches(offered, token):
            return OWNER
        found = people.find(offered)
        return found.owner if found and found.kind == "key" else None

    g.user = checks.look_up(key, holder)
    g.is_allowed = lambda: holder(key) is not None
    if g.user is None:
        abort(401, NEEDS_KEY)


def _check_mcp_key(checks: RequestChecks) -> None:
    people, offered = services().guests.people, checks.bearer()

    def mcp_key(offered: str) -> Credential | None:
        return found if (found := people.find(offered)) and found.kind == "mcp" else None

    g.key, g.is_allowed = checks.look_up(offered, mcp_key), lambda: mcp_key(offered) is not None
    if not g.key:
        abort(401, "Use an MCP key from mayirun's Account page. API keys and the token run no code.")
    g.user = g.key.owner


_CHECKS: dict[str | None, Callable[[RequestChecks], Response | None]] = {
    "signed in": _check_session,
    "owner": _check_session,
    "invited": _check_invited,
    "watcher": _check_watcher,
    "bearer": _check_bearer,
    "owner key": _check_bearer,
    "mcp key": _check_mcp_key,
}
