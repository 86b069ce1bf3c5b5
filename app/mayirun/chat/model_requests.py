"""Getting one reply: waiting for the model, fitting the prompt, and trying again where a refusal says how."""

import base64
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from mayirun import metrics
from mayirun.chat import answer_check, passages
from mayirun.chat.files import ChatFiles
from mayirun.chat.masked_messages import masked
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.reply import Reply
from mayirun.chat.steps import ReplyStep
from mayirun.errors import Refusal, TooLarge
from mayirun.execution.interpreters import named_libraries
from mayirun.mcp_client.servers import McpServers
from mayirun.messages import Call, ChatInfo, Message, Note, Thinking, image_type
from mayirun.models.profiles import ModelProfiles, Profile
from mayirun.models.protocol import (
    CancelHandle,
    ImagesUnsupported,
    ModelError,
    Request,
    ToolsUnsupported,
    WindowExceeded,
)
from mayirun.models.queue import Ticket
from mayirun.models.server import ModelServer
from mayirun.models.servers import ModelServers
from mayirun.prompting import mcp_tools, prompt, window
from mayirun.prompting.wording import lines, say
from mayirun.settings import MB, Settings
from mayirun.store.owner import OWNER
from mayirun.store.people import People
from mayirun.workspace.folder import Folder

MAX_ATTEMPTS = 4
GUEST_REPLY, MIN_REPLY = 4096, 256  # tokens
MAX_PICTURE = 10 * MB
PAUSES = (1, 3)  # seconds, after a 429 that names no time
MAX_PAUSE = 30
# A model that was asked at temperature 0 would give the very same reply again.
REGENERATE_TEMPERATURE = 0.7
# A refusal of these images' kind or number, which says nothing of the next chat's.
_THESE_IMAGES = re.compile(r"format|size|(one|single|[1-9]\d*) image", re.IGNORECASE)


