"""The documents in which figures are drawn and pages run, and the policy that cuts them off.

A document holds its whole library and is given its content by message, so it may fetch nothing at all.
`static/frame.js` is its script.
"""

import base64
import functools
import hashlib

from mayirun.messages import PAGE, PLOTLY, STYLED, VEGA_LITE
from mayirun.web.routes import assets

KINDS = {PLOTLY: "plotly", VEGA_LITE: "vega", STYLED: "styled", PAGE: "page"}
_LIBRARIES = {"plotly": ["plotly"], "vega": ["vega", "vega-lite", "vega-embed"]}
# Plotly's WebGL traces compile code.
_EXTRA_SOURCES = {"plotly": "'unsafe-eval'"}


def static_text(name: str) -> str:
    return (assets.root() / "static" / name).read_text(encoding="utf-8")


def _script(kind: str) -> str:
    names = [*(f"vendor/{library}.min.js" for library in _LIBRARIES.get(kind, ())), "frame.js"]
    return "\n;\n".join(map(static_text, names))


def document(kind: str) -> str:
    style = "" if kind == "page" else f"<style>{static_text('frame.css')}</style>"
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Output</title>{style}'
        f'<body data-kind="{kind}"><script>{_script(kind)}</script>'
    )


def hash_source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


@functools.cache
def script_sources(kind: str) -> str:
    if kind == "page":
        return "'unsafe-inline' 'unsafe-eval'"
    return f"{hash_source(_script(kind))} {_EXTRA_SOURCES.get(kind, '')}"


def policy(scripts: str) -> str:
    return (
        f"default-src 'none'; script-src {scripts}; style-src 'unsafe-inline'; img-src data: blob:; "
        "media-src data: blob:; font-src data:; base-uri 'none'; form-action 'none'"
    )
