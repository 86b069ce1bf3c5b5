"""The dialects: which marker starts a call, and the reader that takes over after it.

To add one, add a row to `MARKED` and, if no reader here fits, a small function. Closing markers go in
`literals.CLOSERS`; the scanner drops those after any call.
"""

import re

from mayirun.calls import elements
from mayirun.calls.attempt import NAME, Attempt, NotACall, Reader
from mayirun.calls.elements import element_arguments
from mayirun.calls.literals import CLOSERS, Unfinished, expect
from mayirun.calls.structured import call_sequence, close_fence, json_arguments, open_fence
from mayirun.calls.tape import Reading

_DEEPSEEK_SEPARATOR = "<｜tool▁sep｜>"
_RECIPIENT = re.compile(r"\bto=([\w.\-]+)")


def _name(attempt: Attempt) -> Reading[bool]:
    """Read a tool's name, and say whether it is declared."""
    yield from attempt.tape.run(r"[\s\"']")
    declared = attempt.named((yield from attempt.tape.run(NAME)))
    yield from attempt.tape.run(r"[\"']")
    return declared


def _sequence(attempt: Attempt) -> Reading[None]:
    fenced = yield from open_fence(attempt.tape)
    yield from call_sequence(attempt)
    if fenced:
        yield from close_fence(attempt.tape)


def _tool_call(attempt: Attempt) -> Reading[None]:
    """Many families share this opener; what follows tells them apart."""
    tape = attempt.tape
    gap = yield from tape.run(r"\s")
    if inner := (yield from tape.accept("<function=", "<name>")):
        return (yield from (_function if inner == "<function=" else _plain_xml)(attempt))
    if (yield from tape.ends_within("<function=", "<name>", "```")):
        raise Unfinished
    with tape.ahead():
        name = yield from tape.run(NAME)
        is_python = (yield from tape.peek()) == "("
    if not name or is_python:
        return (yield from _sequence(attempt))
    attempt.dialect = "glm"
    declared = yield from _name(attempt)
    if (yield from tape.spaces()) == "{" and declared:
        return (yield from json_arguments(attempt))
    with tape.ahead():
        following = yield from expect(tape, elements.GLM.opener, *elements.GLM.call_ends)
    if following != elements.GLM.opener and not declared and (gap or not name[0].isalpha()):
        raise NotACall  # As in "between <tool_call> and </tool_call>".
    return (yield from element_arguments(attempt, elements.GLM))


def _function(attempt: Attempt) -> Reading[None]:
    tape = attempt.tape
    yield from _name(attempt)
    if (yield from tape.peek()) != "{":
        yield from expect(tape, ">")
    if (yield from tape.spaces()) == "{":
        attempt.dialect = "function-tag"
        return (yield from json_arguments(attempt))
    attempt.dialect = "qwen-xml"
    with tape.ahead():
        yield from expect(tape, elements.QWEN.opener, *elements.QWEN.call_ends)
    return (yield from element_arguments(attempt, elements.QWEN))


def _plain_xml(attempt: Attempt) -> Reading[None]:
    attempt.dialect = "plain-xml"
    attempt.begin()
    yield from _name(attempt)
    yield from expect(attempt.tape, "</name>")
    yield from attempt.tape.spaces()
    yield from attempt.tape.accept("<arguments>")
    if (yield from attempt.tape.spaces()) == "{":
        return (yield from json_arguments(attempt))
    return (yield from element_arguments(attempt, elements.PLAIN))


def _mistral(attempt: Attempt) -> Reading[None]:
    tape = attempt.tape
    if (yield from tape.spaces()) in ("[", "{"):
        return (yield from call_sequence(attempt))
    yield from _name(attempt)
    if (yield from tape.accept("[CALL_ID]")):
        yield from tape.run(NAME)
    if (yield from tape.spaces()) != "{":
        yield from expect(tape, "[ARGS]")
    return (yield from json_arguments(attempt))


def _deepseek(attempt: Attempt) -> Reading[None]:
    attempt.begin()
    yield from _name(attempt)
    yield from expect(attempt.tape, _DEEPSEEK_SEPARATOR)
    if attempt.name == "function" and (yield from attempt.tape.spaces()) != "{":
        yield from _name(attempt)
    yield from json_arguments(attempt)


def _dsml(attempt: Attempt) -> Reading[None]:
    attempt.begin()
    yield from expect(attempt.tape, "name=")
    yield from _name(attempt)
    yield from expect(attempt.tape, ">")
    if (yield from attempt.tape.spaces()) == "{":
        yield from json_arguments(attempt)
        yield from attempt.tape.spaces()
        yield from attempt.tape.accept(*elements.DSML.call_ends)
    else:
        yield from element_arguments(attempt, elements.DSML)


