"""Which model server to talk to."""

import threading
from collections.abc import Generator
from urllib.parse import urlsplit

from mayirun.errors import Refusal
from mayirun.models.protocol import Backend, CancelHandle, Chunk, ModelInfo, Request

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
            "The model server's address (--upstream or OLLAMA_HOST) is not valid; "
            "write it like http://127.0.0.1:11434 or http://127.0.0.1:8080/v1."
        ) from None
    # People set OLLAMA_HOST to a wildcard so that the server listens everywhere.
    host = {None: "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(parts.hostname) or str(parts.hostname)
    user, at, _ = parts.netloc.rpartition("@")
    authority = user + at + (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return f"{parts.scheme}://{authority}{parts.path.rstrip('/')}"


class Upstream:
    """The backend for an address. Its HTTP libraries are slow to import, so they wait for the first use."""

    def __init__(self, upstream: str, key: str, silence: float) -> None:
        if not (key.isascii() and key.isprintable()):
            raise Refusal("upstream_key holds a character that no key has; paste it again.")
        self._url = normalise(upstream)
        self._key, self._silence = key, silence
        self._lock = threading.Lock()
        self._backend: Backend | None = None
        self.is_ollama = not self._url.endswith("/v1")
        parts = urlsplit(self._url)
        self.address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def models(self) -> list[str]:
        return self._load().models()

    def describe(self, model: str) -> ModelInfo:
        return self._load().describe(model)

    def stream(self, request: Request, line: CancelHandle) -> Generator[Chunk, None, None]:
        return self._load().stream(request, line)

    def _load(self) -> Backend:
        with self._lock:
            if self._backend is None:
                from mayirun.models.endpoint import Endpoint

                endpoint = Endpoint(self._url, self.address, self._key, self._silence)
                if not self.is_ollama:
                    from mayirun.models.openai import OpenAIBackend

                    self._backend = OpenAIBackend(endpoint)
                else:
                    from mayirun.models.ollama import OllamaBackend

                    self._backend = OllamaBackend(endpoint)
            return self._backend
