"""One model server, with its queue and with what it last said of its models."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from mayirun.models.builtin.llama_server import LlamaServer
from mayirun.models.ollama import OllamaBackend
from mayirun.models.openai import OpenAIBackend
from mayirun.models.protocol import CancelHandle, ModelError, ModelInfo
from mayirun.models.queue import ModelQueue
from mayirun.models.upstream_address import is_nearby, is_openai, normalise
from mayirun.models.warmup import ModelWarmer
from mayirun.settings import Settings

REMEMBER_SECONDS = 300
MAX_MODELS = 1000  # that are listed or remembered; some servers answer to any name


def backend_for(upstream: str, key: str, silence: float, model: str = "") -> OllamaBackend | OpenAIBackend:
    url = normalise(upstream)
    return OpenAIBackend(url, key, silence) if is_openai(url) else OllamaBackend(url, key, silence, model)


class ModelServer:
    def __init__(
        self,
        backend: OllamaBackend | OpenAIBackend | LlamaServer,
        settings: Settings,
        is_shared: Callable[[], bool] = lambda: False,
    ) -> None:
        self.backend, self.is_built_in = backend, isinstance(backend, LlamaServer)
        self.label = "built-in" if self.is_built_in else backend.address.partition("://")[2]
        self.is_nearby = self.is_built_in or is_nearby(backend.address)
        self.queue = ModelQueue(lambda: settings.model_slots or backend.usual_slots, is_shared)
        self.warmer = ModelWarmer(backend, self.queue)
        self.names: list[str] = []  # Kept while it is down, so that they never come to mean another's.
        self.failure: ModelError | None = None  # Of the last look-up of its names.
        self.listed, self.described = threading.Event(), threading.Event()  # By the latest look-up.
        self.has_listed = self.has_described = False  # By any.
        self._lock = threading.Lock()
        self._is_listing = False
        self._infos: dict[str, tuple[ModelInfo, float]] = {}

    def look_up(self) -> None:
        """Fetches its names and then each model's facts, on a thread, so that nobody need wait for this server."""
        with self._lock:
            if not self._is_listing:
                self._is_listing = True
                self.listed.clear()
                self.described.clear()
                threading.Thread(target=self._look_up, name="look-up", daemon=True).start()

    def known(self, model: str) -> ModelInfo | None:
        return self._infos.get(model, (None, 0))[0]

    def describe(self, model: str, cancel_handle: CancelHandle | None = None) -> ModelInfo:
        """With a handle, a model that the server describes only once it is loaded is loaded."""
        info, expires = self._infos.get(model, (None, 0))
        if info is None or time.monotonic() > expires:
            info = self._fetch(model)
        if cancel_handle and not info.loaded:
            self.backend.load(model, cancel_handle)
            info = self._fetch(model)
        return info

    def forget_facts(self) -> None:
        self._infos = {}

    def _fetch(self, model: str) -> ModelInfo:
        info = self.backend.describe(model)
        with self._lock:
            self._infos[info.name or model] = info, time.monotonic() + REMEMBER_SECONDS
            if len(self._infos) > MAX_MODELS:
                del self._infos[next(iter(self._infos))]
        return info

    def _look_up(self) -> None:
        try:
            self.names, self.failure = self.backend.models()[:MAX_MODELS], None
            self.has_listed = True
        except ModelError as error:
            self.failure = error
        finally:
            with self._lock:
                self._is_listing = False
                self.listed.set()
        try:
            for name in [] if self.failure else self.names:
                with suppress(ModelError):
                    self.describe(name)
        finally:
            self.has_described = self.has_listed
            self.described.set()
