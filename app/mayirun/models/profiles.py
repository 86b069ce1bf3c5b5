"""Which model to use, how it asks for runs, and how large its window is. The chats and the proxy share one store."""

import time
from dataclasses import dataclass
from typing import Literal, cast

from mayirun.models.ollama import USUAL_PULL
from mayirun.models.protocol import Backend, ModelError, ModelInfo, is_for_chat
from mayirun.settings import Settings

Style = Literal["native", "fence", "tag"]
UNKNOWN_WINDOW = 4096  # The smallest that is common; some servers cut a longer prompt silently.
REMEMBER_SECONDS = 300
MAX_MODELS = 256  # remembered; some servers answer to any name


@dataclass(frozen=True)
class Profile:
    model: str
    style: Style
    window: int
    density: float = 1  # Real tokens for each estimated one; raised when the server finds a prompt too long.
    vision: bool = False


@dataclass
class _ModelFacts:
    info: ModelInfo | None = None
    expires: float = 0
    # The proxy's clients bring their own tools, so a refusal of those must not change the chats' style.
    refused_chat_tools: bool = False
    refuses_proxy_tools_until: float = 0
    # Learnt from prompts that the server found too long.
    real_window: int = 0
    density: float = 1


class ModelProfiles:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend, self._settings = backend, settings
        self._known: dict[str, _ModelFacts] = {}

    def _facts(self, model: str) -> _ModelFacts:
        facts = self._known.setdefault(model, _ModelFacts())
        for oldest in list(self._known)[:-MAX_MODELS]:
            self._known.pop(oldest, None)
        return facts

    def available(self) -> list[str]:
        if models := list(filter(is_for_chat, self._backend.models())):
            return models
        raise ModelError(
            f"The model server at {self._backend.address} has no model; "
            f"add one, for example with `ollama pull {USUAL_PULL.name}`."
        )

    def describe(self, model: str) -> ModelInfo:
        if (facts := self._known.get(model)) and facts.info and time.monotonic() < facts.expires:
            return facts.info
        info = self._backend.describe(model)  # A name that the server refuses takes no room.
        facts = self._facts(model)
        facts.info, facts.expires = info, time.monotonic() + REMEMBER_SECONDS
        return info

    def profile(self, model: str, window: int = 0) -> Profile:
        """`window` is a chat's own choice of size, which is granted as far as the server can."""
        model = model or self._settings.model or self.available()[0]
        info = self.describe(model)
        model = info.name or model
        facts, style = self._facts(model), self._style(info)
        if style == "native" and facts.refused_chat_tools:
            style = "fence"
        usual = self._settings.context_window or info.window
        window = min(window, info.longest or usual or window) if window else usual or UNKNOWN_WINDOW
        return Profile(model, style, min(window, facts.real_window or window), facts.density, info.vision)

    def refused_tools(self, profile: Profile) -> None:
        self._facts(profile.model).refused_chat_tools = True

    def takes_proxy_tools(self, model: str) -> bool:
        is_native = self._style(self.describe(model)) == "native"
        return is_native and time.monotonic() >= self._facts(model).refuses_proxy_tools_until

    def refused_proxy_tools(self, model: str) -> None:
        self._facts(model).refuses_proxy_tools_until = time.monotonic() + REMEMBER_SECONDS

    def overflowed(self, profile: Profile, window: int) -> None:
        if 0 < window < profile.window:
            self._facts(profile.model).real_window = window
        else:
            self._facts(profile.model).density = profile.density * 1.4

    def forget_overflow(self, model: str) -> None:
        """Shrinking did not help, so it must not handicap later, shorter requests."""
        facts = self._facts(model)
        facts.real_window, facts.density = 0, 1

    def _style(self, info: ModelInfo) -> Style:
        if self._settings.call_style == "auto":
            return "native" if info.tools else "fence"
        return cast(Style, self._settings.call_style)
