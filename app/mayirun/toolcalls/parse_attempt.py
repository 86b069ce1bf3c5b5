"""One attempt to read calls at a point in the reply, and the events for every way in which it can end.

A dialect's reader calls `begin` once the text can only be a call, and `found` when that call is whole.
If it fails before `begin`, the text is put back and stays prose. A guess is an attempt at a form with no
marker of its own: it reports nothing until its reader has returned, and any flaw makes it prose.
"""

import difflib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from mayirun.toolcalls.arguments import Schema, parameter_names, typed_arguments
from mayirun.toolcalls.cursor import CallTooLong, Reading, StreamCursor
from mayirun.toolcalls.events import Event, Found, Incomplete, Malformed, Prose
from mayirun.toolcalls.literals import CLOSERS, BadLiteral, UnfinishedLiteral

MAX_CALL = 1_000_000  # characters
NAME = r"[\w.\-]"
_NAMESPACES = ("functions.", "default_api.")

Reader = Callable[["ParseAttempt"], Reading[None]]

MAX_NAMED = 12  # tools, in an error


class NotACall(Exception):
    """The text turned out to be ordinary."""


class ParseAttempt:
    def __init__(
        self, cursor: StreamCursor, tools: Mapping[str, Schema], dialect: str, *, guess: bool = False
    ) -> None:
        self.cursor = cursor
        self.tools = tools
        self.dialect = dialect
        self.guess = guess
        self.name = ""
        self.arguments: dict[str, Any] = {}
        self._start = cursor.offset
        self._open = False
        self._committed = False  # Some of the text is known to be markup, so it cannot be put back.
        self._guessed: list[Event] = []

    def read(self, reader: Reader) -> Reading[bool]:
        """Run `reader`. False if it found no call markup, and then nothing was consumed."""
        if self.guess and self._start < self.cursor.guessed_until:
            return False
        try:
            with self.cursor.limited_to(MAX_CALL):
                try:
                    yield from reader(self)
                except BadLiteral as error:
                    yield from self._report_malformed(str(error))
                except UnfinishedLiteral:
                    yield from self._unfinished()
        except NotACall:
            return self._backtrack()
        except CallTooLong:
            if self.guess or not self._open:
                return self._backtrack()
            yield from self._too_long()
        for event in self._guessed:
            self.cursor.emit(event)
        return True

    def begin(self, *, draft: bool = True) -> None:
        if self._open:
            return
        self._open = True
        if draft and not self.guess:
            self.cursor.start_draft(self._start)

    def named(self, name: str) -> bool:
        """Note the tool's name, and say whether it is declared."""
        for namespace in _NAMESPACES:
            if name not in self.tools:
                name = name.removeprefix(namespace)
        self.name = name
        if self.guess and name not in self.tools:
            raise NotACall
        return name in self.tools

    @property
    def parameters(self) -> list[str]:
        return parameter_names(self.tools.get(self.name, {}))

    def found(self, *, unquoted: bool = False) -> None:
        if self.name in self.tools:
            arguments = typed_arguments(self.arguments, self.tools[self.name], unquoted=unquoted)
            self.report(Found(self.name, arguments, self.dialect))
        elif self.guess:
            raise NotACall
        else:
            problem = f"There is no tool named {self.name[:80]!r}" if self.name else "The call names no tool"
            names = list(self.tools)
            if len(names) > MAX_NAMED:
                names = difflib.get_close_matches(self.name[:100], names, MAX_NAMED, cutoff=0)
            fix = f"use one of: {', '.join(names)}" if self.tools else "answer without a tool"
            self.malformed(f"{problem}; {fix}.")

    def malformed(self, problem: str) -> None:
        self.report(Malformed(problem, self.cursor.since(self._start)))

    def report(self, event: Event) -> None:
        self.cursor.end_draft()
        (self._guessed.append if self.guess else self.cursor.emit)(event)
        self.name, self.arguments = "", {}
        self._open = False
        if not self.guess:
            self._start, self._committed = self.cursor.offset, True

    def _backtrack(self) -> bool:
        if not self._committed:
            if self.guess:
                self.cursor.guessed_until = self.cursor.offset
            self.cursor.rewind(self._start)
        return self._committed

    def _report_malformed(self, problem: str) -> Reading[None]:
        if self.guess or not self._open:
            raise NotACall
        # The next call's opener also ends the damage, for dialects that have no closer.
        yield from self.cursor.until((*CLOSERS, "<tool_call>", "[TOOL_CALLS]"))
        yield from self.cursor.accept(*CLOSERS)
        self.malformed(problem)

    def _unfinished(self) -> Reading[None]:
        if self.guess:
            is_call = self._open and self.name in self.tools
        else:
            # A marker alone at the end may be a sentence about it, unless the reply was cut there.
            started = (bool(self.name) or self.cursor.cut) and not self._committed
            is_call = self._open or (started and any(tool.startswith(self.name) for tool in self.tools))
        if not is_call:
            raise NotACall
        self.begin()
        yield from self.cursor.read_while(r"[\s\S]")
        with suppress(BadLiteral):
            self.arguments = typed_arguments(self.arguments, self.tools.get(self.name, {}))
        self.report(Incomplete(self.name, self.arguments, self.dialect, self.cursor.since(self._start)))

    def _too_long(self) -> Reading[None]:
        self.malformed(f"The call is longer than {MAX_CALL:,} characters; send a shorter one.")
        # What follows is the inside of that call, where nothing may be taken for another.
        yield from self.cursor.pass_while(r"[\s\S]", lambda text: self.cursor.emit(Prose(text)))
