"""The work that an executor has under way, so that closing can stop it and wait for it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mayirun.errors import Refusal
from mayirun.execution.pool import CLOSING
from mayirun.execution.run_control import RunControl


class ActiveWork:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._controls: list[RunControl] = []
        self.closed = False

    def __len__(self) -> int:
        return len(self._controls)

    @contextmanager
    def tracked(self, control: RunControl) -> Iterator[None]:
        with self._changed:
            if self.closed:
                raise Refusal(CLOSING)
            self._controls.append(control)
        try:
            yield
        finally:
            with self._changed:
                self._controls.remove(control)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            for control in self._controls:
                control.stop()
            self._changed.wait_for(lambda: not self._controls, timeout=10)
