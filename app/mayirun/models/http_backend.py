"""What Ollama's API and OpenAI's share: sending a request, reading lines, and putting a failure in one sentence.

Every request has a connection of its own, because httpx shows a socket only as it connects, and cancelling needs it.
"""

import json
import re
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from math import ceil
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from mayirun.errors import Refusal
from mayirun.models.protocol import (
    FIRST_TOKEN_PATIENCE,
    LOOKUP_SECONDS,
    CancelHandle,
    ImagesUnsupported,
    ModelError,
    ModelMissing,
    Request,
    ToolsUnsupported,
    WindowExceeded,
)
from mayirun.models.upstream_address import is_nearby

CONNECT_SECONDS = 5
MAX_KEY = 8_000  # characters
MAX_LINE = 16_000_000  # bytes in one event of a stream
MIN_BATCH_SECONDS, MAX_BATCH_SECONDS = 0.05, 0.5
READS_PER_SECOND = 300  # Shared by all replies, since each read also costs a frame for every viewer.
UNBATCHED_READS = 8  # A reply's start is never held back.

_NO_TOOLS = re.compile(
    r"(not|n't) support\w* (\w+ )?(tool|function)|(tool|function)[\w\" -]*(unsupported|not supported|requires --)"
    r"|unsupported[\w :'\"]*tool|missing a thought_signature",
    re.IGNORECASE,
)
_NO_IMAGES = re.compile(
    r"not a multimodal|(not|only) support[\w ]*image|image[\w ]*(not|only) supported|variant .image_url"
    r"|at most \d+ image",
    re.I,
)
_TOO_LONG = re.compile(
    r"exceed\w*[\w ]* context|context[_ ](length|size)[\w ]*exceed|maximum context|context length of only|>= n_ctx",
    re.I,
)
_WINDOW = re.compile(r'(?:n_ctx"?:? ?\(?|maximum context length is |context length of only )(\d{3,9})')

_replies: set[httpx.Response] = set()  # That are being read.


