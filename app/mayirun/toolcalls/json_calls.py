"""Calls written as data: JSON objects, a name with JSON arguments, and Python call syntax."""

from contextlib import suppress
from typing import Any

from mayirun.toolcalls.arguments import typed_arguments
from mayirun.toolcalls.cursor import Reading, StreamCursor
from mayirun.toolcalls.literals import (
    CLOSERS,
    BadLiteral,
    UnfinishedLiteral,
    closed,
    expect,
    items,
    key,
    store,
    value,
)
from mayirun.toolcalls.parse_attempt import NAME, NotACall, ParseAttempt

_NAME_KEYS = ("name", "function", "tool", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_CALL_KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "id")
_QUOTED_KEYS = tuple(quote + name + quote for name in _CALL_KEYS for quote in "\"'")


def open_fence(cursor: StreamCursor) -> Reading[bool]:
    """Skip white space and a fence that a model put around its JSON."""
    yield from cursor.skip_spaces()
    if not (yield from cursor.accept("```")):
        return False
    yield from cursor.read_while(r"[`\w]")
    yield from cursor.skip_spaces()
    return True


def close_fence(cursor: StreamCursor) -> Reading[None]:
    yield from cursor.skip_spaces()
    yield from cursor.read_while("`")


def call_sequence(attempt: ParseAttempt) -> Reading[None]:
    """Call objects or Python calls: one, several in a row, or a list."""
    cursor = attempt.cursor
    listed = yield from cursor.accept("[")
    if listed and (yield from closed(cursor, "]")):
        if attempt.guess:
            raise NotACall
        return
    read = call_object if (yield from cursor.skip_spaces()) == "{" else python_call
    while True:
        yield from read(attempt)
        with cursor.complete_if(attempt.guess):
            # A brace too many is as common as one too few.
            between = yield from cursor.read_while(r"[\s,;}]" if listed or read is call_object else r"[\s,;]")
            if listed and (yield from cursor.accept("]")):
                return
        if not (yield from _another(attempt, read is call_object, bool(listed or between.strip("} \t\r\n")))):
            return


def _another(attempt: ParseAttempt, objects: bool, separated: bool) -> Reading[bool]:
    """Whether a further call comes next, rather than prose or a result that the model made up."""
    cursor = attempt.cursor
    with cursor.lookahead():
        if not objects:
            name = yield from cursor.read_while(NAME)
            return bool(name) and (yield from cursor.peek()) == "(" and (separated or attempt.guess)
        if not (yield from cursor.accept("{")):
            return False
        yield from cursor.skip_spaces()
        return separated or bool((yield from cursor.peek_marker(*_QUOTED_KEYS)))


def call_object(attempt: ParseAttempt) -> Reading[None]:
    cursor = attempt.cursor
    members: dict[str, Any] = {}
    yield from expect(cursor, "{")
    if not attempt.guess:
        attempt.begin()
    try:
        while not (yield from _object_ends(attempt, members)):
            name = yield from key(cursor)
            if attempt.guess and name not in _CALL_KEYS:
                raise NotACall
            if name in _ARGUMENT_KEYS:
                attempt.begin()
            yield from store(members, name, value(cursor))
            if name == "name" and isinstance(members[name], str):
                attempt.named(members[name])
            if (yield from _object_ends(attempt, members)):
                break
            yield from expect(cursor, ",", "}")
    except UnfinishedLiteral:
        with suppress(BadLiteral):
            _unpack(attempt, members)
        raise
    _unpack(attempt, members)
    if attempt.guess and not _has_arguments(members) and attempt.tools[attempt.name].get("required"):
        raise NotACall
    attempt.found()


def _has_arguments(members: dict[str, Any]) -> bool:
    return any(name in members for name in _ARGUMENT_KEYS) or isinstance(members.get("function"), dict)


def _object_ends(attempt: ParseAttempt, members: dict[str, Any]) -> Reading[bool]:
    """Once name and arguments are whole, nothing is lost if the last brace never comes."""
    cursor = attempt.cursor
    complete = bool(attempt.name) and any(isinstance(members.get(name), dict) for name in _ARGUMENT_KEYS)
    try:
        with cursor.complete_if(complete and attempt.name in attempt.tools):
            return (yield from closed(cursor, "}")) or (complete and (yield from cursor.peek()) == "]")
    except UnfinishedLiteral:
        if complete:
            return True
        raise


def _unpack(attempt: ParseAttempt, members: dict[str, Any]) -> None:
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


def json_arguments(attempt: ParseAttempt) -> Reading[None]:
    """The arguments of a call whose name has been read."""
    cursor = attempt.cursor
    attempt.begin()
    fenced = yield from open_fence(cursor)
    if not (yield from cursor.peek_marker(*CLOSERS)):
        if (yield from cursor.ends_within("```", *CLOSERS)):
            raise UnfinishedLiteral
        try:
            attempt.arguments = typed_arguments((yield from value(cursor)), {})
        except UnfinishedLiteral as unfinished:
            attempt.arguments = unfinished.partial if isinstance(unfinished.partial, dict) else {}
            raise
    attempt.found()
    if fenced:
        yield from close_fence(cursor)


def python_call(attempt: ParseAttempt) -> Reading[None]:
    cursor = attempt.cursor
    name = yield from cursor.read_while(NAME)
    printed = name == "print" and name not in attempt.tools and (yield from cursor.accept("("))
    if printed:  # Gemma's habit.
        name = yield from cursor.read_while(NAME)
    attempt.named(name)
    if not name or not (yield from cursor.accept("(")):
        raise NotACall if (yield from cursor.peek()) else UnfinishedLiteral
    attempt.begin()
    unnamed = iter(attempt.parameters)

    def argument() -> Reading[None]:
        with cursor.lookahead():
            word = yield from cursor.read_while(NAME)
            after = yield from cursor.skip_spaces()
        if word and after in ("=", ""):
            cursor.take(len(word))
            yield from expect(cursor, "=")
        elif not (word := next(unnamed, "")):
            raise BadLiteral("An argument has no name; write each as name=value.")
        yield from store(attempt.arguments, word, value(cursor, 1))

    yield from items(cursor, ")", argument)
    if printed:
        yield from expect(cursor, ")")
    attempt.found()
