"""Which model to use, how it asks for runs, and how large its window is."""

import time
from dataclasses import dataclass, replace
from typing import Literal, cast

from mayirun.backends.protocol import Backend, ModelError, ModelInfo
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


class Models:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend, self._settings = backend, settings
        self._described: dict[str, tuple[float, ModelInfo]] = {}
        self._without_tools: set[str] = set()
        self._overflowed: dict[str, Profile] = {}

    def available(self) -> list[str]:
        if models := [name for name in self._backend.models() if "embed" not in name.lower()]:
            return models
        raise ModelError(
            f"The model server at {self._backend.address} has no model; "
            "add one, for example with `ollama pull qwen2.5-coder:3b`."
        )

    def profile(self, model: str) -> Profile:
        model = model or self._settings.model or self.available()[0]
        when, info = self._described.get(model, (0, None))
        if info is None or time.monotonic() - when > REMEMBER_SECONDS:
            info = self._backend.describe(model)
            self._described[model] = time.monotonic(), info
        style = self._settings.call_style
        if style == "auto":
            style = "native" if info.tools else "fence"
        if style == "native" and model in self._without_tools:
            style = "fence"
        if known := self._overflowed.get(model):
            return replace(known, style=cast(Style, style))
        return Profile(
            model, cast(Style, style), self._settings.context_window or info.window or UNKNOWN_WINDOW
        )

    def refused_tools(self, profile: Profile) -> None:
        self._without_tools.add(profile.model)

    def overflowed(self, profile: Profile, window: int) -> None:
        if 0 < window < profile.window:
            self._overflowed[profile.model] = replace(profile, window=window)
        else:
            self._overflowed[profile.model] = replace(profile, density=profile.density * 1.4)

    def forget_overflow(self, model: str) -> None:
        """Shrinking did not help, so it must not handicap later, shorter requests."""
        self._overflowed.pop(model, None)
