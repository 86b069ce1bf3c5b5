"""One reply from the model: streamed, scanned, and halted at the end of its calls.

Only the reply's own text reaches the scanner. Thinking that the server reports apart from it does not.
"""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from mayirun.chat import reply_calls
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.steps import ReplyStep
from mayirun.errors import Refusal
from mayirun.mcp_client.tools import McpTool
from mayirun.messages import Call, Note, Part, Text, Thinking
from mayirun.models.protocol import (
    FIRST_TOKEN_PATIENCE,
    Backend,
    CancelHandle,
    Chunk,
    Content,
    Finish,
    ModelError,
    NativeCall,
    Reasoning,
    Request,
)
from mayirun.toolcalls import events

MAX_REPLY = 1_000_000  # characters
MAX_CALLS = 8  # in one reply
SAVE_SECONDS = 1
MIN_TIMED = 0.25  # seconds; a shorter reply may have come in one piece
# After a call, the next token shows whether another call follows. A silent server is not waited for.
LOOKAHEAD_SECONDS = 1.5


@dataclass
class Reply:
    chat: OpenChat
    step: ReplyStep
    model: str
    prompt_tokens: int  # Our estimate.
    earlier: Sequence[Call]  # Those of this turn.
    mcp_tools: Mapping[str, McpTool]  # All that it may call, described to it or not.
    calls: list[Call] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    finish: Finish | None = None
    failure: Refusal | None = None  # Whatever arrived before it is kept.
    size: int = 0
    _halted: bool = False
    _count: int = 0  # Of chunks. Servers send about one token in each.
    _started: float = 0

    def __post_init__(self) -> None:
        self.shows_examples = any(call.state == "shown" for call in self.earlier)
        self._scanner = reply_calls.scanner(not self.shows_examples, self.mcp_tools)

    def parts(self) -> tuple[Part, ...]:
        draft = self.step.draft()
        text = draft.text.rstrip()
        return (
            *([Thinking(draft.thinking)] if draft.thinking else []),
            *([Text(text)] if text else []),
            *self.notes,
        )

    def receive(self, backend: Backend, request: Request, silence: float) -> None:
        """Returns when the reply ends, halts or is stopped. Whatever arrived is kept, also on an error."""
        with self.chat.lock:
            if self.step.ending:
                return
            self.step.cancel_handle, self.step.chunks = CancelHandle(), SimpleQueue()
        arguments = (backend, request, self.step.cancel_handle, self.step.chunks)
        threading.Thread(target=_read_stream, args=arguments, name="model", daemon=True).start()
        cut = True
        try:
            self._receive_chunks(backend, silence)
            cut = (
                bool(self.step.ending)
                or self.size > MAX_REPLY
                or (self.finish or Finish("stop")).reason == "length"
            )
        except ModelError:
            if not self.calls:  # A whole call is as good as if the reply had halted a moment sooner.
                raise
        finally:
            self.step.cancel_handle.cancel()
            with self.chat.lock:
                self._handle_events(self._scanner.finish(cut=cut))
                if self._only_quotes() and self.step.draft().text.strip():
                    self.calls = []
        if cut and not (self.step.ending or self.calls):
            self.notes.append(Note(f"The reply was cut off at {self._limit_reached(request)}."))

    def _limit_reached(self, request: Request) -> str:
        if self.size > MAX_REPLY:
            return f"mayirun's limit of {MAX_REPLY:,} characters"
        most = request.options.get("max_tokens")
        if most and self.finish and max(self.finish.completion_tokens, self._count) >= most:
            return f"{most:,} tokens, mayirun's limit for this reply to a guest"
        return "the model's length limit"

    def _receive_chunks(self, backend: Backend, silence: float) -> None:
        received_at = saved_at = time.monotonic()
        saved_count = 0
        while not (self._halted or self.finish or self.step.ending or self.size > MAX_REPLY):
            at_call_end = self._scanner.may_be_whole or (bool(self.calls) and not self.step.call)
            timeout = silence if self.step.message else silence * FIRST_TOKEN_PATIENCE
            # Native calls arrive whole and far apart, and the server ends the reply by itself.
            if at_call_end and not (self.calls and self.calls[-1].form == "native"):
                timeout = min(timeout, LOOKAHEAD_SECONDS)
            try:
                item = self.step.chunks.get(timeout=min(timeout, SAVE_SECONDS / 2))
            except Empty:
                if time.monotonic() - received_at >= timeout:
                    if at_call_end:
                        return
                    raise ModelError(
                        f"The model server at {backend.address} sent nothing for {timeout:g} seconds; "
                        "retry, or raise model_timeout if it is only slow."
                    ) from None
            else:
                if isinstance(item, Exception):
                    raise item
                if item is not None:
                    self._handle_chunk(item)
                received_at = time.monotonic()
            if self._count != saved_count and time.monotonic() - saved_at >= SAVE_SECONDS:
                self.chat.repo.save_parts(self.step.message, self.parts(), notify=False)
                saved_at, saved_count = time.monotonic(), self._count
                if self.step.speed:
                    self.step.show(f"{self.step.speed:,.0f} tokens/s")

    def _handle_chunk(self, chunk: Chunk) -> None:
        if isinstance(chunk, Finish):
            self.finish = chunk
            return
        with self.chat.lock:
            if not self.step.message:
                with self.chat.change():
                    message = self.chat.repo.append("assistant", model=self.model)
                    self.chat.set_state("streaming")
                self.step.message, self.step.status, self._started = message, "Writing", time.monotonic()
            elif (elapsed := time.monotonic() - self._started) >= MIN_TIMED:
                self.step.speed = self._count / elapsed
            self._count += 1
            match chunk:
                case Content(text):
                    self.size += len(text)
                    self._handle_events(self._scanner.feed(reply_calls.encodable(text)))
                case Reasoning(text):
                    self.size += len(text)
                    self._handle_events([events.Thought(reply_calls.encodable(text))])
                case NativeCall(name, arguments):
                    self.size += len(arguments)
                    self._add_call(reply_calls.from_native(name, arguments, self.mcp_tools))
            self.chat.viewers.wake()

    def _handle_events(self, found: list[events.Event]) -> None:
        step = self.step
        for event in found:
            if self._halted:
                return
            match event:
                case events.Prose(text) if text.strip() and self._only_quotes():
                    self.calls = []
                    step.text.append("\n\n" + text.lstrip())
                case events.Prose(text) | events.Thought(text) if self.calls and not self._only_native():
                    # What follows a call is usually its invented output.
                    self._halted = bool(text.strip())
                case events.Prose(text):
                    step.text.append(text)
                case events.Thought(text):
                    step.thinking.append(text)
                case events.WasThought():
                    step.thinking += step.text
                    step.text = []
                    self.calls = [call for call in self.calls if call.form == "native"]
                case events.ThoughtUnclosed():
                    self.notes.append(Note("The reply ended while the model was still thinking."))
                case events.PartialCall(text):
                    step.call.append(text)
                case _:
                    step.call = []
                    self._add_call(reply_calls.from_text(event, self.mcp_tools))

    def _only_quotes(self) -> bool:
        """Whether its calls only repeat, among words, code that has just run. That card shows it already."""
        ran = {call.code.strip() for call in self.earlier if call.state == "finished"} if self.calls else ()
        return bool(ran) and all(call.form == "example" and call.code.strip() in ran for call in self.calls)

    def _only_native(self) -> bool:
        return all(call.form == "native" for call in self.calls)

    def _add_call(self, call: Call) -> None:
        if len(self.calls) == MAX_CALLS:
            self.notes.append(
                Note(f"The reply was halted after {MAX_CALLS} calls, the most that one may make.")
            )
            self._halted = True
        else:
            self.calls.append(call)


def _read_stream(
    backend: Backend,
    request: Request,
    cancel_handle: CancelHandle,
    chunks: SimpleQueue[Chunk | Exception | None],
) -> None:
    try:
        with closing(backend.stream(request, cancel_handle)) as stream:
            for chunk in stream:
                chunks.put(chunk)
    except Exception as error:  # The edge of a thread: `receive` raises it.
        chunks.put(error)
