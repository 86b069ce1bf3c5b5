"""All the model servers, and which of them a model's name means.

The first is, in order: --upstream, OLLAMA_HOST, Ollama's usual address, the built-in engine. A server that was named,
or that was found once, is never given up for the engine. After it come more --upstream and those added in Settings.
"""

import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from mayirun.errors import Conflict, NotFound, Refusal
from mayirun.models.builtin.llama_server import LlamaServer
from mayirun.models.builtin.model_finder import ModelFinder
from mayirun.models.builtin.names import is_for_engine
from mayirun.models.ollama import USUAL_PULL, OllamaBackend
from mayirun.models.openai import OpenAIBackend
from mayirun.models.protocol import ModelError, ModelInfo, ModelMissing, is_for_chat
from mayirun.models.saved_servers import SavedServers
from mayirun.models.server import ModelServer, backend_for
from mayirun.models.setup import Setup
from mayirun.models.upstream_address import OLLAMA_PORT, is_openai, normalise
from mayirun.settings import Settings

USUAL_OLLAMA = ("127.0.0.1", OLLAMA_PORT)
MAX_SERVERS = 20
POLL_SECONDS = 0.05
REFRESH_SECONDS = 1
SLOW_SECONDS = 0.3  # How long one server's look-up may hold up the others' models.
_WAITS = {"converting": "Converting the model", "loading": "Loading the model"}
_NO_MODEL = "Waiting for the model to be downloaded"


def choose(settings: Settings, environ: Mapping[str, str]) -> str | ModelFinder:
    """The first server's address, or else what the built-in engine is to run. This starts nothing."""
    if named := settings.upstream.split():
        return named[0]
    if not is_for_engine(settings.model):
        if host := environ.get("OLLAMA_HOST", "").strip():
            return host
        if settings.model or _ollama_is_up():  # A plain name cannot be the engine's.
            return "{}:{}".format(*USUAL_OLLAMA)
    cache = settings.cache_dir or platformdirs.user_cache_path("mayirun") / "models"
    return ModelFinder(settings.model, cache, environ)


@dataclass(frozen=True)
class ListedModel:
    name: str  # For people and clients: NAME, or NAME@SERVER if two servers have it.
    model: str  # As its server knows it.
    server: ModelServer
    info: ModelInfo | None  # None until the server has said.

    @property
    def is_for_chat(self) -> bool:
        return self.info.chat if self.info else is_for_chat(self.model)

    @property
    def is_remote(self) -> bool:
        return not self.server.is_nearby or bool(self.info and self.info.cloud)


