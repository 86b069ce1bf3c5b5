"""One reply from the model: streamed, scanned, and halted at the end of its calls.

Only the reply's own text reaches the scanner. Thinking that the server reports apart from it does not.
"""

import json
import threading
import time
from contextlib import closing
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from mayirun.chat.gate import MAX_CODE
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.steps import ReplyStep
from mayirun.messages import Form, Language, Note, Part, Text, Thinking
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
from mayirun.prompting.prompt import CODE_SCHEMA
from mayirun.toolcalls import events
from mayirun.toolcalls.scanner import Scanner

MAX_REPLY = 1_000_000  # characters
MAX_CALLS = 8  # in one reply
SAVE_SECONDS = 1
# After a call, the next token shows whether another call follows. A silent server is not waited for.
LOOKAHEAD_SECONDS = 1.5

LANGUAGES: dict[str, Language] = {
    "code_interpreter": "python",
    "python": "python",
    "run_js": "javascript",
    "javascript": "javascript",
}
RUN_FENCES = {"run-python": "python", "run-js": "javascript"}
EXAMPLE_FENCES = dict.fromkeys(["python", "python3", "py"], "python") | dict.fromkeys(
    ["javascript", "js"], "javascript"
)


@dataclass(frozen=True)
class Proposal:
    """A call as the model wrote it."""

    language: Language
    code: str
    form: Form
    complete: bool = True
    problem: str = ""  # Why it cannot be offered; `code` then holds the raw text.


@dataclass
class Reply:
    chat: OpenChat
    step: ReplyStep
    model: str
    examples_halt: bool
    proposals: list[Proposal] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    finish: Finish | None = None
    size: int = 0
    _halted: bool = False

    def __post_init__(self) -> None:
        fences = RUN_FENCES | (EXAMPLE_FENCES if self.examples_halt else {})
        self._scanner = Scanner(dict.fromkeys(LANGUAGES, CODE_SCHEMA), fences=fences, tag=True)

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
            self.step.line, self.step.inbox = CancelHandle(), SimpleQueue()
        arguments = (backend, request, self.step.line, self.step.inbox)
        threading.Thread(target=_pump, args=arguments, name="model", daemon=True).start()
        cut = True
        try:
            self._listen(backend, silence)
            cut = (
                bool(self.step.ending)
                or self.size > MAX_REPLY
                or (self.finish or Finish("stop")).reason == "length"
            )
        except ModelError:
            if not self.proposals:  # A whole call is as good as if the reply had halted a moment sooner.
                raise
        finally:
            self.step.line.cancel()
            with self.chat.lock:
                self._take(self._scanner.finish(cut=cut))
        if cut and not (self.step.ending or self.proposals):
            self.notes.append(Note("The reply was cut off at the model's length limit."))

    def _listen(self, backend: Backend, silence: float) -> None:
        heard = saved_at = time.monotonic()
        saved_size = 0
        while not (self._halted or self.finish or self.step.ending or self.size > MAX_REPLY):
            at_call_end = self._scanner.may_be_whole or (bool(self.proposals) and not self.step.call)
            patience = silence if self.step.message else silence * FIRST_TOKEN_PATIENCE
            # Native calls arrive whole and far apart, and the server ends the reply by itself.
            if at_call_end and not (self.proposals and self.proposals[-1].form == "native"):
                patience = min(patience, LOOKAHEAD_SECONDS)
            try:
                item = self.step.inbox.get(timeout=min(patience, SAVE_SECONDS / 2))
            except Empty:
                if time.monotonic() - heard >= patience:
                    if at_call_end:
                        return
                    raise ModelError(
                        f"The model server at {backend.address} sent nothing for {patience:g} seconds; "
                        "retry, or raise model_timeout if it is only slow."
                    ) from None
            else:
                if isinstance(item, Exception):
                    raise item
                if item is not None:
                    self._hear(item)
                heard = time.monotonic()
            if self.size != saved_size and time.monotonic() - saved_at >= SAVE_SECONDS:
                self.chat.repo.save_parts(self.step.message, self.parts(), notify=False)
                saved_at, saved_size = time.monotonic(), self.size

    def _hear(self, chunk: Chunk) -> None:
        if isinstance(chunk, Finish):
            self.finish = chunk
            return
        with self.chat.lock:
            if not self.step.message:
                with self.chat.change():
                    message = self.chat.repo.append("assistant", model=self.model)
                    self.chat.set_state("streaming")
                self.step.message = message
            match chunk:
                case Content(text):
                    self.size += len(text)
                    self._take(self._scanner.feed(_encodable(text)))
                case Reasoning(text):
                    self.size += len(text)
                    self._take([events.Thought(_encodable(text))])
                case NativeCall(name, arguments):
                    self.size += len(arguments)
                    self._propose(_native(name, arguments))
            self.chat.viewers.wake()

    def _take(self, found: list[events.Event]) -> None:
        step = self.step
        for event in found:
            if self._halted:
                return
            match event:
                case events.Prose(text) | events.Thought(text) if self.proposals and not self._only_native():
                    # What follows a call is usually its invented output.
                    self._halted = bool(text.strip())
                case events.Prose(text):
                    step.text.append(text)
                case events.Thought(text):
                    step.thinking.append(text)
                case events.WasThought():
                    step.thinking += step.text
                    step.text = []
                    self.proposals = [proposal for proposal in self.proposals if proposal.form == "native"]
                case events.ThoughtUnclosed():
                    self.notes.append(Note("The reply ended while the model was still thinking."))
                case events.Draft(text):
                    step.call.append(text)
                case _:
                    step.call = []
                    self._propose(_proposal(event))

    def _only_native(self) -> bool:
        return all(proposal.form == "native" for proposal in self.proposals)

    def _propose(self, proposal: Proposal) -> None:
        if len(self.proposals) == MAX_CALLS:
            self.notes.append(
                Note(f"The reply was halted after {MAX_CALLS} calls, the most that one may make.")
            )
            self._halted = True
        else:
            self.proposals.append(proposal)


