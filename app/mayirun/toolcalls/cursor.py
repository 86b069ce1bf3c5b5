"""A reply that is still arriving, read as if it were all there.

Readers are generators that pause inside a `StreamCursor` method when they need more text. No method's result
depends on where a chunk ended, so neither does any reader's. A paused reader leaves at most one marker's
length unread, and text is joined only on request, which keeps the work linear.
"""

import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

from mayirun.toolcalls.events import Event, PartialCall, Prose, Thought

T = TypeVar("T")
Reading = Generator[None, None, T]
Sink = Callable[[str], object]


class CallTooLong(Exception):
    """A reader wanted more text than `StreamCursor.limited_to` allows."""


class StreamCursor:
    def __init__(self) -> None:
        self.ended = False
        self.cut = False  # The end was a token limit or an error, not the model's choice.
        self.complete = False  # The paused reader has a call that any end would confirm.
        self.guessed_until = 0  # A failed guess read this far. Guessing again before it could be quadratic.
        self._text = ""
        self._at = 0
        self._base = 0  # Offset in the reply of `_text`; what came before is in `_past`.
        self._past: list[str] = []
        self._limit = sys.maxsize
        self._drafted: int | None = None
        self._events: list[Event] = []

    def add(self, text: str) -> None:
        self._past.append(self._text[: self._at])
        self._base += self._at
        self._text = self._text[self._at :] + text
        self._at = 0

    def emit(self, event: Event) -> None:
        self._events.append(event)

    def drain(self) -> list[Event]:
        """The events since the last drain, with neighbouring text of one kind joined."""
        events, self._events = self._events, []
        if len(events) < 2:
            return events
        joined: list[Event] = []
        for _, group in groupby(events, type):
            alike = list(group)
            texts = [event for event in alike if isinstance(event, Prose | Thought | PartialCall)]
            joined += [type(texts[0])("".join(event.text for event in texts))] if texts else alike
        return joined

    def start_draft(self, offset: int) -> None:
        """Report all that is read from `offset` on as `PartialCall`. Only `lookahead` may go back meanwhile."""
        self._drafted = offset

    def end_draft(self) -> None:
        self._flush_draft()
        self._drafted = None

    def _flush_draft(self) -> None:
        if self._drafted is not None and self._drafted < self.offset:
            self.emit(PartialCall(self.since(self._drafted)))
            self._drafted = self.offset

    @property
    def offset(self) -> int:
        return self._base + self._at

    def since(self, offset: int) -> str:
        pieces = [self._text[max(offset - self._base, 0) : self._at]]
        missing = self._base - offset
        for piece in reversed(self._past):
            if missing <= 0:
                break
            pieces.append(piece[-missing:])
            missing -= len(piece)
        return "".join(reversed(pieces))

    def rewind(self, offset: int) -> None:
        pieces = [self._text]
        while (missing := self._base - offset) > 0:
            # No more than is needed comes back, or each rewind would copy all that earlier ones did.
            piece = self._past.pop()
            if len(piece) > missing:
                self._past.append(piece[:-missing])
            pieces.append(piece[-missing:])
            self._base -= len(pieces[-1])
        self._text = "".join(reversed(pieces))
        self._at = offset - self._base

    def drop_history(self) -> None:
        """Promise never to go back to before this point."""
        self._past.clear()

    @contextmanager
    def limited_to(self, size: int) -> Iterator[None]:
        """Raise `CallTooLong` rather than read more than `size` characters."""
        outer = self._limit
        self._limit = min(outer, self.offset + size)
        try:
            yield
        finally:
            self._limit = outer

    @contextmanager
    def lookahead(self) -> Iterator[None]:
        """Read on without consuming."""
        self._flush_draft()
        start, drafted, self._drafted = self.offset, self._drafted, None
        try:
            yield
        finally:
            self.rewind(start)
            self._drafted = drafted

    @contextmanager
    def complete_if(self, complete: bool) -> Iterator[None]:
        outer, self.complete = self.complete, complete
        try:
            yield
        finally:
            self.complete = outer

    def _end(self) -> int:
        return min(len(self._text), self._limit - self._base)

    def _wait_for_text(self) -> Reading[bool]:
        """Wait for another chunk. False when there will be none."""
        if self._limit <= self._base + len(self._text):
            raise CallTooLong
        if self.ended:
            return False
        self._flush_draft()
        yield
        return True

    def peek(self) -> Reading[str]:
        """The next character, or "" at the end."""
        while self._at >= self._end():
            if not (yield from self._wait_for_text()):
                return ""
        return self._text[self._at]

    def take(self, size: int = 1) -> str:
        """Consume text that `peek` or `peek_marker` has shown."""
        text = self._text[self._at : self._at + size]
        self._at += len(text)
        return text

    def peek_marker(self, *markers: str) -> Reading[str]:
        """The longest of `markers` that comes next, or ""."""
        pattern, beginnings, longest = _compile(markers)
        while True:
            coming = self._text[self._at : min(self._at + longest, self._end())]
            if coming not in beginnings or not (yield from self._wait_for_text()):
                match = pattern.match(coming)
                return match[0] if match else ""

    def accept(self, *markers: str) -> Reading[str]:
        return self.take(len((yield from self.peek_marker(*markers))))

    def ends_within(self, *markers: str) -> Reading[bool]:
        """Whether the reply stops here, or part of the way through one of `markers`."""
        if (yield from self.peek_marker(*markers)) or not self.ended:
            return False
        _, beginnings, longest = _compile(markers)
        return self._text[self._at : self._at + longest] in beginnings

    def pass_while(self, characters: str, sink: Sink) -> Reading[None]:
        """Pass on the run of `characters`, a regular expression's class, as it arrives."""
        pattern = _run_of(characters)
        while True:
            end = self._end()
            if match := pattern.match(self._text, self._at, end):
                self._at = match.end()
                sink(match[0])
            if self._at < end or not (yield from self._wait_for_text()):
                return

    def read_while(self, characters: str) -> Reading[str]:
        pieces: list[str] = []
        yield from self.pass_while(characters, pieces.append)
        return "".join(pieces)

    def skip_spaces(self) -> Reading[str]:
        """Skip white space, and peek."""
        yield from self.pass_while(r"\s", len)
        return (yield from self.peek())

    def until(self, markers: tuple[str, ...], sink: Sink = len) -> Reading[str]:
        """Pass on text up to the first of `markers`, which is returned unread; "" at the end."""
        plain = _none_starting(markers)
        while True:
            yield from self.pass_while(plain, sink)
            marker = yield from self.peek_marker(*markers)
            if marker or not (yield from self.peek()):
                return marker
            sink(self.take())


def read_all(text: str, reader: Callable[[StreamCursor], Reading[T]]) -> T:
    """Run a reader on text that is complete."""
    cursor = StreamCursor()
    cursor.add(text)
    cursor.ended = True
    try:
        next(reader(cursor))
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("A cursor that has ended never pauses.")


@lru_cache(maxsize=256)
def _compile(markers: tuple[str, ...]) -> tuple[re.Pattern[str], frozenset[str], int]:
    ordered = sorted(markers, key=len, reverse=True)
    beginnings = frozenset(marker[:size] for marker in markers for size in range(len(marker)))
    return re.compile("|".join(map(re.escape, ordered))), beginnings, max(map(len, markers), default=0)


@lru_cache(maxsize=256)
def _run_of(characters: str) -> re.Pattern[str]:
    return re.compile(f"{characters}+")


@lru_cache(maxsize=256)
def _none_starting(markers: tuple[str, ...]) -> str:
    return "[^" + re.escape("".join({marker[0] for marker in markers})) + "]"
