"""Chooses the reader for an attached file, and gives its variables with what the app is told of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .containers import CONTAINER_SUFFIXES, describe_container
from .documents import DOCUMENT_SUFFIXES, PAGE_BREAK, read_document
from .unreadable import Unreadable


@dataclass
class Reading:
    values: dict[str, Any] = field(default_factory=dict)  # By variable.
    tables: list[dict[str, Any]] = field(default_factory=list)
    document: dict[str, Any] | None = None
    contents: dict[str, Any] | None = None


def read_file(
    path: Path, variable: str, options: dict[str, Any], memory: float, progress: Callable[[float], None]
) -> Reading:
    if not path.is_file():
        raise Unreadable("The file is no longer in the chat's folder. Attach it again.")
    suffix = path.suffix.lower()
    if suffix in CONTAINER_SUFFIXES:
        return Reading(contents=describe_container(path))
    if suffix not in DOCUMENT_SUFFIXES:
        from .tables import read_any_size

        if tables := read_any_size(path, variable, options, memory, progress):
            values = {description["variable"]: table for table, description in tables}
            return Reading(values, [description for _, description in tables])
    document = read_document(path, options, progress)
    text = PAGE_BREAK.join(document.pages)
    return Reading({variable: text}, document={"unit": document.unit, "notes": document.notes})
