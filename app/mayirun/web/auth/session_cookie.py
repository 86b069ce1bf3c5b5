"""The cookie that keeps a browser signed in. A view sets `g.cookie` to send it, or to "" to remove it."""

from urllib.parse import urlsplit

from flask import Response, g, redirect, request
from werkzeug.wrappers import Response as BaseResponse

from mayirun.web.context import services

COOKIE_SECONDS = 400 * 86400  # The most that browsers allow; renewed with each new chat page.


def session_secret() -> str:
    return request.cookies.get(services().sessions.cookie_name, "")


def sign_in(person: int, address: str = "/") -> BaseResponse:
    services().data.make_room()
    g.cookie = session_secret() if g.user == person else services().sessions.start(person)
    return redirect(address, 303)


def send_cookie(response: Response) -> Response:
    if "cookie" in g:
        public_url = urlsplit(services().settings.public_url.lower())
        secure = request.is_secure or (public_url.scheme == "https" and request.host == public_url.netloc)
        name, seconds = services().sessions.cookie_name, COOKIE_SECONDS if g.cookie else 0
        response.set_cookie(name, g.cookie, seconds, httponly=True, samesite="Lax", secure=secure)
    return response
