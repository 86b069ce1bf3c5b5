"""The work that a turn's thread is doing right now: a reply being written, or a call being run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Literal

from mayirun.execution.jobs import Progress
from mayirun.execution.run_control import RunControl
from mayirun.messages import Call
from mayirun.models.protocol import CancelHandle, Chunk

if TYPE_CHECKING:
    from mayirun.chat.gate import Policy

Ending = Literal["stopped", "interrupted"]


@dataclass(frozen=True)
class Draft:
    """A reply so far."""

    message: int
    thinking: str
    text: str
    call: str  # The text of a call that is being written.


class Step:
    def __init__(self) -> None:
        self.ending: Ending | None = None
        self.over = threading.Event()

    def end(self, ending: Ending) -> None:
        self.ending = self.ending or ending


class ReplyStep(Step):
    def __init__(self, again: bool, wake_viewers: Callable[[], None]) -> None:
        super().__init__()
        self._wake_viewers = wake_viewers
        self.again = again  # The person asked for another reply in place of one.
        self.status = "Waiting for the model"
        self.speed = 0.0  # Tokens per second.
        self.wake = threading.Event()  # Ends a wait in the queue.
        self.cancel_handle = CancelHandle()
        self.chunks: SimpleQueue[Chunk | Exception | None] = SimpleQueue()
        self.message = 0  # Stored when the first token arrives.
        self.thinking: list[str] = []
        self.text: list[str] = []
        self.call: list[str] = []

    def show(self, status: str) -> None:
        self.status = status
        self._wake_viewers()

    def draft(self) -> Draft:
        thinking, text, call = map(_joined, (self.thinking, self.text, self.call))
        return Draft(self.message, thinking.strip(), text.lstrip("\n"), call)

    def end(self, ending: Ending) -> None:
        super().end(ending)
        self.wake.set()
        self.cancel_handle.cancel()
        self.chunks.put(None)


class RunStep(Step):
    def __init__(self, call: Call, policy: "Policy") -> None:
        super().__init__()
        self.call = call
        self.policy = policy  # As approved.
        self.control = RunControl()
        self.progress = Progress()
        self.inner_count = 0
        # The latest inner call once its card is answered, with a policy if it was approved.
        self.inner_answer: tuple[Call, Policy | None] | None = None

    def end(self, ending: Ending) -> None:
        super().end(ending)
        self.control.stop()


def _joined(pieces: list[str]) -> str:
    """Left in one piece, since joining every token for every frame would be quadratic."""
    whole = "".join(pieces)
    if pieces:
        pieces[:] = [whole]
    return whole
