"""Turns a worker's untrusted description of an attached file into records of bounded size."""

import json
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from mayirun.attached_files import Contents, Document, Member, Table
from mayirun.execution.jobs import Reading
from mayirun.execution.protocol import ProtocolViolation, WorkerMessage

MAX_TABLES = 100
MAX_COLUMNS = 2000
MAX_SAMPLE_ROWS = 200
MAX_ITEMS = 50  # distinct values, notes and doubts
MAX_CELL = 200  # characters
MAX_SENTENCE = 1000
MAX_CHARACTERS = 1_000_000  # for one file
COLUMN_TYPES = {"text", "integer", "number", "date", "datetime", "time", "boolean"}
MAX_MEMBERS = 100  # of a container, and columns of each
MAX_PAGES = 2000
OPENING = 160  # characters
_TABLES = TypeAdapter(tuple[Table, ...])


def read_reading(done: WorkerMessage, text: str) -> Reading:
    """`text` has a form feed between its pages."""
    try:
        if done.get("contents"):
            return Reading(contents=_contents(done["contents"]))
        if isinstance(document := done.get("document"), dict):
            return _document(document, text)
    except ValidationError:
        raise ProtocolViolation("a malformed description of a file") from None
    return Reading(read_descriptions(done))


def _document(described: dict[str, object], text: str) -> Reading:
    pages = tuple(text.split("\f", MAX_PAGES - 1))
    (opening,) = _cut((" ".join(text.lstrip()[: 10 * OPENING].split()),), OPENING)
    counted = {"characters": len(text), "opening": opening, "pages": len(pages) * bool(described.get("unit"))}
    document = TypeAdapter(Document).validate_json(json.dumps(described | counted), strict=True)
    return Reading((), replace(document, notes=_cut(document.notes[:MAX_ITEMS], MAX_SENTENCE)), pages)


def _contents(described: object) -> Contents:
    contents = TypeAdapter(Contents).validate_json(json.dumps(described), strict=True)
    members = tuple(
        Member(_cut((member.name,))[0], member.size, _cut(member.columns[:MAX_MEMBERS]))
        for member in contents.members[:MAX_MEMBERS]
    )
    if not all(0 <= n < 2**53 for n in (contents.count, *(member.size for member in members))):
        raise ProtocolViolation("an impossible size")
    return replace(contents, members=members)


def read_descriptions(done: WorkerMessage) -> tuple[Table, ...]:
    try:
        tables = tuple(map(_shortened, _TABLES.validate_json(json.dumps(done.get("tables")), strict=True)))
    except ValidationError:
        raise ProtocolViolation("a malformed description of a table") from None
    if len(tables) > MAX_TABLES or len(repr(tables)) > MAX_CHARACTERS:
        raise ProtocolViolation(
            f"more than {MAX_TABLES} tables or {MAX_CHARACTERS:,} characters for one file"
        )
    return tables


def _shortened(table: Table) -> Table:
    counts = (table.rows, *(column.missing for column in table.columns))
    if not (
        table.variable.isidentifier()
        and len(table.variable) <= MAX_CELL
        and all(column.type in COLUMN_TYPES for column in table.columns)
        and all(0 <= n < 2**53 for n in counts)
    ):
        raise ProtocolViolation("a table with an impossible name, type or size")
    notes = _cut(table.notes[:MAX_ITEMS], MAX_SENTENCE)
    if len(table.columns) > MAX_COLUMNS:
        notes += (f"Only the first {MAX_COLUMNS:,} of {len(table.columns):,} columns are described.",)
    # A cut list would pass for every distinct value, so a long one is left out whole.
    columns = tuple(
        replace(
            column,
            name=_cut((column.name,))[0],
            values=_cut(column.values) if len(column.values) <= MAX_ITEMS else (),
        )
        for column in table.columns[:MAX_COLUMNS]
    )
    sample = tuple(_cut(row[:MAX_COLUMNS]) for row in table.sample[:MAX_SAMPLE_ROWS])
    sheet, encoding, separator, decimal = _cut((table.sheet, table.encoding, table.separator, table.decimal))
    doubts = _cut(table.doubts[:MAX_ITEMS], MAX_SENTENCE)
    spelled = replace(table, sheet=sheet, encoding=encoding, separator=separator, decimal=decimal)
    return replace(spelled, columns=columns, sample=sample, notes=notes, doubts=doubts)


def _cut(texts: tuple[str, ...], length: int = MAX_CELL) -> tuple[str, ...]:
    return tuple(text if len(text) <= length else text[: length - 1] + "…" for text in texts)
