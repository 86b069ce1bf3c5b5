"""Links that are given to other people and devices."""

from flask import request
from markupsafe import Markup

from mayirun.web import network_addresses
from mayirun.web.context import services


def shared_urls() -> list[str]:
    return network_addresses.shared_urls(services().settings, int(request.environ["SERVER_PORT"]))


def for_others(path: str) -> str:
    """The address that this browser uses works for others too, unless it is this machine's own."""
    settings = services().settings
    name = request.host.rpartition(":")[0].strip("[]") or request.host
    if not settings.public_url and not network_addresses.is_loopback(name):
        return f"{request.scheme}://{request.host}{path}"
    return next(iter(shared_urls()), f"{request.scheme}://{request.host}") + path


def qr_code(text: str) -> Markup:
    import segno

    code = segno.make(text, micro=False)
    return Markup(code.svg_inline(omitsize=True, light="#fff", svgclass="qr", lineclass=None))
