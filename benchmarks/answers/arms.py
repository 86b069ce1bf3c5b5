"""The ways of answering a task: mayirun as a person drives it, the model alone, and a bare loop."""

import io
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from benchmarks.answers.scoring import Task
from mayirun import CodeInterpreter
from mayirun.chat import states
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.chat.steps import ReplyStep
from mayirun.chat.updates import read_state
from mayirun.messages import Message
from mayirun.settings import Settings
from mayirun.store.owner import OWNER
from mayirun.wiring import wire

MAX_APPROVALS = 3  # for one question
MAX_TOKENS = 400  # of one reply
MAX_CHARACTERS = 4 * MAX_TOKENS
PATIENCE = 900  # seconds
BARE_PROMPT = (
    "You can run Python. When a question needs computing, reply with one ```python code block that prints "
    "the answer, and you will be given its output. Otherwise answer in words."
)
_FENCE = re.compile(r"```python\n(.*?)```", re.DOTALL)
# The bare loop's `python -c` starts inside the sandbox, so none of the shell's conveniences reach it.
_PYTHON_C = """import subprocess, sys
done = subprocess.run([sys.executable, "-c", {code!r}], capture_output=True, text=True, input="")
print((done.stdout + done.stderr)[-1000:])"""


@dataclass
class Attempt:
    answer: str = ""
    cards: int = 0
    transcript: list[str] = field(default_factory=list)


@contextmanager
def open_product(upstream: str, model: str, style: str) -> Iterator[ChatService]:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            data_dir=Path(folder), upstream=upstream, model=model, call_style=style, model_timeout=PATIENCE
        )
        with wire(settings, {}) as services:
            yield services.chat_service


def product(chat_service: ChatService, task: Task) -> Attempt:
    chat, attempt = chat_service.registry.open(OWNER), Attempt()
    if task.sheet:
        chat_service.files.attach(chat, task.sheet.name, io.BytesIO(task.sheet.data), len(task.sheet.data))
    for question in filter(None, (task.earlier, task.question)):
        chat_service.send(chat, question)
        attempt.cards = approve_all(chat_service, chat)
    history = chat.history()
    attempt.transcript = transcript(history)
    if chat.repo.turn().state == "done" and history[-1].role == "assistant" and not history[-1].calls:
        attempt.answer = history[-1].text
    return attempt


def transcript(history: list[Message]) -> list[str]:
    lines = []
    for message in history:
        lines += [f"{message.role}: {message.text}"] if message.text else []
        for call in message.calls:
            said = [shown.text for shown in (*call.result.outputs, *call.result.notes)] if call.result else []
            lines += [f"{call.language}: {call.code}", f"{call.state}: {' '.join(said)}"]
    return lines


def approve_all(chat_service: ChatService, chat: OpenChat, until_run: bool = False) -> int:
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


def alone(upstream: str, model: str, task: Task) -> Attempt:
    messages = [{"role": "system", "content": "You are a helpful assistant. Answer briefly, without code."}]
    preface = f"{task.sheet.name}:\n{task.sheet.text}\n" if task.sheet else ""
    for question in filter(None, (task.earlier, task.question)):
        messages.append({"role": "user", "content": preface + question})
        messages.append({"role": "assistant", "content": _ask(upstream, model, messages)})
        preface = ""
    return Attempt(messages[-1]["content"], 0, [message["content"] for message in messages[2:]])


def bare(upstream: str, model: str, task: Task) -> Attempt:
    messages, attempt, preface = [{"role": "system", "content": BARE_PROMPT}], Attempt(), ""
    with tempfile.TemporaryDirectory() as folder, CodeInterpreter(folder=folder) as sandbox:
        if task.sheet:
            (Path(folder) / task.sheet.name).write_bytes(task.sheet.data)
            head = "\n".join(task.sheet.text.splitlines()[:6])
            preface = f"The file {task.sheet.name} is in the working folder. It starts:\n{head}\n\n"
        for question in filter(None, (task.earlier, task.question)):
            messages.append({"role": "user", "content": preface + question})
            attempt.cards, preface = 0, ""
            while True:
                # The stop keeps the model from inventing the output, and takes the closing fence with it.
                reply = _ask(upstream, model, messages, stop=["\n```\n"])
                reply += "\n```" * (reply.count("```") % 2)
                messages.append({"role": "assistant", "content": reply})
                if not (code := _FENCE.search(reply)) or attempt.cards == MAX_APPROVALS:
                    break
                attempt.cards += 1
                report = sandbox.run(_PYTHON_C.format(code=code[1]))
                output = report.removeprefix("StdOut:\n").rpartition("StdErr:")[0].strip()
                messages.append({"role": "user", "content": f"Output:\n{output}\nNow answer the question."})
    attempt.answer, attempt.transcript = reply, [message["content"] for message in messages[1:]]
    return attempt


def _ask(upstream: str, model: str, messages: list[dict[str, str]], **options: object) -> str:
    url = f"{upstream.removesuffix('/v1')}/v1/chat/completions"
    body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": MAX_TOKENS, **options}
    response = httpx.post(url, json=body, timeout=PATIENCE).raise_for_status()
    return str(response.json()["choices"][0]["message"]["content"] or "")
