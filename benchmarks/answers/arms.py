"""The ways of answering a question: mayirun as a person drives it, a bare code loop, and the model alone."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.answers.questions import Question
from mayirun import CodeInterpreter
from mayirun.chat import states
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.chat.steps import ReplyStep
from mayirun.chat.updates import read_state
from mayirun.messages import Message
from mayirun.models.protocol import CancelHandle, Content, Request
from mayirun.store.owner import OWNER
from mayirun.wiring import Services

MAX_APPROVALS = 3  # for one question
MAX_CHARACTERS = 2400  # of one reply
MAX_TABLE = 6000  # characters that the model alone is shown
BARE_PROMPT = (
    "You can run Python, with pandas, scipy and scikit-learn. When a question needs computing, reply with one "
    "```python code block that prints the answer, and you will be given its output. Otherwise answer in words."
)
_FENCE = re.compile(r"```(?:python|py)\n(.*?)\n```", re.DOTALL)
# The bare loop's `python -c` starts inside the sandbox, so none of the shell's conveniences reach it.
_PYTHON_C = """import subprocess, sys
done = subprocess.run([sys.executable, "-c", {code!r}], capture_output=True, text=True, input="")
print((done.stdout + done.stderr)[-1000:])"""


@dataclass(frozen=True)
class Attempt:
    answer: str
    cards: int
    ran: bool
    transcript: list[str]
    warned: bool = False  # The page puts a warning beside the answer.


def product(services: Services, question: Question) -> Attempt:
    return converse(services.chat_service, open_chat(services.chat_service, question), question)


def open_chat(chat_service: ChatService, question: Question) -> OpenChat:
    chat = chat_service.registry.open(OWNER)
    if path := question.file:
        with path.open("rb") as stream:
            chat_service.files.attach(chat, path.name, stream, path.stat().st_size)
    return chat


def converse(
    chat_service: ChatService, chat: OpenChat, question: Question, until_run: bool = False
) -> Attempt:
    chat_service.send(chat, question.text)
    cards = _approve_all(chat_service, chat, until_run)
    history = chat.history()
    last = history[-1]
    answered = chat.repo.turn().state == "done" and last.role == "assistant" and not last.calls
    ran = any(call.state in ("finished", "failed") for message in history for call in message.calls)
    return Attempt(
        last.text if answered else "", cards, ran, _transcript(history), bool(last.notes or last.slips)
    )


def _transcript(history: list[Message]) -> list[str]:
    lines = []
    for message in history:
        lines += [f"{message.role}: {message.text}"] if message.text else []
        lines += [f"note: {note.text}" for note in message.notes]
        for call in message.calls:
            said = [shown.text for shown in (*call.result.outputs, *call.result.notes)] if call.result else []
            lines += [f"{call.language}: {call.code}", f"{call.state}: {' '.join(said)}"]
    return lines


def _approve_all(chat_service: ChatService, chat: OpenChat, until_run: bool) -> int:
    """Returns the number of cards. Like a person, it stops a reply that rambles and installs nothing."""
    cards = 0
    while True:
        while states.is_busy(read_state(chat, set()).turn):
            if isinstance(step := chat.step, ReplyStep):
                with chat.lock:
                    size = sum(map(len, [*step.text, *step.call]))
                if size > MAX_CHARACTERS or (until_run and cards):
                    chat_service.stop(chat)
            time.sleep(0.1)
        if not (call := chat.repo.offered()):
            if chat.repo.turn().state == "failed" and "empty reply" not in chat.repo.turn().notice:
                raise RuntimeError(chat.repo.turn().notice)
            return cards
        cards += 1
        if cards > MAX_APPROVALS or not call.complete:
            chat_service.stop(chat)
        elif call.package:
            chat_service.cancel(chat, call.id)
        else:
            chat_service.approve(chat, call.id, chat_service.gate.decide(chat.repo.info(), call).fingerprint)


def bare(services: Services, question: Question) -> Attempt:
    text, cards = question.text, 0
    with tempfile.TemporaryDirectory() as folder, CodeInterpreter(folder=folder) as sandbox:
        if path := question.file:
            shutil.copy(path, Path(folder))
            head = "\n".join(path.read_text(errors="replace").splitlines()[:6])
            # Without the last sentence, a small model guesses from the first rows.
            text = (
                f"The file {path.name} is in the working folder. It starts:\n{head}\n\n{text}\n\n"
                "Reply with only a ```python code block that reads the file and prints the answer."
            )
        messages = [{"role": "system", "content": BARE_PROMPT}, {"role": "user", "content": text}]
        while True:
            reply = _ask(services, messages, halts=_FENCE.search)
            messages.append({"role": "assistant", "content": reply})
            if not (code := _FENCE.search(reply)) or cards == MAX_APPROVALS:
                return Attempt(reply, cards, cards > 0, [one["content"] for one in messages[1:]])
            cards += 1
            report = sandbox.run(_PYTHON_C.format(code=code[1]))
            output = report.removeprefix("StdOut:\n").rpartition("StdErr:")[0].strip()
            request = (
                "If it failed, send corrected code. Otherwise answer the question briefly, without code."
            )
            messages.append({"role": "user", "content": f"Output:\n{output}\n{request}"})


def alone(services: Services, question: Question) -> Attempt:
    table = question.file.read_text(errors="replace")[:MAX_TABLE] + "\n\n" if question.file else ""
    system = {"role": "system", "content": "You are a helpful assistant. Answer without code."}
    reply = _ask(services, [system, {"role": "user", "content": table + question.text}])
    return Attempt(reply, 0, False, [question.text, reply])


def _ask(
    services: Services, messages: list[dict[str, str]], halts: Callable[[str], object] = lambda _: False
) -> str:
    server, model = services.servers.find("")
    profile = services.profiles.profile(server, model, CancelHandle())
    request = Request(model, messages, (), {"temperature": 0}, profile.window, thinking=profile.thinking)
    reply = ""
    with closing(server.backend.stream(request, CancelHandle())) as chunks:
        for chunk in chunks:
            reply += chunk.text if isinstance(chunk, Content) else ""
            if halts(reply) or len(reply) > MAX_CHARACTERS:
                break
    return reply