@dataclass(frozen=True)
class ModelRequester:
    settings: Settings
    servers: ModelServers
    profiles: ModelProfiles
    files: ChatFiles
    people: People
    mcp_servers: McpServers

    def ask(self, chat: OpenChat, step: ReplyStep) -> Reply | None:
        """None if the step was stopped while it waited."""

        def stopped() -> bool:
            return step.ending is not None

        def queued(place: int) -> None:
            step.show("Queued: you are next" if place == 1 else f"Queued: number {place} in line")

        if self.servers.needs_setup(name := chat.repo.info().model):
            self.servers.await_ready(stopped, step.show)
        self.mcp_servers.connect(chat.owner)
        if stopped():
            return None
        server, model = self.servers.find(name)
        began = time.monotonic()
        with server.queue.slot(Ticket(chat.owner, stopped, step.wake), queued) as admitted:
            metrics.queue_seconds.labels("model").observe(time.monotonic() - began)
            if not admitted:
                return None
            is_cold = server.is_nearby and server.warmer.is_cold and not server.is_built_in
            server.warmer.used(chat.owner)
            pauses, sends_images = iter(PAUSES), True
            for attempts_left in reversed(range(MAX_ATTEMPTS)):
                if not server.describe(model).loaded:
                    step.show("Loading the model")
                profile = self._profile(server, model, chat.repo.info(), step.cancel_handle)
                profile = replace(profile, vision=profile.vision and sends_images)
                step.show("Loading the model and reading the prompt" if is_cold else "Reading the prompt")
                reply = self._attempt(chat, step, server, profile)
                failure = reply.failure
                if step.message or step.ending or not attempts_left:
                    break
                if not (self._learn_from(failure, profile) or _waited_after(failure, next(pauses, 0), step)):
                    break
                step.cancel_handle = CancelHandle()
                sends_images &= not isinstance(failure, ImagesUnsupported)
            self._watch(reply, profile)
            server.warmer.used(chat.owner, None if failure else _prefix(chat.repo.info()))
            return reply

    def warm(self, chat: OpenChat, name: str) -> None:
        """Never a model elsewhere: nothing has been sent yet, and a hosted service would charge for it."""
        info = chat.repo.find_info() or ChatInfo(chat.id, chat.owner)

        def request(cancel_handle: CancelHandle) -> Request:
            if server.describe(model).cloud:
                raise ModelError("A cloud model is not warmed.")
            profile = self._profile(server, model, info, cancel_handle)
            made = self._request(chat, info, chat.history() if info.head else [], server, profile)[0]
            # Some chat templates refuse a prompt that does not end with the user.
            ending = [] if made.messages[-1]["role"] == "user" else [{"role": "user", "content": "."}]
            return replace(made, messages=[*made.messages, *ending])

        with suppress(Refusal):
            if self.settings.warm_up and not self.servers.needs_setup(name := name or info.model):
                server, model = self.servers.find(name)
                if server.is_nearby:
                    server.warmer.warm(
                        chat.owner,
                        _prefix(replace(info, model=self.servers.lasting_name(server, model))),
                        request,
                    )

    def _attempt(self, chat: OpenChat, step: ReplyStep, server: ModelServer, profile: Profile) -> Reply:
        def build(history: list[Message]) -> tuple[Request, window.FittedPrompt]:
            return self._request(chat, chat.repo.info(), history, server, profile, step.again)

        try:
            passages.give(chat, self.files, window.prompt_tokens(profile), lambda history: build(history)[1])
            request, fitted = build(history := answer_check.for_model(chat.history()))
        except TooLarge:
            self.profiles.forget_overflow(profile)
            with chat.change():
                if chat.history()[-1].role == "user":
                    chat.repo.append(
                        "app",
                        Note("This message was left out: it does not fit the model's window.", "too_long"),
                    )
            raise
        with chat.change(notify=False):  # The first token does.
            chat.repo.update(
                model=self.servers.lasting_name(server, profile.model),
                window=profile.window,
                window_used=fitted.tokens,
                window_start=fitted.start,
            )
            _mark_unseen(chat, history, request)
            reply = Reply(
                chat,
                step,
                profile.model,
                fitted.tokens,
                chat.repo.calls_of_turn(),
                self.mcp_servers.tools(chat.owner),
            )
        try:
            reply.receive(server.backend, replace(request, batched=True), self.settings.model_timeout)
        except Refusal as failure:
            reply.failure = failure
        return reply

    def _profile(
        self, server: ModelServer, model: str, info: ChatInfo, cancel_handle: CancelHandle
    ) -> Profile:
        """A guest's choice of window can only shorten the prompt."""
        wanted = info.window_choice if info.owner == OWNER else 0
        profile = self.profiles.profile(server, model, cancel_handle, wanted, info.thinking)
        return replace(profile, window=min(profile.window, info.window_choice or profile.window))

    def _learn_from(self, failure: Refusal | None, profile: Profile) -> bool:
        """Whether the refusal has taught something that makes another try worthwhile."""
        if isinstance(failure, ToolsUnsupported) and profile.style == "native":
            self.profiles.learn(profile, refuses_tools=True)
        elif isinstance(failure, ImagesUnsupported) and profile.vision:
            self.profiles.learn(profile, refuses_images=not _THESE_IMAGES.search(failure.server_message))
        elif isinstance(failure, WindowExceeded):
            self.profiles.overflowed(profile, failure.window)
        else:
            return False
        return True

    def _watch(self, reply: Reply, profile: Profile) -> None:
        """Learns from what the model did. A code block counts once someone has found it worth running."""
        if any(isinstance(part, Thinking) for part in reply.parts()):
            self.profiles.learn(profile, thinks=True)
        if profile.style != "native" or profile.saved.learnt.makes_calls:
            return
        if any(call.form in ("native", "markup") and call.state != "unreadable" for call in reply.calls):
            self.profiles.learn(profile, makes_calls=True)
        elif any(call.form == "example" and call.approved for call in reply.earlier):
            self.profiles.learn(profile, prefers_fences=True)

    def _instructions(self, info: ChatInfo) -> str:
        """The narrowest come last, where they count most."""
        narrower = (self.people.person(info.owner), self.files.projects.get(info.project), info)
        return lines(
            self.settings.instructions, *(each.instructions for each in narrower if each), gap="\n\n"
        )

    def _request(
        self,
        chat: OpenChat,
        info: ChatInfo,
        history: list[Message],
        server: ModelServer,
        profile: Profile,
        again: bool = False,
    ) -> tuple[Request, window.FittedPrompt]:
        def picture(name: str, call: Call | None) -> str:
            folder = Folder(self.files.record(chat, call.id)) if call else self.files.folder(info)
            return _data_url(folder, name) if folder else ""

        masker = self.files.secrets.masker(chat.owner)
        folders = ", ".join(map(str, self.settings.read)) if chat.owner == OWNER else ""
        instructions = lines(
            folders and say("context", "readable", folders=folders),
            masker.mask(self._instructions(info)),
            gap="\n\n",
        )
        history = masked(history, masker)
        libraries = named_libraries(self.files.modules(chat.owner)) if profile.style == "native" else ()
        described = mcp_tools.definitions(
            self.mcp_servers.tools(chat.owner).values(), history, profile.style, window.estimate
        )
        fitted = window.fit(
            history, profile, instructions, picture if profile.vision else None, libraries, described
        )
        temperature = REGENERATE_TEMPERATURE if again and profile.temperature == 0 else profile.temperature
        temperature = temperature if info.temperature is None else info.temperature
        options: dict[str, float] = {} if temperature is None else {"temperature": temperature}
        if info.owner != OWNER:  # A model that loops would otherwise keep its slot for good.
            options["max_tokens"] = min(GUEST_REPLY, max(profile.window - fitted.tokens, MIN_REPLY))
        # Ollama loads a model afresh for each new size of window, which a guest must not be able to cause.
        is_guests_choice = info.owner != OWNER and info.window_choice
        size = (self.profiles.profile(server, profile.model) if is_guests_choice else profile).window
        tools = prompt.tools(profile, libraries, described)
        return Request(
            profile.model, fitted.messages, tools, options, size, info.id, thinking=profile.thinking
        ), fitted


def _waited_after(failure: Refusal | None, usual: int, step: ReplyStep) -> bool:
    """Sits out a rate limit, unless that would take long."""
    if not (usual and isinstance(failure, ModelError) and failure.status == 429):
        return False
    if (seconds := failure.retry_after or usual) > MAX_PAUSE:
        return False
    step.show(f"The model server is limiting requests; trying again in {seconds} s")
    step.wake.clear()
    return not (step.ending or step.wake.wait(seconds))


def _data_url(folder: Folder, name: str) -> str:
    with suppress(Refusal), folder.open(name) as image:
        if 0 < len(data := image.read(MAX_PICTURE + 1)) <= MAX_PICTURE:
            return f"data:{image_type(name)};base64,{base64.b64encode(data).decode()}"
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
    return info.model, info.head, info.project, info.instructions, info.window_choice, info.thinking
