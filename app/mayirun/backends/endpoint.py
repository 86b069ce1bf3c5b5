"""HTTP to a model server: connections that can be hung up, and failures put into one plain sentence."""

import json
import re
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from mayirun.backends.protocol import (
    CONNECT_SECONDS,
    FIRST_TOKEN_PATIENCE,
    LOOKUP_SECONDS,
    Line,
    ModelError,
    ToolsUnsupported,
    WindowExceeded,
)

_NO_TOOLS = re.compile(
    r"(not|n't) support\w* (\w+ )?(tool|function)|(tool|function)[\w\" -]*(unsupported|not supported|requires --)"
    r"|unsupported[\w :'\"]*tool",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(r"exceed\w*[\w ]* context|context[_ ](length|size)[\w ]*exceed|maximum context", re.I)
_WINDOW = re.compile(r'(?:"n_ctx": ?|maximum context length is )(\d{3,9})')


class _Transport(httpx.HTTPTransport):
    def __init__(self, tls: ssl.SSLContext, line: Line, fields: Mapping[str, Any]) -> None:
        super().__init__(verify=tls)
        self._line, self._fields = line, fields

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        if self._fields:
            headers = request.headers.copy()
            del headers["content-length"]
            body = json.loads(request.content) | dict(self._fields)
            request = httpx.Request(
                "POST", request.url, headers=headers, json=body, extensions=request.extensions
            )
        request.extensions["trace"] = self._trace
        return super().handle_request(request)

    def _trace(self, event: str, info: Mapping[str, Any]) -> None:
        if event in ("connection.connect_tcp.complete", "connection.start_tls.complete"):
            self._line.connected(info["return_value"].get_extra_info("socket"))


class Endpoint:
    def __init__(self, url: str, address: str, key: str, silence: float) -> None:
        self.url, self.address = url, address
        self._key, self._silence = key, silence
        # Loading certificates is slow: do it once, and only when they will be used.
        self._tls = (
            httpx.create_ssl_context() if url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        )

    def client_options(
        self, line: Line | None = None, session: str = "", fields: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Arguments for a client that makes one stream (on `line`) or a few look-ups.

        `fields` are merged into the JSON body, for what a client library cannot send.
        """
        headers = {"Authorization": self._key and f"Bearer {self._key}", "X-Session-Id": session}
        seconds = self._silence * FIRST_TOKEN_PATIENCE if line else LOOKUP_SECONDS
        return {
            "transport": _Transport(self._tls, line or Line(), fields or {}),
            "timeout": httpx.Timeout(seconds, connect=CONNECT_SECONDS),
            "headers": {name: value for name, value in headers.items() if value},
            "follow_redirects": False,
        }

    @contextmanager
    def explained(self, start_it: str) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, ConnectionError) as error:
            if "SSL" in str(error):
                raise ModelError(
                    f"No secure connection could be made to {self.address}; check its certificate, "
                    "or whether the address should start with http://."
                ) from None
            raise ModelError(
                f"The model server at {self.address} is not answering; {start_it}, or name another with --upstream."
            ) from None
        except httpx.TimeoutException:
            raise ModelError(
                f"The model server at {self.address} went silent; check on it, or raise model_timeout.", 504
            ) from None
        except httpx.HTTPError:
            raise self.broke_off() from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise self.wrong_kind() from None

    def broke_off(self) -> ModelError:
        return ModelError(f"The model server at {self.address} broke off its reply; check its log and retry.")

    def wrong_kind(self, status: int = 0) -> ModelError:
        return ModelError(
            f"The server at {self.address} did not answer like a model server; check --upstream, "
            "which ends in /v1 for an OpenAI-compatible server and not for Ollama.",
            status,
        )

    def refusal(self, status: int, body: str, missing_model: str) -> ModelError:
        """The error for an HTTP error, or for an error inside a stream (status 0)."""
        said = _error_text(body)
        if self._key:
            said = said.replace(self._key, "…")
        if status in (401, 403):
            return ModelError(
                f"The model server at {self.address} wants a valid key; set MAYIRUN_UPSTREAM_KEY.", status
            )
        if _NO_TOOLS.search(said):
            return ToolsUnsupported(f"The model cannot call tools ({said}); use --call-style fence.", status)
        if _TOO_LONG.search(body):
            error = WindowExceeded("The request is too long for the model's window; shorten it.", status)
            error.window = int(size[1]) if (size := _WINDOW.search(body)) else 0
            return error
        if missing_model and re.search(r"model.*(not found|not exist|not_found)", said, re.IGNORECASE):
            return ModelError(missing_model, 404)
        if status in (404, 405) or 300 <= status < 400:
            return self.wrong_kind(status)
        return ModelError(
            f"The model server at {self.address} failed ({said or status}); check its log and retry.", status
        )


def _error_text(body: str) -> str:
    try:
        error = json.loads(body)
        error = error.get("error", error)
        body = str(error.get("message", error) if isinstance(error, dict) else error)
    except (ValueError, AttributeError):
        if body.lstrip().startswith("<"):
            return ""
    return " ".join(body.split())[:300].rstrip(".")
