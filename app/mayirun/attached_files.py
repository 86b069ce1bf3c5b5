"""What is known of an attached file: its tables, its text or its contents. They are stored as `messages.py` says."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal


@dataclass(frozen=True)
class Column:
    name: str
    type: str  # text, integer, number, date, datetime, time or boolean; in an imported chat, anything.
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
    is_relation: bool = False  # Too large for memory, so a DuckDB relation and not a DataFrame.
    date_order: Literal["dmy", "mdy", ""] = ""
    unsure: tuple[Literal["decimal", "date_order"], ...] = ()  # Those of the two that are only a guess.


@dataclass(frozen=True)
class Document:
    """The text of an attached file. All of it is in the chat's record folder, as passages."""

    characters: int
    opening: str
    unit: Literal["page", "slide", ""] = ""
    pages: int = 0  # Of that unit.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Member:
    name: str
    size: int  # A file's bytes, or a table's rows.
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contents:
    """What an attached zip archive or SQLite database holds. It comes from a worker, so it is untrusted text."""

    kind: Literal["archive", "database"]
    count: int
    members: tuple[Member, ...]  # The first of them.


@dataclass(frozen=True)
class ReadOptions:
    """A person's corrections to how a table is read. Empty means: work it out from the file."""

    encoding: str = ""
    separator: str = ""
    decimal: str = ""  # "." or ","
    date_order: str = ""  # "dmy" or "mdy"
    header_row: int = 0  # Counted from 1; -1 means that there is no header.

    @property
    def corrections(self) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {value!r}" for name, value in vars(self).items() if value)


@dataclass(frozen=True)
class File:
    """A file that the person attached."""

    name: str
    size: int
    variable: str = ""  # Empty unless its name says that it holds a table or a text.
    options: ReadOptions = field(default_factory=ReadOptions)
    tables: tuple[Table, ...] = ()
    document: Document | None = None
    contents: Contents | None = None
    problem: str = ""  # Why it could not be read.
    missing_module: str = ""  # The import name of the library for want of which it could not.
    # Differs each time that it is read, so that saved variables cannot pass for a newer table.
    reading: str = ""
    from_project: bool = False  # The chat's folder has only a link to it.

    def corrected(self, options: ReadOptions) -> "File":
        """To be read again. Of its encoding, only a guessed one is kept."""
        return replace(self, options=options, tables=() if self.options.encoding else self.tables)

    @property
    def has_variables(self) -> bool:
        return bool(self.tables or self.document)

    @property
    def is_relation(self) -> bool:
        return any(table.is_relation for table in self.tables)

    @property
    def guessed(self) -> dict[str, Any]:
        """Its encoding when last read. Later readings keep that, even if a newer release would guess otherwise."""
        return {"size": self.size, "encoding": self.tables[0].encoding} if self.tables else {}
