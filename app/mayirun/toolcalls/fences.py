"""Fenced blocks: those that are calls, and ordinary ones, inside which nothing is a call.

A call's block ends at the first closing fence that belongs neither to a string in the code nor to a
labelled inner block. Its drafts add up to exactly the code that is reported.
"""

import re
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

from mayirun.toolcalls.cursor import CallTooLong, Reading, Sink, StreamCursor
from mayirun.toolcalls.events import Found, PartialCall
from mayirun.toolcalls.literals import UnfinishedLiteral
from mayirun.toolcalls.parse_attempt import ParseAttempt
from mayirun.toolcalls.quotes import QuoteTracker, is_javascript

MAX_INFO = 200  # The rest of an opening fence's line.
MAX_STRING_LOOKAHEAD = 8_000  # How far to look for the end of a string in which a closing fence stands.
_LABELLED = re.compile(r"[A-Za-z][\w+#.\-]*(?:[ \t]+\S*[={].*)?\s*")
_FENCE_LINE = re.compile(r"[ \t]*(`{3,}|~{3,})(.*)", re.DOTALL)


@dataclass(frozen=True)
class Fence:
    marks: str
    indent: int
    info: str

    @property
    def label(self) -> str:
        return "".join(self.info.lower().split()[:1])


def opening_fence(cursor: StreamCursor, indent: int) -> Reading[Fence | None]:
    """The fence that opens here, if one does. Nothing is consumed."""
    if not (yield from cursor.peek_marker("```", "~~~")):
        return None
    with cursor.lookahead(), suppress(CallTooLong), cursor.limited_to(MAX_INFO):
        marks = yield from cursor.read_while((yield from cursor.peek()))
        info = yield from cursor.read_while(r"[^\n`]")
        if (yield from cursor.peek()) != "`":
            return Fence(marks, indent, info)
    return None


def skip_ordinary(cursor: StreamCursor, fence: Fence, sink: Sink) -> Reading[None]:
    """Pass a block on as it is, up to the end of its closing line."""
    yield from cursor.pass_while(r"[^\n]", sink)
    depth = 1
    while depth and (yield from cursor.peek()):
        sink(cursor.take())
        start = cursor.offset
        yield from cursor.pass_while(r"[^\n]", sink)
        line = _FENCE_LINE.match(cursor.since(start))
        if line and line[1].startswith(fence.marks) and line.start(1) < fence.indent + 4:
            depth += bool(_LABELLED.fullmatch(line[2])) - (not line[2].strip())


