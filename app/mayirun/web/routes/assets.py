"""Each kind of page gets its scripts as one file and its styles as another, joined and compressed on first use."""

import functools
import gzip
import hashlib
from pathlib import Path

from flask import Blueprint, Response, abort, request

from mayirun.web.auth.access import public

routes = Blueprint("assets", __name__)

_SCRIPTS = ("vendor/htmx.min.js", "vendor/hx-ws.min.js", "page.js", "presses.js", "copy.js")
_SIDEBAR = ("sidebar.js", "inbox.js")
_THREAD = ("thread.js", "growing.js", "output_frames.js", "outputs.js")
BUNDLES = {
    "chat.js": (
        *_SCRIPTS,
        *_SIDEBAR,
        *_THREAD,
        "composer.js",
        "cell.js",
        "cards.js",
        "edits.js",
        "uploads.js",
    ),
    "watch.js": (*_SCRIPTS, *_THREAD),
    "form_page.js": (*_SCRIPTS, *_SIDEBAR),
    "chat.css": ("page.css", "thread.css", "card.css", "outputs.css", "composer.css"),
    "form_page.css": ("page.css", "card.css", "form_page.css"),
}


def root() -> Path:
    """Pages lie inside an installed package, and at the root of a checkout."""
    package = Path(__file__).resolve().parents[2]
    return package if (package / "templates").is_dir() else package.parents[1]


@functools.cache
def _joined(name: str) -> bytes:
    joint = b"\n;\n" if name.endswith(".js") else b"\n"
    start = b'"use strict";\n' if name.endswith(".js") else b""
    return start + joint.join((root() / "static" / part).read_bytes() for part in BUNDLES[name])


@functools.cache
def _compressed(name: str) -> bytes:
    return gzip.compress(_joined(name))


@functools.cache
def address(name: str) -> str:
    return f"/assets/{name}?v={hashlib.sha256(_joined(name)).hexdigest()[:10]}"


@routes.get("/assets/<name>")
@public
def bundle(name: str) -> Response:
    if name not in BUNDLES:
        abort(404)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    kind = "text/javascript" if name.endswith(".js") else "text/css"
    if request.accept_encodings["gzip"]:
        return Response(_compressed(name), headers=headers | {"Content-Encoding": "gzip"}, mimetype=kind)
    return Response(_joined(name), headers=headers, mimetype=kind)
