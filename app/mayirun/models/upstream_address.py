"""The address of a model server, and what it tells."""

import ipaddress
import re
from urllib.parse import urlsplit

from mayirun.errors import Refusal

OLLAMA_PORT = 11434


def normalise(upstream: str) -> str:
    """A whole URL, from any spelling that Ollama accepts in OLLAMA_HOST. Empty gives Ollama's usual address."""
    text = upstream.strip().strip("\"'").strip()
    scheme, separator, rest = text.partition("://")
    if not separator:
        scheme, rest = "http", text
    authority, slash, path = rest.partition("/")
    if authority.count(":") > 1 and "[" not in authority and "@" not in authority:
        authority = f"[{authority}]"
    try:
        parts = urlsplit(f"{scheme}://{authority}{slash}{path}")
        port = parts.port or (None if separator else OLLAMA_PORT)
        if parts.scheme not in ("http", "https") or any(c <= " " for c in text):
            raise ValueError(text)
    except ValueError:
        raise Refusal(
            "The model server's address (in Settings, --upstream or OLLAMA_HOST) is not valid; "
            "write it like http://127.0.0.1:11434 or http://127.0.0.1:8080/v1."
        ) from None
    # People set OLLAMA_HOST to a wildcard so that the server listens everywhere.
    host = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname) or str(parts.hostname)
    user, at, _ = parts.netloc.rpartition("@")
    authority = user + at + (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{parts.scheme}://{authority}{parts.path.rstrip('/')}"


def is_openai(url: str) -> bool:
    """Such as /v1, Z.ai's /v4 and Gemini's /v1beta/openai."""
    return bool(re.search(r"/(v\d\w*|openai)$", urlsplit(url).path))


def is_nearby(url: str) -> bool:
    """On this machine or network, as far as its name shows."""
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".lan", ".internal", ".home.arpa"))
