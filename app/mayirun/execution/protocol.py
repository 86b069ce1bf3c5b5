"""The wire format: one JSON object a line.

A worker says `ready` once. The app sends `run`, `load` or a request of `variable_tasks.py` with a number, which
each message of the worker repeats until `done`. Meanwhile the worker may send `display`, `input`, `request` and
`sync`, each with an `id` that the app's `reply` repeats. The app writes to the worker's standard input and reads its
descriptor 3.

Whatever a worker sends is untrusted. Its size, depth and number of values are checked before it is
parsed, and every string that leaves here can be encoded as UTF-8.
"""

import json
import re
from typing import Any, TypeVar

WorkerMessage = dict[str, Any]
T = TypeVar("T")

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 32
MAX_TOKENS = 200_000  # strings, brackets and commas

_TOKEN = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[][{},]', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


class ProtocolViolation(Exception):
    """The worker sent something that the protocol does not allow. Completes "The worker sent ..."."""


def encode(message: WorkerMessage) -> bytes:
    return json.dumps(message, allow_nan=False).encode() + b"\n"


class MessageReader:
    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[WorkerMessage]:
        *ends, rest = data.split(b"\n")
        messages = []
        for end in ends:
            self._hold(end)
            line, self._partial = self._partial, bytearray()
            messages.append(_decode(line))
        self._hold(rest)
        return messages

    def _hold(self, data: bytes) -> None:
        if len(self._partial) + len(data) > MAX_BYTES:
            raise ProtocolViolation(f"a message of more than {MAX_BYTES // 2**20} MB")
        self._partial += data


def expect(message: WorkerMessage, name: str, kind: type[T], default: T | None = None) -> T:
    value = message.get(name, default)
    if type(value) is not kind:
        raise ProtocolViolation(f"a message without a valid `{name}`")
    return value


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _decode(line: bytearray) -> WorkerMessage:
    depth = 0
    for count, token in enumerate(_TOKEN.finditer(line)):
        first = line[token.start()]
        depth += (first in b"[{") - (first in b"]}")
        if depth > MAX_DEPTH or count > MAX_TOKENS:
            raise ProtocolViolation("a message that is nested too deeply or has too many values")
    try:
        # Writing it out again refuses NaN and lays bare the lone surrogates that escapes have hidden.
        text = json.dumps(json.loads(line.decode()), ensure_ascii=False, allow_nan=False)
    except ValueError:
        raise ProtocolViolation("something that is not JSON") from None
    if not isinstance(message := json.loads(encodable(text)), dict):
        raise ProtocolViolation("something that is not a message")
    return message
