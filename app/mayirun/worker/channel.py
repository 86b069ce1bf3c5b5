"""The worker's end of the protocol. Messages are never left half written or half read by an interrupt."""

from __future__ import annotations

import json
import os
import select
import threading
from typing import Any

REPLY_FD = 3
MAX_BYTES = 8 * 1024 * 1024


class HostError(RuntimeError):
    """The app refused a request."""


class Channel:
    def __init__(self) -> None:
        self._incoming, self._outgoing = os.dup(0), os.dup(REPLY_FD)
        os.close(REPLY_FD)
        with open(os.devnull, "rb") as nothing:  # noqa: PTH123
            os.dup2(nothing.fileno(), 0)
        self._readable = select.poll()
        self._readable.register(self._incoming, select.POLLIN)
        self._received = bytearray()
        self._lock = threading.RLock()
        self._calls = 0
        self._calling = False
        self._transferring = 0  # The id of the thread that is in the middle of a message.
        self._interrupted = False
        self.run: int | None = None
        self.forked = False
        os.register_at_fork(after_in_child=self._close_in_child)

    def interrupt(self) -> None:
        """For the signal handler: raises KeyboardInterrupt now, or as soon as that is safe."""
        if self._transferring != threading.get_ident():
            raise KeyboardInterrupt
        self._interrupted = True

    def send(self, message: dict[str, Any]) -> None:
        data = memoryview(json.dumps(message, allow_nan=False).encode() + b"\n")
        if len(data) > MAX_BYTES:
            raise HostError(f"A message to the app may have {MAX_BYTES >> 20} MB.")
        self._transferring = threading.get_ident()
        try:
            while data:
                data = data[os.write(self._outgoing, data) :]
        finally:
            self._end_transfer()

    def receive(self) -> dict[str, Any]:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            self._readable.poll()
            self._transferring = threading.get_ident()
            try:
                self._received += os.read(self._incoming, 1 << 16) or os._exit(0)
            finally:
                self._end_transfer()
        line, self._received = self._received[:end], self._received[end + 1 :]
        message: dict[str, Any] = json.loads(line)
        return message

    def call(self, message_type: str, **fields: Any) -> Any:
        """Send a message and wait for its reply."""
        if self.forked:
            raise HostError("Only the main process can talk to the app.")
        with self._lock:
            if self.run is None or self._calling:
                raise HostError("The app cannot be reached from here.")
            self._calls += 1
            try:
                self._calling = True
                self.send({"type": message_type, "run": self.run, "id": self._calls, **fields})
                # Replies to calls that were interrupted are skipped.
                while (reply := self.receive()).get("id") != self._calls:
                    pass
            finally:
                self._calling = False
        if "error" in reply:
            raise HostError(reply["error"])
        return reply.get("value")

    def request(self, name: str, arguments: dict[str, Any]) -> Any:
        """Ask the app for something that lies outside the sandbox."""
        return self.call("request", name=name, arguments=arguments)

    def sync(self) -> None:
        """Wait until the app has read all output so far, unless that would mean waiting for another call."""
        if self.run is not None and not self.forked and self._lock.acquire(blocking=False):
            try:
                if self.run is not None and not self._calling:
                    self.call("sync")
            finally:
                self._lock.release()

    def finish(self, fields: dict[str, Any]) -> None:
        with self._lock:
            run, self.run = self.run, None
            self.send({"type": "done", "run": run, **fields})

    def _end_transfer(self) -> None:
        self._transferring = 0
        if self._interrupted:
            self._interrupted = False
            raise KeyboardInterrupt

    def _close_in_child(self) -> None:
        if not self.forked:
            self.forked = True
            os.close(self._incoming)
            os.close(self._outgoing)
