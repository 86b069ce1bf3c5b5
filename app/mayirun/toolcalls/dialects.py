"""The dialects: which marker starts a call, and the reader that takes over after it.

To add one, add a row to `MARKED` and, if no reader here fits, a small function. Closing markers go in
`literals.CLOSERS`; the scanner drops those after any call. A sample in `MARKED` of
`tests/toolcalls/test_dialects.py` is tested at every split and every cut.
"""

import re

from mayirun.toolcalls import xml_calls
from mayirun.toolcalls.cursor import Reading
from mayirun.toolcalls.json_calls import call_sequence, close_fence, json_arguments, open_fence
from mayirun.toolcalls.literals import CLOSERS, UnfinishedLiteral, expect
from mayirun.toolcalls.parse_attempt import NAME, NotACall, ParseAttempt, Reader
from mayirun.toolcalls.xml_calls import element_arguments

_DEEPSEEK_SEPARATOR = "<｜tool▁sep｜>"
_RECIPIENT = re.compile(r"\bto=([\w.\-]+)")


def _name(attempt: ParseAttempt) -> Reading[bool]:
    """Read a tool's name, and say whether it is declared."""
    yield from attempt.cursor.read_while(r"[\s\"']")
    declared = attempt.named((yield from attempt.cursor.read_while(NAME)))
    yield from attempt.cursor.read_while(r"[\"']")
    return declared


def sequence(attempt: ParseAttempt) -> Reading[None]:
    fenced = yield from open_fence(attempt.cursor)
    yield from call_sequence(attempt)
    if fenced:
        with attempt.cursor.complete_if(attempt.guess):
            yield from close_fence(attempt.cursor)


def _tool_call(attempt: ParseAttempt) -> Reading[None]:
    """Many families share this opener; what follows tells them apart."""
    cursor = attempt.cursor
    gap = yield from cursor.read_while(r"\s")
    if inner := (yield from cursor.accept("<function=", "<name>")):
        return (yield from (_function if inner == "<function=" else _plain_xml)(attempt))
    if (yield from cursor.ends_within("<function=", "<name>", "```")):
        raise UnfinishedLiteral
    with cursor.lookahead():
        name = yield from cursor.read_while(NAME)
        is_python = (yield from cursor.peek()) == "("
    if not name or is_python:
        return (yield from sequence(attempt))
    attempt.dialect = "glm"
    declared = yield from _name(attempt)
    if (yield from cursor.skip_spaces()) == "{" and declared:
        return (yield from json_arguments(attempt))
    with cursor.lookahead():
        following = yield from expect(cursor, xml_calls.GLM.opener, *xml_calls.GLM.call_ends)
    if following != xml_calls.GLM.opener and not declared and (gap or not name[0].isalpha()):
        raise NotACall  # As in "between <tool_call> and </tool_call>".
    return (yield from element_arguments(attempt, xml_calls.GLM))


def _function(attempt: ParseAttempt) -> Reading[None]:
    cursor = attempt.cursor
    yield from _name(attempt)
    if (yield from cursor.peek()) != "{":
        yield from expect(cursor, ">")
    if (yield from cursor.skip_spaces()) == "{":
        attempt.dialect = "function-tag"
        return (yield from json_arguments(attempt))
    attempt.dialect = "qwen-xml"
    with cursor.lookahead():
        yield from expect(cursor, xml_calls.QWEN.opener, *xml_calls.QWEN.call_ends)
    return (yield from element_arguments(attempt, xml_calls.QWEN))


def _plain_xml(attempt: ParseAttempt) -> Reading[None]:
    attempt.dialect = "plain-xml"
    attempt.begin()
    yield from _name(attempt)
    yield from expect(attempt.cursor, "</name>")
    yield from attempt.cursor.skip_spaces()
    yield from attempt.cursor.accept("<arguments>")
    if (yield from attempt.cursor.skip_spaces()) == "{":
        return (yield from json_arguments(attempt))
    return (yield from element_arguments(attempt, xml_calls.PLAIN))


def _mistral(attempt: ParseAttempt) -> Reading[None]:
    cursor = attempt.cursor
    if (yield from cursor.skip_spaces()) in ("[", "{"):
        return (yield from call_sequence(attempt))
    yield from _name(attempt)
    if (yield from cursor.accept("[CALL_ID]")):
        yield from cursor.read_while(NAME)
    if (yield from cursor.skip_spaces()) != "{":
        yield from expect(cursor, "[ARGS]")
    return (yield from json_arguments(attempt))


def _deepseek(attempt: ParseAttempt) -> Reading[None]:
    attempt.begin()
    yield from _name(attempt)
    yield from expect(attempt.cursor, _DEEPSEEK_SEPARATOR)
    if attempt.name == "function" and (yield from attempt.cursor.skip_spaces()) != "{":
        yield from _name(attempt)
    yield from json_arguments(attempt)


def _dsml(attempt: ParseAttempt) -> Reading[None]:
    attempt.begin()
    yield from expect(attempt.cursor, "name=")
    yield from _name(attempt)
    yield from expect(attempt.cursor, ">")
    if (yield from attempt.cursor.skip_spaces()) == "{":
        yield from json_arguments(attempt)
        yield from attempt.cursor.skip_spaces()
        yield from attempt.cursor.accept(*xml_calls.DSML.call_ends)
    else:
        yield from element_arguments(attempt, xml_calls.DSML)


def _gemma(attempt: ParseAttempt) -> Reading[None]:
    yield from expect(attempt.cursor, "call:")
    yield from _name(attempt)
    yield from json_arguments(attempt)


