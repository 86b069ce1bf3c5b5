"""A table's summary for the person and the model: plain JSON of bounded size."""

from __future__ import annotations

from typing import Any

import pandas as pd

from .column_types import TypedColumn
from .report import Report, shortened

MAX_DESCRIBED_COLUMNS = 60
SAMPLE_ROWS = 5
# A small table's sample is all of it. These are for a file's tables together.
MAX_FULL_ROWS = 200
MAX_FULL_CELLS = 2000
_MAX_CELL_CHARS = 80
_MAX_NAME_CHARS = 120


def describe(
    variable: str, frame: pd.DataFrame, columns: list[TypedColumn], report: Report, table_count: int
) -> dict[str, Any]:
    shown = columns[:MAX_DESCRIBED_COLUMNS]
    notes = report.notes.sentences()
    if len(shown) < len(columns):
        notes.append(
            f"Only the first {len(shown)} of {len(columns):,} columns are listed here. All are loaded."
        )
    is_small = len(frame) * table_count <= MAX_FULL_ROWS and frame.size * table_count <= MAX_FULL_CELLS
    rows = len(frame) if is_small else SAMPLE_ROWS
    cells = [[_cell(value, column.type) for value in frame[column.name].iloc[:rows]] for column in shown]
    return {
        "variable": variable,
        "rows": len(frame),
        "columns": [
            {
                "name": shortened(column.name, _MAX_NAME_CHARS),
                "type": column.type,
                "missing": column.missing,
                # A shortened value could not be matched in code, so long ones are not listed at all.
                "values": list(column.distinct)
                if all(shortened(text) == text for text in column.distinct)
                else [],
            }
            for column in shown
        ],
        "sample": [list(row) for row in zip(*cells)],
        "sheet": shortened(report.sheet, _MAX_NAME_CHARS),
        "encoding": report.encoding,
        "separator": report.separator,
        "decimal": report.decimal,
        "date_order": report.date_order,
        "unsure": sorted(report.unsure),
        "notes": notes,
        "doubts": report.doubts.sentences(),
    }


def _cell(value: Any, kind: str) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if kind == "integer":
        return str(int(value))
    return str(value).partition(" ")[0] if kind == "date" else shortened(str(value), _MAX_CELL_CHARS)
