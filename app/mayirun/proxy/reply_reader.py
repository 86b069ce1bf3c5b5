"""One reply from the model, turned into what the client may see. No I/O.

Text before a call is content and text after the last call is dropped. A call is passed on only when it is
whole, names an allowed tool and fits the schema; what is wrong with the others is kept in `problems`.
"""

import json
import secrets
from collections.abc import Iterator
from typing import Any

from mayirun.models.protocol import Chunk, Content, Finish, NativeCall, Reasoning
from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.completions_request import ClientRequest
from mayirun.proxy.prompt import call_text
from mayirun.toolcalls import events
from mayirun.toolcalls.arguments import typed_arguments
from mayirun.toolcalls.literals import CLOSERS, BadLiteral
from mayirun.toolcalls.scanner import Scanner

MAX_REPLY = 4_000_000  # characters
MAX_CALLS = 128
# After a call, this much more text is read in wait for another call or for the token counts.
MAX_AFTER_CALL = 2_000
_RUN_FENCES = ("run-js", "run-python")  # Like the tag, text unless the tool that they name is declared.
_INVENTED_RESULTS = ("<tool_response", "<|tool_response", "[TOOL_RESULTS]", "<tool_result")

# `Content("")` is only a sign of life. `WasThought` takes back the content and calls so far, where that can be done.
Piece = Content | Reasoning | NativeCall | events.WasThought


