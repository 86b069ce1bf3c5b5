"""What a chat is made of: frozen records that every package may share.

The store keeps these as JSON under their field names. A new field needs a default, and renaming or
removing one needs a migration.
"""

from dataclasses import dataclass
from typing import Literal

Language = Literal["python", "javascript"]


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Thinking:
    text: str


@dataclass(frozen=True)
class Output:
    """One thing that a run showed. `text` is always enough for the model."""

    kind: Literal["stdout", "stderr", "input", "value", "display", "error", "omitted"]
    text: str
    html: str = ""  # Untrusted: sanitise before showing.
    image: str = ""  # A file name in the run's record folder.


@dataclass(frozen=True)
class Change:
    """What a run did to one file of the chat's folder."""

    path: str
    kind: Literal["created", "changed", "deleted"]
    size: int = 0
    digest: str = ""  # Names the content after the run; empty for a deleted file, a link or a folder.
    diff: str = ""  # Unified diff, for text only.


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # "text", "integer", "number", "date", "datetime", "time" or "boolean"
    missing: int = 0
    values: tuple[str, ...] = ()  # Every distinct value of a text column that has only a few.


@dataclass(frozen=True)
class Table:
    """A table read from an attached file. Every field comes from a worker, so it is untrusted text."""

    variable: str
    rows: int
    columns: tuple[Column, ...]
    sample: tuple[tuple[str, ...], ...]
    sheet: str = ""
    encoding: str = ""
    separator: str = ""
    decimal: str = ""
    notes: tuple[str, ...] = ()  # What was done to read it, such as a title row left out.
    doubts: tuple[str, ...] = ()  # What the file leaves ambiguous, and which option settles it.


@dataclass(frozen=True)
class ReadOptions:
    """A person's corrections to how a table is read. Empty means: work it out from the file."""

    encoding: str = ""
    separator: str = ""
    decimal: str = ""  # "." or ","
    date_order: str = ""  # "dmy" or "mdy"
    header_row: int = 0  # Counted from 1; -1 means that there is no header.
