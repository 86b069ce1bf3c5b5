"""The checks that need no session: Host, Origin and secrets. The app and the stand-alone proxy share them."""

import hmac
import ipaddress
import socket
import time
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, abort, request
from werkzeug.middleware.proxy_fix import ProxyFix

from mayirun.errors import Refusal
from mayirun.settings import Settings
from mayirun.web.auth.rate_limits import GuessLimiter
from mayirun.web.network_addresses import WILDCARDS, interfaces, is_loopback

T = TypeVar("T")
REREAD_SECONDS = 5  # A laptop's address changes with its network.


def allowed_hosts(settings: Settings) -> frozenset[str]:
    """Any other name may be an attacker's, pointed at this machine to get past the same-origin rule."""
    hosts = {"localhost", "127.0.0.1", "::1", urlsplit(settings.public_url).hostname or ""}
    hosts |= {_host_name(name.rpartition("://")[2].rstrip("/")) for name in _listed(settings.allowed_hosts)}
    if settings.lan or not is_loopback(settings.listen_host):
        name = socket.gethostname()
        short = name.partition(".")[0]
        hosts |= {name, short, f"{short}.local", *interfaces(ipv6=True)}
    if settings.listen_host not in WILDCARDS:
        hosts.add(settings.listen_host)
    return frozenset(host.lower() for host in hosts if host)


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def trust_proxies(app: Flask, settings: Settings) -> None:
    """Take the client's address and scheme from the forwarded headers of the named proxies, and of nobody else."""
    names = _listed(settings.trusted_proxy)
    try:
        networks = [ipaddress.ip_network(name, strict=False) for name in names if name != "*"]
    except ValueError:
        raise Refusal(
            "Correct trusted_proxy: it takes addresses such as 127.0.0.1 or 10.0.0.0/8, or *."
        ) from None
    direct, forwarded = app.wsgi_app, ProxyFix(app.wsgi_app, x_for=1, x_proto=1)

    def choose(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        peer = ipaddress.ip_address(environ["REMOTE_ADDR"])
        trusted = "*" in names or any(peer in network for network in networks)
        return (forwarded if trusted else direct)(environ, start)

    if names:
        app.wsgi_app = choose  # type: ignore[method-assign,assignment]


def matches(offered: str, key: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), key.encode())


class RequestChecks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._hosts, self._read_at = allowed_hosts(settings), time.monotonic()
        self._guesses = GuessLimiter()
        public_url = urlsplit(settings.public_url.lower())
        self._public_origins = [f"{public_url.scheme}://{public_url.netloc}"] if settings.public_url else []

    def check_host(self) -> None:
        name = _host_name(request.headers.get("Host", "").lower())
        if name not in self._hosts and time.monotonic() - self._read_at > REREAD_SECONDS:
            self._hosts, self._read_at = allowed_hosts(self._settings), time.monotonic()
        if name not in self._hosts:
            abort(
                403, "mayirun does not answer to this host name; use its own address, or set allowed_hosts."
            )

    def check_origin(self) -> None:
        # A trusted proxy may report a socket's scheme as "wss".
        own = f"http{'s' if request.is_secure else ''}://{request.headers.get('Host', '').lower()}"
        if request.headers.get("Origin", "").lower() not in (own, *self._public_origins):
            abort(403, "This request came from another site; behind a reverse proxy, set public_url.")

    def look_up(self, secret: str, find: Callable[[str], T | None]) -> T | None:
        """What a secret opens, unless its sender has been guessing."""
        address = request.remote_addr or ""
        self._guesses.check(address)
        if not (found := find(secret)):
            self._guesses.wrong(address, secret)
        return found

    def bearer(self) -> str:
        """A program's key. Programs send no Origin, and cookies do not count."""
        if "Origin" in request.headers:
            self.check_origin()
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        # WSGI gives a header's bytes as Latin-1.
        key = offered.strip().encode("latin-1", "replace").decode(errors="replace")
        return key if scheme.lower() == "bearer" else ""
