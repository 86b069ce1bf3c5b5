"""Getting one reply: waiting for the model, fitting the prompt, and trying again where a refusal says how."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.reply import Reply
from mayirun.chat.steps import ReplyStep
from mayirun.errors import Refusal, TooLarge
from mayirun.messages import ChatInfo, File, Message, Note, image_type
from mayirun.models.profiles import ModelProfiles, Profile
from mayirun.models.protocol import Request, ToolsUnsupported, WindowExceeded
from mayirun.models.queue import ModelQueue, Ticket
from mayirun.models.servers import ModelServers
from mayirun.models.warmup import ModelWarmer
from mayirun.prompting import prompt, window
from mayirun.settings import MB, Settings
from mayirun.store.sessions import OWNER

MAX_ATTEMPTS = 4
MAX_PICTURE = 10 * MB
# A model that was asked at temperature 0 would give the very same reply again.
REGENERATE_TEMPERATURE = 0.7


@dataclass(frozen=True)
class ModelRequester:
    settings: Settings
    servers: ModelServers
    profiles: ModelProfiles
    files: ChatFiles
    queue: ModelQueue
    warmer: ModelWarmer

    def ask(self, chat: OpenChat, step: ReplyStep) -> Reply | None:
        """None if the step was stopped while it waited."""
        with self._admitted(chat, step) as admitted:
            if not admitted:
                return None
            is_cold = self.warmer.is_cold and not self.servers.is_built_in
            step.show("Loading the model and reading the prompt" if is_cold else "Reading the prompt")
            self.warmer.used(chat.owner)
            for _ in range(MAX_ATTEMPTS - 1):
                reply, profile = self._attempt(chat, step)
                if step.message or not self._learn(profile, reply.failure):
                    return reply
            return self._attempt(chat, step)[0]

    def answered(self, chat: OpenChat) -> None:
        self.warmer.used(chat.owner, _prefix(chat.repo.info()))

    def warm(self, chat: OpenChat, model: str) -> None:
        info = chat.repo.find_info() or ChatInfo(chat.id, chat.owner)
        info = replace(info, model=model or info.model)

        def request() -> Request:
            profile = self._profile(info)
            made = self._request(info, chat.history() if info.head else [], profile)[0]
            # Some chat templates refuse a prompt that does not end with the user.
            ending = [] if made.messages[-1]["role"] == "user" else [{"role": "user", "content": "."}]
            return replace(made, messages=[*made.messages, *ending])

        self.warmer.warm(chat.owner, _prefix(info), request)

    @contextmanager
    def _admitted(self, chat: OpenChat, step: ReplyStep) -> Iterator[bool]:
        def stopped() -> bool:
            return step.ending is not None

        def queued(place: int) -> None:
            step.show("Queued: you are next" if place == 1 else f"Queued: number {place} in line")

        self.servers.await_ready(stopped, step.show)
        with self.queue.slot(Ticket(chat.owner, stopped, step.wake), queued) as admitted:
            yield admitted

    def _attempt(self, chat: OpenChat, step: ReplyStep) -> tuple[Reply, Profile]:
        info = chat.repo.info()
        profile, history = self._profile(info), chat.history()
        try:
            request, fitted = self._request(info, history, profile, step.again)
        except TooLarge:
            self.profiles.forget_overflow(profile.model)
            with chat.change():
                if chat.history()[-1].role == "user":
                    chat.repo.append(
                        "app",
                        Note("This message was left out: it does not fit the model's window.", "too_long"),
                    )
            raise
        with chat.change():
            chat.repo.update(
                model=profile.model,
                window=profile.window,
                window_used=fitted.tokens,
                window_start=fitted.start,
            )
            _mark_unseen(chat, history, request)
            wants_examples = any(call.state == "shown" for call in chat.repo.calls_of_turn())
        examples_halt = profile.style == "fence" and not wants_examples
        reply = Reply(chat, step, profile.model, examples_halt, fitted.tokens, may_be_empty=wants_examples)
        try:
            reply.receive(self.servers, replace(request, batched=True), self.settings.model_timeout)
        except Refusal as failure:
            reply.failure = failure
        return reply, profile

    def _profile(self, info: ChatInfo) -> Profile:
        """A guest's choice of window can only shorten the prompt."""
        if info.owner == OWNER:
            return self.profiles.profile(info.model, info.window_choice)
        usual = self.profiles.profile(info.model)
        return replace(usual, window=min(usual.window, info.window_choice or usual.window))

    def _learn(self, profile: Profile, failure: Refusal | None) -> bool:
        """Whether the refusal has taught something that makes another try worthwhile."""
        if isinstance(failure, ToolsUnsupported) and profile.style == "native":
            self.profiles.refused_tools(profile)
        elif isinstance(failure, WindowExceeded):
            self.profiles.overflowed(profile, failure.window)
        else:
            return False
        return True

    def _request(
        self, info: ChatInfo, history: list[Message], profile: Profile, again: bool = False
    ) -> tuple[Request, window.FittedPrompt]:
        fitted = window.fit(
            history,
            profile,
            info.instructions,
            lambda file: self._picture(info, file) if profile.vision else "",
        )
        options = dict(prompt.options(profile))
        if info.temperature is not None:
            options["temperature"] = info.temperature
        elif again and "temperature" in options:
            options["temperature"] = REGENERATE_TEMPERATURE
        tools = prompt.tools(profile)
        # Ollama loads a model afresh for each new size of window, which a guest must not be able to cause.
        is_guests_choice = info.owner != OWNER and info.window_choice
        size = (self.profiles.profile(info.model) if is_guests_choice else profile).window
        return Request(profile.model, fitted.messages, tools, options, size, info.id), fitted

    def _picture(self, info: ChatInfo, file: File) -> str:
        kind, folder = image_type(file.name), self.files.folder(info)
        if kind and folder:
            with suppress(Refusal), folder.open(file.name) as image:
                if 0 < len(data := image.read(MAX_PICTURE + 1)) <= MAX_PICTURE:
                    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
        return ""


def _mark_unseen(chat: OpenChat, history: list[Message], request: Request) -> None:
    """Tell the person of images that came with their request and that the model does not get."""
    newest = takewhile(lambda message: message.role != "assistant", reversed(history))
    images = [message for message in newest if message.file and image_type(message.file.name)]
    content = request.messages[-1]["content"] if images else ""
    sent = 0 if isinstance(content, str) else sum(part["type"] == "image_url" for part in content)
    if sent < len(images) and not any(note.kind == "unseen_image" for note in images[0].notes):
        count = f"{len(images) - sent} of these images" if len(images) > 1 else "this image"
        limits = f"It must take images, and gets the newest few of up to {MAX_PICTURE // MB} MB."
        chat.repo.save_parts(
            images[0].id,
            (*images[0].parts, Note(f"The model was not shown {count}. {limits}", "unseen_image")),
        )


def _prefix(info: ChatInfo) -> object:
    """All new chats begin alike."""
    return info.model, info.head, info.instructions, info.window_choice
