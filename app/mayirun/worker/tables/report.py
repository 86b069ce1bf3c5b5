"""What a person can tell the reader, and what the reader tells the person and the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from ..unreadable import Unreadable

MAX_REMARKS = 12
_LISTED = 5


@dataclass(frozen=True)
class Options:
    encoding: str = ""
    separator: str = ""
    decimal: str = ""
    date_order: str = ""
    header_row: int = 0
    # Guessed when the file was attached, and kept so that a new guesser changes no cell.
    stored_encoding: str = ""

    @classmethod
    def checked(cls, given: dict[str, Any], file_size: int) -> Options:
        if (stored := given.get("guessed")) and stored["size"] == file_size:
            given = {**given, "stored_encoding": stored["encoding"]}
        options = cls(**{each.name: given[each.name] for each in fields(cls) if given.get(each.name)})
        if options.decimal not in ("", ".", ","):
            raise Unreadable('The decimal mark must be "." or ",".')
        if options.date_order not in ("", "dmy", "mdy"):
            raise Unreadable('The date order must be "dmy" or "mdy".')
        if not isinstance(options.header_row, int) or options.header_row < -1:
            raise Unreadable("The header row must be a row number from 1, or -1 for no header.")
        return options


def shortened(text: str, limit: int = 40) -> str:
    """One bounded line of valid Unicode."""
    line = " ".join(text[: limit + 1].splitlines()).encode("utf-8", "replace").decode()
    return line if len(text) <= limit else line[: limit - 1] + "…"


def quoted(text: str, limit: int = 40) -> str:
    return f'"{shortened(text, limit)}"'


def listed(items: Sequence[object]) -> str:
    shown = ", ".join(shortened(str(item)) for item in items[:_LISTED])
    return shown if len(items) <= _LISTED else f"{shown} and {len(items) - _LISTED:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def row_list(numbers: Sequence[int]) -> str:
    return f"row{'' if len(numbers) == 1 else 's'} {listed(numbers)}"


class Remarks:
    """Sentences for a small model to read: the same remark on several columns is made once."""

    def __init__(self) -> None:
        self._made: dict[str, tuple[list[str], dict[str, object]]] = {}

    def add(self, sentence: str) -> None:
        self._made.setdefault(sentence, ([], {}))

    def about(self, column: str, template: str, **example: object) -> None:
        """The first column's example stands for all."""
        self._made.setdefault(template, ([], example))[0].append(column)

    def extend(self, other: Remarks) -> None:
        self._made.update(other._made)

    def sentences(self) -> list[str]:
        made = [
            f"Column{'s' if len(columns) > 1 else ''} {listed(columns)}: {text.format(**example)}"
            if columns
            else text
            for text, (columns, example) in self._made.items()
        ]
        if len(made) > MAX_REMARKS:
            made[MAX_REMARKS - 1 :] = [f"{len(made) - MAX_REMARKS + 1} more remarks are not shown."]
        return made


@dataclass
class Report:
    sheet: str = ""
    in_workbook: bool = False
    encoding: str = ""
    separator: str = ""
    decimal: str = ""
    date_order: str = ""
    unsure: set[str] = field(default_factory=set)
    notes: Remarks = field(default_factory=Remarks)
    doubts: Remarks = field(default_factory=Remarks)
