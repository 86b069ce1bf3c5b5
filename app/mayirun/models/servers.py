"""Where replies come from, as the settings and the machine decide.

In order: --upstream, OLLAMA_HOST, Ollama's usual address, the built-in engine. A server that was named, or that was
found once, is never given up for the engine.
"""

import socket
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager

import platformdirs

from mayirun.models.builtin.finder import ModelFinder
from mayirun.models.builtin.llama_server import LlamaOptions, LlamaServer
from mayirun.models.builtin.names import is_for_engine
from mayirun.models.external import ExternalServer
from mayirun.models.protocol import CancelHandle, Chunk, ModelError, ModelInfo, Request
from mayirun.models.setup import Provider, Setup
from mayirun.models.upstream import OLLAMA_PORT
from mayirun.settings import Settings

USUAL_OLLAMA = ("127.0.0.1", OLLAMA_PORT)
POLL_SECONDS = 0.05
REFRESH_SECONDS = 1
_WAITS = {"converting": "Converting the model", "loading": "Loading the model"}
_NO_MODEL = "Waiting for the model to be downloaded"


def choose(settings: Settings, environ: Mapping[str, str]) -> ExternalServer | ModelFinder:
    """The model server to use, or else what the built-in engine is to run. This starts nothing."""
    if settings.upstream:
        return _external(settings.upstream, settings)
    if not is_for_engine(settings.model):
        if named := environ.get("OLLAMA_HOST", "").strip():
            return _external(named, settings)
        if settings.model or _ollama_is_up():  # A plain name can only be one of Ollama's.
            return _usual_ollama(settings)
    cache = settings.cache_dir or platformdirs.user_cache_path("mayirun") / "models"
    return ModelFinder(settings.model, cache, environ)


class ModelServers:
    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        chosen = choose(settings, environ)
        if isinstance(chosen, ModelFinder):
            tuning = LlamaOptions(settings.context_window, settings.model_slots, settings.engine_threads)
            self._provider: Provider = LlamaServer(chosen, tuning, settings.model_timeout)
        else:
            self._provider = chosen

    @property
    def address(self) -> str:
        return self._provider.address

    @property
    def is_built_in(self) -> bool:
        return isinstance(self._provider, LlamaServer)

    @property
    def setup(self) -> Setup:
        """As last known."""
        return self._provider.setup

    @property
    def ready(self) -> bool:
        """Whether `await_ready` would return at once."""
        return self.setup.stage == "ready"

    @property
    def usual_slots(self) -> int:
        """How many replies to let through at once, unless model_slots says."""
        return self._provider.usual_slots

    def models(self) -> list[str]:
        return self._provider.models()

    def describe(self, model: str) -> ModelInfo:
        return self._provider.describe(model)

    def stream(self, request: Request, line: CancelHandle) -> Generator[Chunk, None, None]:
        return self._provider.stream(request, line)

    def look(self) -> Setup:
        """How things stand now. People may answer an offer by starting Ollama, or by pulling a model into it."""
        with self._lock:
            is_open = self.is_built_in and not self._settings.model
            if is_open and self.setup.stage in ("offered", "unavailable") and _ollama_is_up():
                self._provider.close()
                self._provider = _usual_ollama(self._settings)
        self._provider.refresh()
        return self.setup

    def proceed(self) -> None:
        """Accept the offer, or try again what failed. This is the owner's consent to a download."""
        with self._lock:
            self._provider.proceed()

    def cancel(self) -> None:
        self._provider.cancel()

    def await_ready(self, stopped: Callable[[], bool], tell: Callable[[str], None]) -> None:
        """Wait until there is a model to ask, or `stopped()`. An engine that is down gets one more try."""
        with self._lock:
            if self.setup.stage == "broken":
                self._provider.proceed()
        told, looked = "", time.monotonic()
        while (setup := self.setup).stage != "ready" and not stopped():
            if setup.stage == "broken":
                raise ModelError(setup.problem, 503)
            if (status := _WAITS.get(setup.stage, _NO_MODEL)) != told:
                tell(told := status)
            time.sleep(POLL_SECONDS)
            if time.monotonic() - looked > REFRESH_SECONDS:
                self.look()
                looked = time.monotonic()

    def close(self) -> None:
        self._provider.close()


@contextmanager
def open_servers(settings: Settings, environ: Mapping[str, str]) -> Iterator[ModelServers]:
    with closing(ModelServers(settings, environ)) as source:
        yield source


def _external(address: str, settings: Settings) -> ExternalServer:
    return ExternalServer(address, settings.upstream_key, settings.model_timeout, settings.model)


def _usual_ollama(settings: Settings) -> ExternalServer:
    return _external("{}:{}".format(*USUAL_OLLAMA), settings)


def _ollama_is_up() -> bool:
    try:
        socket.create_connection(USUAL_OLLAMA, timeout=0.5).close()
    except OSError:
        return False
    return True
