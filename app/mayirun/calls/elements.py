"""Calls that put each argument in an element of its own, as raw text with no escaping.

Raw text may hold anything, so a closing tag ends a value only if more of the call's markup follows it,
or nothing does.
"""

from contextlib import suppress
from dataclasses import dataclass

from mayirun.calls.attempt import NAME, Attempt
from mayirun.calls.literals import CLOSERS, Unfinished, Unreadable, expect, read_json
from mayirun.calls.tape import Reading

MAX_NAME = 100
_NEXT_CALL = ("<tool_call>", "<function=", "<｜DSML｜invoke")


@dataclass(frozen=True)
class Elements:
    opener: str  # Comes before an argument's name.
    head_end: str  # Comes before its value.
    closer: str  # Comes after its value; {} stands for its name.
    call_ends: tuple[str, ...]
    padded: bool = False  # One newline on each side of a value is layout.


QWEN = Elements("<parameter=", ">", "</parameter>", ("</function>", "</tool_call>"), padded=True)
GLM = Elements("<arg_key>", "<arg_value>", "</arg_value>", ("</tool_call>",))
DSML = Elements('<｜DSML｜parameter name="', ">", "</｜DSML｜parameter>", ("</｜DSML｜invoke>",))
PLAIN = Elements("<", ">", "</{}>", ("</arguments>", "</tool_call>"), padded=True)


def element_arguments(attempt: Attempt, elements: Elements) -> Reading[None]:
    """The arguments of a call whose name has been read."""
    tape = attempt.tape
    attempt.begin()
    markup = (elements.opener, *elements.call_ends, *_NEXT_CALL)
    while True:
        yield from tape.spaces()
        if (yield from tape.ends_within(*markup)) or (yield from tape.sees(*markup)) != elements.opener:
            break
        tape.take(len(elements.opener))
        yield from _argument(attempt, elements)
    if (yield from tape.ends_within(*markup)):
        if tape.cut or not attempt.arguments:
            raise Unfinished
        yield from tape.run(r"[\s\S]")
    elif not (yield from tape.sees(*_NEXT_CALL)):
        yield from expect(tape, *elements.call_ends)
    attempt.found(unquoted=True)


def _argument(attempt: Attempt, elements: Elements) -> Reading[None]:
    tape = attempt.tape
    head: list[str] = []
    yield from tape.run(r"[\s\"']")
    name = yield from tape.run(r"[^<>\"'\n]")
    if len(name) > MAX_NAME:
        raise Unreadable(f"A parameter's name is longer than {MAX_NAME} characters; use the tool's own.")
    yield from tape.until((elements.head_end,), head.append)
    yield from expect(tape, elements.head_end)
    closer, name = elements.closer.format(name), name.strip()
    if name == "argument" and name not in attempt.parameters and len(attempt.parameters) == 1:
        name = attempt.parameters[0]  # Small models leave a lone parameter unnamed.
    attempt.arguments[name] = ""
    text = yield from _value(attempt, elements, closer)
    if elements.padded:
        newline = "\r\n" if text.startswith("\r\n") else "\n"
        text = text.removeprefix(newline).removesuffix(newline)
    attempt.arguments[name] = text
    if not text and not (yield from tape.peek()):
        raise Unfinished
    if 'string="false"' in "".join(head):
        with suppress(Unreadable):  # Then it is text after all, and the schema decides.
            attempt.arguments[name] = read_json(text)


def _value(attempt: Attempt, elements: Elements, closer: str) -> Reading[str]:
    tape = attempt.tape
    start = tape.offset
    last_closer = None
    stops = (closer, elements.opener, *elements.call_ends)
    while stop := (yield from tape.until(stops)):
        if (yield from _ends_value(attempt, elements, stop, closer)):
            text = tape.since(start)
            yield from tape.accept(closer)
            return text
        if stop == closer or (stop != elements.opener and last_closer is None):
            last_closer = tape.offset - start
        tape.take(len(stop))
    # With no better end in sight, a closer that was passed over did end the value.
    text = tape.since(start)[: None if tape.cut else last_closer]
    return text.removesuffix(next((end for end in CLOSERS if text.endswith(end)), ""))


def _ends_value(attempt: Attempt, elements: Elements, stop: str, closer: str) -> Reading[bool]:
    tape = attempt.tape
    with tape.ahead():
        tape.take(len(stop))
        if stop == elements.opener:  # The closer was forgotten, if this opens another parameter.
            name = yield from tape.run(NAME)
            return name in attempt.parameters and name not in attempt.arguments
        after = (elements.opener, *elements.call_ends) if stop == closer else CLOSERS
        with tape.whole_if(stop != closer and attempt.name in attempt.tools):
            yield from tape.spaces()
            markup = (*after, *_NEXT_CALL)
            return bool((yield from tape.sees(*markup))) or (yield from tape.ends_within(*markup))
