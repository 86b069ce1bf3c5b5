"""Turns a worker's untrusted description of tables into records of bounded size."""

import json
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from mayirun.execution.protocol import ProtocolViolation, WorkerMessage
from mayirun.messages import Table

MAX_TABLES = 100
MAX_COLUMNS = 2000
MAX_SAMPLE_ROWS = 200
MAX_ITEMS = 50  # distinct values, notes and doubts
MAX_CELL = 200  # characters
MAX_SENTENCE = 1000
MAX_CHARACTERS = 1_000_000  # for one file
COLUMN_TYPES = {"text", "integer", "number", "date", "datetime", "time", "boolean"}
_TABLES = TypeAdapter(tuple[Table, ...])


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
    return Table(
        table.variable, table.rows, columns, sample, sheet, encoding, separator, decimal, notes, doubts
    )


def _cut(texts: tuple[str, ...], length: int = MAX_CELL) -> tuple[str, ...]:
    return tuple(text if len(text) <= length else text[: length - 1] + "…" for text in texts)
