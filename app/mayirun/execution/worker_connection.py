"""Talking to one started worker, without ever blocking on it."""

import os
import select
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import psutil

from mayirun.errors import Refusal
from mayirun.execution import protocol
from mayirun.execution.jobs import RunEnvironment, TableSource
from mayirun.execution.output import Stream
from mayirun.execution.process_tree import ProcessTree
from mayirun.execution.protocol import ProtocolViolation, WorkerMessage
from mayirun.execution.run_control import RunControl
from mayirun.execution.supervised_process import Process
from mayirun.execution.supervisor import remove_scratch

Writer = Callable[[Stream, bytes], None]

START_TIMEOUT = 120.0  # seconds; a first import of pandas on a slow disk takes many
MAX_UNREAD = 4 * protocol.MAX_BYTES
CHUNK = 1024 * 1024  # As much as a pipe can be made to hold, so that one read empties it.


class WorkerExited(Exception):
    """The worker ended, or closed its channel."""


class WorkerConnection:
    """Used by one thread at a time, except for `alive` and `process.kill`."""

    def __init__(self, process: Process, run_env: RunEnvironment) -> None:
        self.id = uuid.uuid4().hex
        self.process, self.run_env = process, run_env
        self.tree: ProcessTree | None = None  # Set once the worker is ready.
        self.loaded: set[TableSource] = set()
        self.variables = ""  # The snapshot that it last saved or restored.
        self.saved_tables: set[TableSource] | None = set()  # `loaded` at the last save; None after a restore.
        self.has_run_code = False
        self._closed = False
        self._reader = protocol.MessageReader()
        self._unsent = bytearray()
        self._streams: dict[int, Stream] = {process.stdout: "stdout", process.stderr: "stderr"}

    @property
    def alive(self) -> bool:
        if self._closed or self.process.status() is not None:
            return False
        return self.tree is None or self.tree.worker_alive()

    def await_ready(self, control: RunControl) -> None:
        """Raises Stopped if the run is stopped first, and Refusal if the worker cannot start."""
        if self.tree:
            return
        last_output: deque[int] = deque(maxlen=1000)
        deadline = time.monotonic() + START_TIMEOUT
        with control.wakeup() as wakeup, suppress(WorkerExited, ProtocolViolation, psutil.Error):
            while time.monotonic() < deadline:
                control.raise_if_stopped()
                for message in self.receive(deadline, wakeup, lambda _, data: last_output.extend(data)):
                    if message.get("type") == "ready":
                        self.tree = ProcessTree(self.process.pid, self.process.depth)
                        return
        self.close()
        reason = bytes(last_output).decode(errors="replace").strip() or "it gave no reason"
        raise Refusal(f"The worker did not start ({reason}). `mayirun doctor` checks the set-up.")

    def send(self, message: WorkerMessage) -> None:
        if len(self._unsent) > MAX_UNREAD:
            raise ProtocolViolation("requests without reading the replies")
        self._unsent += protocol.encode(message)
        self._flush()

    def receive(self, deadline: float, wakeup: int, write: Writer) -> list[WorkerMessage]:
        """Wait once, until `deadline` at most. `write` gets all the output that came before these messages."""
        process = self.process
        watched = select.poll()
        for descriptor in (*self._streams, process.replies, process.ended, wakeup):
            watched.register(descriptor, select.POLLIN)
        if self._unsent:
            watched.register(process.requests, select.POLLOUT)
        ready = dict(watched.poll(max(deadline - time.monotonic(), 0) * 1000))
        if wakeup in ready:
            os.read(wakeup, 4096)
        if process.requests in ready:
            self._flush()
        data = _read(process.replies)
        self.read_output(write)
        if data:
            return self._reader.feed(data)
        if data == b"" or process.ended in ready:
            raise WorkerExited
        return []

    def read_output(self, write: Writer) -> None:
        for descriptor, stream in list(self._streams.items()):
            if data := _read(descriptor):
                write(stream, data)
            elif data == b"":
                del self._streams[descriptor]

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._streams.clear()
        self.process.close()
        if self.tree:
            self.tree.kill_known()
        if (self.process.status() or 0) < 0:  # The supervisor itself was killed, and could not clear up.
            remove_scratch(str(self.process.scratch))

    def _flush(self) -> None:
        try:
            del self._unsent[: os.write(self.process.requests, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            raise WorkerExited from None


def _read(descriptor: int) -> bytes | None:
    try:
        return os.read(descriptor, CHUNK)
    except BlockingIOError:
        return None
