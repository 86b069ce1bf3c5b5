"""Binds the tables of attached files to variables, and `df` to the only one.

Models read the file again however they are told not to. Where pandas alone would misread it, such a call gets
the table as it was described to the model, with a note. Likewise `.str`, which pandas would allow on a column of
dates or prices that it left as text, gets that text.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .import_hooks import after_import
from .tracebacks import RUN_PREFIX

# Any other argument, such as `skiprows` or `dtype`, shows that the code wants a reading of its own.
_AS_DESCRIBED = {"sep": "separator", "delimiter": "separator", "encoding": "encoding", "decimal": "decimal"}


class Attachments:
    def __init__(self, namespace: dict[str, Any], folder: str, note: Callable[[str], None]) -> None:
        self._namespace, self._folder, self._note = namespace, folder, note
        self._messy: dict[str, tuple[dict[str, Any], dict[str, Any], tuple[int, int]]] = {}
        self._tables: dict[str, dict[str, Any]] = {}  # file -> variable -> DataFrame
        self._options: dict[str, dict[str, Any]] = {}
        self._df: Any = None  # What was bound to `df` here, for as long as the code has not assigned it.
        self.hint = ""  # For the latest run.
        after_import("pandas", self._patch_pandas)

    def variables(self) -> list[str]:
        return [name for tables in self._tables.values() for name in tables if name in self._namespace]

    def load(self, file: str, variable: str, options: dict[str, Any]) -> dict[str, Any]:
        self._messy.pop(file, None)
        # A reading that is being corrected must not stay in use if the new one fails.
        for name, frame in self._tables.pop(file, {}).items():
            if self._namespace.get(name) is frame:
                del self._namespace[name]
        try:
            from .tables import Unreadable, read_tables
        except ImportError as error:
            return {"ok": False, "error": f"Reading tables needs a library that this Python lacks ({error})."}
        try:
            tables = read_tables(f"{self._folder}/{file}", variable, options)
        except Unreadable as error:
            return {"ok": False, "error": str(error)}
        self._tables[file] = {description["variable"]: frame for frame, description in tables}
        self._namespace.update(self._tables[file])
        self._options[file] = options
        if len(tables) == 1 and _is_messy(tables[0][1]):
            self._messy[file] = tables[0][1], options, self._size_and_mtime(file)
        return {"ok": True, "tables": [description for _, description in tables]}

    def bind_df(self, files: list[str]) -> None:
        tables = [item for file in dict.fromkeys(files) for item in self._tables.get(file, {}).items()]
        if "df" in self._namespace and (self._df is None or self._namespace["df"] is not self._df):
            self._df = None
        elif len(tables) == 1:
            self._df = self._namespace["df"] = tables[0][1]
        else:
            self._df = None
            self._namespace.pop("df", None)

    def disown_df(self) -> None:
        """The code assigns `df` itself, perhaps to the very same table."""
        self._df = None

    def _size_and_mtime(self, file: str) -> tuple[int, int]:
        found = os.stat(f"{self._folder}/{file}")  # noqa: PTH116
        return found.st_size, found.st_mtime_ns

    def _patch_pandas(self, pandas: Any) -> None:
        pandas.read_csv, pandas.read_excel = self._patched(pandas.read_csv), self._patched(pandas.read_excel)
        pandas.Series.str = _TextAccessor(vars(pandas.Series)["str"], self._as_spelled)

    def _as_spelled(self, column: Any) -> Any:
        """None unless every value comes from an attached table's column of that name."""
        from .tables import Unreadable, spellings

        for file, tables in self._tables.items():
            if any(column.name in frame for frame in tables.values()):
                with suppress(Unreadable, OSError):
                    known = spellings(f"{self._folder}/{file}", column.name, self._options[file])
                    if known and all(value in known for value in column.dropna()):
                        value, example = next(iter(known.items()))
                        # The model was shown ISO dates, and may have matched those against this text.
                        if column.dtype.kind == "M" and not example.startswith(f"{value:%Y-%m-%d}"):
                            self.hint = f"{column.name!r} holds dates. Use .dt.year or .dt.month, not .str."
                        self._note(f"`.str` took {column.name!r} as {file} spells it, such as {example!r}.")
                        return column.map(known).astype(object)
        return None

    def _patched(self, reader: Any) -> Any:
        @functools.wraps(reader)
        def read(*arguments: Any, **given: Any) -> Any:
            if (
                _is_called_by_the_code()
                and len(arguments) == 1
                and isinstance(arguments[0], (str, os.PathLike))
            ):
                with suppress(OSError, ValueError):
                    if (
                        frame := self._read_again(os.path.relpath(arguments[0], self._folder), given)
                    ) is not None:
                        return frame
            return reader(*arguments, **given)

        return read

    def _read_again(self, file: str, given: dict[str, Any]) -> Any:
        given = {key: value for key, value in given.items() if (key, value) != ("header", 0)}  # The default.
        if file not in self._messy:
            return None
        description, options, version = self._messy[file]
        agrees = all(key in _AS_DESCRIBED and description[_AS_DESCRIBED[key]] == given[key] for key in given)
        if not agrees or version != self._size_and_mtime(file):
            return None
        from .tables import read_tables

        self._note(f"{file} was read as when it was attached.")
        # Afresh, since the code may have changed the loaded table.
        return read_tables(f"{self._folder}/{file}", description["variable"], options)[0][0]


class _TextAccessor:
    """Stands in for `Series.str`."""

    def __init__(self, accessor: Any, as_spelled: Callable[[Any], Any]) -> None:
        self._accessor, self._as_spelled = accessor, as_spelled

    def __get__(self, column: Any, owner: type) -> Any:
        try:
            return self._accessor.__get__(column, owner)
        except AttributeError:
            if _is_called_by_the_code() and (text := self._as_spelled(column)) is not None:
                return text.str
            raise


def _is_called_by_the_code() -> bool:
    return sys._getframe(2).f_code.co_filename.startswith(RUN_PREFIX)


def _is_messy(description: dict[str, Any]) -> bool:
    plain = description["separator"] in ("", ",") and description["encoding"] in ("", "utf-8")
    return bool(description["notes"]) or not plain
