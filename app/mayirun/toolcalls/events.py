"""What the scanner reports about a reply.

Once neighbouring `Prose`, `Thought` and `PartialCall` events of one kind are joined, a reply gives the same
events however it was split into chunks.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Prose:
    text: str


@dataclass(frozen=True)
class Thought:
    text: str


@dataclass(frozen=True)
class WasThought:
    """A closing think tag came with no opener: all the prose so far was thinking."""


@dataclass(frozen=True)
class ThoughtUnclosed:
    """The reply ended inside a think block."""


@dataclass(frozen=True)
class PartialCall:
    """More text of a call that is still being written, for display only.

    A `Found`, `Incomplete` or `Malformed` ends the draft.
    """

    text: str


@dataclass(frozen=True)
class Found:
    name: str
    arguments: dict[str, Any]
    dialect: str  # "tag" for execute-tool, "fence:LABEL" for a fence, else the dialect's name


@dataclass(frozen=True)
class Incomplete:
    """The reply ended inside a call. Name and arguments are as far as they could be read."""

    name: str
    arguments: dict[str, Any]
    dialect: str
    raw: str


@dataclass(frozen=True)
class Malformed:
    """Explicit call markup that cannot be read, or that names an unknown tool."""

    problem: str  # One sentence, worded for the model.
    raw: str


Event = Prose | Thought | WasThought | ThoughtUnclosed | PartialCall | Found | Incomplete | Malformed
