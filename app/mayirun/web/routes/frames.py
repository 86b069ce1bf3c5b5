"""The route for the frames of figures and pages. They are the same for everyone, and hold no one's data."""

import functools
import gzip
import hashlib
import html

from flask import Blueprint, Response, abort, request

from mayirun.web.auth.access import public
from mayirun.web.render import frames

routes = Blueprint("frames", __name__)


@functools.cache
def _compressed(kind: str) -> tuple[bytes, str]:
    """A frame within a frame: a policy cannot keep its own document from navigating, but only a child."""
    inner = html.escape(frames.document(kind), quote=False).replace('"', "&quot;")
    outer = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Output</title>'
        '<iframe title="Output" sandbox="allow-scripts" '
        f'style="position: fixed; inset: 0; width: 100%; height: 100%; border: 0" srcdoc="{inner}"></iframe>'
    ).encode()
    return gzip.compress(outer, 6), hashlib.sha256(outer).hexdigest()[:16]


@routes.get("/frames/<kind>")
@public
def frame(kind: str) -> Response:
    if kind not in frames.KINDS.values():
        abort(404)
    content, version = _compressed(kind)
    policy = f"sandbox allow-scripts; {frames.policy(frames.script_sources(kind))}; frame-ancestors 'self'"
    headers = {
        "Content-Security-Policy": policy,
        "Connection-Allowlist": "()",  # Where it is known, it also stops what a policy does not, such as WebRTC.
        "Cache-Control": "no-cache",
        "Vary": "Accept-Encoding",
    }
    if request.accept_encodings["gzip"]:
        response = Response(content, headers=headers | {"Content-Encoding": "gzip"})
    else:
        response = Response(gzip.decompress(content), headers=headers)
    response.set_etag(version, weak=True)
    response.make_conditional(request)
    return response