def _gemma(attempt: Attempt) -> Reading[None]:
    yield from expect(attempt.tape, "call:")
    yield from _name(attempt)
    yield from json_arguments(attempt)


def _kimi(attempt: Attempt) -> Reading[None]:
    attempt.begin()
    yield from _name(attempt)
    yield from attempt.tape.run(r"[:\d]")
    yield from expect(attempt.tape, "<|tool_call_argument_begin|>")
    yield from json_arguments(attempt)


# Marker -> the dialect's name, and its reader.
MARKED: dict[str, tuple[str, Reader]] = {
    "<tool_call>": ("hermes", _tool_call),
    "<function=": ("function-tag", _function),
    "<function_call>": ("hermes", _sequence),
    "<TOOLCALL>": ("hermes", _sequence),
    "<|python_tag|>": ("llama", _sequence),
    "<|python_start|>": ("pythonic", _sequence),
    "<|tool_call|>": ("granite", _sequence),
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

    def read(attempt: Attempt) -> Reading[None]:
        attempt.tape.take(len(header))
        attempt.named(recipient[1])
        attempt.begin()
        yield from expect(attempt.tape, "<|message|>")
        yield from json_arguments(attempt)

    return read


# The forms below have no marker of their own, so they are read as guesses.


def whole_reply(attempt: Attempt) -> Reading[None]:
    """JSON with nothing after it: bare, in fences, or in the tags that a prompt puts around its tools."""
    tape = attempt.tape
    yield from tape.accept("<tools>")
    while True:
        fenced = yield from open_fence(tape)
        with tape.ahead():
            yield from tape.accept("[")
            yield from expect(tape, "{")
        yield from call_sequence(attempt)
        with tape.whole_if(True):
            if fenced:
                yield from close_fence(tape)
            yield from tape.spaces()
            if not (fenced and (yield from tape.sees("```"))):
                return (yield from _reply_ends(attempt))


def unopened(attempt: Attempt) -> Reading[None]:
    """A call object whose opening tag was forgotten, which only the closing one shows."""
    yield from call_sequence(attempt)
    yield from attempt.tape.spaces()
    if not (yield from attempt.tape.sees("</tool_call>")):
        raise NotACall


def stripped(attempt: Attempt) -> Reading[None]:
    """Names and their arguments as the whole reply: what is left when a server removes special tokens."""
    tape = attempt.tape
    while True:
        if (yield from tape.sees(*(f"{name}(" for name in attempt.tools))):
            yield from call_sequence(attempt)
        else:
            yield from tape.accept("call:")
            yield from _name(attempt)
            yield from tape.run(r"[:\d]")
            yield from tape.accept("[ARGS]")
            if (yield from tape.peek()) != "{":
                raise NotACall
            yield from json_arguments(attempt)
        with tape.whole_if(True):
            yield from tape.spaces()
            if not (yield from tape.sees(*STRIPPED_STARTS, *attempt.tools)):
                return (yield from _reply_ends(attempt))


def _reply_ends(attempt: Attempt) -> Reading[None]:
    tape = attempt.tape
    yield from tape.spaces()
    if not (yield from tape.sees(*CLOSERS)) and not (yield from tape.ends_within(*CLOSERS)):
        raise NotACall


def pythonic(attempt: Attempt) -> Reading[None]:
    """A list of Python calls that stands on lines of its own."""
    tape = attempt.tape
    with tape.ahead():
        tape.take()
        yield from tape.spaces()
        if not (yield from tape.sees(*(f"{name}(" for name in attempt.tools))):
            raise NotACall
    yield from call_sequence(attempt)
    with tape.whole_if(True):
        yield from tape.run(r"[ \t\r]")
        if (yield from tape.peek()) != "\n":
            yield from _reply_ends(attempt)


def tool_code(attempt: Attempt) -> Reading[None]:
    """Gemma's fence, holding calls and nothing else."""
    tape = attempt.tape
    yield from open_fence(tape)
    yield from call_sequence(attempt)
    with tape.whole_if(True):
        yield from tape.spaces()
        if not (yield from tape.accept("```")) and not (yield from tape.ends_within("```")):
            raise NotACall
        yield from tape.run("`")


def after(marker: str, reader: Reader) -> Reader:
    """`reader`, starting at its marker."""

    def read(attempt: Attempt) -> Reading[None]:
        attempt.tape.take(len(marker))
        yield from reader(attempt)

    return read


def functools_list(attempt: Attempt) -> Reading[None]:
    """Phi's marker is an ordinary word, so it counts only before a list of objects."""
    tape = attempt.tape
    with tape.ahead():
        tape.take()
        if (yield from tape.spaces()) != "{":
            raise NotACall
    yield from call_sequence(attempt)
