"""A lenient reader for JSON and Python literals.

It repairs only what has one reading: the kind of quotes, bare keys, trailing commas, raw newlines in
strings, and closing brackets forgotten before a call's closing marker. What it returns is valid JSON data.
"""

import math
import re
from collections.abc import Callable
from typing import Any

from mayirun.calls.tape import Reading, Tape, read_all
from mayirun.errors import Refusal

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


class Unreadable(Refusal):
    """The text breaks the syntax. The message is worded for the model."""


class Unfinished(Exception):
    """The reply ended first. `partial` is the value as far as it got, if there was one."""

    def __init__(self, partial: Any = None) -> None:
        self.partial = partial


def read_json(text: str) -> Any:
    """The one value that `text` holds. Raises `Unreadable`."""

    def whole(tape: Tape) -> Reading[Any]:
        result = yield from value(tape)
        if (yield from tape.spaces()):
            raise Unreadable("There is more text after the JSON value; send one value.")
        return result

    try:
        return read_all(text, whole)
    except Unfinished:
        raise Unreadable("The JSON stops before its value is complete; send all of it.") from None


def expect(tape: Tape, *markers: str) -> Reading[str]:
    yield from tape.spaces()
    if marker := (yield from tape.accept(*markers)):
        return marker
    if (yield from tape.ends_within(*markers)):
        raise Unfinished
    found = yield from tape.peek()
    raise Unreadable(f"The call has {found!r} where {markers[0]!r} should be; write it again.")


def value(tape: Tape, depth: int = 0) -> Reading[Any]:
    first = yield from tape.spaces()
    if first in ("{", "[", "("):
        if depth >= MAX_DEPTH:
            raise Unreadable(f"The arguments are nested more than {MAX_DEPTH} deep; make them flatter.")
        return (yield from (_object if first == "{" else _array)(tape, depth + 1))
    if (text := (yield from _string(tape))) is not None:
        return text
    word = yield from tape.run(r"[\w.+\-]")
    if word == "r" and (text := (yield from _string(tape, raw=True))) is not None:
        return text
    if depth and _PADDED.fullmatch(word):
        return (
            word  # No number is written so, and a code such as 007 needs its zeros. A schema may yet type it.
        )
    try:
        return _scalar(word)
    except Unreadable:
        if (yield from tape.ends_within(_GEMMA_QUOTE)):
            raise Unfinished from None
        raise


def key(tape: Tape) -> Reading[str]:
    """An object's key and its colon."""
    name = yield from _string(tape)
    if name is None:
        name = yield from tape.run(r"[\w$.\-]")
        if not name and not (yield from tape.ends_within(_GEMMA_QUOTE)):
            raise Unreadable("An object in the call lacks a key; write it as valid JSON.")
    yield from expect(tape, ":")
    return name


def items(tape: Tape, closer: str, read_item: Callable[[], Reading[None]]) -> Reading[None]:
    """Read items with commas between them, up to and including `closer`."""
    while not (yield from closed(tape, closer)):
        yield from read_item()
        if (yield from closed(tape, closer)):
            return
        yield from expect(tape, ",", closer)


def closed(tape: Tape, closer: str) -> Reading[bool]:
    yield from tape.spaces()
    if (yield from tape.accept(closer)) or (yield from tape.sees("```", *CLOSERS)):
        return True
    if (yield from tape.ends_within("```", *CLOSERS)):
        raise Unfinished
    return False


def store(target: dict[str, Any], name: str, reading: Reading[Any]) -> Reading[None]:
    """Put a value under `name`, even one that the end of the reply cuts short."""
    try:
        target[name] = yield from reading
    except Unfinished as unfinished:
        if unfinished.partial is not None:
            target[name] = unfinished.partial
        raise


def _object(tape: Tape, depth: int) -> Reading[dict[str, Any]]:
    members: dict[str, Any] = {}

    def member() -> Reading[None]:
        yield from store(members, (yield from key(tape)), value(tape, depth))

    tape.take()
    try:
        yield from items(tape, "}", member)
    except Unfinished:
        raise Unfinished(members) from None
    return members


def _array(tape: Tape, depth: int) -> Reading[list[Any]]:
    elements: list[Any] = []

    def element() -> Reading[None]:
        elements.append((yield from value(tape, depth)))

    try:
        yield from items(tape, "]" if tape.take() == "[" else ")", element)
    except Unfinished:
        raise Unfinished(elements) from None
    return elements


def _string(tape: Tape, *, raw: bool = False) -> Reading[str | None]:
    quote = yield from tape.accept(*_QUOTES)
    if not quote:
        return None
    stops = (quote,) if quote == _GEMMA_QUOTE else (quote, "\\")
    pieces: list[str] = []
    while (stop := (yield from tape.until(stops, pieces.append))) == "\\":
        pieces.append(tape.take())
        yield from tape.peek()
        pieces.append(tape.take())
    text = "".join(pieces)
    if not raw and quote != _GEMMA_QUOTE:
        # The round trip joins surrogate pairs, and replaces lone halves, which nothing can store.
        text = _ESCAPE.sub(_unescape, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if not stop:
        raise Unfinished(text)
    tape.take(len(quote))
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
        raise Unreadable("A value in the call is not valid JSON; put text in double quotes.")
    if len(word) > MAX_DIGITS or (number.lastindex and not math.isfinite(float(word))):
        raise Unreadable("A number in the call is too large; send it as a string.")
    return float(word) if number.lastindex else int(word)
