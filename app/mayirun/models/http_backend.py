"""What Ollama's API and OpenAI's share: sending a request, reading lines, and putting a failure in one sentence.

Every request has a connection of its own, because httpx shows a socket only as it connects, and cancelling needs it.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx

from mayirun.errors import Refusal
from mayirun.models.protocol import (
    FIRST_TOKEN_PATIENCE,
    LOOKUP_SECONDS,
    CancelHandle,
    ModelError,
    ModelMissing,
    Request,
    ToolsUnsupported,
    WindowExceeded,
)

CONNECT_SECONDS = 5
MAX_LINE = 16_000_000  # bytes in one event of a stream
BATCH_SECONDS = 0.05
UNBATCHED_READS = 8  # A reply's start is never held back.

_NO_TOOLS = re.compile(
    r"(not|n't) support\w* (\w+ )?(tool|function)|(tool|function)[\w\" -]*(unsupported|not supported|requires --)"
    r"|unsupported[\w :'\"]*tool",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(r"exceed\w*[\w ]* context|context[_ ](length|size)[\w ]*exceed|maximum context", re.I)
_WINDOW = re.compile(r'(?:"n_ctx": ?|maximum context length is )(\d{3,9})')


class HttpBackend:
    HOW_TO_START = "start it"
    NO_SUCH_MODEL = "The server at {address} has no model called {model}; pick another."

    def __init__(self, url: str, key: str, silence: float) -> None:
        if not (key.isascii() and key.isprintable()):
            raise Refusal("upstream_key holds a character that no key has; paste it again.")
        parts = urlsplit(url)
        self.address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._url, self._key = url, key
        try:  # Certificates are slow to load, so plain http goes without.
            transport = httpx.HTTPTransport(verify=parts.scheme == "https", limits=httpx.Limits())
        except OSError:
            raise Refusal("The trusted certificates cannot be read; correct SSL_CERT_FILE.") from None
        headers = {"Connection": "close", "Accept-Encoding": "identity", "Content-Type": "application/json"}
        self._client_options: dict[str, Any] = {
            "headers": headers | ({"Authorization": f"Bearer {key}"} if key else {}),
            "timeout": httpx.Timeout(silence * FIRST_TOKEN_PATIENCE, connect=CONNECT_SECONDS),
            "follow_redirects": False,
            "transport": transport,  # Given one, httpx ignores the proxy variables.
        }
        self._client = httpx.Client(**self._client_options)

    def _fetch_json(self, url: str, model: str = "") -> Any:
        """A GET, or with `model` a POST that names it."""
        method, content = ("POST", json.dumps({"model": model})) if model else ("GET", None)
        timeout = httpx.Timeout(LOOKUP_SECONDS, connect=CONNECT_SECONDS)
        with self._client.stream(method, url, content=content, timeout=timeout) as response:
            self._check(response, model)
            return json.loads(b"\n".join(_lines(response)))

    @contextmanager
    def _post_chat(
        self, path: str, body: Mapping[str, Any], request: Request, cancel_handle: CancelHandle
    ) -> Iterator[Iterator[bytes]]:
        """The lines of the answer."""
        with (
            self._as_model_errors(),
            self._client.stream(
                "POST",
                self._url + path,
                content=json.dumps(body),  # httpx's own encoding fails on half a surrogate pair.
                headers={"X-Session-Id": request.session} if request.session else None,
                extensions={"trace": cancel_handle.trace},
            ) as response,
        ):
            self._check(response, request.model)
            if request.batched:
                _batch_reads(response.extensions["network_stream"])
            yield _lines(response)

    def _check(self, response: httpx.Response, model: str) -> None:
        if not response.is_success:
            body = b"\n".join(_lines(response)).decode(errors="replace")
            raise self._refusal(response.status_code, body, model)

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "SSL" in str(error):
                raise ModelError(
                    f"No secure connection could be made to {self.address}; check its certificate, "
                    "or whether the address should start with http://."
                ) from None
            raise ModelError(
                f"The model server at {self.address} is not answering; {self.HOW_TO_START}, "
                "or name another with --upstream."
            ) from None
        except httpx.TimeoutException:
            raise ModelError(
                f"The model server at {self.address} went silent; check on it, or raise model_timeout.", 504
            ) from None
        except httpx.HTTPError:
            raise self._broke_off() from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            raise self._not_a_model_server() from None

    def _broke_off(self) -> ModelError:
        return ModelError(f"The model server at {self.address} broke off its reply; check its log and retry.")

    def _not_a_model_server(self, status: int = 0) -> ModelError:
        return ModelError(
            f"The server at {self.address} did not answer like a model server; check --upstream, "
            "which ends in /v1 for an OpenAI-compatible server and not for Ollama.",
            status,
        )

    def _refusal(self, status: int, body: str, model: str = "") -> ModelError:
        """The error for an HTTP error, or for an error inside a stream (status 0)."""
        said = _error_text(body).replace(self._key, "…") if self._key else _error_text(body)
        if status in (401, 403):
            error = ModelError(
                f"The model server at {self.address} wants a valid key; set MAYIRUN_UPSTREAM_KEY.", status
            )
        elif _NO_TOOLS.search(said):
            error = ToolsUnsupported(f"The model cannot call tools ({said}); use --call-style fence.", status)
        elif _TOO_LONG.search(body):
            error = WindowExceeded("The request is too long for the model's window; shorten it.", status)
            error.window = int(size[1]) if (size := _WINDOW.search(body)) else 0
        elif model and re.search(r"model.*(not found|not exist|not_found)", said, re.IGNORECASE):
            error = ModelMissing(self.NO_SUCH_MODEL.format(address=self.address, model=model), 404)
        elif status in (404, 405) or 300 <= status < 400:
            error = self._not_a_model_server(status)
        else:
            error = ModelError(
                f"The model server at {self.address} failed ({said or status}); check its log and retry.",
                status,
            )
        error.server_message = said
        return error


def _error_text(body: str) -> str:
    try:
        error = json.loads(body)
        error = error.get("error", error)
        body = str(error.get("message", error) if isinstance(error, dict) else error)
    except (ValueError, AttributeError):
        if body.lstrip().startswith("<"):
            return ""
    return " ".join(body.split())[:300].rstrip(".")


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """httpx's `iter_lines` has no limit, and also splits at characters that JSON allows inside a string."""
    pending = bytearray()
    for piece in response.iter_bytes():
        pending += piece
        if b"\n" in piece:
            *lines, pending = pending.split(b"\n")
            yield from map(bytes, filter(None, lines))
        if len(pending) > MAX_LINE:
            raise ModelError(f"The model server sent a line of over {MAX_LINE:,} bytes; check --upstream.")
    if pending:
        yield bytes(pending)


def _batch_reads(network_stream: Any) -> None:
    """Has each read bring several tokens, since waking a thread for a token costs more than parsing it.

    The pause belongs at the socket. Above it, httpx hands over a chunked reply one token at a time, and does not
    say whether it holds more.
    """
    read, reads, due = network_stream.read, 0, 0.0

    def read_batch(max_bytes: int, timeout: float | None = None) -> Any:
        nonlocal reads, due
        # Only when it has caught up, so that a stream is never slowed.
        if reads >= UNBATCHED_READS and not network_stream.get_extra_info("is_readable"):
            time.sleep(max(0, due - time.monotonic()))
        data = read(max_bytes, timeout)
        reads, due = reads + 1, time.monotonic() + BATCH_SECONDS
        return data

    network_stream.read = read_batch
