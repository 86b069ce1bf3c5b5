"""The built-in engine as a backend.

One thread takes it through its stages and then watches the child. That thread alone moves `setup` on; other threads
only answer it when it is waiting for a person.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mayirun.errors import Conflict, Refusal
from mayirun.models.builtin import engine_process, names
from mayirun.models.builtin.download import Download, DownloadCancelled
from mayirun.models.builtin.hugging_face import DownloadPlan, ModelUnavailable
from mayirun.models.builtin.model_finder import LocalModel, ModelFinder
from mayirun.models.builtin.names import ModelReference
from mayirun.models.downloader import Downloader, Report
from mayirun.models.openai import OpenAIBackend
from mayirun.models.protocol import CancelHandle, Chunk, ModelError, ModelInfo, Request
from mayirun.models.setup import READY, Offer, Setup
from mayirun.settings import Settings

log = logging.getLogger(__name__)

MAX_CRASHES, CRASH_SECONDS = 3, 300  # Then it stays down until someone asks again.
CLOSE_SECONDS = 2


class _Unwanted(Exception):
    """The engine was closed, or another model was asked for."""


class LlamaServer:
    address = "the built-in engine"
    usual_slots = 1

    def __init__(self, finder: ModelFinder, settings: Settings) -> None:
        self.finder, self._settings = finder, settings
        self.silence = settings.model_timeout
        self.program_in_use = ""
        self.downloader = Downloader(self._fetch)
        self.setup = Setup("loading" if (stored := finder.stored()) else "looking")
        self._changed = threading.Condition()
        self._closed = False
        self._download_handle = CancelHandle()
        self._child: engine_process.EngineProcess | None = None
        self._server: OpenAIBackend | None = None
        self._name = stored.name if stored else ""  # Of the model that is loaded, or being loaded.
        self._users = 0  # Requests that are under way.
        self._is_switching = False
        self._thread = threading.Thread(target=self._supervise, name="engine", daemon=True)
        self._thread.start()

    def models(self) -> list[str]:
        if available := [model.name for model in self.finder.available()] or [self._name] * (
            self.setup is READY
        ):
            return available
        raise self._not_ready()

    def describe(self, model: str) -> ModelInfo:
        """The loaded model answers to every unknown name, so chats that were begun elsewhere go on."""
        if self.is_other(model) or self.setup.stage in ("loading", "broken"):
            return ModelInfo(tools=False, window=0, loaded=False)
        with self._using(self._name, CancelHandle()) as server:
            return replace(server.describe(self._name), name=self._name)

    def load(self, model: str, cancel_handle: CancelHandle) -> None:
        with self._using(model, cancel_handle):
            pass

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        with self._using(request.model, cancel_handle) as server:
            yield from server.stream(replace(request, model=self._name), cancel_handle)

    def forward(
        self, path: str, body: Mapping[str, Any], cancel_handle: CancelHandle
    ) -> Generator[bytes, None, None]:
        if path == "/embeddings":
            raise ModelError(
                "The built-in engine makes no embeddings; add a server that has a model for them.", 400
            )
        with self._using(body["model"], cancel_handle) as server:
            yield from server.forward(path, {**body, "model": self._name}, cancel_handle)

    def offer_of(self, model: str) -> Offer:
        return Offer(str(names.parse(f"hf:{model.removeprefix('hf:')}")), 0, "", "")

    def delete(self, model: str) -> None:
        with self._changed:
            is_loaded = model == self._name
            if is_loaded and self._users:
                raise Conflict("That model is writing a reply; delete it when the reply has ended.")
            try:
                for cached in self.finder.cached():
                    if cached.name == model:
                        cached.path.unlink(missing_ok=True)
            except OSError as error:
                raise Refusal(
                    f"{error.filename} cannot be deleted ({error.strerror}); delete it by hand."
                ) from None
            if is_loaded:
                self._switch(next((other.name for other in self.finder.available()), ""))

    def proceed(self) -> None:
        with self._changed:
            if self.setup.stage == "offered":
                self._download_handle = CancelHandle()
                self._set_setup(Setup("downloading", self.setup.offer))
            elif self.setup.stage == "unavailable":
                self._set_setup(Setup("looking"))
            elif self.setup.stage == "broken":
                self._set_setup(Setup("loading"))

    def cancel(self) -> None:
        self._download_handle.cancel()
        self.downloader.cancel()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self.cancel()
            if self._child:
                self._child.kill()
            self._changed.notify_all()
            has_child = self._child or self.setup.stage == "converting"
        if has_child:
            self._thread.join(CLOSE_SECONDS)

    def is_other(self, model: str) -> bool:
        return model != self._name and any(other.name == model for other in self.finder.available())

    def _switch(self, model: str) -> None:
        self.finder.choose(model)
        self._name, self._is_switching = model, True
        if self._child:
            self._child.kill()
        self._set_setup(Setup("loading"))

    @contextmanager
    def _using(self, model: str, cancel_handle: CancelHandle) -> Iterator[OpenAIBackend]:
        """Waits until the model is loaded, which it stays meanwhile. Another takes its place once it is idle."""
        with self._changed:
            if self.setup.stage == "broken" and not self.is_other(model):
                self.proceed()
            while not (cancel_handle.cancelled or self._closed):
                is_other = self.is_other(model)
                if is_other and not self._users:
                    self._switch(model)
                elif not is_other:
                    break
                else:
                    self._changed.wait(0.1)
            self._users += 1
        try:
            with self._changed:
                while self.setup.stage == "loading" and not (cancel_handle.cancelled or self._closed):
                    self._changed.wait(0.1)
                if self.setup.stage != "ready" or cancel_handle.cancelled or not (server := self._server):
                    raise self._not_ready()
            server.silence = self.silence
            try:
                yield server
            except ModelError as error:
                if error.status or error.server_message or cancel_handle.cancelled:
                    raise
                # Until the crash is noticed, so that a prompt retry waits for the restart.
                with self._changed:
                    self._changed.wait_for(lambda: self._server is not server or self.setup is not READY, 1)
                raise ModelError("The built-in engine stopped in the middle of a reply; retry.") from None
        finally:
            with self._changed:
                self._users -= 1

    def _fetch(self, offer: Offer, cancel_handle: CancelHandle, report: Report) -> None:
        """A download that was asked for in Settings."""
        hub = self.finder.hub()
        plan = hub.plan(names.parse(offer.name))
        offer = Offer(offer.name, plan.size, plan.licence, hub.host)
        download = Download(
            hub,
            plan,
            self.finder.cache,
            cancel_handle,
            lambda stage, *sizes: report(Setup(stage, offer, *sizes)),
        )
        with suppress(DownloadCancelled):
            download.run(keep=lambda: self._closed)

    def _not_ready(self) -> ModelError:
        waiting = "The built-in engine has no model yet; download one in mayirun's page, and retry when it is ready."
        return ModelError(self.setup.problem or waiting, 503)

    def _set_setup(self, setup: Setup) -> None:
        with self._changed:
            self.setup = setup
            self._changed.notify_all()

    # On the engine's thread

    def _supervise(self) -> None:
        while not self._closed:
            try:
                self.finder.programs.require_any()
                with self._changed:
                    stored = self.finder.stored()
                    self._name, self._is_switching = stored.name if stored else "", False
                if stored:
                    self._serve(stored)
                else:
                    self._offer_and_download()
            except _Unwanted:
                continue
            except Refusal as refusal:
                self._wait_for_answer(Setup("broken", problem=str(refusal)))
            except Exception:
                log.exception("The built-in engine failed")
                problem = "mayirun hit a bug; try again, and report the error in its terminal if it recurs."
                self._wait_for_answer(Setup("broken", problem=problem))

    def _wait_for_answer(self, setup: Setup) -> bool:
        """False if that is no longer needed, as when another process has brought the model."""
        with self._changed:
            self._set_setup(setup)
            while self.setup is setup and not self._closed:
                self._changed.wait(1)
                if setup.stage != "broken" and self.finder.stored():
                    return False
            return not (self._closed or self._is_switching)

    def _offer_and_download(self) -> None:
        self._set_setup(Setup("looking"))
        refused: dict[ModelReference, str] = {}
        while True:
            try:
                plan, offer = self.finder.offer(refused)
            except Refusal as refusal:
                self._wait_for_answer(Setup("unavailable", problem=str(refusal)))
                return
            try:
                self._download(plan, offer, refused.get(plan.reference, ""))
                return
            except ModelUnavailable as refusal:  # A network may let a listing through, and not the files.
                refused[plan.reference] = str(refusal)

    def _download(self, plan: DownloadPlan, offer: Offer, problem: str) -> None:
        while self._wait_for_answer(Setup("offered", offer, problem=problem)):
            download = Download(
                self.finder.hub(),
                plan,
                self.finder.cache,
                self._download_handle,
                lambda stage, done, total: self._set_setup(Setup(stage, offer, done, total)),
            )
            try:
                download.run(keep=lambda: self._closed)
                return
            except DownloadCancelled:
                problem = ""
            except ModelUnavailable:
                raise
            except Refusal as refusal:
                problem = str(refusal)

    def _serve(self, stored: LocalModel) -> None:
        crashes: deque[float] = deque(maxlen=MAX_CRASHES)
        while True:
            self._set_setup(Setup("loading"))
            program = self.finder.programs.choose(stored.path, partial(self._trial, stored))
            self.program_in_use = program.description
            loaded, reason = self._run_child(stored, program.path)
            if not loaded:
                raise Refusal(f"The built-in engine could not load {stored.name} ({reason}); {stored.fix}.")
            log.warning("The built-in engine stopped (%s).", reason)
            crashes.append(time.monotonic())
            if len(crashes) == MAX_CRASHES and crashes[-1] - crashes[0] < CRASH_SECONDS:
                raise Refusal(
                    f"The built-in engine stopped {MAX_CRASHES} times in a row ({reason}); "
                    "close other programs or lower context_window, and try again."
                )

    def _trial(self, stored: LocalModel, program: str, limit: float) -> float | None:
        with self._started(stored, program) as process:
            return process.time_a_reply(limit)

    def _run_child(self, stored: LocalModel, program: str) -> tuple[bool, str]:
        """Returns when it has ended: whether it had loaded the model, and why it ended."""
        with self._started(stored, program) as process:
            if server := process.await_loaded():
                with self._changed:
                    self._server = server
                    if not self._is_switching:
                        self.finder.remember(stored.name)
                        self._set_setup(READY)
            reason = process.await_end()
            self._set_setup(Setup("loading"))
        return bool(server), reason

    @contextmanager
    def _started(self, stored: LocalModel, program: str) -> Iterator[engine_process.EngineProcess]:
        with engine_process.start(program, stored.path, self._settings) as process:
            with self._changed:
                self._check_wanted()
                self._child = process
            yield process
        self._check_wanted()

    def _check_wanted(self) -> None:
        if self._closed or self._is_switching:
            raise _Unwanted
