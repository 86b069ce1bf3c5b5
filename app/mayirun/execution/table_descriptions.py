"""Turns a worker's untrusted description of tables into records of bounded size."""

from typing import Any, TypeVar

from mayirun.execution.protocol import ProtocolViolation, WorkerMessage, expect
from mayirun.messages import Column, Table

T = TypeVar("T")

MAX_TABLES = 100
MAX_COLUMNS = 2000
MAX_ITEMS = 50  # sample rows, distinct values, notes and doubts
MAX_CELL = 200  # characters
MAX_SENTENCE = 1000
MAX_CHARACTERS = 1_000_000  # for one file
TYPES = frozenset({"text", "integer", "number", "date", "datetime", "time", "boolean"})


def read_descriptions(done: WorkerMessage) -> tuple[Table, ...]:
    described = _items(done.get("tables"), dict, MAX_TABLES + 1)
    if len(described) > MAX_TABLES:
        raise ProtocolViolation(f"more than {MAX_TABLES} tables for one file")
    tables = tuple(map(_table, described))
    if len(repr(tables)) > MAX_CHARACTERS:
        raise ProtocolViolation(f"a description of more than {MAX_CHARACTERS:,} characters")
    return tables


def _table(fields: WorkerMessage) -> Table:
    variable = expect(fields, "variable", str)
    if not variable.isidentifier() or len(variable) > MAX_CELL:
        raise ProtocolViolation("a table without a valid name")
    columns = _items(fields.get("columns"), dict, MAX_COLUMNS)
    notes = _texts(fields.get("notes", []), MAX_ITEMS, MAX_SENTENCE)
    if len(fields["columns"]) > MAX_COLUMNS:
        notes += (f"Only the first {MAX_COLUMNS:,} of {len(fields['columns']):,} columns are described.",)
    return Table(
        variable=variable,
        rows=_count(fields, "rows"),
        columns=tuple(map(_column, columns)),
        sample=tuple(_texts(row, MAX_COLUMNS) for row in _items(fields.get("sample"), list, MAX_ITEMS)),
        sheet=_short(expect(fields, "sheet", str, "")),
        encoding=_short(expect(fields, "encoding", str, "")),
        separator=_short(expect(fields, "separator", str, "")),
        decimal=_short(expect(fields, "decimal", str, "")),
        notes=notes,
        doubts=_texts(fields.get("doubts", []), MAX_ITEMS, MAX_SENTENCE),
    )


def _column(fields: WorkerMessage) -> Column:
    if (kind := expect(fields, "type", str)) not in TYPES:
        raise ProtocolViolation("a column of an unknown type")
    # A cut list would pass for every distinct value, so a long one is left out whole.
    values = _texts(fields.get("values", []), MAX_ITEMS + 1)
    values = values if len(values) <= MAX_ITEMS else ()
    return Column(_short(expect(fields, "name", str)), kind, _count(fields, "missing"), values)


def _count(fields: WorkerMessage, name: str) -> int:
    if not 0 <= (count := expect(fields, name, int, 0)) < 2**53:
        raise ProtocolViolation(f"an impossible `{name}`")
    return count


def _items(value: Any, kind: type[T], most: int) -> list[T]:
    if not isinstance(value, list) or not all(isinstance(item, kind) for item in value):
        raise ProtocolViolation("a malformed description of a table")
    return value[:most]


def _texts(value: Any, most: int, length: int = MAX_CELL) -> tuple[str, ...]:
    return tuple(_short(text, length) for text in _items(value, str, most))


def _short(text: str, length: int = MAX_CELL) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
