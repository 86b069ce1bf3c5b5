"""Calls written as data: JSON objects, a name with JSON arguments, and Python call syntax."""

from contextlib import suppress
from typing import Any

from mayirun.calls.arguments import typed_arguments
from mayirun.calls.attempt import NAME, Attempt, NotACall
from mayirun.calls.literals import (
    CLOSERS,
    Unfinished,
    Unreadable,
    closed,
    expect,
    items,
    key,
    store,
    value,
)
from mayirun.calls.tape import Reading, Tape

_NAME_KEYS = ("name", "function", "tool", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_CALL_KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "id")
_QUOTED_KEYS = tuple(quote + name + quote for name in _CALL_KEYS for quote in "\"'")


def open_fence(tape: Tape) -> Reading[bool]:
    """Skip white space and a fence that a model put around its JSON."""
    yield from tape.spaces()
    if not (yield from tape.accept("```")):
        return False
    yield from tape.run(r"[`\w]")
    yield from tape.spaces()
    return True


def close_fence(tape: Tape) -> Reading[None]:
    yield from tape.spaces()
    yield from tape.run("`")


def call_sequence(attempt: Attempt) -> Reading[None]:
    """Call objects or Python calls: one, several in a row, or a list."""
    tape = attempt.tape
    listed = yield from tape.accept("[")
    if listed and (yield from closed(tape, "]")):
        if attempt.guess:
            raise NotACall
        return
    read = call_object if (yield from tape.spaces()) == "{" else python_call
    while True:
        yield from read(attempt)
        with tape.whole_if(attempt.guess):
            # A brace too many is as common as one too few.
            between = yield from tape.run(r"[\s,;}]" if listed or read is call_object else r"[\s,;]")
            if listed and (yield from tape.accept("]")):
                return
        if not (yield from _another(attempt, read is call_object, bool(listed or between.strip("} \t\r\n")))):
            return


def _another(attempt: Attempt, objects: bool, separated: bool) -> Reading[bool]:
    """Whether a further call comes next, rather than prose or a result that the model made up."""
    tape = attempt.tape
    with tape.ahead():
        if not objects:
            name = yield from tape.run(NAME)
            return bool(name) and (yield from tape.peek()) == "(" and (separated or attempt.guess)
        if not (yield from tape.accept("{")):
            return False
        yield from tape.spaces()
        return separated or bool((yield from tape.sees(*_QUOTED_KEYS)))


def call_object(attempt: Attempt) -> Reading[None]:
    tape = attempt.tape
    members: dict[str, Any] = {}
    yield from expect(tape, "{")
    if not attempt.guess:
        attempt.begin()
    try:
        while not (yield from _object_ends(attempt, members)):
            name = yield from key(tape)
            if attempt.guess and name not in _CALL_KEYS:
                raise NotACall
            if name in _ARGUMENT_KEYS:
                attempt.begin()
            yield from store(members, name, value(tape))
            if name == "name" and isinstance(members[name], str):
                attempt.named(members[name])
            if (yield from _object_ends(attempt, members)):
                break
            yield from expect(tape, ",", "}")
    except Unfinished:
        with suppress(Unreadable):
            _unpack(attempt, members)
        raise
    _unpack(attempt, members)
    if attempt.guess and not _has_arguments(members) and attempt.tools[attempt.name].get("required"):
        raise NotACall
    attempt.found()


def _has_arguments(members: dict[str, Any]) -> bool:
    return any(name in members for name in _ARGUMENT_KEYS) or isinstance(members.get("function"), dict)


def _object_ends(attempt: Attempt, members: dict[str, Any]) -> Reading[bool]:
    """Once name and arguments are whole, nothing is lost if the last brace never comes."""
    tape = attempt.tape
    whole = bool(attempt.name) and any(isinstance(members.get(name), dict) for name in _ARGUMENT_KEYS)
    try:
        with tape.whole_if(whole and attempt.name in attempt.tools):
            return (yield from closed(tape, "}")) or (whole and (yield from tape.peek()) == "]")
    except Unfinished:
        if whole:
            return True
        raise


def _unpack(attempt: Attempt, members: dict[str, Any]) -> None:
    if isinstance(members.get("function"), dict):  # The shape of OpenAI's API.
        members = members["function"]
    name_key = next((name for name in _NAME_KEYS if isinstance(members.get(name), str)), "")
    attempt.named(members[name_key] if name_key else "")
    arguments_key = next((name for name in _ARGUMENT_KEYS if name in members), None)
    if arguments_key:
        attempt.arguments = typed_arguments(members[arguments_key], {})
    else:  # Arguments written beside the name.
        beside = members.keys() - {name_key} - ({"type", "id"} - set(attempt.parameters))
        attempt.arguments = {name: member for name, member in members.items() if name in beside}


def json_arguments(attempt: Attempt) -> Reading[None]:
    """The arguments of a call whose name has been read."""
    tape = attempt.tape
    attempt.begin()
    fenced = yield from open_fence(tape)
    if not (yield from tape.sees(*CLOSERS)):
        if (yield from tape.ends_within("```", *CLOSERS)):
            raise Unfinished
        try:
            attempt.arguments = typed_arguments((yield from value(tape)), {})
        except Unfinished as unfinished:
            attempt.arguments = unfinished.partial if isinstance(unfinished.partial, dict) else {}
            raise
    attempt.found()
    if fenced:
        yield from close_fence(tape)


def python_call(attempt: Attempt) -> Reading[None]:
    tape = attempt.tape
    name = yield from tape.run(NAME)
    printed = name == "print" and name not in attempt.tools and (yield from tape.accept("("))
    if printed:  # Gemma's habit.
        name = yield from tape.run(NAME)
    attempt.named(name)
    if not name or not (yield from tape.accept("(")):
        raise NotACall if (yield from tape.peek()) else Unfinished
    attempt.begin()
    unnamed = iter(attempt.parameters)

    def argument() -> Reading[None]:
        with tape.ahead():
            word = yield from tape.run(NAME)
            after = yield from tape.spaces()
        if word and after in ("=", ""):
            tape.take(len(word))
            yield from expect(tape, "=")
        elif not (word := next(unnamed, "")):
            raise Unreadable("An argument has no name; write each as name=value.")
        yield from store(attempt.arguments, word, value(tape, 1))

    yield from items(tape, ")", argument)
    if printed:
        yield from expect(tape, ")")
    attempt.found()
