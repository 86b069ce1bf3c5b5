"""One running llama.cpp server: the wheel's, or a llama-server program."""

import re
import secrets
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mayirun.models.builtin import threads
from mayirun.models.builtin.subprocesses import child
from mayirun.models.openai import OpenAIBackend
from mayirun.models.protocol import CancelHandle, ModelError, Request
from mayirun.settings import Settings

USUAL_WINDOW = 8192
TRIAL_SECONDS = 300  # to load a model, and again to answer
# Like a question about a table, it has about four tokens to read for each that is written.
_TRIAL = Request(
    "trial",
    [{"role": "user", "content": " ".join(f"row {number}," for number in range(12))}],
    options={"max_tokens": 16, "ignore_eos": True, "temperature": 0},
)
_LISTENING = re.compile(r"listening on (http://127\.0\.0\.1:\d+)")


@contextmanager
def start(program: str, model: Path, settings: Settings) -> Iterator["EngineProcess"]:
    """No `program` means the wheel."""
    key = secrets.token_urlsafe(32)
    reading, writing = threads.choose(settings.engine_threads, threads.usable_cores())
    job = {
        "program": program,
        "path": str(model),
        "key": key,
        "window": settings.context_window or USUAL_WINDOW,
        "slots": settings.model_slots or 1,
        "reading_threads": reading,
        "writing_threads": writing,
    }
    with child("serve.py", job) as process:
        yield EngineProcess(process, key, settings.model_timeout)


class EngineProcess:
    def __init__(self, process: "subprocess.Popen[str]", key: str, silence: float) -> None:
        assert process.stdout
        self._process, self._output, self._key, self._silence = process, process.stdout, key, silence
        self._cause = ""

    def kill(self) -> None:
        self._process.kill()

    def await_loaded(self) -> OpenAIBackend | None:
        """None if it ends first."""
        first_error = ""
        for line in self._output:
            if address := _LISTENING.search(line):
                return OpenAIBackend(f"{address[1]}/v1", self._key, self._silence)
            first_error = first_error or (line if "error" in line.lower() else "")
            self._cause = first_error or line.strip() or self._cause
        return None

    def await_end(self) -> str:
        """Why it ended."""
        for line in self._output:
            self._cause = line.strip() or self._cause
        status = self._process.wait()
        if status == -signal.SIGKILL:
            return "it was killed, perhaps for lack of memory"
        if status == -signal.SIGILL:
            return "this processor lacks instructions that it needs"
        # llama.cpp starts a line with the time, a level and a function's name.
        said = re.sub(r"^[\d.]+ [A-Z] (\w+: )*", "", self._cause.strip())
        return said[:200].rstrip(".") or f"status {status}"

    def time_a_reply(self, limit: float) -> float | None:
        """Seconds. None if it fails, or takes longer than `limit`."""
        with self._killed_after(TRIAL_SECONDS):
            if not (server := self.await_loaded()):
                return None
        started = time.perf_counter()
        try:
            with self._killed_after(limit):
                list(server.stream(_TRIAL, CancelHandle()))
        except ModelError:
            return None
        return time.perf_counter() - started

    @contextmanager
    def _killed_after(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self.kill)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
