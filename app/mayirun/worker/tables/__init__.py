"""Reads a file as people really save it into the DataFrames that a clean one would give.

Each format yields grids of cells as they are spelled; one path then finds the data and types the columns.
No row is left out and no ambiguous value is read without a note or a doubt that says so.

This runs inside the worker, perhaps in the person's own Python: 3.9 or later with pandas 2 or 3.
"""

from __future__ import annotations

import importlib.util
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from ..unreadable import TooLargeForMemory, Unreadable
from .cells import cell_text
from .data_rows import data_columns
from .delimited import read_delimited
from .description import describe
from .encoding import as_utf8
from .header import Grid, grid_from_rows, unique_name
from .json_tables import looks_like_json, read_json
from .parquet import read_parquet, size_in_memory
from .report import Options, Report, listed
from .workbooks import is_workbook, read_workbook

__all__ = ["Unreadable", "read_any_size", "read_tables", "spellings"]

MAX_BYTES = 1_000_000_000
MAX_TABLES = 100
_EMPTY = "The file holds no rows. Check that it was saved with its data."
_HEAD_BYTES = 1 << 20
# The formats that DuckDB reads too, with the memory that reading one here takes for each byte of it.
_PEAK_MEMORY = {".parquet": 3, **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), 6.5)}
_PEAK_MEMORY.update(dict.fromkeys((".json", ".jsonl", ".ndjson"), 20))


def read_any_size(
    path: Path, variable: str, options: dict[str, Any], memory: float, progress: Callable[[float], None]
) -> list[tuple[Any, dict[str, Any]]]:
    """As `read_tables`, but a table that needs over `memory` bytes is a DuckDB relation where it can be."""
    if (suffix := path.suffix.lower()) not in _PEAK_MEMORY:
        return read_tables(str(path), variable, options)
    size = size_in_memory(path) if suffix == ".parquet" else path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_workbook(head):
        return read_tables(str(path), variable, options)
    # The estimate errs on the high side, so without DuckDB it is worth a try.
    if size * _PEAK_MEMORY[suffix] < memory or (memory and not importlib.util.find_spec("duckdb")):
        with suppress(TooLargeForMemory):
            return read_tables(str(path), variable, options)
    checked = Options.checked(options, size)
    start = head.rpartition(b"\n")[0].decode(errors="replace").encode()
    if suffix == ".txt" and not read_delimited(start, checked, Report(), only_if_regular=True):
        return []
    from .large import read_large

    return [read_large(path, variable, checked, progress)]


def read_tables(
    path: str, variable: str, options: dict[str, Any]
) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each table with its description. A .txt file that is not a table gives none."""
    try:
        if path.lower().endswith(".parquet"):
            return [read_parquet(Path(path), variable)]
        checked = Options.checked(options, _checked_size(Path(path)))
        grids = _grids(Path(path), checked)
        if len(grids) > MAX_TABLES:
            raise Unreadable(
                f"The file holds over {MAX_TABLES} tables. Save those that you need in a new file."
            )
        tables = []
        for name, grid in zip(_variables(variable, grids), grids):
            columns = data_columns(grid, checked) if grid.columns else []
            if not columns:
                raise Unreadable(_EMPTY)
            frame = pd.DataFrame({column.name: column.values for column in columns}, copy=False)
            tables.append((frame, describe(name, frame, columns, grid.report, len(grids))))
        return tables
    except OSError as error:
        raise Unreadable(f"The file cannot be opened ({error.strerror}). Attach it again.") from None
    except MemoryError:
        raise TooLargeForMemory("It does not fit in memory. Save it as CSV, or raise memory_limit.") from None


def spellings(path: str, name: object, options: dict[str, Any]) -> dict[Any, str]:
    """For the converted columns of this name, the text from which each value was read."""
    checked = Options.checked(options, _checked_size(Path(path)))
    found: dict[Any, str] = {}
    for grid in _grids(Path(path), checked):
        for column in data_columns(grid, checked):
            if column.name == name and column.cells is not None:
                codes, texts = column.cells.texts()
                values = pd.Series(column.values).dropna()
                found.update(zip(values, texts[codes][values.index]))
    return found


def _checked_size(path: Path) -> int:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise TooLargeForMemory("The file is over 1 GB, too large to load at once. Save it as CSV.")
    return size


def _grids(path: Path, options: Options) -> list[Grid]:
    data, suffix, report = path.read_bytes(), path.suffix.lower(), Report()
    if is_workbook(data):
        return _sheets(data, options)
    if data.startswith((b"%PDF-", b"\x1f\x8b")):
        kind = "a PDF" if data.startswith(b"%") else "compressed with gzip"
        raise Unreadable(f"The file is {kind}, whatever its name says. Attach the table as CSV or .xlsx.")
    data = _unfenced(as_utf8(data, options, report))
    markup = re.match(rb"\s*<(?:[!?]|html|table|head|body|meta|div|style)", data, re.IGNORECASE)
    if markup or not re.search(rb"[^\s,;|]", data):
        if suffix == ".txt":
            return []
        raise Unreadable(
            "The file is a web page or XML. Open it and save it as .xlsx or CSV." if markup else _EMPTY
        )
    by_line = suffix in (".jsonl", ".ndjson")
    named_json = by_line or suffix == ".json"
    if looks_like_json(data) or (named_json and re.match(rb"\s*[\[{/\x1e]", data)):
        try:
            return read_json(data.decode(), by_line, options, report)
        except Unreadable:
            if suffix == ".txt":
                return []
            raise
    misnamed = named_json or suffix in (".xlsx", ".xlsm", ".xls", ".ods")
    grid = read_delimited(data, options, report, only_if_regular=misnamed or suffix == ".txt")
    if grid is None and misnamed:
        raise Unreadable(
            f"The file is not really {suffix} and holds no table. Save it again as .xlsx or CSV."
        )
    return [grid] if grid else []


def _unfenced(data: bytes) -> bytes:
    """Without the Markdown fence that comes along when a table is copied from a chat."""
    fenced = re.fullmatch(rb"```\w*(\s.*)```\s*", data, re.DOTALL)
    return fenced[1] if fenced else data


def _sheets(data: bytes, options: Options) -> list[Grid]:
    grids, empty = [], []
    sheets = read_workbook(data)
    tallest = max((len(rows) for rows, _ in sheets), default=0)
    for rows, report in sheets:
        filled = list(islice((cell for row in rows for cell in row if cell.strip()), 2))
        if len(filled) < min(2, tallest or 1):
            empty.append(f"{report.sheet} ({cell_text(filled[0])})" if filled else report.sheet)
            continue
        # One header row is set for the whole file, and must not make its short sheets unreadable.
        header_row = 0 if len(rows) < options.header_row <= tallest else options.header_row
        grids.append(grid_from_rows(rows, header_row, report))
    if not grids:
        raise Unreadable(_EMPTY)
    if empty:
        grids[0].report.notes.add(f"Left out sheets with no table: {listed(empty)}.")
    return grids


def _variables(variable: str, grids: list[Grid]) -> list[str]:
    if len(grids) == 1:
        return [variable]
    names: list[str] = []
    for number, grid in enumerate(grids, 1):
        # Python normalises the names in code, so a name that is not normal could never be typed.
        sheet = unicodedata.normalize("NFKC", grid.report.sheet[:40].lower())
        words = "".join(char if f"a{char}".isidentifier() else " " for char in sheet).split()
        names.append(unique_name(f"{variable}_{'_'.join(words) or number}", names))
    return names
