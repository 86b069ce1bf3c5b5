"""`mayirun ask`: one turn in the terminal, through the chat's own service, in a data folder that is thrown away."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import click

from mayirun.chat import states
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.chat.updates import ChatState, next_update
from mayirun.cli.model_download import get_ready
from mayirun.errors import Conflict, Refusal
from mayirun.invisible_text import hidden_characters
from mayirun.messages import Call, Message, Output
from mayirun.settings import Settings
from mayirun.store.owner import OWNER
from mayirun.wiring import wire
from mayirun.workspace.folder import remove_tree

_ENDINGS = {"timed_out": "Timed out.", "stopped": "Stopped.", "failed": "Failed.", "cancelled": "Cancelled."}


def answer(settings: Settings, question: str, files: Sequence[Path], yes: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = Path(tempfile.mkdtemp(prefix="mayirun-"))
    try:
        with wire(replace(settings, data_dir=scratch), os.environ, settings.data_dir) as services:
            get_ready(services.servers, yes)
            chat_service = services.chat_service
            chat = chat_service.registry.open(OWNER)
            chat_service.files.prepare(OWNER)
            for path in files:
                _attach(chat_service, chat, path)
            Terminal(chat_service, chat, yes).ask(question)
    finally:
        remove_tree(scratch)


def _attach(chat_service: ChatService, chat: OpenChat, path: Path) -> None:
    if not path.is_file():
        raise Refusal(f"{path} is not an ordinary file; save its content to one and attach that.")
    try:
        with path.open("rb") as stream:
            file = chat_service.files.attach(chat, path.name, stream, path.stat().st_size)
    except OSError as error:
        raise Refusal(f"{path} cannot be read ({error.strerror}); check its permissions.") from None
    if file.problem:
        _tell(f"{file.name} is attached, but not read: {file.problem}")
    for table in file.tables:
        _tell(
            " ".join(
                [f"{file.name}: {table.rows:,} rows as `{table.variable}`.", *table.notes, *table.doubts]
            )
        )


def _visible(text: str, strict: bool = False) -> str:
    """Text that cannot steer the terminal. In code, every hidden character is spelled out."""
    letters = list(text)
    for at in hidden_characters(text):
        if strict or text[at] <= "\x9f":
            letters[at] = f"<U+{ord(text[at]):04X}>"
    return "".join(letters)


def _tell(text: str, end: str = "\n") -> None:
    click.echo(_visible(text) + end, err=True, nl=False)


class Terminal:
    def __init__(self, chat_service: ChatService, chat: OpenChat, yes: bool) -> None:
        self._chat_service, self._chat, self._yes = chat_service, chat, yes
        self._reported: set[object] = set()
        self._printed: dict[str, str] = {}

    def ask(self, question: str) -> None:
        wake = threading.Event()
        with self._chat.viewers.subscribe(wake) as viewer:
            self._chat_service.send(self._chat, question)
            while True:
                wake.wait()
                view = next_update(self._chat, viewer)
                if stored := view.stored:
                    for message in stored.messages:
                        self._report(message)
                    if not states.is_active(stored.turn):
                        self._finish(stored)
                        return
                    if stored.offered:
                        self._decide(stored, stored.offered)
                if view.progress:
                    call, progress = view.progress
                    self._print_output(call, progress.outputs, final=False)
                    if progress.prompt is not None and self._is_new((call.id, progress)):
                        self._input(call, progress.prompt)

    def _is_new(self, thing: object) -> bool:
        new = thing not in self._reported
        self._reported.add(thing)
        return new

    def _report(self, message: Message) -> None:
        if message.calls and message.text and self._is_new(message.id):
            _tell(message.text)
        for call in message.calls:
            if call.result and call.state != "running" and self._is_new(call.id):
                self._print_output(call, call.result.outputs, final=True)
                changes = [f"{c.kind.capitalize()} {c.path} (not kept)." for c in call.result.changes]
                notes = [note.text for note in call.result.notes]
                notes += call.result.told_effects
                for line in filter(None, [_ENDINGS.get(call.state), *notes, *changes]):
                    _tell(line)
        for note in message.notes:
            if note.kind != "guide" and self._is_new((message.id, note)):
                _tell(note.text)

    def _print_output(self, call: Call, outputs: Sequence[Output], final: bool) -> None:
        """While the run lasts, only output that extends what was printed; the shortened rest at its end."""
        text = ""
        for output in outputs:
            if output.kind == "omitted" and not final:
                break
            text += output.text if output.kind in ("stdout", "stderr") else output.text.rstrip("\n") + "\n"
        printed = self._printed.get(call.id, "")
        if final or text.startswith(printed):
            same = sum(takewhile(bool, map(str.__eq__, printed, text)))
            _tell(text[same:], "\n" if final and text[-1:].strip() else "")
            self._printed[call.id] = text

    def _decide(self, stored: ChatState, call: Call) -> None:
        decision = self._chat_service.gate.decide(stored.info, call)
        policy = decision.policy
        tools = [(f"saved tool {tool.name}", tool.code) for tool in decision.tools]
        for title, code in [(call.language, call.code), *tools]:
            _tell(f"--- {title} ---")
            _tell("\n".join(f"| {line}" for line in _visible(code, strict=True).split("\n")))
        _tell(f"--- {policy.reach}")
        if not call.complete:
            raise Refusal(
                "The model's code was cut off, so it cannot run; ask again, or raise context_window."
            )
        if not (self._yes and decision.in_advance):
            install = (
                f"Install {call.package} from the package index and run this again" if call.package else ""
            )
            _tell(f"{install or 'Run this'}? [y/N]", " ")
            reply = sys.stdin.readline()
            if not reply and not call.package:
                _tell("")
                fix = (
                    "pass --yes"
                    if decision.in_advance
                    else "--yes covers only sandboxed runs (see `mayirun doctor`)"
                )
                raise Refusal(f"Nobody is there to approve the code; run this in a terminal, or {fix}.")
            if reply.strip().lower() not in ("y", "yes"):
                self._chat_service.cancel(self._chat, call.id)
                return
        self._chat_service.approve(self._chat, call.id, decision.fingerprint)

    def _input(self, call: Call, prompt: str) -> None:
        _tell(prompt or "Input:", " ")
        if not (line := sys.stdin.readline()):
            _tell("")
            raise Refusal("The code asks for input and there is none; run this in a terminal, or pipe it in.")
        try:
            self._chat_service.answer_input(self._chat, call.id, line.rstrip("\r\n"))
        except Conflict as conflict:
            _tell(str(conflict))

    def _finish(self, stored: ChatState) -> None:
        last = self._chat.history()[-1]
        if last.role == "assistant" and last.text and not last.calls:
            click.echo(_visible(last.text))
        if stored.turn and stored.turn.notice:
            raise Refusal(stored.turn.notice)