def _pump(
    backend: Backend, request: Request, line: CancelHandle, inbox: SimpleQueue[Chunk | Exception | None]
) -> None:
    try:
        with closing(backend.stream(request, line)) as chunks:
            for chunk in chunks:
                inbox.put(chunk)
    except Exception as error:  # The edge of a thread: the listener raises it.
        inbox.put(error)


def _native(name: str, arguments: str) -> Proposal:
    try:
        values = json.loads(arguments, strict=False)
    except (ValueError, RecursionError):
        values = None
    return _read(name, values if isinstance(values, dict) else {}, "native", f"{name}({arguments})")


def _proposal(event: events.Found | events.Incomplete | events.Malformed) -> Proposal:
    if isinstance(event, events.Malformed):
        return _unreadable(event.raw, "markup", event.problem)
    kind, _, label = event.dialect.partition(":")
    form: Form = "tag" if kind == "tag" else "markup"
    if kind == "fence":
        form = "example" if label in EXAMPLE_FENCES else "fence"
    if isinstance(event, events.Found):
        return _read(event.name, event.arguments, form, f"{event.name}({json.dumps(event.arguments)})")
    code = _encodable(str(event.arguments.get("code") or event.raw))[:MAX_CODE]
    return Proposal(LANGUAGES.get(event.name, "python"), code, form, complete=False)


def _read(name: str, arguments: dict[str, object], form: Form, raw: str) -> Proposal:
    if name not in LANGUAGES:
        return _unreadable(raw, form, f"There is no tool called {name[:80]}; use code_interpreter or run_js.")
    code = arguments.get("code", next(iter(arguments.values())) if len(arguments) == 1 else None)
    if not isinstance(code, str) or not code.strip():
        return _unreadable(raw, form, 'The call has no code; it needs one text argument, "code".')
    if len(code) > MAX_CODE:
        return _unreadable(raw, form, f"The code is longer than the limit of {MAX_CODE:,} characters.")
    return Proposal(LANGUAGES[name], _encodable(code).replace("\r\n", "\n").strip("\n"), form)


def _unreadable(raw: str, form: Form, problem: str) -> Proposal:
    shortened = raw if len(raw) <= 2000 else raw[:2000] + " [...]"
    return Proposal("python", _encodable(shortened), form, problem=_encodable(problem))


def _encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which cannot be stored or sent on."""
    return text if text.isascii() else text.encode(errors="replace").decode()
