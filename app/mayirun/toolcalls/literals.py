"""A lenient reader for JSON and Python literals.

It repairs only what has one reading: the kind of quotes, bare keys, trailing commas, raw newlines in
strings, and closing brackets forgotten before a call's closing marker. What it returns is valid JSON data.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from mayirun.errors import Refusal
from mayirun.toolcalls.cursor import Reading, StreamCursor, read_all

MAX_DEPTH = 64
MAX_DIGITS = 600  # Below the least that Python's limit on converting integers can be set to.

# What may follow a call's last bracket.
CLOSERS = (
    "</tool_call>",
    "</tool_calls>",
    "</tools>",
    "</function>",
    "</function_call>",
    "</TOOLCALL>",
    "</arguments>",
    "</execute-tool>",
    "<tool_call|>",
    "<|/tool_call|>",
    "<|python_end|>",
    "<|tool_call_end|>",
    "<|tool_calls_section_end|>",
    "<｜tool▁call▁end｜>",
    "<｜tool▁calls▁end｜>",
    "</｜DSML｜function_calls>",
    "</｜DSML｜tool_calls>",
    "<｜end▁of▁sentence｜>",
    "<|call|>",
    "<|end|>",
    "<|return|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|eot|>",
    "<|eom|>",
    "<|im_end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|observation|>",
    "<|tool_response>",
    "<end_of_turn>",
    "</s>",
)

_GEMMA_QUOTE = '<|"|>'
_QUOTES = ('"', "'", '"""', "'''", _GEMMA_QUOTE)
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_PADDED = re.compile(r"0[0-9]+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", **{same: same for same in "\"'\\/"}}


class BadLiteral(Refusal):
    """The text breaks the syntax. The message is worded for the model."""


class UnfinishedLiteral(Exception):
    """The reply ended first. `partial` is the value as far as it got, if there was one."""

    def __init__(self, partial: Any = None) -> None:
        self.partial = partial


def read_json(text: str) -> Any:
    """The one value that `text` holds. Raises `BadLiteral`."""

    def only_value(cursor: StreamCursor) -> Reading[Any]:
        result = yield from value(cursor)
        if (yield from cursor.skip_spaces()):
            raise BadLiteral("There is more text after the JSON value; send one value.")
        return result

    try:
        return read_all(text, only_value)
    except UnfinishedLiteral:
        raise BadLiteral("The JSON stops before its value is complete; send all of it.") from None


def expect(cursor: StreamCursor, *markers: str) -> Reading[str]:
    yield from cursor.skip_spaces()
    if marker := (yield from cursor.accept(*markers)):
        return marker
    if (yield from cursor.ends_within(*markers)):
        raise UnfinishedLiteral
    found = yield from cursor.peek()
    raise BadLiteral(f"The call has {found!r} where {markers[0]!r} should be; write it again.")


def value(cursor: StreamCursor, depth: int = 0) -> Reading[Any]:
    first = yield from cursor.skip_spaces()
    if first in ("{", "[", "("):
        if depth >= MAX_DEPTH:
            raise BadLiteral(f"The arguments are nested more than {MAX_DEPTH} deep; make them flatter.")
        return (yield from (_object if first == "{" else _array)(cursor, depth + 1))
    if (text := (yield from _string(cursor))) is not None:
        return text
    word = yield from cursor.read_while(r"[\w.+\-]")
    if word == "r" and (text := (yield from _string(cursor, raw=True))) is not None:
        return text
    # No number is written so, and a code such as 007 needs its zeros. A schema may yet type it.
    if depth and _PADDED.fullmatch(word):
        return word
    try:
        return _scalar(word)
    except BadLiteral:
        if (yield from cursor.ends_within(_GEMMA_QUOTE)):
            raise UnfinishedLiteral from None
        raise


def key(cursor: StreamCursor) -> Reading[str]:
    """An object's key and its colon."""
    name = yield from _string(cursor)
    if name is None:
        name = yield from cursor.read_while(r"[\w$.\-]")
        if not name and not (yield from cursor.ends_within(_GEMMA_QUOTE)):
            raise BadLiteral("An object in the call lacks a key; write it as valid JSON.")
    yield from expect(cursor, ":")
    return name


def items(cursor: StreamCursor, closer: str, read_item: Callable[[], Reading[None]]) -> Reading[None]:
    """Read items with commas between them, up to and including `closer`."""
    while not (yield from closed(cursor, closer)):
        yield from read_item()
        if (yield from closed(cursor, closer)):
            return
        yield from expect(cursor, ",", closer)


def closed(cursor: StreamCursor, closer: str) -> Reading[bool]:
    yield from cursor.skip_spaces()
    if (yield from cursor.accept(closer)) or (yield from cursor.peek_marker("```", *CLOSERS)):
        return True
    if (yield from cursor.ends_within("```", *CLOSERS)):
        raise UnfinishedLiteral
    return False


def store(target: dict[str, Any], name: str, reading: Reading[Any]) -> Reading[None]:
    """Put a value under `name`, even one that the end of the reply cuts short."""
    try:
        target[name] = yield from reading
    except UnfinishedLiteral as unfinished:
        if unfinished.partial is not None:
            target[name] = unfinished.partial
        raise


def _object(cursor: StreamCursor, depth: int) -> Reading[dict[str, Any]]:
    members: dict[str, Any] = {}

    def member() -> Reading[None]:
        yield from store(members, (yield from key(cursor)), value(cursor, depth))

    cursor.take()
    try:
        yield from items(cursor, "}", member)
    except UnfinishedLiteral:
        raise UnfinishedLiteral(members) from None
    return members


def _array(cursor: StreamCursor, depth: int) -> Reading[list[Any]]:
    elements: list[Any] = []

    def element() -> Reading[None]:
        elements.append((yield from value(cursor, depth)))

    try:
        yield from items(cursor, "]" if cursor.take() == "[" else ")", element)
    except UnfinishedLiteral:
        raise UnfinishedLiteral(elements) from None
    return elements


def _string(cursor: StreamCursor, *, raw: bool = False) -> Reading[str | None]:
    quote = yield from cursor.accept(*_QUOTES)
    if not quote:
        return None
    stops = (quote,) if quote == _GEMMA_QUOTE else (quote, "\\")
    pieces: list[str] = []
    while (stop := (yield from cursor.until(stops, pieces.append))) == "\\":
        pieces.append(cursor.take())
        yield from cursor.peek()
        pieces.append(cursor.take())
    text = "".join(pieces)
    if not raw and quote != _GEMMA_QUOTE:
        # The round trip joins surrogate pairs, and replaces lone halves, which nothing can store.
        text = _ESCAPE.sub(_unescape, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if not stop:
        raise UnfinishedLiteral(text)
    cursor.take(len(quote))
    return text


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    # An unknown escape, such as a regular expression's \d, keeps its backslash.
    return chr(int(escape[1:], 16)) if len(escape) > 1 else _ESCAPED.get(escape, match[0])


def _scalar(word: str) -> bool | int | float | None:
    if word.lower() in _WORDS:
        return _WORDS[word.lower()]
    number = _NUMBER.fullmatch(word)
    if not number:
        raise BadLiteral("A value in the call is not valid JSON; put text in double quotes.")
    if len(word) > MAX_DIGITS or (number.lastindex and not math.isfinite(float(word))):
        raise BadLiteral("A number in the call is too large; send it as a string.")
    return float(word) if number.lastindex else int(word)
