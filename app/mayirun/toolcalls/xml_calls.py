"""Calls that put each argument in an element of its own, as raw text with no escaping.

Raw text may hold anything, so a closing tag ends a value only if more of the call's markup follows it,
or nothing does.
"""

from contextlib import suppress
from dataclasses import dataclass

from mayirun.toolcalls.cursor import Reading
from mayirun.toolcalls.literals import CLOSERS, BadLiteral, UnfinishedLiteral, expect, read_json
from mayirun.toolcalls.parse_attempt import NAME, ParseAttempt

MAX_NAME = 100
_NEXT_CALL = ("<tool_call>", "<function=", "<｜DSML｜invoke")


@dataclass(frozen=True)
class XmlDialect:
    opener: str  # Comes before an argument's name.
    head_end: str  # Comes before its value.
    closer: str  # Comes after its value; {} stands for its name.
    call_ends: tuple[str, ...]
    padded: bool = False  # One newline on each side of a value is layout.


QWEN = XmlDialect("<parameter=", ">", "</parameter>", ("</function>", "</tool_call>"), padded=True)
GLM = XmlDialect("<arg_key>", "<arg_value>", "</arg_value>", ("</tool_call>",))
DSML = XmlDialect('<｜DSML｜parameter name="', ">", "</｜DSML｜parameter>", ("</｜DSML｜invoke>",))
PLAIN = XmlDialect("<", ">", "</{}>", ("</arguments>", "</tool_call>"), padded=True)


def element_arguments(attempt: ParseAttempt, elements: XmlDialect) -> Reading[None]:
    """The arguments of a call whose name has been read."""
    cursor = attempt.cursor
    attempt.begin()
    markup = (elements.opener, *elements.call_ends, *_NEXT_CALL)
    while True:
        yield from cursor.skip_spaces()
        if (yield from cursor.ends_within(*markup)) or (
            yield from cursor.peek_marker(*markup)
        ) != elements.opener:
            break
        cursor.take(len(elements.opener))
        yield from _argument(attempt, elements)
    if (yield from cursor.ends_within(*markup)):
        if cursor.cut or not attempt.arguments:
            raise UnfinishedLiteral
        yield from cursor.read_while(r"[\s\S]")
    elif not (yield from cursor.peek_marker(*_NEXT_CALL)):
        yield from expect(cursor, *elements.call_ends)
    attempt.found(unquoted=True)


def _argument(attempt: ParseAttempt, elements: XmlDialect) -> Reading[None]:
    cursor = attempt.cursor
    head: list[str] = []
    yield from cursor.read_while(r"[\s\"']")
    name = yield from cursor.read_while(r"[^<>\"'\n]")
    if len(name) > MAX_NAME:
        raise BadLiteral(f"A parameter's name is longer than {MAX_NAME} characters; use the tool's own.")
    yield from cursor.until((elements.head_end,), head.append)
    yield from expect(cursor, elements.head_end)
    closer, name = elements.closer.format(name), name.strip()
    if name == "argument" and name not in attempt.parameters and len(attempt.parameters) == 1:
        name = attempt.parameters[0]  # Small models leave a lone parameter unnamed.
    attempt.arguments[name] = ""
    text = yield from _value(attempt, elements, closer)
    if elements.padded:
        newline = "\r\n" if text.startswith("\r\n") else "\n"
        text = text.removeprefix(newline).removesuffix(newline)
    attempt.arguments[name] = text
    if not text and not (yield from cursor.peek()):
        raise UnfinishedLiteral
    if 'string="false"' in "".join(head):
        with suppress(BadLiteral):  # Then it is text after all, and the schema decides.
            attempt.arguments[name] = read_json(text)


def _value(attempt: ParseAttempt, elements: XmlDialect, closer: str) -> Reading[str]:
    cursor = attempt.cursor
    start = cursor.offset
    last_closer = None
    stops = (closer, elements.opener, *elements.call_ends)
    while stop := (yield from cursor.until(stops)):
        if (yield from _ends_value(attempt, elements, stop, closer)):
            text = cursor.since(start)
            yield from cursor.accept(closer)
            return text
        if stop == closer or (stop != elements.opener and last_closer is None):
            last_closer = cursor.offset - start
        cursor.take(len(stop))
    # With no better end in sight, a closer that was passed over did end the value.
    text = cursor.since(start)[: None if cursor.cut else last_closer]
    return text.removesuffix(next((end for end in CLOSERS if text.endswith(end)), ""))


def _ends_value(attempt: ParseAttempt, elements: XmlDialect, stop: str, closer: str) -> Reading[bool]:
    cursor = attempt.cursor
    with cursor.lookahead():
        cursor.take(len(stop))
        if stop == elements.opener:  # The closer was forgotten, if this opens another parameter.
            name = yield from cursor.read_while(NAME)
            return name in attempt.parameters and name not in attempt.arguments
        after = (elements.opener, *elements.call_ends) if stop == closer else CLOSERS
        with cursor.complete_if(stop != closer and attempt.name in attempt.tools):
            yield from cursor.skip_spaces()
            markup = (*after, *_NEXT_CALL)
            return bool((yield from cursor.peek_marker(*markup))) or (yield from cursor.ends_within(*markup))
