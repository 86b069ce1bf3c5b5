"""Getting one reply: waiting for the model, fitting the prompt, and trying again where a refusal says how."""

import base64
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import PurePosixPath

from mayirun.backends.gathering import gathering
from mayirun.backends.protocol import (
    Chunk,
    Finish,
    Line,
    ModelInfo,
    Request,
    ToolsUnsupported,
    WindowExceeded,
)
from mayirun.backends.queue import ModelQueue, Ticket
from mayirun.chat import prompt, window, wording
from mayirun.chat.files import Files
from mayirun.chat.models import Models, Profile
from mayirun.chat.reply import Reply
from mayirun.chat.room import Room
from mayirun.chat.steps import Writing
from mayirun.chat.warming import Warmer
from mayirun.errors import Refusal, TooLarge
from mayirun.messages import Chat, File, Message, Note
from mayirun.settings import MB, Settings
from mayirun.source import Source
from mayirun.store.sessions import OWNER

MAX_ATTEMPTS = 4
MIN_TIMED = 0.25  # seconds; a shorter reply may have come in one piece
MAX_PICTURE = 10 * MB
# A model that was asked at temperature 0 would give the very same reply again.
REGENERATE_TEMPERATURE = 0.7
UNSEEN = "The model was not shown"
_PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}


@dataclass(frozen=True)
class Asked:
    reply: Reply | None  # None if it was stopped while it waited.
    tokens: int = 0  # Our estimate of the prompt.
    may_be_empty: bool = False
    failure: Refusal | None = None


@dataclass(frozen=True)
class Asker:
    settings: Settings
    source: Source
    models: Models
    files: Files
    queue: ModelQueue
    warmer: Warmer

    def ask(self, room: Room, step: Writing) -> Asked:
        with self._admitted(room, step) as admitted:
            if not admitted:
                return Asked(None)
            is_cold = self.warmer.is_cold and not self.source.is_built_in
            room.tell(step, "Loading the model and reading the prompt" if is_cold else "Reading the prompt")
            self.warmer.used(room.owner)
            for _ in range(MAX_ATTEMPTS - 1):
                asked, profile = self._attempt(room, step)
                if step.message or not self._learn(profile, asked.failure):
                    return asked
            return self._attempt(room, step)[0]

    def answered(self, room: Room) -> None:
        self.warmer.used(room.owner, _prefix(room.chat()))

    def warm(self, room: Room, model: str) -> None:
        chat = room.find_chat() or Chat(room.id, room.owner)
        chat = replace(chat, model=model or chat.model)

        def request() -> Request:
            profile = self._profile(chat)
            made = self._request(chat, room.history() if chat.head else [], profile)[0]
            # Some chat templates refuse a prompt that does not end with the user.
            ending = [] if made.messages[-1]["role"] == "user" else [{"role": "user", "content": "."}]
            return replace(made, messages=[*made.messages, *ending])

        self.warmer.warm(room.owner, _prefix(chat), request)

    @contextmanager
    def _admitted(self, room: Room, step: Writing) -> Iterator[bool]:
        def stopped() -> bool:
            return step.ending is not None

        def queued(place: int) -> None:
            room.tell(step, "Queued: you are next" if place == 1 else f"Queued: number {place} in line")

        self.source.await_ready(stopped, lambda status: room.tell(step, status))
        with self.queue.slot(Ticket(room.owner, stopped, step.wake), queued) as admitted:
            yield admitted

    def _attempt(self, room: Room, step: Writing) -> tuple[Asked, Profile]:
        chat = room.chat()
        profile, history = self._profile(chat), room.history()
        try:
            request, fitted = self._request(chat, history, profile, step.again)
        except TooLarge:
            self.models.forget_overflow(profile.model)
            with room.change():
                if room.history()[-1].role == "user":
                    room.note(
                        Note("This message was left out: it does not fit the model's window.", "too_long")
                    )
            raise
        with room.change():
            room.update(
                model=profile.model,
                window=profile.window,
                window_used=fitted.tokens,
                window_start=fitted.start,
            )
            _mark_unseen(room, history, request)
            wants_examples = any(call.state == "shown" for call in room.calls_of_turn())
        reply = Reply(room, step, profile.model, profile.style == "fence" and not wants_examples)
        try:
            reply.receive(_Paced(self.source, room, step), request, self.settings.model_timeout)
        except Refusal as failure:
            return Asked(reply, failure=failure), profile
        return Asked(reply, fitted.tokens, wants_examples), profile

    def _profile(self, chat: Chat) -> Profile:
        """A guest's choice of window can only shorten the prompt."""
        if chat.owner == OWNER:
            return self.models.profile(chat.model, chat.window_choice)
        usual = self.models.profile(chat.model)
        return replace(usual, window=min(usual.window, chat.window_choice or usual.window))

    def _learn(self, profile: Profile, failure: Refusal | None) -> bool:
        """Whether the refusal has taught something that makes another try worthwhile."""
        if isinstance(failure, ToolsUnsupported) and profile.style == "native":
            self.models.refused_tools(profile)
        elif isinstance(failure, WindowExceeded):
            self.models.overflowed(profile, failure.window)
        else:
            return False
        return True

    def _request(
        self, chat: Chat, history: list[Message], profile: Profile, again: bool = False
    ) -> tuple[Request, window.Fitted]:
        fitted = window.fit(
            history,
            profile,
            chat.instructions,
            lambda file: self._picture(chat, file) if profile.vision else "",
        )
        options = dict(prompt.options(profile))
        if chat.temperature is not None:
            options["temperature"] = chat.temperature
        elif again and "temperature" in options:
            options["temperature"] = REGENERATE_TEMPERATURE
        tools = prompt.tools(profile)
        # Ollama loads a model afresh for each new size of window, which a guest must not be able to cause.
        is_guests_choice = chat.owner != OWNER and chat.window_choice
        size = (self.models.profile(chat.model) if is_guests_choice else profile).window
        return Request(profile.model, fitted.messages, tools, options, size, chat.id), fitted

    def _picture(self, chat: Chat, file: File) -> str:
        kind, folder = _PICTURES.get(PurePosixPath(file.name).suffix.lower()), self.files.folder(chat)
        if kind and folder:
            with suppress(Refusal), folder.open(file.name) as image:
                if 0 < len(data := image.read(MAX_PICTURE + 1)) <= MAX_PICTURE:
                    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
        return ""


