"""A model server's address, and its failures put into one plain sentence."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx

from mayirun.models.connections import Client, Connections
from mayirun.models.protocol import ModelError, ModelMissing, ToolsUnsupported, WindowExceeded

_NO_TOOLS = re.compile(
    r"(not|n't) support\w* (\w+ )?(tool|function)|(tool|function)[\w\" -]*(unsupported|not supported|requires --)"
    r"|unsupported[\w :'\"]*tool",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(r"exceed\w*[\w ]* context|context[_ ](length|size)[\w ]*exceed|maximum context", re.I)
_WINDOW = re.compile(r'(?:"n_ctx": ?|maximum context length is )(\d{3,9})')


class Endpoint:
    def __init__(self, url: str, address: str, key: str, silence: float) -> None:
        self.url, self.address = url, address
        self._key, self._silence = key, silence

    def connections(self, make: Callable[..., Client]) -> Connections[Client]:
        return Connections(make, self.url, self._key, self._silence)

    @contextmanager
    def explained(self, start_it: str) -> Iterator[None]:
        try:
            yield
        except (httpx.ConnectError, httpx.ConnectTimeout, ConnectionError) as error:
            if "SSL" in f"{error} {error.__context__}":  # Ollama's client hides the cause.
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
        error = self._refusal(status, body, said, missing_model)
        error.said = said
        return error

    def _refusal(self, status: int, body: str, said: str, missing_model: str) -> ModelError:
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
            return ModelMissing(missing_model, 404)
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
