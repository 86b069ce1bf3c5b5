"""Binds the tables of attached files to variables, and `df` to the only one."""

from __future__ import annotations

from typing import Any


class Attachments:
    def __init__(self, namespace: dict[str, Any], folder: str) -> None:
        self._namespace, self._folder = namespace, folder
        self._tables: dict[str, dict[str, Any]] = {}  # file -> variable -> DataFrame
        self._df: Any = None  # What was bound to `df` here, for as long as the code has not assigned it.

    def load(self, file: str, variable: str, options: dict[str, Any]) -> dict[str, Any]:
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
