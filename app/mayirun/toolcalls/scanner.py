"""Splits a model's reply, as it streams, into prose, thinking and calls.

No I/O. It never raises, takes time linear in the reply, and gives the same events at every chunk split.
This module reads the prose and decides where a call may start; `dialects` says what one looks like.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType

from mayirun.toolcalls import dialects
from mayirun.toolcalls.arguments import Schema
from mayirun.toolcalls.cursor import CallTooLong, Reading, StreamCursor
from mayirun.toolcalls.events import Event, Prose, Thought, ThoughtUnclosed, WasThought
from mayirun.toolcalls.execute_tag import OPENER, read_tag
from mayirun.toolcalls.fences import CodeBlock, Fence, opening_fence, skip_ordinary
from mayirun.toolcalls.json_calls import open_fence
from mayirun.toolcalls.literals import CLOSERS
from mayirun.toolcalls.parse_attempt import ParseAttempt, Reader

MAX_QUOTED = 2_000  # How far to look for the end of inline code that holds a marker.
MAX_HEADER = 300  # Of a harmony message.
_LINE_KEPT = 80
_BEFORE_FENCE = re.compile(r"[ \t]*(?:(?:[-*+]|\d+[.)])[ \t]+)*")
_MID_SENTENCE = re.compile(r"""[\w,] ["'(]?\Z""")
_JSON_LABELS = ("", "json", "tool_call", "tool_calls")
_HARMONY_STARTS = ("<|start|>", "<|channel|>")
_HARMONY_ENDS = ("<|end|>", "<|return|>", "<|call|>")


