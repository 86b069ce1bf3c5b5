"""Which model to use, how it asks for runs, and how large its window is."""

import time
from dataclasses import dataclass
from typing import Literal, cast

from mayirun.models.ollama import USUAL_PULL
from mayirun.models.protocol import Backend, ModelError, ModelInfo, is_for_chat
from mayirun.settings import Settings

Style = Literal["native", "fence", "tag"]
UNKNOWN_WINDOW = 4096  # The smallest that is common; some servers cut a longer prompt silently.
REMEMBER_SECONDS = 300


@dataclass(frozen=True)
class Profile:
    model: str
    style: Style
    window: int
    density: float = 1  # Real tokens for each estimated one; raised when the server finds a prompt too long.
    vision: bool = False


class ModelProfiles:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend, self._settings = backend, settings
        self._described: dict[str, tuple[float, ModelInfo]] = {}
        self._without_tools: set[str] = set()
        # Learnt from prompts that the server found too long.
        self._real_windows: dict[str, int] = {}
        self._densities: dict[str, float] = {}

    def available(self) -> list[str]:
        if models := list(filter(is_for_chat, self._backend.models())):
            return models
        raise ModelError(
            f"The model server at {self._backend.address} has no model; "
            f"add one, for example with `ollama pull {USUAL_PULL.name}`."
        )

    def profile(self, model: str, window: int = 0) -> Profile:
        """`window` is a chat's own choice of size, which is granted as far as the server can."""
        model = model or self._settings.model or self.available()[0]
        when, info = self._described.get(model, (0, None))
        if info is None or time.monotonic() - when > REMEMBER_SECONDS:
            info = self._backend.describe(model)
            self._described[model] = time.monotonic(), info
        model = info.name or model
        style = self._settings.call_style
        if style == "auto":
            style = "native" if info.tools else "fence"
        if style == "native" and model in self._without_tools:
            style = "fence"
        usual = self._settings.context_window or info.window
        window = min(window, info.longest or usual or window) if window else usual or UNKNOWN_WINDOW
        window = min(window, self._real_windows.get(model, window))
        return Profile(model, cast(Style, style), window, self._densities.get(model, 1), info.vision)

    def refused_tools(self, profile: Profile) -> None:
        self._without_tools.add(profile.model)

    def overflowed(self, profile: Profile, window: int) -> None:
        if 0 < window < profile.window:
            self._real_windows[profile.model] = window
        else:
            self._densities[profile.model] = profile.density * 1.4

    def forget_overflow(self, model: str) -> None:
        """Shrinking did not help, so it must not handicap later, shorter requests."""
        self._real_windows.pop(model, None)
        self._densities.pop(model, None)