class ReplyReader:
    def __init__(self, client_request: ClientRequest, earlier: "ReplyReader | None" = None) -> None:
        """`earlier` is the reply that this one is to correct."""
        self._client_request, self._earlier = client_request, earlier
        schemas = {name: tool.parameters for name, tool in client_request.tools.items()}
        fences = {
            label: name
            for label in _RUN_FENCES
            for name in (label, label.replace("-", "_"))
            if name in schemas
        }
        wants_json = client_request.answer_format != "text"
        self._scanner = Scanner(schemas, fences=fences, tag="python" in schemas, expects_json=wants_json)
        self.calls: list[NativeCall] = list(earlier.calls) if earlier else []
        self.problems: list[str] = []
        self.finish: Finish | None = None
        self.cut = False  # It ended inside a call, or was halted at a limit.
        self.halted = False
        self.spoke = False
        self._written: list[str] = []
        self._held: list[str] = []  # Prose that may yet be dropped.
        self._size = self._markup = self._ignored = 0
        self._called = self._closed = self._thought = False

    @property
    def text(self) -> str:
        """The reply as the model wrote it."""
        return "".join(self._written)

    def take(self, chunk: Chunk) -> Iterator[Piece]:
        match chunk:
            case Content(text):
                self._count(text)
                self._written.append(text)
                self._markup += len(text)
                if self._closed:
                    self._ignore(text)
                else:
                    yield from self._events(self._scanner.feed(text))
            case Reasoning(text):
                self._count(text)
                yield chunk
            case NativeCall(name, arguments, given_id) if self._client_request.tools and not self._closed:
                self._written.append(call_text([(name, arguments)]))
                yield from self._native(name, arguments, given_id)
            case Finish():
                self.finish = chunk

    def end(self) -> Iterator[Piece]:
        stopped = self.finish is not None and self.finish.reason != "stop"
        yield from self._events(self._scanner.finish(cut=stopped or self.halted))
        self.cut = self.cut or stopped
        if self._called or self.calls or self._client_request.must_call:
            return
        if self._earlier or self._markup:
            yield from self._release(apart=bool(self._earlier and self._earlier.spoke))
        elif self._held:
            yield Content("".join(self._held))

    def _count(self, text: str) -> None:
        self._size += len(text)
        if self._size > MAX_REPLY:
            self.halted = self.cut = True

    def _ignore(self, text: str) -> None:
        self._ignored += len(text)
        self.halted = self.halted or self._ignored > MAX_AFTER_CALL

    def _events(self, found: list[events.Event]) -> Iterator[Piece]:
        for event in found:
            match event:
                case _ if self._closed:
                    return
                case events.Prose(text):
                    self._markup -= len(text)
                    yield from self._prose(text)
                case events.Thought(text):
                    self._thought = True
                    yield Reasoning(text)
                case events.WasThought():
                    yield from self._rethink()
                case events.Found(name, arguments):
                    yield from self._call(name, arguments, "")
                case events.Malformed(problem):
                    self._refuse(problem)
                case events.Incomplete(raw=raw) if raw.rstrip().endswith(CLOSERS) and self.finish:
                    self._refuse("A string or a bracket in the call is not closed.")
                case events.Incomplete():
                    self.cut = True

    def _prose(self, text: str) -> Iterator[Piece]:
        if self._called:
            self._held.append(text)
            self._ignore(text)
        elif self._earlier or self._client_request.must_call:
            self._held.append(text)
        # White space waits while it may be the layout around a call or thinking.
        elif (
            shown := text.rstrip()
            if self._client_request.tools or (not self.spoke and text.isspace())
            else text
        ):
            content = "".join(self._held) + shown
            self._held = [text[len(shown) :]] if len(shown) < len(text) else []
            yield Content(content.lstrip() if self._thought and not self.spoke else content)
            self.spoke = True
        else:
            self._held.append(text)

    def _release(self, apart: bool) -> Iterator[Piece]:
        text, self._held = "".join(self._held).strip(), []
        if text:
            yield Content(f"\n\n{text}" if apart else text)
            self.spoke = True

    def _rethink(self) -> Iterator[Piece]:
        yield events.WasThought()
        if thought := "".join(self._held).strip():
            yield Reasoning(thought)
        self._held, self.problems, self._ignored = [], [], 0
        self._thought = True
        if not self._client_request.stream:
            self.calls, self.spoke = [], False
        self._called = bool(self.calls)

    def _native(self, name: str, text: str, given_id: str) -> Iterator[Piece]:
        if not name:
            return self._refuse("The call could not be read; its arguments must be valid JSON.")
        if not (tool := self._client_request.tools.get(name)):
            return self._refuse(
                f"There is no tool named {name[:80]!r}; use one of: {', '.join(self._client_request.tools)}."
            )
        try:
            arguments = typed_arguments(text, tool.parameters)
        except BadLiteral as flaw:
            return self._refuse(f"The arguments of {name} cannot be read. {flaw}")
        return (yield from self._call(name, arguments, given_id))

    def _call(self, name: str, written: dict[str, Any], given_id: str) -> Iterator[Piece]:
        from mayirun.proxy.validation import check_arguments  # jsonschema would add a tenth to the start.

        if self._called and any(marker in "".join(self._held) for marker in _INVENTED_RESULTS):
            self._closed = True  # This call rests on a result that the model made up.
            return
        arguments, problem = check_arguments(self._client_request.tools[name], written)
        if problem:
            self._refuse(f"The arguments of {name} are wrong: {problem}.")
            return
        text = json.dumps(arguments, ensure_ascii=False)
        self._called, self._ignored = True, 0
        if self._earlier:
            self._held = []  # An apology, addressed to us.
            if any(
                (call.name, json.loads(call.arguments)) == (name, arguments) for call in self._earlier.calls
            ):
                return
        self._check_count()
        yield from self._release(apart=self.spoke)
        is_new = given_id and all(call.id != given_id for call in self.calls)
        self.calls.append(NativeCall(name, text, given_id if is_new else f"call_{secrets.token_hex(12)}"))
        yield self.calls[-1]
        if not self._client_request.parallel:
            self._closed, self.problems = True, []

    def _refuse(self, problem: str) -> None:
        self._check_count()
        self._called = True
        self.problems.append(problem)

    def _check_count(self) -> None:
        if len(self.calls) + len(self.problems) >= MAX_CALLS:
            message = f"The model wrote more than {MAX_CALLS} calls in one reply; ask for less at a time."
            raise ApiError(502, message, code="invalid_tool_call", final=True)
