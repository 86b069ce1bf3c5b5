"""The built-in engine as a backend.

One thread takes it through its stages and then watches the child. That thread alone moves `setup` on; other threads
only answer it when it is waiting for a person.
"""

import logging
import re
import secrets
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Generator
from dataclasses import replace

from mayirun.errors import Refusal
from mayirun.models.builtin import threads
from mayirun.models.builtin.download import Download, DownloadCancelled
from mayirun.models.builtin.hugging_face import DownloadPlan, ModelUnavailable
from mayirun.models.builtin.model_finder import LocalModel, ModelFinder, require_engine
from mayirun.models.builtin.names import ModelReference
from mayirun.models.builtin.subprocesses import child
from mayirun.models.openai import OpenAIBackend
from mayirun.models.protocol import CancelHandle, Chunk, ModelError, ModelInfo, Request
from mayirun.models.setup import READY, Offer, Setup
from mayirun.settings import Settings

log = logging.getLogger(__name__)

USUAL_WINDOW = 8192
MAX_CRASHES, CRASH_SECONDS = 3, 300  # Then it stays down until someone asks again.
CLOSE_SECONDS = 2
_LISTENING = re.compile(r"listening at (http://127\.0\.0\.1:\d+)")


class LlamaServer:
    address = "the built-in engine"
    usual_slots = 1

    def __init__(self, finder: ModelFinder, settings: Settings) -> None:
        self._finder, self._settings = finder, settings
        self.setup = Setup("loading" if finder.stored() else "looking")
        self._changed = threading.Condition()
        self._closed = False
        self._download_handle = CancelHandle()
        self._child: subprocess.Popen[str] | None = None
        self._server: OpenAIBackend | None = None
        self._name = ""
        self._thread = threading.Thread(target=self._supervise, name="engine", daemon=True)
        self._thread.start()

    def models(self) -> list[str]:
        if self._name:
            return [self._name]
        if stored := self._finder.stored():
            return [stored.name]
        raise self._not_ready()

    def describe(self, model: str) -> ModelInfo:
        """It has one model, which answers to any name, so chats begun with another go on."""
        return replace(self._wait_until_loaded(CancelHandle()).describe(self._name), name=self._name)

    def stream(self, request: Request, cancel_handle: CancelHandle) -> Generator[Chunk, None, None]:
        server = self._wait_until_loaded(cancel_handle)
        try:
            yield from server.stream(replace(request, model=self._name), cancel_handle)
        except ModelError as error:
            if error.status or error.server_message or cancel_handle.cancelled:
                raise
            with self._changed:  # Until the crash is noticed, so that a prompt retry waits for the restart.
                self._changed.wait_for(lambda: self._server is not server or self.setup is not READY, 1)
            raise ModelError("The built-in engine stopped in the middle of a reply; retry.") from None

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

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._download_handle.cancel()
            if self._child:
                self._child.kill()
            self._changed.notify_all()
            has_child = self._child or self.setup.stage == "converting"
        if has_child:
            self._thread.join(CLOSE_SECONDS)

    def _wait_until_loaded(self, cancel_handle: CancelHandle) -> OpenAIBackend:
        with self._changed:
            if self.setup.stage == "broken":
                self.proceed()
            while self.setup.stage == "loading" and not (cancel_handle.cancelled or self._closed):
                self._changed.wait(0.1)
            if self.setup.stage == "ready" and self._server:
                return self._server
            raise self._not_ready()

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
                require_engine()
                if stored := self._finder.stored():
                    self._serve(stored)
                else:
                    self._offer_and_download()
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
                if setup.stage != "broken" and self._finder.stored():
                    return False
            return not self._closed

    def _offer_and_download(self) -> None:
        self._set_setup(Setup("looking"))
        refused: dict[ModelReference, str] = {}
        while True:
            try:
                plan, offer = self._finder.offer(refused)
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
                self._finder.hub(),
                plan,
                self._finder.cache,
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
            loaded, reason = self._run_child(stored)
            if self._closed:
                return
            if not loaded:
                raise Refusal(f"The built-in engine could not load {stored.name} ({reason}); {stored.fix}.")
            log.warning("The built-in engine stopped (%s).", reason)
            crashes.append(time.monotonic())
            if len(crashes) == MAX_CRASHES and crashes[-1] - crashes[0] < CRASH_SECONDS:
                raise Refusal(
                    f"The built-in engine stopped {MAX_CRASHES} times in a row ({reason}); "
                    "close other programs or lower context_window, and try again."
                )

    def _run_child(self, stored: LocalModel) -> tuple[bool, str]:
        """Returns when it has ended: whether it had loaded the model, and why it ended."""
        key = secrets.token_urlsafe(32)
        prompt_threads, reply_threads = threads.choose(self._settings.engine_threads, threads.usable_cores())
        job = {
            "path": str(stored.path),
            "key": key,
            "window": self._settings.context_window or USUAL_WINDOW,
            "slots": self._settings.model_slots or self.usual_slots,
            "reading_threads": prompt_threads,
            "writing_threads": reply_threads,
        }
        loaded, first_error, last_line = False, "", ""
        with child("serve.py", job) as process:
            with self._changed:
                if self._closed:
                    return False, ""
                self._child = process
            assert process.stdout
            for line in process.stdout:
                if not loaded and (address := _LISTENING.match(line)):
                    self._server = OpenAIBackend(f"{address[1]}/v1", key, self._settings.model_timeout)
                    self._name, loaded = stored.name, True
                    self._set_setup(READY)
                elif not (loaded or first_error) and "error" in line.lower():
                    first_error = line
                last_line = line.strip() or last_line
            self._set_setup(Setup("loading"))
            return loaded, _reason(process.wait(), last_line if loaded else first_error or last_line)


def _reason(status: int, last_output: str) -> str:
    if status == -signal.SIGKILL:
        return "it was killed, perhaps for lack of memory"
    if status == -signal.SIGILL:
        return "this processor lacks instructions that it needs"
    # llama.cpp starts a line with the time, a level and a function's name.
    return re.sub(r"^[\d.]+ [A-Z] (\w+: )*", "", last_output.strip())[:200].rstrip(".") or f"status {status}"
