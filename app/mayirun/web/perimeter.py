"""The checks that need no session: Host, Origin and the bearer key. The app and the stand-alone proxy share them."""

import hmac
import socket
from urllib.parse import urlsplit

from flask import abort, request

from mayirun.settings import Settings

WILDCARDS = ("0.0.0.0", "::")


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


class Perimeter:
    def __init__(self, settings: Settings) -> None:
        self._hosts = allowed_hosts(settings)
        public_url = urlsplit(settings.public_url.lower())
        self._public_origins = [f"{public_url.scheme}://{public_url.netloc}"] if settings.public_url else []

    def check_host(self) -> None:
        host = request.headers.get("Host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts:
            abort(403, "mayirun does not answer to this host name; use its own address, or set public_url.")

    def check_origin(self) -> None:
        own = f"{request.scheme}://{request.headers.get('Host', '').lower()}"
        if request.headers.get("Origin", "").lower() not in (own, *self._public_origins):
            abort(403, "This request came from another site; behind a reverse proxy, set public_url.")

    def check_bearer(self, key: str) -> None:
        """The rule for programs, which send no Origin. Cookies do not count. An empty key asks for none."""
        if "Origin" in request.headers:
            self.check_origin()
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        # WSGI gives a header's bytes as Latin-1.
        fits = hmac.compare_digest(offered.strip().encode("latin-1", "replace"), key.encode())
        if key and not (fits and scheme.lower() == "bearer"):
            abort(401, "Use mayirun's token as the API key: MAYIRUN_TOKEN, or the end of `mayirun link`.")
