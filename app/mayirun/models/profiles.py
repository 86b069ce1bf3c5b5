"""One profile for each model of each server, which the chats and the proxy share.

It starts from what the server reports. What the model was seen to do wins over that, the owner's choices win over
both, and a flag or setting wins over all.
"""

import logging
import re
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import ValidationError

from mayirun.errors import Refusal
from mayirun.json_file import JsonFile
from mayirun.models.protocol import CancelHandle, ModelInfo
from mayirun.models.server import MAX_MODELS, REMEMBER_SECONDS, ModelServer
from mayirun.settings import Settings
from mayirun.store import codec

log = logging.getLogger(__name__)

Style = Literal["native", "fence", "tag"]
UNKNOWN_WINDOW = 4096  # The smallest that is common; some servers cut a longer prompt silently.
TINY = 2e9  # parameters
_SIZE_IN_NAME = re.compile(r"(?<![a-z\d.])(\d{1,3}(?:\.\d+)?)([bm])(?![a-z\d])", re.IGNORECASE)


@dataclass(frozen=True)
class Learnt:
    refuses_tools: bool = False
    refuses_images: bool = False
    makes_calls: bool = False  # It has made a native call, so its code blocks are examples.
    prefers_fences: bool = False
    thinks: bool = False
    test: str = ""  # The result of "Test this model".


@dataclass(frozen=True)
class Choices:
    """The owner's. None leaves it to mayirun."""

    style: Style | None = None
    window: int | None = None
    vision: bool | None = None
    thinking: bool | None = None
    temperature: float | None = None


@dataclass(frozen=True)
class SavedProfile:
    learnt: Learnt = field(default_factory=Learnt)
    choices: Choices = field(default_factory=Choices)


@dataclass(frozen=True)
class Profile:
    model: str
    style: Style
    window: int
    density: float = 1  # Real tokens for each estimated one; raised when the server finds a prompt too long.
    vision: bool = False
    keeps_calls: bool = True  # Earlier calls can go back as `tool_calls`, and need not be written as text.
    can_think: bool = False
    thinking: bool | None = None  # None leaves it to the server.
    temperature: float | None = None  # Likewise.
    is_tiny: bool = False  # It cannot be left to choose between code and reading an answer off a table.
    key: str = ""  # MODEL@SERVER
    saved: SavedProfile = field(default_factory=SavedProfile)


class ModelProfiles:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self._file, self._settings = (file := JsonFile(folder / "profiles.json")), settings
        try:
            self._saved = {key: codec.build(SavedProfile, value) for key, value in file.read().items()}
        except ValidationError:
            raise file.damaged() from None
        # These pass with the process: a server may be started again with another window.
        self._overflows: dict[str, tuple[int, float]] = {}
        # The proxy's clients bring their own tools, so a refusal of those says little about the model.
        self._proxy_refusals: dict[str, float] = {}

    def profile(
        self,
        server: ModelServer,
        model: str,
        cancel_handle: CancelHandle | None = None,
        window: int = 0,
        thinking: bool | None = None,
    ) -> Profile:
        """`window` and `thinking` are a chat's own choices, which are granted as far as the server can."""
        return self.build(server, model, server.describe(model, cancel_handle), window, thinking)

    def build(
        self, server: ModelServer, model: str, info: ModelInfo, window: int = 0, thinking: bool | None = None
    ) -> Profile:
        model = info.name or model
        saved = self._saved.get(key := f"{model.removesuffix(':latest')}@{server.label}", SavedProfile())
        learnt, choices, style = saved.learnt, saved.choices, self._style(info, saved)
        real_window, density = self._overflows.get(key, (0, 1))
        usual = self._settings.context_window or choices.window or info.window
        window = min(window, info.longest or usual or window) if window else usual or UNKNOWN_WINDOW
        thinks = info.thinks or learnt.thinks or choices.thinking is not None
        can_think = thinks and info.takes_thinking
        # Thinking takes minutes on a CPU.
        wishes = (thinking, choices.thinking, False if server.is_built_in else None) if can_think else ()
        thinking = next((wish for wish in wishes if wish is not None), None)
        # Models without tools are mostly small, and compute best without gambling. A thinking one would loop.
        is_greedy = style != "native" and (not thinks or (thinking is False and info.thinks))
        return Profile(
            model,
            style,
            min(window, real_window or window),
            density,
            vision=(info.vision if choices.vision is None else choices.vision) and not learnt.refuses_images,
            keeps_calls=info.keeps_calls,
            can_think=can_think,
            thinking=thinking,
            temperature=0 if is_greedy and choices.temperature is None else choices.temperature,
            is_tiny=0 < (info.parameters or _size_by_name(model)) < TINY,
            key=key,
            saved=saved,
        )

    def learn(self, profile: Profile, **facts: Any) -> None:
        saved = self._saved.get(profile.key, SavedProfile())
        is_new = profile.key not in self._saved
        if (learnt := replace(saved.learnt, **facts)) != saved.learnt and len(
            self._saved
        ) + is_new <= MAX_MODELS:
            self._saved[profile.key] = replace(saved, learnt=learnt)
            try:
                self._store(profile.key, learnt=asdict(learnt))
            except Refusal as refusal:
                log.info("What was learnt of a model lasts only until mayirun stops: %s", refusal)

    def choose(self, profile: Profile, choices: Choices) -> None:
        """The owner may have mended the server, so its refusals are forgotten."""
        self._store(profile.key, choices=asdict(choices))
        self._saved[profile.key] = replace(profile.saved, choices=choices)
        self.learn(profile, refuses_tools=False, refuses_images=False)
        self.forget_overflow(profile)

    def reset(self, profile: Profile) -> None:
        with self._file.change() as stored:
            stored.pop(profile.key, None)
        self._saved.pop(profile.key, None)
        self.forget_overflow(profile)

    def takes_proxy_tools(self, profile: Profile) -> bool:
        return profile.style == "native" and time.monotonic() >= self._proxy_refusals.get(profile.key, 0)

    def refused_proxy_tools(self, profile: Profile) -> None:
        now = time.monotonic()
        lasting = {key: until for key, until in self._proxy_refusals.items() if until > now}
        self._proxy_refusals = lasting | {profile.key: now + REMEMBER_SECONDS}

    def overflowed(self, profile: Profile, window: int) -> None:
        known = self._overflows.get(profile.key, (0, 1))[0]
        is_smaller = 0 < window < profile.window
        self._overflows[profile.key] = (
            (window, profile.density) if is_smaller else (known, profile.density * 1.4)
        )

    def forget_overflow(self, profile: Profile) -> None:
        """Shrinking did not help, so it must not handicap later, shorter requests."""
        self._overflows.pop(profile.key, None)

    def _store(self, key: str, **parts: object) -> None:
        with self._file.change() as stored:
            stored[key] = stored.get(key, {}) | parts

    def _style(self, info: ModelInfo, saved: SavedProfile) -> Style:
        # A template that drops earlier calls was not made for a loop of them.
        is_native = info.tools and info.keeps_calls and not saved.learnt.prefers_fences
        style = saved.choices.style or ("native" if is_native else "fence")
        if self._settings.call_style != "auto":
            style = cast(Style, self._settings.call_style)
        return "fence" if style == "native" and saved.learnt.refuses_tools else style


def _size_by_name(model: str) -> float:
    """The largest that it states, since "7B-1M" also names a window and "30B-A3B" the active part."""
    sizes = (float(count) * (1e9 if unit in "bB" else 1e6) for count, unit in _SIZE_IN_NAME.findall(model))
    return max((size for size in sizes if size > 1e7), default=0)
