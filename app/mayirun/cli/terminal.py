"""One turn of a chat in the terminal: its cards as questions, and its output as it comes."""

import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import click

from mayirun.attached_files import File
from mayirun.chat import states
from mayirun.chat.gate import Decision
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.chat.updates import ChatState, next_update
from mayirun.errors import Conflict, Refusal
from mayirun.invisible_text import hidden_characters
from mayirun.messages import Call, Message, Output
from mayirun.workspace.folder import remove_tree

_ENDINGS = {"timed_out": "Timed out.", "stopped": "Stopped.", "failed": "Failed.", "cancelled": "Cancelled."}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Removed at the end, also when the process is terminated."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = Path(tempfile.mkdtemp(prefix="mayirun-"))
    try:
        yield scratch
    finally:
        remove_tree(scratch)


def opened(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise Refusal(f"{path} is not an ordinary file; save its content to one and attach that.")
    try:
        return path.open("rb")
    except OSError as error:
        raise Refusal(f"{path} cannot be read ({error.strerror}); check its name and permissions.") from None


def describe(file: File) -> None:
    if file.problem:
        tell(f"{file.name} is attached, but not read: {file.problem}")
    for table in file.tables:
        tell(
            " ".join(
                [f"{file.name}: {table.rows:,} rows as `{table.variable}`.", *table.notes, *table.doubts]
            )
        )


def visible(text: str, strict: bool = False) -> str:
    """Text that cannot steer the terminal. In code, every hidden character is spelled out."""
    letters = list(text)
    for at in hidden_characters(text):
        if strict or text[at] <= "\x9f":
            letters[at] = f"<U+{ord(text[at]):04X}>"
    return "".join(letters)


def tell(text: str, end: str = "\n") -> None:
    click.echo(visible(text) + end, err=True, nl=False)


class Terminal:
    shows_approved_code = True  # Under --yes.

    def __init__(self, chat_service: ChatService, chat: OpenChat, yes: bool) -> None:
        self._chat_service, self._chat, self._yes = chat_service, chat, yes
        self._reported: set[object] = set()
        self._printed: dict[str, str] = {}

    def follow(self, start: Callable[[], None]) -> ChatState:
        """Until the turn that `start` begins is over."""
        wake = threading.Event()
        with self._chat.viewers.subscribe(wake) as viewer:
            start()
            while True:
                wake.wait()
                view = next_update(self._chat, viewer)
                if stored := view.stored:
                    for message in stored.messages:
                        self.report(message)
                    if not states.is_active(stored.turn):
                        return stored
                    if stored.offered:
                        self._decide(stored, stored.offered)
                if view.progress:
                    call, progress = view.progress
                    self.print_output(call, progress.outputs, final=False)
                    if progress.waiting and self._is_new((call.id, progress.waiting)):
                        tell(progress.waiting)
                    if progress.prompt is not None and self._is_new((call.id, progress)):
                        self._input(call, progress.prompt)

    def _is_new(self, thing: object) -> bool:
        new = thing not in self._reported
        self._reported.add(thing)
        return new

    def report(self, message: Message) -> None:
        if message.calls and message.text and self._is_new(message.id):
            tell(message.text)
        for call in message.calls:
            if call.result and call.state != "running" and self._is_new(call.id):
                self.print_output(call, call.result.outputs, final=True)
                changes = [f"{c.kind.capitalize()} {c.path} (not kept)." for c in call.result.changes]
                notes = [note.text for note in call.result.notes]
                notes += call.result.told_effects
                for line in filter(None, [_ENDINGS.get(call.state), *notes, *changes]):
                    tell(line)
        for note in message.notes:
            if note.kind != "guide" and self._is_new((message.id, note)):
                tell(note.text)

    def print_output(self, call: Call, outputs: Sequence[Output], final: bool) -> None:
        """While the run lasts, only output that extends what was printed; the shortened rest at its end."""
        text = ""
        for output in outputs:
            if output.kind == "omitted" and not final:
                break
            text += output.text if output.kind in ("stdout", "stderr") else output.text.rstrip("\n") + "\n"
        printed = self._printed.get(call.id, "")
        if final or text.startswith(printed):
            same = sum(takewhile(bool, map(str.__eq__, printed, text)))
            tell(text[same:], "\n" if final and text[-1:].strip() else "")
            self._printed[call.id] = text

    def _decide(self, stored: ChatState, call: Call) -> None:
        decision = self._chat_service.gate.decide(stored.info, call)
        is_approved = self._yes and decision.in_advance
        if self.shows_approved_code or not is_approved:
            _show(call, decision)
        if not call.complete:
            raise Refusal(
                "The model's code was cut off, so it cannot run; ask again, or raise context_window."
            )
        if not is_approved:
            install = (
                f"Install {call.package} from the package index and run this again" if call.package else ""
            )
            tell(f"{install or 'Run this'}? [y/N]", " ")
            reply = sys.stdin.readline()
            if not reply and not call.package:
                tell("")
                fix = (
                    "pass --yes"
                    if decision.in_advance
                    else "--yes covers only sandboxed runs without secrets, and no MCP call (see `mayirun doctor`)"
                )
                raise Refusal(f"Nobody is there to approve the code; run this in a terminal, or {fix}.")
            if reply.strip().lower() not in ("y", "yes"):
                self._chat_service.cancel(self._chat, call.id)
                return
        self._chat_service.approve(self._chat, call.id, decision.fingerprint)

    def _input(self, call: Call, prompt: str) -> None:
        tell(prompt or "Input:", " ")
        if not (line := sys.stdin.readline()):
            tell("")
            raise Refusal("The code asks for input and there is none; run this in a terminal, or pipe it in.")
        try:
            self._chat_service.answer_input(self._chat, call.id, line.rstrip("\r\n"))
        except Conflict as conflict:
            tell(str(conflict))


def _show(call: Call, decision: Decision) -> None:
    tools = [(f"saved tool {tool.name}", tool.code) for tool in decision.tools]
    for title, code in [(call.tool if call.is_mcp else call.language, call.code), *tools]:
        tell(f"--- {title} ---")
        tell("\n".join(f"| {line}" for line in visible(code, strict=True).split("\n")))
    secrets = "".join(f" It gets your secret {name}." for name in decision.policy.secrets)
    tell(f"--- {decision.policy.mcp_reach if call.is_mcp else decision.policy.reach}{secrets}")
