"""Reports a run: the first output and every prompt at once, the rest at a bounded rate, then the outcome."""

import math
import time
from collections.abc import Callable

from mayirun.execution.jobs import Outcome, Progress, State
from mayirun.execution.output import OutputBuffer

INTERVAL = 0.05  # seconds


class ProgressReporter:
    def __init__(self, output: OutputBuffer, report: Callable[[Progress], None] = lambda _: None) -> None:
        self.output, self._report = output, report
        self.started = time.monotonic()
        self.worker_id = ""  # Set once a Python worker has been given the code.
        self._version = output.version
        self._earliest = 0.0
        self._prompt: str | None = None
        self._secret = False

    @property
    def due(self) -> float:
        """When `tick` next has something to do, on the monotonic clock."""
        return self._earliest if self.output.version != self._version else math.inf

    def tick(self) -> None:
        if time.monotonic() >= self.due:
            self._send()

    def ask(self, prompt: str | None, *, secret: bool = False) -> None:
        self._prompt, self._secret = prompt, secret
        self._send()

    def finish(self, state: State, note: str = "") -> Outcome:
        if note:
            self.output.note(note)
        log_size = self.output.close()
        if self.due < math.inf:
            self._send()
        seconds, notes = time.monotonic() - self.started, tuple(self.output.notes)
        return Outcome(state, self.output.outputs(), seconds, notes, self.worker_id, log_size)

    def _send(self) -> None:
        self._version = self.output.version
        outputs = self.output.outputs()
        self._report(Progress(outputs, self._prompt, self._secret))
        if outputs:
            self._earliest = time.monotonic() + INTERVAL