class Scanner:
    """Reads one reply.

    `tools` maps each declared tool to the JSON schema of its parameters. `fences` maps lower-case fence
    labels to the tools that run them. `tag` turns on the execute-tool tag. `expects_json` says that the answer
    was asked for as JSON, so that one that is no call passes untouched, whatever its strings hold.
    `json_anywhere` takes call JSON for a call after prose too, where someone will look at it before it is acted on.
    """

    def __init__(
        self,
        tools: Mapping[str, Schema],
        *,
        fences: Mapping[str, str] = MappingProxyType({}),
        tag: bool = False,
        expects_json: bool = False,
        json_anywhere: bool = False,
    ) -> None:
        self._cursor = StreamCursor()
        self._tools = tools
        self._labels = fences
        self._json_anywhere = json_anywhere
        self._marked = dict(dialects.MARKED) if tools else {}
        if tag:
            self._marked[OPENER] = ("tag", read_tag)
        self._markers = (
            *self._marked,
            *(dialects.WRAPPERS if tools else ()),
            *dialects.THINKING,
            *dialects.THINKING.values(),
            *_HARMONY_STARTS,
        )
        first_characters = {marker[0] for marker in self._markers} | set(
            "`~\n{[" if json_anywhere else "`~\n"
        )
        self._plain = f"[^{re.escape(''.join(sorted(first_characters)))}]"
        self._line = ""  # How the current line of prose starts.
        self._last = ""  # How the prose so far ends.
        self._has_prose = False  # There has been prose other than white space.
        self._thought = False
        self._harmony = False
        self._after_call = False  # Only white space has followed the last call.
        self._reading = self._read(expects_json)

    def feed(self, text: str) -> list[Event]:
        self._cursor.add(text)
        return self._resume()

    def finish(self, cut: bool = False) -> list[Event]:
        """End the reply. `cut` says that a token limit or an error ended it, not the model."""
        self._cursor.ended, self._cursor.cut = True, cut
        return self._resume()

    @property
    def may_be_whole(self) -> bool:
        """Whether an unreported call lacks nothing but closing markup, so that `finish` would find it.

        False while the text could as well be the middle of a value: a pause must not cut code short.
        """
        return self._cursor.complete

    def _resume(self) -> list[Event]:
        next(self._reading, None)
        return self._cursor.drain()

    def _read(self, expects_json: bool) -> Reading[None]:
        cursor = self._cursor
        while char := (yield from cursor.peek()):
            cursor.drop_history()
            if char.isspace():
                yield from cursor.pass_while(r"\s", self._emit_prose)
            elif (yield from self._markup(char)):
                continue
            elif expects_json and char in '{["' and not self._has_prose and not self._after_call:
                yield from cursor.pass_while(r"[\s\S]", self._emit_prose)
            elif char == "`":
                yield from self._inline_code()
            else:
                self._emit_prose(cursor.take())
                yield from cursor.pass_while("~" if char == "~" else self._plain, self._emit_prose)

    def _emit_prose(self, text: str) -> None:
        self._cursor.emit(Prose(text))
        _, newline, last = text.rpartition("\n")
        self._line = (("" if newline else self._line) + last[:_LINE_KEPT])[:_LINE_KEPT]
        self._last = (self._last + text)[-3:]
        if not text.isspace():
            self._has_prose, self._after_call = True, False

    def _markup(self, char: str) -> Reading[bool]:
        """Read whatever markup starts here. False if there is none, and then nothing was consumed."""
        if char in "`~":
            return (yield from self._fence())
        if char == "<" and (yield from self._closer()):
            return True
        if marker := (yield from self._cursor.peek_marker(*self._markers)):
            return (yield from self._marker(marker))
        if char in "{[" and (yield from self._loose_json()):
            return True
        return bool(self._tools) and not self._line.strip() and (yield from self._unmarked(char))

    def _loose_json(self) -> Reading[bool]:
        if not self._json_anywhere:
            return False
        with self._cursor.lookahead():
            yield from open_fence(self._cursor)
            yield from self._cursor.accept("[")
            if (yield from self._cursor.skip_spaces()) != "{":
                return False
        return (yield from self._attempt("json", dialects.sequence, guess=True))

    def _attempt(self, dialect: str, reader: Reader, *, guess: bool = False) -> Reading[bool]:
        if not (yield from ParseAttempt(self._cursor, self._tools, dialect, guess=guess).read(reader)):
            return False
        self._line, self._after_call = "", True
        return True

    def _closer(self) -> Reading[bool]:
        cursor = self._cursor
        if not self._after_call:
            return self._harmony and bool((yield from cursor.accept(*_HARMONY_ENDS)))
        if (yield from cursor.ends_within(*CLOSERS)):
            return bool((yield from cursor.read_while(r"[\s\S]")))
        return bool((yield from cursor.accept(*CLOSERS)))

    def _marker(self, marker: str) -> Reading[bool]:
        cursor = self._cursor
        if marker in self._marked:
            dialect, reader = self._marked[marker]
            return (yield from self._attempt(dialect, dialects.after(marker, reader)))
        if marker in _HARMONY_STARTS:
            return (yield from self._harmony_message())
        if marker in dialects.WRAPPERS:
            with cursor.lookahead():
                cursor.take(len(marker))
                yield from cursor.skip_spaces()
                wraps = yield from cursor.peek_marker(*self._marked)
            if not wraps:
                return not self._has_prose and (
                    yield from self._attempt("json", dialects.whole_reply, guess=True)
                )
            cursor.take(len(marker))
        elif (yield from self._is_mentioned(marker)):
            self._thought = self._thought or marker in dialects.THINKING  # So its closer is a word too.
            return False
        elif marker in dialects.THINKING:
            cursor.take(len(marker))
            cursor.take(len((yield from self._think((dialects.THINKING[marker],)))))
        elif self._thought:
            return False
        else:
            cursor.take(len(marker))
            cursor.emit(WasThought())
            self._line, self._has_prose, self._thought = "", False, True
        return True

    def _is_mentioned(self, marker: str) -> Reading[bool]:
        """Whether a think tag stands as a word of a sentence, as in "the <think> tag"."""
        if not self._line or not _MID_SENTENCE.search(self._last):
            return False
        with self._cursor.lookahead():
            self._cursor.take(len(marker))
            following = yield from self._cursor.peek()
        return bool(following) and following in " .,;:)\"'"

    def _think(self, ends: tuple[str, ...]) -> Reading[str]:
        end = yield from self._cursor.until(ends, lambda text: self._cursor.emit(Thought(text)))
        if not end:
            self._cursor.emit(ThoughtUnclosed())
        self._line, self._thought = "", True
        return end

    def _harmony_message(self) -> Reading[bool]:
        cursor = self._cursor
        pieces: list[str] = []
        try:
            with cursor.lookahead(), cursor.limited_to(MAX_HEADER):
                pieces.append(cursor.take())
                end = yield from cursor.until(("<|message|>", "<|start|>", "\n"), pieces.append)
                if end != "<|message|>" and (end or not (self._harmony or cursor.cut)):
                    return False
        except CallTooLong:
            return False
        header = "".join(pieces)
        self._harmony = True
        if reader := dialects.harmony_recipient(header):
            return (yield from self._attempt("harmony", reader))
        cursor.take(len(header))
        yield from cursor.accept("<|message|>")
        if "analysis" in header:
            yield from self._think((*_HARMONY_ENDS, *_HARMONY_STARTS))
        return True

    def _unmarked(self, char: str) -> Reading[bool]:
        """The forms that count only at the start of a line, or of the reply."""
        cursor = self._cursor
        if char == "[" and (yield from self._attempt("pythonic", dialects.pythonic, guess=True)):
            return True
        if (yield from cursor.peek_marker("functools[")):
            return (yield from self._attempt("phi", dialects.after("functools", dialects.functools_list)))
        if self._has_prose or self._after_call:
            return char == "{" and (yield from self._attempt("hermes", dialects.unopened, guess=True))
        # The prompt held the start of this harmony header.
        if (yield from cursor.peek_marker("to=functions.")):
            return (yield from self._harmony_message())
        if char in "{[":
            return (yield from self._attempt("json", dialects.whole_reply, guess=True))
        named = yield from cursor.peek_marker(*dialects.STRIPPED_STARTS, *self._tools)
        return bool(named) and (yield from self._attempt("stripped", dialects.stripped, guess=True))

    def _fence(self) -> Reading[bool]:
        starts_line = bool(_BEFORE_FENCE.fullmatch(self._line))
        fence = yield from opening_fence(self._cursor, len(self._line) if starts_line else 0)
        if fence is None:
            return False
        label = fence.label
        # Small models open a block in the middle of a line. In a quotation, it is only being shown.
        is_inline = fence.info.strip().lower() == label and not self._line.lstrip().startswith(">")
        if label in self._labels and (starts_line or (is_inline and (yield from self._line_follows(fence)))):
            tool = self._labels[label]
            return (yield from self._attempt(f"fence:{label}", lambda a: CodeBlock(a, fence, tool).read()))
        if label == "tool_code" and (yield from self._attempt("tool-code", dialects.tool_code, guess=True)):
            return True
        if label in _JSON_LABELS and (yield from self._loose_json()):
            return True
        could_be_all = label in _JSON_LABELS and not self._has_prose and not self._after_call and self._tools
        if could_be_all and (yield from self._attempt("json", dialects.whole_reply, guess=True)):
            return True
        if not starts_line and not (label.isalpha() and is_inline):
            return False
        yield from skip_ordinary(self._cursor, fence, self._emit_prose)
        return True

    def _line_follows(self, fence: Fence) -> Reading[bool]:
        with self._cursor.lookahead():
            self._cursor.take(len(fence.marks) + len(fence.info))
            return bool((yield from self._cursor.peek()))

    def _inline_code(self) -> Reading[None]:
        """Pass on a code span. Backticks that nothing closes hide no call."""
        cursor = self._cursor
        start = cursor.offset
        yield from cursor.pass_while("`", self._emit_prose)
        size = cursor.offset - start
        while (stop := (yield from cursor.until(("`", "\n", *self._markers), self._emit_prose))) == "`":
            start = cursor.offset
            yield from cursor.pass_while("`", self._emit_prose)
            if cursor.offset - start == size:
                return
        if stop not in ("", "\n") and (rest := (yield from self._rest_of_span(size))):
            self._emit_prose(cursor.take(rest))

    def _rest_of_span(self, size: int) -> Reading[int]:
        """How many characters are left of a code span, or 0 if it does not end in this paragraph."""
        cursor = self._cursor
        start = cursor.offset
        with cursor.lookahead(), suppress(CallTooLong), cursor.limited_to(MAX_QUOTED):
            while (yield from cursor.until(("`", "\n\n", "\n\r\n"))) == "`":
                if len((yield from cursor.read_while("`"))) == size:
                    return cursor.offset - start
        return 0
