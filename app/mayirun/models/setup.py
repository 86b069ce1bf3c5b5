"""The way from no model to one that answers, as the page and the terminal show it."""

from dataclasses import dataclass
from typing import Literal

# `unavailable`: nothing can be offered. `broken`: the model is there, but the engine does not run.
Stage = Literal[
    "looking", "unavailable", "offered", "downloading", "converting", "loading", "broken", "ready"
]


@dataclass(frozen=True)
class Offer:
    name: str
    size: int  # Bytes to download; 0 if not known.
    licence: str  # Empty if not known.
    origin: str
    note: str = ""

    @property
    def terms(self) -> str:
        size = amount(self.size) if self.size else "size not known"
        return f"{size} from {self.origin}, licence {self.licence or 'not known'}"


@dataclass(frozen=True)
class Setup:
    stage: Stage
    offer: Offer | None = None
    done: int = 0  # bytes
    total: int = 0
    problem: str = ""  # Why the last attempt failed.


READY = Setup("ready")


def amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
