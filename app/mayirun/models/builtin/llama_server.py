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
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mayirun.errors import Refusal
from mayirun.models.builtin import threads
from mayirun.models.builtin.finder import LocalModel, ModelFinder, require_engine
from mayirun.models.builtin.names import ModelReference
from mayirun.models.builtin.subprocesses import child
from mayirun.models.protocol import CancelHandle, Chunk, ModelError, ModelInfo, Request
from mayirun.models.setup import READY, Offer, Setup
from mayirun.models.upstream import Upstream

if TYPE_CHECKING:
    from mayirun.models.builtin.hugging_face import DownloadPlan

log = logging.getLogger(__name__)

USUAL_WINDOW = 8192
MAX_CRASHES, CRASH_SECONDS = 3, 300  # Then it stays down until someone asks again.
CLOSE_SECONDS = 2
_LISTENING = re.compile(r"listening at (http://127\.0\.0\.1:\d+)")


@dataclass(frozen=True)
class LlamaOptions:
    """Each is 0 where the engine may choose."""

    window: int
    slots: int
    threads: int


class LlamaServer:
    address = "the built-in engine"
    usual_slots = 1

    def __init__(self, supply: ModelFinder, tuning: LlamaOptions, silence: float) -> None:
        self._supply, self._tuning, self._silence = supply, tuning, silence
        self.setup = Setup("loading" if supply.stored() else "looking")
        self._changed = threading.Condition()
        self._closed = False
        self._line = CancelHandle()  # The download's.
        self._child: subprocess.Popen[str] | None = None
        self._server: Upstream | None = None
        self._name = ""
        self._thread = threading.Thread(target=self._keep_up, name="engine", daemon=True)
        self._thread.start()

    def models(self) -> list[str]:
        if self._name:
            return [self._name]
        if stored := self._supply.stored():
            return [stored.name]
        raise self._not_ready()

    def describe(self, model: str) -> ModelInfo:
        """It has one model, which answers to any name, so chats begun with another go on."""
        return replace(self._loaded(CancelHandle()).describe(self._name), name=self._name)

    def stream(self, request: Request, line: CancelHandle) -> Generator[Chunk, None, None]:
        server = self._loaded(line)
        try:
            yield from server.stream(replace(request, model=self._name), line)
        except ModelError as error:
            if error.status or error.said or line.hung_up:
                raise
            with self._changed:  # Until the crash is noticed, so that a prompt retry waits for the restart.
                self._changed.wait_for(lambda: self._server is not server or self.setup is not READY, 1)
            raise ModelError("The built-in engine stopped in the middle of a reply; retry.") from None

    def refresh(self) -> None:
        """Its thread keeps `setup` up to date."""

    def proceed(self) -> None:
        with self._changed:
            if self.setup.stage == "offered":
                self._line = CancelHandle()
                self._move(Setup("downloading", self.setup.offer))
            elif self.setup.stage == "unavailable":
                self._move(Setup("looking"))
            elif self.setup.stage == "broken":
                self._move(Setup("loading"))

    def cancel(self) -> None:
        self._line.cancel()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._line.cancel()
            if self._child:
                self._child.kill()
            self._changed.notify_all()
            has_child = self._child or self.setup.stage == "converting"
        if has_child:
            self._thread.join(CLOSE_SECONDS)

    def _loaded(self, line: CancelHandle) -> Upstream:
        with self._changed:
            if self.setup.stage == "broken":
                self.proceed()
            while self.setup.stage == "loading" and not (line.hung_up or self._closed):
                self._changed.wait(0.1)
            if self.setup.stage == "ready" and self._server:
                return self._server
            raise self._not_ready()

    def _not_ready(self) -> ModelError:
        waiting = "The built-in engine has no model yet; download one in mayirun's page, and retry when it is ready."
        return ModelError(self.setup.problem or waiting, 503)

    def _move(self, setup: Setup) -> None:
        with self._changed:
            self.setup = setup
            self._changed.notify_all()

    # On the engine's thread

    def _keep_up(self) -> None:
        while not self._closed:
            try:
                require_engine()
                if stored := self._supply.stored():
                    self._serve(stored)
                else:
                    self._obtain()
            except Refusal as refusal:
                self._await_person(Setup("broken", problem=str(refusal)))
            except Exception:
                log.exception("The built-in engine failed")
                problem = "mayirun hit a bug; try again, and report the error in its terminal if it recurs."
                self._await_person(Setup("broken", problem=problem))

    def _await_person(self, setup: Setup) -> bool:
        """False if that is no longer needed, as when another process has brought the model."""
        with self._changed:
            self._move(setup)
            while self.setup is setup and not self._closed:
                self._changed.wait(1)
                if setup.stage != "broken" and self._supply.stored():
                    return False
            return not self._closed

    def _obtain(self) -> None:
        from mayirun.models.builtin.hugging_face import ModelUnavailable

        self._move(Setup("looking"))
        refused: dict[ModelReference, str] = {}
        while True:
            try:
                plan, offer = self._supply.offer(refused)
            except Refusal as refusal:
                self._await_person(Setup("unavailable", problem=str(refusal)))
                return
            try:
                self._download(plan, offer, refused.get(plan.reference, ""))
                return
            except ModelUnavailable as refusal:  # A network may let a listing through, and not the files.
                refused[plan.reference] = str(refusal)

    def _download(self, plan: "DownloadPlan", offer: Offer, problem: str) -> None:
        from mayirun.models.builtin.download import Download, DownloadCancelled
        from mayirun.models.builtin.hugging_face import ModelUnavailable

        while self._await_person(Setup("offered", offer, problem=problem)):
            download = Download(
                self._supply.hub(),
                plan,
                self._supply.cache.folder(plan.reference),
                self._line,
                lambda stage, done, total: self._move(Setup(stage, offer, done, total)),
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
            self._move(Setup("loading"))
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
        reading, writing = threads.choose(self._tuning.threads, threads.usable_cores())
        job = {
            "path": str(stored.path),
            "key": key,
            "window": self._tuning.window or USUAL_WINDOW,
            "slots": self._tuning.slots or self.usual_slots,
            "reading_threads": reading,
            "writing_threads": writing,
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
                    self._name, self._server = stored.name, Upstream(f"{address[1]}/v1", key, self._silence)
                    loaded = True
                    self._move(READY)
                elif not (loaded or first_error) and "error" in line.lower():
                    first_error = line
                last_line = line.strip() or last_line
            self._move(Setup("loading"))
            return loaded, _reason(process.wait(), last_line if loaded else first_error or last_line)


def _reason(status: int, said: str) -> str:
    if status == -signal.SIGKILL:
        return "it was killed, perhaps for lack of memory"
    if status == -signal.SIGILL:
        return "this processor lacks instructions that it needs"
    # llama.cpp starts a line with the time, a level and a function's name.
    return re.sub(r"^[\d.]+ [A-Z] (\w+: )*", "", said.strip())[:200].rstrip(".") or f"status {status}"
