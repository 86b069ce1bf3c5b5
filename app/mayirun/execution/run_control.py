"""The handle by which other threads stop a run or answer its `input()`."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mayirun.errors import TooLarge

MAX_ANSWER = 100_000  # characters


class Stopped(Exception):
    """The run was stopped before its code began."""


class RunControl:
    """Serves one run. Every method is thread-safe, and `stop` may come before the run starts."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.stopped = self.evicted = False
        self._awaiting_input = False
        self._asked_at = 0.0
        self._answer: str | None = None
        self._wakeup: int | None = None

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
            self._awaiting_input = False
            self._wake()

    def answer(self, text: str) -> bool:
        """Give the code its input. False if none is awaited."""
        if len(text) > MAX_ANSWER:
            raise TooLarge(f"An answer may have {MAX_ANSWER:,} characters. Attach longer text as a file.")
        with self._lock:
            if not self._awaiting_input:
                return False
            self._awaiting_input, self._answer = False, text
            self._wake()
            return True

    @property
    def seconds_unanswered(self) -> float:
        """Seconds for which the code has been waiting for input."""
        return time.monotonic() - self._asked_at if self._awaiting_input else 0

    def evict(self) -> None:
        """Give up on the awaited input, because another run needs the worker's slot."""
        with self._lock:
            self.evicted = True
            self._wake()

    # The rest is for the thread that does the run.

    def raise_if_stopped(self) -> None:
        if self.stopped:
            raise Stopped

    @contextmanager
    def holding(self, lock: "threading.Lock | threading.Semaphore") -> Iterator[None]:
        """Stop ends the wait for it."""
        while not lock.acquire(timeout=0.05):
            self.raise_if_stopped()
        try:
            yield
        finally:
            lock.release()

    def set_awaiting_input(self, awaited: bool) -> None:
        with self._lock:
            self._awaiting_input, self._answer = awaited and not self.stopped, None
            self._asked_at = time.monotonic()

    def take_answer(self) -> str | None:
        with self._lock:
            answer, self._answer = self._answer, None
            return answer

    @contextmanager
    def wakeup(self) -> Iterator[int]:
        """A descriptor that becomes readable on `stop` and `answer`."""
        read_end, write_end = os.pipe()
        os.set_blocking(write_end, False)
        with self._lock:
            self._wakeup = write_end
        try:
            yield read_end
        finally:
            with self._lock:
                self._wakeup = None
            os.close(read_end)
            os.close(write_end)

    def _wake(self) -> None:
        if self._wakeup is not None:
            with suppress(BlockingIOError):
                os.write(self._wakeup, b"!")