class ModelServers:
    def __init__(self, settings: Settings, environ: Mapping[str, str], folder: Path | None = None) -> None:
        """`folder` holds what the Settings page saved, if that is not the data folder."""
        self._settings, self._environ = settings, environ
        self.is_shared: Callable[[], bool] = lambda: False  # Whether more than one person may send requests.
        self.folder = folder or settings.data_dir
        self.saved = SavedServers(self.folder)
        self._lock = threading.RLock()
        others = [self._connect(url) for url in [*settings.upstream.split()[1:], *self.saved.addresses()]]
        chosen = choose(settings, environ)
        if isinstance(chosen, ModelFinder):
            first = self._server(LlamaServer(chosen, settings))
        else:
            first = self._connect(chosen, is_first=True)
        self.all = _distinct([first, *others])

    # Which server

    def find(self, name: str) -> tuple[ModelServer, str]:
        """The server and its name for the model. No name means the usual model."""
        if not (name := name or self.configured):
            return self._usual()
        servers = self.all
        if not self.locate(name)[0]:
            self._look_up(
                lambda: (
                    bool(self.locate(name)[0]) or all(one.listed.is_set() or one.failure for one in servers)
                )
            )
        server, model = self.locate(name)
        if server:
            return server, model
        failures = [str(one.failure) for one in servers if one.failure and not one.has_listed]
        # The first may answer to names that it does not list.
        if name == self.configured or (self.first.is_nearby and not failures):
            return self.first, name
        raise ModelMissing(
            " ".join([f"No server lists a model called {name}; pick another.", *failures]), 404
        )

    def locate(self, name: str) -> tuple[ModelServer | None, str]:
        """Like `split`, but also by what the servers last listed. A nearby one wins, even while it is down."""
        named, model = self.split(name)
        having = [server for server in self.all if {name, f"{name}:latest"} & set(server.names)]
        if name == self.configured and self.first.is_nearby and not self.first.has_listed:
            having = [
                server for server in having if server.is_nearby
            ]  # The first may yet turn out to have it.
        return named or min(having, key=lambda server: not server.is_nearby, default=None), model

    def split(self, name: str) -> tuple[ModelServer | None, str]:
        """The server, if the name or the lack of another settles it."""
        servers = self.all
        for server in servers:
            if name.endswith(f"@{server.label}"):
                return server, name.removesuffix(f"@{server.label}")
        return servers[0] if len(servers) == 1 else None, name

    def no_model(self) -> str:
        return (
            f"The model server at {self.first.backend.address} has no model; "
            f"add one, for example with `ollama pull {USUAL_PULL.name}`."
        )

    @property
    def configured(self) -> str:
        return "" if self.first.is_built_in else self._settings.model

    def lasting_name(self, server: ModelServer, model: str) -> str:
        """For a chat to keep, so that it never moves to another server by itself."""
        return f"{model}@{server.label}" if len(self.all) > 1 else model

    def listing(self) -> list[ListedModel]:
        """The models of the servers that answer promptly, or else of the first that does."""
        servers = self.all
        deadline = time.monotonic() + SLOW_SECONDS
        self._look_up(
            lambda: any(server.names and not server.failure for server in servers if server.listed.is_set())
        )
        for server in servers:
            server.described.wait(deadline - time.monotonic())
        shared = Counter(name for server in servers for name in server.names)
        return [
            ListedModel(
                f"{name}@{server.label}" if shared[name] > 1 else name, name, server, server.known(name)
            )
            for server in servers
            for name in ([] if server.failure else server.names)
        ]

    def usual_among(self, listed: Sequence[ListedModel]) -> ListedModel | None:
        """The first that is fit to be chosen unasked. Whoever names only distant servers has asked for one."""
        may_be_far = not any(server.is_nearby for server in self.all)
        for one in listed:
            if one.is_for_chat and (one.server.is_nearby or may_be_far):
                with suppress(ModelError):
                    info = one.info or one.server.describe(one.model)
                    if info.chat and not info.cloud:
                        return one
        return None

    def _usual(self) -> tuple[ModelServer, str]:
        listed = self.listing()
        if usual := self.usual_among(listed):
            return usual.server, usual.model
        if any(one.is_for_chat and one.is_remote for one in listed):
            raise ModelError(
                "The only models are outside this machine and network, and none is chosen for you; "
                "pick one, or name it with --model."
            )
        raise self.first.failure or ModelError(self.no_model())

    def _look_up(self, is_enough: Callable[[], bool]) -> None:
        servers, deadline = self.all, time.monotonic() + SLOW_SECONDS
        for server in servers:
            server.look_up()
        for server in servers:
            while not (server.listed.wait(POLL_SECONDS) or (time.monotonic() > deadline and is_enough())):
                pass

    # The Settings page

    def by_label(self, label: str) -> ModelServer:
        if server := next((server for server in self.all if server.label == label), None):
            return server
        raise NotFound("That server has been removed; reload the page.")

    def add(self, address: str, key: str) -> None:
        """Only a server that answers is kept."""
        if not address.strip() or "@" in address or len(address) > 150:
            raise Refusal(
                "Type the server's address, such as http://127.0.0.1:8080/v1, and any key in its own field."
            )
        server = self._answering(normalise(address), key)
        with self._lock:
            if any(other.label == server.label for other in self.all):
                raise Conflict("That server is in the list already.")
            if len(self.all) >= MAX_SERVERS:
                raise Refusal(f"There can be at most {MAX_SERVERS} servers; remove one.")
            self.saved.add(server.backend.address, key)
            self.all = [*self.all, server]

    def remove(self, server: ModelServer) -> None:
        with self._lock:
            if server is self.first or server.backend.address not in self.saved.addresses():
                raise Refusal("That server was not added here; change --upstream or OLLAMA_HOST.")
            self.saved.remove(server.backend.address)
            self.all = [other for other in self.all if other is not server]
        if isinstance(server.backend, OllamaBackend):
            server.backend.cancel()

    def set_key(self, server: ModelServer, key: str) -> None:
        """An empty one removes it."""
        if isinstance(backend := server.backend, LlamaServer):
            raise Refusal("The built-in engine needs no key.")
        if key:
            backend_for(backend.address, key, self._settings.model_timeout).models()
        self.saved.set_key(backend.address, key)
        backend.use_key(key or self._given_key(backend.address, server is self.first))

    def set_timeout(self) -> None:
        for server in self.all:
            server.backend.silence = self._settings.model_timeout

    def _answering(self, url: str, key: str) -> ModelServer:
        backend = backend_for(url, key, self._settings.model_timeout)
        try:
            backend.models()
        except ModelError as error:
            if is_openai(url) or error.status not in (0, 404):
                raise
            backend = backend_for(f"{url}/v1", key, self._settings.model_timeout)  # It is often left out.
            try:
                backend.models()
            except ModelError as second:
                raise (second if second.status in (401, 403) else error) from None
        return self._server(backend)

    def _server(self, backend: OllamaBackend | OpenAIBackend | LlamaServer) -> ModelServer:
        return ModelServer(backend, self._settings, lambda: self.is_shared())

    def _connect(self, upstream: str, is_first: bool = False) -> ModelServer:
        backend = backend_for(
            upstream, "", self._settings.model_timeout, self._settings.model if is_first else ""
        )
        backend.use_key(self.saved.key(backend.address) or self._given_key(backend.address, is_first))
        return self._server(backend)

    def _given_key(self, address: str, is_first: bool) -> str:
        """It is for one server, and must not be shown to the others."""
        ollamas = "" if is_openai(address) else self._environ.get("OLLAMA_API_KEY", "")
        return (self._settings.upstream_key or ollamas) if is_first else ""

    # Getting a first model

    @property
    def first(self) -> ModelServer:
        return self.all[0]

    @property
    def setup(self) -> Setup:
        """As last known."""
        return self.first.backend.setup

    @property
    def ready(self) -> bool:
        """Whether `await_ready` would return at once."""
        return self.setup.stage == "ready"

    def needs_setup(self, name: str) -> bool:
        """Whether a request for this model must wait for the first server to get or load one."""
        if self.ready:
            return False
        try:
            server, model = self.find(name)
        except ModelError:
            return not name
        if isinstance(server.backend, LlamaServer):
            return not server.backend.is_other(model)
        return server is self.first and model not in server.names

    def refresh(self) -> Setup:
        """How things stand now. People may answer an offer by starting Ollama, or by pulling a model into it."""
        with self._lock:
            may_switch = self.first.is_built_in and not self._settings.model
            if may_switch and self.setup.stage in ("offered", "unavailable") and _ollama_is_up():
                _close(self.first)
                self.all = _distinct([self._connect("{}:{}".format(*USUAL_OLLAMA), True), *self.all[1:]])
        if isinstance(backend := self.first.backend, OllamaBackend):
            backend.refresh()
        return self.setup

    def proceed(self) -> None:
        """Accept the offer, or try again what failed. This is the owner's consent to a download."""
        with self._lock:
            if not isinstance(backend := self.first.backend, OpenAIBackend):
                backend.proceed()

    def cancel(self) -> None:
        """Give up the download."""
        if not isinstance(backend := self.first.backend, OpenAIBackend):
            backend.cancel()

    def await_ready(self, stopped: Callable[[], bool], report: Callable[[str], None]) -> None:
        """Wait until there is a model to ask, or `stopped()`. An engine that is down gets one more try."""
        if self.setup.stage == "broken":
            self.proceed()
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
        for server in self.all:
            _close(server)


def _close(server: ModelServer) -> None:
    if isinstance(server.backend, LlamaServer):
        server.backend.close()
    elif isinstance(server.backend, OllamaBackend):
        server.backend.cancel()


def _distinct(servers: Sequence[ModelServer]) -> list[ModelServer]:
    labels = [server.label for server in servers]
    return [server for at, server in enumerate(servers) if server.label not in labels[:at]]


def _ollama_is_up() -> bool:
    try:
        socket.create_connection(USUAL_OLLAMA, timeout=0.5).close()
    except OSError:
        return False
    return True
