"""Writes a DataFrame as the CSV that the page's grid is read from.

Its first three rows are: the rows that follow and the rows of the frame; the columns' names; their kinds.
"""

from __future__ import annotations

import csv
import io
import sys
import time
from typing import IO, Any

MAX_CELLS = 20_000_000
CELLS_AT_ONCE = 100_000
MAX_COLUMNS = 200
# A duration is written as its days first, so it compares as that number.
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "timedelta64")


def fits(frame: Any) -> bool:
    return bool(len(frame) and 0 < frame.shape[1] <= MAX_COLUMNS)


def write(frame: Any, file: IO[bytes], deadline: float) -> None:
    """Rows are left out beyond MAX_CELLS, and once the monotonic clock passes the deadline."""
    has_labels = any(frame.index.names) or not frame.index.equals(
        sys.modules["pandas"].RangeIndex(len(frame))
    )
    levels = [frame.index.get_level_values(at) for at in range(frame.index.nlevels if has_labels else 0)]
    columns = [*levels, *(column for _, column in frame.items())]
    text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
    text.write(_counts(0, 0))
    csv.writer(text).writerows([[_name(column.name) for column in columns], map(_kind, columns)])
    kept, most, step = 0, min(len(frame), MAX_CELLS // frame.shape[1]), CELLS_AT_ONCE // frame.shape[1]
    while kept < most and (not kept or time.monotonic() < deadline):
        rows = frame.iloc[kept : min(kept + step, most)]
        rows.to_csv(text, header=False, index=has_labels, lineterminator="\r\n")
        kept += len(rows)
    text.seek(0)
    text.write(_counts(kept, len(frame)))
    text.detach()


def _counts(kept: int, total: int) -> str:
    """Of a fixed width, to be filled in at the end."""
    return f"{kept:12},{total:12}\r\n"


def _kind(column: Any) -> str:
    values = getattr(column.dtype, "categories", column)
    return "number" if sys.modules["pandas"].api.types.infer_dtype(values) in _NUMBERS else "text"


def _name(label: Any) -> str:
    parts = label if isinstance(label, tuple) else [label]
    return " ".join(str(part) for part in parts if part is not None).strip()
