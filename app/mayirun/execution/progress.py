"""Passes a run's progress on: the first output and every prompt at once, the rest at a bounded rate."""

import math
import time
from collections.abc import Callable

from mayirun.execution.jobs import Progress
from mayirun.execution.output import OutputBuffer

INTERVAL = 0.05  # seconds


class ProgressReporter:
    def __init__(self, output_buffer: OutputBuffer, report: Callable[[Progress], None]) -> None:
        self._output, self._report = output_buffer, report
        self._version = output_buffer.version
        self._earliest = 0.0
        self._prompt: str | None = None
        self._secret = False

    @property
    def due(self) -> float:
        """When `tick` next has something to do, on the monotonic clock."""
        return self._earliest if self._output.version != self._version else math.inf

    def tick(self) -> None:
        if time.monotonic() >= self.due:
            self._send()

    def flush(self) -> None:
        if self.due < math.inf:
            self._send()

    def ask(self, prompt: str | None, *, secret: bool = False) -> None:
        self._prompt, self._secret = prompt, secret
        self._send()

    def _send(self) -> None:
        self._version = self._output.version
        outputs = self._output.outputs()
        self._report(Progress(outputs, self._prompt, self._secret))
        if outputs:
            self._earliest = time.monotonic() + INTERVAL
