"""Where replies come from, as the settings and the machine decide.

In order: --upstream, OLLAMA_HOST, Ollama's usual address, the built-in engine. A server that was named, or that was
found once, is never given up for the engine.
"""

import socket
import threading
import time
from collections.abc import Callable, Generator, Mapping

import platformdirs

from mayirun.models.builtin.llama_server import LlamaServer
from mayirun.models.builtin.model_finder import ModelFinder
from mayirun.models.builtin.names import is_for_engine
from mayirun.models.ollama import OllamaBackend
from mayirun.models.openai import OpenAIBackend
from mayirun.models.protocol import CancelHandle, Chunk, ModelError, ModelInfo, Request
from mayirun.models.setup import Setup
from mayirun.models.upstream_address import OLLAMA_PORT, backend_for
from mayirun.settings import Settings

USUAL_OLLAMA = ("127.0.0.1", OLLAMA_PORT)
POLL_SECONDS = 0.05
REFRESH_SECONDS = 1
_WAITS = {"converting": "Converting the model", "loading": "Loading the model"}
_NO_MODEL = "Waiting for the model to be downloaded"


def choose(settings: Settings, environ: Mapping[str, str]) -> OllamaBackend | OpenAIBackend | ModelFinder:
    """The model server to use, or else what the built-in engine is to run. This starts nothing."""
    if settings.upstream:
        return _external(settings.upstream, settings)
    if not is_for_engine(settings.model):
        if named := environ.get("OLLAMA_HOST", "").strip():
            return _external(named, settings)
        if settings.model or _ollama_is_up():  # A plain name can only be one of Ollama's.
            return _external("{}:{}".format(*USUAL_OLLAMA), settings)
    cache = settings.cache_dir or platformdirs.user_cache_path("mayirun") / "models"
    return ModelFinder(settings.model, cache, environ)


class ModelServers:
    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        chosen = choose(settings, environ)
        self._backend = LlamaServer(chosen, settings) if isinstance(chosen, ModelFinder) else chosen

    @property
    def address(self) -> str:
        return self._backend.address

    @property
    def is_built_in(self) -> bool:
        return isinstance(self._backend, LlamaServer)

    @property
    def setup(self) -> Setup:
        """As last known."""
        return self._backend.setup

    @property
    def ready(self) -> bool:
        """Whether `await_ready` would return at once."""
        return self.setup.stage == "ready"

    @property
    def usual_slots(self) -> int:
        """How many replies to let through at once, unless model_slots says."""
        return self._backend.usual_slots

    def models(self) -> list[str]:
        return self._backend.models()

    def describe(self, model: str) -> ModelInfo:
        return self._backend.describe(model)

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        return self._backend.stream(request, cancel_handle)

    def refresh(self) -> Setup:
        """How things stand now. People may answer an offer by starting Ollama, or by pulling a model into it."""
        with self._lock:
            may_switch = self.is_built_in and not self._settings.model
            if may_switch and self.setup.stage in ("offered", "unavailable") and _ollama_is_up():
                self.close()
                self._backend = _external("{}:{}".format(*USUAL_OLLAMA), self._settings)
        if isinstance(backend := self._backend, OllamaBackend):
            backend.refresh()
        return self.setup

    def proceed(self) -> None:
        """Accept the offer, or try again what failed. This is the owner's consent to a download."""
        with self._lock:
            if not isinstance(self._backend, OpenAIBackend):
                self._backend.proceed()

    def cancel(self) -> None:
        """Give up the download."""
        if not isinstance(self._backend, OpenAIBackend):
            self._backend.cancel()

    def await_ready(self, stopped: Callable[[], bool], report: Callable[[str], None]) -> None:
        """Wait until there is a model to ask, or `stopped()`. An engine that is down gets one more try."""
        with self._lock:
            if isinstance(self._backend, LlamaServer) and self.setup.stage == "broken":
                self._backend.proceed()
        reported, refreshed_at = "", time.monotonic()
        while (setup := self.setup).stage != "ready" and not stopped():
            if setup.stage == "broken":
                raise ModelError(setup.problem, 503)
            if (status := _WAITS.get(setup.stage, _NO_MODEL)) != reported:
                report(reported := status)
            time.sleep(POLL_SECONDS)
            if time.monotonic() - refreshed_at > REFRESH_SECONDS:
                self.refresh()
                refreshed_at = time.monotonic()

    def close(self) -> None:
        if isinstance(self._backend, LlamaServer):
            self._backend.close()
        else:
            self.cancel()


def _external(address: str, settings: Settings) -> OllamaBackend | OpenAIBackend:
    return backend_for(address, settings.upstream_key, settings.model_timeout, settings.model)


def _ollama_is_up() -> bool:
    try:
        socket.create_connection(USUAL_OLLAMA, timeout=0.5).close()
    except OSError:
        return False
    return True