def _kimi(attempt: ParseAttempt) -> Reading[None]:
    attempt.begin()
    yield from _name(attempt)
    yield from attempt.cursor.read_while(r"[:\d]")
    yield from expect(attempt.cursor, "<|tool_call_argument_begin|>")
    yield from json_arguments(attempt)


# Marker -> the dialect's name, and its reader.
MARKED: dict[str, tuple[str, Reader]] = {
    "<tool_call>": ("hermes", _tool_call),
    "<function=": ("function-tag", _function),
    "<function_call>": ("hermes", sequence),
    "<TOOLCALL>": ("hermes", sequence),
    "<|python_tag|>": ("llama", sequence),
    "<|python_start|>": ("pythonic", sequence),
    "<|tool_call|>": ("granite", sequence),
    "[TOOL_CALLS]": ("mistral", _mistral),
    "<｜tool▁call▁begin｜>": ("deepseek", _deepseek),
    "<｜DSML｜invoke": ("dsml", _dsml),
    "<|tool_call>": ("gemma", _gemma),
    "<|tool_call_begin|>": ("kimi", _kimi),
}

# Dropped when one of the markers above comes next.
WRAPPERS = (
    "<tools>",
    "<tool_calls>",
    "<｜tool▁calls▁begin｜>",
    "<｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>",
    "<|tool_calls_section_begin|>",
)

# What may stand before a tool's name once the markers around it are gone.
STRIPPED_STARTS = ("call:", "functions.")

# Opener -> closer.
THINKING = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
}


def harmony_recipient(header: str) -> Reader | None:
    """The reader for a harmony message with this header, if it is addressed to a tool."""
    recipient = _RECIPIENT.search(header)
    if not recipient or recipient[1] in ("user", "assistant"):
        return None

    def read(attempt: ParseAttempt) -> Reading[None]:
        attempt.cursor.take(len(header))
        attempt.named(recipient[1])
        attempt.begin()
        yield from expect(attempt.cursor, "<|message|>")
        yield from json_arguments(attempt)

    return read


# The forms below have no marker of their own, so they are read as guesses.


def whole_reply(attempt: ParseAttempt) -> Reading[None]:
    """JSON with nothing after it: bare, in fences, or in the tags that a prompt puts around its tools."""
    cursor = attempt.cursor
    yield from cursor.accept("<tools>")
    while True:
        fenced = yield from open_fence(cursor)
        with cursor.lookahead():
            yield from cursor.accept("[")
            yield from expect(cursor, "{")
        yield from call_sequence(attempt)
        with cursor.complete_if(True):
            if fenced:
                yield from close_fence(cursor)
            yield from cursor.skip_spaces()
            if not (fenced and (yield from cursor.peek_marker("```"))):
                return (yield from _reply_ends(attempt))


def unopened(attempt: ParseAttempt) -> Reading[None]:
    """A call object whose opening tag was forgotten, which only the closing one shows."""
    yield from call_sequence(attempt)
    yield from attempt.cursor.skip_spaces()
    if not (yield from attempt.cursor.peek_marker("</tool_call>")):
        raise NotACall


def stripped(attempt: ParseAttempt) -> Reading[None]:
    """Names and their arguments as the whole reply: what is left when a server removes special tokens."""
    cursor = attempt.cursor
    while True:
        if (yield from cursor.peek_marker(*(f"{name}(" for name in attempt.tools))):
            yield from call_sequence(attempt)
        else:
            yield from cursor.accept("call:")
            yield from _name(attempt)
            yield from cursor.read_while(r"[:\d]")
            yield from cursor.accept("[ARGS]")
            if (yield from cursor.peek()) != "{":
                raise NotACall
            yield from json_arguments(attempt)
        with cursor.complete_if(True):
            yield from cursor.skip_spaces()
            if not (yield from cursor.peek_marker(*STRIPPED_STARTS, *attempt.tools)):
                return (yield from _reply_ends(attempt))


def _reply_ends(attempt: ParseAttempt) -> Reading[None]:
    cursor = attempt.cursor
    yield from cursor.skip_spaces()
    if not (yield from cursor.peek_marker(*CLOSERS)) and not (yield from cursor.ends_within(*CLOSERS)):
        raise NotACall


def pythonic(attempt: ParseAttempt) -> Reading[None]:
    """A list of Python calls that stands on lines of its own."""
    cursor = attempt.cursor
    with cursor.lookahead():
        cursor.take()
        yield from cursor.skip_spaces()
        if not (yield from cursor.peek_marker(*(f"{name}(" for name in attempt.tools))):
            raise NotACall
    yield from call_sequence(attempt)
    with cursor.complete_if(True):
        yield from cursor.read_while(r"[ \t\r]")
        if (yield from cursor.peek()) != "\n":
            yield from _reply_ends(attempt)


def tool_code(attempt: ParseAttempt) -> Reading[None]:
    """Gemma's fence, holding calls and nothing else."""
    cursor = attempt.cursor
    yield from open_fence(cursor)
    yield from call_sequence(attempt)
    with cursor.complete_if(True):
        yield from cursor.skip_spaces()
        if not (yield from cursor.accept("```")) and not (yield from cursor.ends_within("```")):
            raise NotACall
        yield from cursor.read_while("`")


def after(marker: str, reader: Reader) -> Reader:
    """`reader`, starting at its marker."""

    def read(attempt: ParseAttempt) -> Reading[None]:
        attempt.cursor.take(len(marker))
        yield from reader(attempt)

    return read


def functools_list(attempt: ParseAttempt) -> Reading[None]:
    """Phi's marker is an ordinary word, so it counts only before a list of objects."""
    cursor = attempt.cursor
    with cursor.lookahead():
        cursor.take()
        if (yield from cursor.skip_spaces()) != "{":
            raise NotACall
    yield from call_sequence(attempt)
