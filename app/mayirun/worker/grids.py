"""Writes a DataFrame as the CSV that the page's grid is read from.

Its first three rows are: the rows that follow and the rows of the frame; the columns' names; their kinds.
"""

from __future__ import annotations

import csv
import io
import sys
from typing import IO, Any

MAX_CELLS = 20_000_000
MAX_COLUMNS = 200
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def fits(frame: Any) -> bool:
    return bool(len(frame) and 0 < frame.shape[1] <= MAX_COLUMNS)


def write(frame: Any, file: IO[bytes]) -> None:
    pandas, kept = sys.modules["pandas"], frame.iloc[: MAX_CELLS // frame.shape[1]]
    has_labels = any(kept.index.names) or not kept.index.equals(pandas.RangeIndex(len(kept)))
    levels = [kept.index.get_level_values(at) for at in range(kept.index.nlevels if has_labels else 0)]
    columns = [*levels, *(column for _, column in kept.items())]
    text = io.TextIOWrapper(file, "utf-8", "replace", newline="")
    csv.writer(text).writerows(
        [
            [len(kept), len(frame)],
            [_name(column.name) for column in columns],
            ["number" if pandas.api.types.infer_dtype(one) in _NUMBERS else "text" for one in columns],
        ]
    )
    kept.to_csv(text, header=False, index=has_labels, lineterminator="\r\n")
    text.detach()


def _name(label: Any) -> str:
    parts = label if isinstance(label, tuple) else [label]
    return " ".join(str(part) for part in parts if part is not None).strip()