def _mark_unseen(room: Room, history: list[Message], request: Request) -> None:
    """Tell the person of images that came with their request and that the model does not get."""
    newest = takewhile(lambda message: message.role != "assistant", reversed(history))
    images = [message for message in newest if message.file and wording.is_image(message.file)]
    content = request.messages[-1]["content"] if images else ""
    sent = 0 if isinstance(content, str) else sum(part["type"] == "image_url" for part in content)
    if sent < len(images) and not any(UNSEEN in note.text for note in images[0].notes):
        count = f"{len(images) - sent} of these images" if len(images) > 1 else "this image"
        limits = f"It must take images, and gets the newest few of up to {MAX_PICTURE // MB} MB."
        room.store.save_parts(images[0].id, (*images[0].parts, Note(f"{UNSEEN} {count}. {limits}")))
        room.touch(images[0].id)


def _prefix(chat: Chat) -> object:
    """All new chats begin alike."""
    return chat.model, chat.head, chat.instructions, chat.window_choice


class _Paced:
    """A backend that keeps a step's speed up to date. Servers send about one token in each chunk."""

    def __init__(self, source: Source, room: Room, step: Writing) -> None:
        self._source, self._room, self._step = source, room, step
        self.address = source.address

    def models(self) -> list[str]:
        return self._source.models()

    def describe(self, model: str) -> ModelInfo:
        return self._source.describe(model)

    def stream(self, request: Request, line: Line) -> Generator[Chunk, None, None]:
        first = told = 0.0
        with gathering(), closing(self._source.stream(request, line)) as chunks:
            for count, chunk in enumerate(chunks):
                now = time.monotonic()
                if not count:
                    first = told = now
                    self._room.tell(self._step, "Writing")
                elif now - first >= MIN_TIMED and not isinstance(chunk, Finish):
                    self._step.speed = count / (now - first)
                    if now - told >= 1:
                        told = now
                        self._room.tell(self._step, f"{self._step.speed:,.0f} tokens/s")
                yield chunk
