"""Parquet, whose columns bring their own names and types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from ..unreadable import Unreadable
from .column_types import MAX_LISTED_VALUES, TypedColumn
from .description import describe
from .report import Report, shortened

_KINDS = {
    "integer": "integer",
    "floating": "number",
    "decimal": "number",
    "datetime64": "datetime",
    "time": "time",
    "boolean": "boolean",
}
_SAMPLE = 1000  # rows from which the size of a table in memory is judged


def size_in_memory(path: Path) -> int:
    """The file's own size says little, since a long text that repeats is stored once."""
    with _opened(path) as file:
        first = next(file.iter_batches(_SAMPLE), None)
        return int(first.nbytes / first.num_rows * file.metadata.num_rows) if first else 0


def read_parquet(path: Path, variable: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    with _opened(path) as file:
        frame = file.read().to_pandas(date_as_object=False)
    # An index that pandas stored under a name is data. An unnamed one only numbers the rows.
    named = [name for name in frame.index.names if name and name not in frame]
    frame = frame.reset_index(named).reset_index(drop=True).rename(columns=str)
    columns = [_column(name, frame[name]) for name in frame]
    return frame, describe(variable, frame, columns, Report(), 1)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            yield file
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise Unreadable(
            f"It is damaged, or not really Parquet ({shortened(str(error), 100)}). Save it again."
        ) from None


def _column(name: str, values: Any) -> TypedColumn:
    inferred = pd.api.types.infer_dtype(values)
    distinct = values.dropna().unique() if inferred in ("string", "categorical") else ()
    listed = tuple(map(str, distinct)) if len(distinct) <= MAX_LISTED_VALUES else ()
    return TypedColumn(name, _KINDS.get(inferred, "text"), None, int(values.isna().sum()), listed)