class CodeBlock:
    """Reads one block whose label makes it a call."""

    def __init__(self, attempt: ParseAttempt, fence: Fence, tool: str) -> None:
        self._attempt = attempt
        self._cursor = attempt.cursor
        self._fence = fence
        self._tool = tool
        self._quotes = QuoteTracker(javascript=is_javascript(fence.label, tool))
        self._code: list[str] = []
        self._newline = ""  # Held back, since the one before the closing fence is not code.
        self._inner = 0  # Labelled blocks that are open inside the code.
        self._in_string_until = 0  # Up to this offset, fences are known to be inside a string.

    def read(self) -> Reading[None]:
        self._attempt.name = self._tool
        self._attempt.begin(draft=False)
        yield from self._skip_opening()
        while not (yield from self._line()):
            if not (yield from self._cursor.accept("\n", "\r\n")):
                self._attempt.arguments = {"code": "".join(self._code)}
                raise UnfinishedLiteral
            self._write("")
            self._newline = "\n"
            self._quotes.feed("\n")
        self._attempt.report(Found(self._tool, {"code": "".join(self._code)}, self._attempt.dialect))

    def _skip_opening(self) -> Reading[None]:
        self._cursor.take(len(self._fence.marks))
        if "(" in self._fence.info:  # The code starts on the fence's own line.
            for part in (r"[ \t]", r"\S", r"[ \t]"):
                yield from self._cursor.read_while(part)
        else:
            self._cursor.take(len(self._fence.info))
            yield from self._cursor.accept("\n")

    def _write(self, text: str) -> None:
        """Add to the code. Inner fences are only written: followed, they would end a JavaScript string."""
        text, self._newline = self._newline + text, ""
        if text:
            self._code.append(text)
            self._cursor.emit(PartialCall(text))

    def _follow(self, text: str) -> None:
        quoted = self._quotes.in_multiline
        self._write(text)
        for char in text:
            self._quotes.feed(char)
            if quoted and not self._quotes.in_multiline:
                self._inner, quoted = 0, False

    def _line(self) -> Reading[bool]:
        """Read a line, without its ending. True if it closed the block."""
        cursor = self._cursor
        indent = yield from cursor.read_while(r"[ \t]")
        if (yield from cursor.peek_marker(self._fence.marks[:3])):
            if (yield from self._closes(len(indent))):
                yield from cursor.read_while(self._fence.marks[0])
                return True
            self._write(indent[self._fence.indent :] + (yield from self._marks()))
        elif (yield from cursor.ends_within(self._fence.marks[:3])):
            return False  # Half a closing fence is not code.
        elif indent[self._fence.indent :]:
            self._follow(indent[self._fence.indent :])
        while (yield from cursor.until(("\n", "\r\n", "```"), self._follow)) == "```":
            # Small models put the closing fence on the last line of code.
            marks = yield from cursor.accept("```" if self._fence.marks[0] == "~" else self._fence.marks)
            is_inline = marks == self._fence.marks and not self._quotes.inside and not self._inner
            with cursor.complete_if(is_inline):
                marks += yield from cursor.read_while("`")
                if is_inline and (yield from cursor.peek()) in ("", "\r", "\n"):
                    return True
            self._inner += self._quotes.in_multiline and (yield from cursor.peek()).isalpha()
            self._write(marks[:3])
            self._follow(marks[3:])
        return False

    def _marks(self) -> Reading[str]:
        with self._cursor.lookahead():
            marks = yield from self._cursor.read_while(self._fence.marks[0])
            more = (yield from self._cursor.peek()) in (";", ")", ",")
        # In "````;" the last backtick ends a JavaScript string.
        return self._cursor.take(3 if more else len(marks))

    def _closes(self, indent: int) -> Reading[bool]:
        """Whether the fence that comes next closes the block. Keeps count of inner blocks."""
        cursor, quoted = self._cursor, self._quotes.in_multiline
        if cursor.offset < self._in_string_until or (quoted and indent >= self._fence.indent + 4):
            return False
        with cursor.lookahead():
            if not (yield from cursor.accept(self._fence.marks)):
                return False
            with cursor.complete_if(not quoted and not self._inner):
                yield from cursor.read_while(self._fence.marks[0])
                yield from cursor.read_while(r"[ \t\r]")
                bare = (yield from cursor.peek()) in ("", "\n")
            rest = "" if bare else (yield from cursor.read_while(r"[^\n]"))
            if _LABELLED.fullmatch(rest):
                self._inner += 1
                return False
            if self._inner:
                self._inner -= 1
                return False
            return not quoted or (bare and (yield from self._string_never_ends()))

    def _string_never_ends(self) -> Reading[bool]:
        """After a bare fence in a string: is it the block's own, and the string's quote a mistake?"""
        cursor, quotes = self._cursor, copy(self._quotes)
        unpaired = True
        with suppress(CallTooLong), cursor.limited_to(MAX_STRING_LOOKAHEAD):
            while quotes.in_multiline and (yield from cursor.accept("\n")):
                text = yield from cursor.read_while(r"[^\n]")
                line = _FENCE_LINE.match(text)
                if line and not line[2].strip():
                    unpaired = not unpaired
                elif line and _LABELLED.fullmatch(line[2]):
                    if unpaired:
                        return True
                    unpaired = True
                else:
                    quotes.feed((text[line.start(1) + 3 :] if line else text) + "\n")
            unpaired = unpaired and quotes.in_multiline and not cursor.cut
        self._in_string_until = cursor.offset
        return unpaired
