"""The standard streams of a run.

Output goes to the real descriptors, where that of subprocesses and C libraries goes too. Input is asked
of the person, and descriptor 0 is empty.
"""

from __future__ import annotations

import builtins
import io
import os
import sys
from contextlib import suppress
from typing import Any

from .channel import Channel, HostError
from .import_hooks import after_import


class _Writer(io.FileIO):
    def __init__(self, descriptor: int, streams: Streams) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._descriptor, self._streams = descriptor, streams

    def write(self, data: Any) -> int:
        self._streams.switch_to(self._descriptor)
        return super().write(data)


class _Stdin(io.RawIOBase):
    """An empty answer is the end of input, and so is the first answer for code that reads it all."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._typed = b""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readall(self) -> bytes:
        typed, self._typed = self._typed, b""
        if not typed and (answer := self._streams.ask("")):
            return f"{answer}\n".encode()
        return typed

    def readinto(self, buffer: Any) -> int:
        typed = self.readall()
        size = min(len(buffer), len(typed))
        buffer[:size], self._typed = typed[:size], typed[size:]
        return size


class Streams:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        self._outputs: dict[int, Any] = {}
        self._stdin: Any = None
        self._last = 0
        self.used = False  # Whether this run has printed, shown or asked anything.
        self.secrets: list[str] = []  # Those that were given to runs or typed, which must not be saved.
        builtins.input = self._input
        after_import("getpass", lambda module: setattr(module, "getpass", self._getpass))

    def reset(self) -> None:
        """Undo whatever an earlier run did to the streams."""
        for descriptor, original in self._originals.items():
            os.dup2(original, descriptor)
            if not _usable(self._outputs.get(descriptor)):
                buffer = io.BufferedWriter(_Writer(descriptor, self))
                self._outputs[descriptor] = io.TextIOWrapper(buffer, "utf-8", "replace", line_buffering=True)
        sys.stdout, sys.stderr = self._outputs[1], self._outputs[2]
        sys.stdin = self._stdin = io.TextIOWrapper(io.BufferedReader(_Stdin(self)), "utf-8")
        self._last, self.used = 0, False

    def flush(self) -> None:
        for stream in (sys.stdout, sys.stderr, *self._outputs.values()):
            with suppress(Exception):  # Code can close them, or put anything in their place.
                stream.flush()

    def switch_to(self, descriptor: int) -> None:
        """Two pipes keep no order between them, so the app catches up at each change of pipe."""
        last, self._last = self._last, descriptor
        self.used = self.used or descriptor == 1
        if last and last != descriptor:
            self._channel.sync()

    def ask(self, prompt: str, *, secret: bool = False) -> str:
        self.flush()
        self.used = True
        try:
            answer = str(self._channel.call("input", prompt=prompt, secret=secret))
        except HostError as error:
            raise EOFError(str(error)) from None
        if secret:
            self.secrets.append(answer)
        return answer

    def _input(self, prompt: object = "") -> str:
        if sys.stdin is self._stdin:
            return self.ask(str(prompt))
        # The code has put its own text in the keyboard's place.
        print(prompt, end="")
        if not (line := sys.stdin.readline()):
            raise EOFError("EOF when reading a line")
        return str(line).removesuffix("\n")

    def _getpass(self, prompt: str = "Password: ", stream: object = None, **_: object) -> str:
        return self.ask(str(prompt), secret=True)


def _usable(stream: Any) -> bool:
    try:
        return stream is not None and not stream.closed
    except ValueError:  # It was detached.
        return False
