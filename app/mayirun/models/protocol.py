"""What a backend is asked and what it answers. Messages, tools and options use OpenAI's vocabulary."""

import re
import socket
import threading
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from mayirun.errors import Refusal

LOOKUP_SECONDS = 10
# A server says nothing while it loads the model and reads the prompt, which takes minutes on a CPU.
FIRST_TOKEN_PATIENCE = 5
_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|minilm|whisper|moderation|dall-e|(?:^|[/_-])(?:bge|gte|e5|tts)(?:[:_-]|$)", re.I
)


class ModelError(Refusal):
    """The model server could not be reached, refused, or broke off."""

    server_message = ""  # The server's own words, if it refused.
    retry_after = 0  # Seconds, if the server asked for a pause.

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status  # The server's HTTP status, if it gave one.


class ModelMissing(ModelError):
    pass


class ToolsUnsupported(ModelError):
    pass


class ImagesUnsupported(ModelError):
    pass


class WindowExceeded(ModelError):
    window = 0  # The real size, if the server named it.


@dataclass(frozen=True)
class ModelInfo:
    tools: bool
    window: int  # Tokens; 0 when the server does not say.
    tool_choice: bool = False  # The server reads `tool_choice`; Ollama ignores it.
    vision: bool = False  # The model reads images.
    longest: int = 0  # The largest window that a request may ask for; 0 where the server's is fixed.
    name: str = ""  # The model that answers, where that is not the one that was asked for.
    keeps_calls: bool = True  # Its chat template writes out earlier `tool_calls`.
    follows_refs: bool = True  # `$ref` in a tool's schema reaches the model.
    thinks: bool = False
    takes_thinking: bool = True  # A request may ask for thinking, or for none.
    chat: bool = True  # False for a model that only embeds, ranks, draws or speaks.
    cloud: bool = False  # The server hands its requests on to another.
    loaded: bool = True  # If not, the server says more after `load`.
    parameters: int = 0  # 0 when the server does not say.
    assumed: bool = False  # The server reports neither tools nor vision, but refuses what the model lacks.


def is_for_chat(model: str) -> bool:
    """By its name, for servers that do not say."""
    return not _NOT_FOR_CHAT.search(model)


@dataclass(frozen=True)
class Request:
    model: str
    messages: Sequence[Mapping[str, Any]]
    tools: Sequence[Mapping[str, Any]] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    window: int = 0  # For servers that take it with each request.
    session: str = ""  # Lets a load balancer keep a chat on the server that has its prompt cached.
    whole: bool = False  # The reply comes in one piece, which is far cheaper when nobody is watching.
    batched: bool = False  # Tokens may wait a few milliseconds, to be read several at a time.
    thinking: bool | None = None  # None leaves it to the server.


@dataclass(frozen=True)
class Content:
    text: str


@dataclass(frozen=True)
class Reasoning:
    text: str


@dataclass(frozen=True)
class NativeCall:
    name: str  # Empty if the server could not read the call.
    arguments: str  # JSON, or what the model wrote in its place.
    id: str = ""


@dataclass(frozen=True)
class Finish:
    reason: Literal["stop", "length", "content_filter"]
    prompt_tokens: int = 0
    completion_tokens: int = 0
    details: Mapping[str, Any] = field(default_factory=dict)  # The server's other figures of usage.


Chunk = Content | Reasoning | NativeCall | Finish


class CancelHandle:
    """Lets any thread end a request at any time.

    Closing an HTTP client does not wake a thread that waits for the first token; shutting the socket does.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self.cancelled = False

    def trace(self, event: str, info: Mapping[str, Any]) -> None:
        """For httpx's `trace` extension, on a request that makes its own connection."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._lock:
                self._socket = info["return_value"].get_extra_info("socket")
            if self.cancelled:
                self.cancel()
        elif event.endswith("response_closed.started"):  # The socket's number may soon be another's.
            with self._lock:
                self._socket = None

    def cancel(self) -> None:
        with self._lock, suppress(OSError):
            self.cancelled = True
            if self._socket:
                self._socket.shutdown(socket.SHUT_RDWR)


class Backend(Protocol):
    """Every method raises `ModelError`, and nothing else, for whatever the server does."""

    @property
    def address(self) -> str:
        """For people to read; holds no password."""

    def models(self) -> list[str]: ...

    def describe(self, model: str) -> ModelInfo: ...

    def load(self, model: str, cancel_handle: CancelHandle, /) -> None: ...

    def forward(
        self, path: str, body: Mapping[str, Any], cancel_handle: CancelHandle, /
    ) -> Generator[bytes, None, None]:
        """The answer to a POST below /v1, as it comes."""

    def stream(self, request: Request, cancel_handle: CancelHandle, /) -> Generator[Chunk, None, None]:
        """The reply, always ending in a `Finish`."""