class HttpBackend:
    HOW_TO_START = "start it"
    V1 = ""  # From the address to the root of OpenAI's API.
    NO_SUCH_MODEL = "The server at {address} has no model called {model}; pick another."

    def __init__(self, url: str, key: str, silence: float) -> None:
        parts = urlsplit(url)
        self.address = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._url, self.silence = url, silence
        is_direct = is_nearby(url) or proxy_bypass(parts.hostname or "")
        proxy = None if is_direct else getproxies().get(parts.scheme) or getproxies().get("all")
        try:  # Certificates are slow to load, so plain http goes without.
            transport = httpx.HTTPTransport(
                verify=parts.scheme == "https",
                limits=httpx.Limits(),
                proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
            )
        except OSError:
            raise Refusal("The trusted certificates cannot be read; correct SSL_CERT_FILE.") from None
        except (ValueError, ImportError, httpx.InvalidURL):
            raise Refusal(
                f"The proxy for {self.address} cannot be used (SOCKS is not supported); "
                "correct HTTPS_PROXY, or set NO_PROXY."
            ) from None
        self._client_options: dict[str, Any] = {
            "timeout": self._patience,
            "follow_redirects": False,
            "transport": transport,
        }
        self.use_key(key)

    def use_key(self, key: str) -> None:
        if not (key.isascii() and key.isprintable()) or len(key) > MAX_KEY:
            raise Refusal(
                "The model server's key is too long, or holds a character that no key has; paste it again."
            )
        headers = {"Connection": "close", "Accept-Encoding": "identity", "Content-Type": "application/json"}
        self._client_options["headers"] = headers | ({"Authorization": f"Bearer {key}"} if key else {})
        self._key, self._client = key, httpx.Client(**self._client_options)

    @property
    def _patience(self) -> httpx.Timeout:
        return httpx.Timeout(self.silence * FIRST_TOKEN_PATIENCE, connect=CONNECT_SECONDS)

    def forward(
        self, path: str, body: Mapping[str, Any], cancel_handle: CancelHandle
    ) -> Generator[bytes, None, None]:
        with self._send("POST", self._url + self.V1 + path, body, cancel_handle) as response:
            yield from response.iter_bytes()

    def _fetch_json(self, url: str, model: str = "") -> Any:
        """A GET, or with `model` a POST that names it."""
        method, content = ("POST", json.dumps({"model": model})) if model else ("GET", None)
        timeout = httpx.Timeout(LOOKUP_SECONDS, connect=CONNECT_SECONDS)
        with self._client.stream(method, url, content=content, timeout=timeout) as response:
            self._check(response, model)
            return json.loads(b"\n".join(_lines(response)))

    def _fetch_optional(self, url: str, model: str = "") -> dict[str, Any]:
        """Empty where a server does not have this look-up."""
        try:
            answer = self._fetch_json(url, model)
        except (ModelError, ValueError):
            return {}
        return answer if isinstance(answer, dict) else {}

    @contextmanager
    def _send(
        self, method: str, url: str, body: Mapping[str, Any], cancel_handle: CancelHandle, session: str = ""
    ) -> Iterator[httpx.Response]:
        with (
            self._as_model_errors(),
            self._client.stream(
                method,
                url,
                content=json.dumps(body)
                if body
                else None,  # httpx's own encoding fails on half a surrogate pair.
                headers={"X-Session-Id": session} if session else None,
                timeout=self._patience,
                extensions={"trace": cancel_handle.trace},
            ) as response,
        ):
            self._check(response, body.get("model", ""))
            yield response

    @contextmanager
    def _post_chat(
        self, path: str, body: Mapping[str, Any], request: Request, cancel_handle: CancelHandle
    ) -> Iterator[Iterator[bytes]]:
        """The lines of the answer."""
        with self._send("POST", self._url + path, body, cancel_handle, request.session) as response:
            if request.batched:
                _batch_reads(response.extensions["network_stream"])
            _replies.add(response)
            try:
                yield _lines(response)
            finally:
                _replies.discard(response)

    def _check(self, response: httpx.Response, model: str) -> None:
        if not response.is_success:
            body = b"\n".join(_lines(response)).decode(errors="replace")
            error = self._refusal(response.status_code, body, model)
            error.retry_after = _seconds(response.headers.get("Retry-After", ""))
            raise error

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.ProxyError:
            raise ModelError(
                f"The proxy refused to connect to {self.address}; check HTTPS_PROXY and NO_PROXY."
            ) from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if "SSL" in str(error):
                raise ModelError(
                    f"No secure connection could be made to {self.address}; check its certificate, "
                    "or whether the address should start with http://."
                ) from None
            raise ModelError(
                f"The model server at {self.address} is not answering; {self.HOW_TO_START}, "
                "or name another in Settings or with --upstream."
            ) from None
        except httpx.TimeoutException as error:
            if error.request.extensions["timeout"]["read"] == LOOKUP_SECONDS:
                raise ModelError(
                    f"The model server at {self.address} did not answer within {LOOKUP_SECONDS} seconds; check on it.",
                    504,
                ) from None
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
            f"The server at {self.address} did not answer like a model server; check its address (--upstream), "
            "which ends in /v1 for an OpenAI-compatible server and not for Ollama.",
            status,
        )

    def _refusal(self, status: int, body: str, model: str = "") -> ModelError:
        """The error for an HTTP error, or for an error inside a stream (status 0)."""
        said = _error_text(body).replace(self._key, "…") if self._key else _error_text(body)
        if status in (401, 403):
            error = ModelError(
                f"The model server at {self.address} wants a valid key; "
                "enter it in Settings, or set MAYIRUN_UPSTREAM_KEY.",
                status,
            )
        elif status == 429:
            error = ModelError(
                f"The model server at {self.address} is limiting requests ({said or status}); "
                "wait and retry, check the account's quota, or pick another model.",
                status,
            )
        elif _NO_IMAGES.search(said):
            error = ImagesUnsupported(f"The model cannot take images ({said}); pick one that can.", status)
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


def _seconds(retry_after: str) -> int:
    with suppress(ValueError, OverflowError):
        return max(0, ceil(float(retry_after)))
    with suppress(ValueError):
        return max(0, ceil(parsedate_to_datetime(retry_after).timestamp() - time.time()))
    return 0


def _error_text(body: str) -> str:
    try:
        error = json.loads(body)
        error = error[0] if error and isinstance(error, list) else error  # As Gemini sends it.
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
    is_tls = network_stream.get_extra_info("ssl_object") is not None  # Which gives one record for each read.

    def read_batch(max_bytes: int, timeout: float | None = None) -> Any:
        nonlocal reads, due
        if reads >= UNBATCHED_READS and (left := due - time.monotonic()) > 0:
            time.sleep(left)
        data = read(max_bytes, timeout)
        pause = min(max(len(_replies) / READS_PER_SECOND, MIN_BATCH_SECONDS), MAX_BATCH_SECONDS)
        is_behind = len(data) == max_bytes or (is_tls and network_stream.get_extra_info("is_readable"))
        reads, due = reads + 1, time.monotonic() + (0 if is_behind else pause)  # A stream is never slowed.
        return data

    network_stream.read = read_batch
