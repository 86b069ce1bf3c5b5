"""Binds the tables and texts of attached files to variables, and `df` to the only table.

pandas would allow `.str` on a column of dates or prices that it left as text, so here that gets the text.
"""

from __future__ import annotations

import ast
import math
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .display import is_a
from .file_reads import AttachedFile, FileReads, start_of
from .import_hooks import after_import
from .relations import is_relation
from .tracebacks import is_called_by_the_code
from .unreadable import Unreadable

READING, BOUND_DF = "reading of ", "bound df"


class Attachments:
    def __init__(self, namespace: dict[str, Any], folder: str, note: Callable[[str], None]) -> None:
        self._namespace, self._folder, self._note = namespace, folder, note
        self._files: dict[str, AttachedFile] = {}
        self._tables: dict[str, dict[str, Any]] = {}  # file -> variable -> DataFrame, relation or text
        self._readings: dict[str, Any] = {}  # Both of those, as plain data.
        self._reads = FileReads(self._files, note)
        # Tables that code made before a file was read again: variable -> its value then, and the file.
        self._outdated: dict[str, tuple[weakref.ref[Any], str]] = {}
        self._df: Any = None  # What was bound to `df` here, for as long as the code has not assigned it.
        self.hint = ""  # For the latest run.
        after_import("pandas", self._patch_pandas)

    def variables(self) -> list[str]:
        return [name for tables in self._tables.values() for name in tables if name in self._namespace]

    def relation_names(self) -> set[str]:
        """The variables that would hold the same relation if the files were read again."""
        bound = [item for tables in self._tables.values() for item in tables.items()] + [("df", self._df)]
        return {name for name, value in bound if is_relation(value) and self._namespace.get(name) is value}

    def state(self) -> dict[str, Any]:
        """What to save with the variables, under names that no variable can have."""
        return {**self._readings, BOUND_DF: self._df}

    def readings(self) -> list[str]:
        return [reading["id"] for reading in self._readings.values()]

    def adopt(self, state: dict[str, Any]) -> None:
        self._df = state.get(BOUND_DF)
        self._readings = {name: value for name, value in state.items() if name.startswith(READING)}
        for held in (self._files, self._tables, self._outdated):
            held.clear()
        for name, reading in self._readings.items():
            file = name.removeprefix(READING)
            self._tables[file] = reading["tables"]
            self._files[file] = AttachedFile(f"{self._folder}/{file}", *reading["file"])

    def load(
        self,
        file: str,
        variable: str,
        options: dict[str, Any],
        reading: str = "",
        memory: float = math.inf,
        progress: Callable[[float], None] = lambda _: None,
    ) -> dict[str, Any]:
        """A table that needs over `memory` bytes is bound as a relation."""
        from .readers import read_file

        self._unload(file)  # A reading that is being corrected must not stay in use if the new one fails.
        try:
            found = read_file(Path(path := f"{self._folder}/{file}"), variable, options, memory, progress)
        except Unreadable as error:
            return {"ok": False, "error": str(error)}
        except OSError as error:
            return {"ok": False, "error": f"The file cannot be opened ({error.strerror}). Attach it again."}
        if found.contents:
            return {"ok": True, "contents": found.contents}
        self._tables[file] = found.values
        self._namespace.update(found.values)
        fields = variable, options, found.tables, start_of(path)
        self._files[file] = AttachedFile(path, *fields)
        self._readings[READING + file] = {"id": reading, "tables": self._tables[file], "file": fields}
        return {"ok": True, "tables": found.tables, "document": found.document}

    def as_attached(self, name: str, sheet: str | None = None) -> Any:
        """A table read afresh, for a recipe."""
        from .tables import read_tables

        file = self._files[name]
        tables = read_tables(file.path, file.variable, file.options)
        return next(frame for frame, table in tables if sheet in (None, table["sheet"]))

    def keep_only(self, files: list[str]) -> None:
        for file in self._files.keys() - set(files):
            self._unload(file)

    def _unload(self, file: str) -> None:
        self._readings.pop(READING + file, None)
        if self._files.pop(file, None):
            self._mark_outdated(file)
        for name, value in self._tables.pop(file, {}).items():
            held = self._namespace.get(name)
            # A text that has been restored is no longer the same object.
            if held is value or (type(held) is type(value) is str and held == value):
                del self._namespace[name]

    def bind_df(self, files: list[str]) -> None:
        values = [value for file in dict.fromkeys(files) for value in self._tables.get(file, {}).values()]
        tables = [value for value in values if not isinstance(value, str)]
        if "df" in self._namespace and (self._df is None or self._namespace["df"] is not self._df):
            self._df = None
        elif len(tables) == 1:
            self._df = self._namespace["df"] = tables[0]
        else:
            self._df = None
            self._namespace.pop("df", None)

    def disown_df(self) -> None:
        """The code assigns `df` itself, perhaps to the very same table."""
        self._df = None

    def before_run(self, code: ast.Module) -> None:
        self.hint = ""
        self._reads.seen.clear()
        for name, (value, file) in self._outdated.items():
            if name in self._namespace and self._namespace[name] is value() and _uses(code, name):
                fate = "read again" if file in self._files else "removed"
                current = ", ".join(f"`{variable}`" for variable in self.variables()[:5]) or "none"
                self._note(
                    f"`{name}` was made before {file} was {fate}, so it may hold the old data. "
                    f"The attached tables are now: {current}."
                )

    def after_run(self, code: ast.Module) -> None:
        texts = [str(node.value) for node in ast.walk(code) if isinstance(node, ast.Constant)]
        for file in self._files.values():
            if (
                file.is_reread
                and file.corrections
                and file.name not in self._reads.seen
                and any(file.name in t for t in texts)
            ):
                self._note(
                    f"The settings for reading {file.name} hold for {self._variables_of(file.name)} and for "
                    "pandas' read_csv and read_excel, until the file is rewritten. "
                    "Any other reader gets the file as it is."
                )

    def _variables_of(self, file: str) -> str:
        return ", ".join(f"`{name}`" for name in list(self._tables.get(file, {}))[:5]) or "no variable"

    def _mark_outdated(self, file: str) -> None:
        others = [frame for name, tables in self._tables.items() if name != file for frame in tables.values()]
        for name, value in self._namespace.items():
            is_table = is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series")
            if is_table and not any(value is frame for frame in others):
                self._outdated[name] = weakref.ref(value), file

    def _patch_pandas(self, pandas: Any) -> None:
        self._reads.patch(pandas)
        pandas.Series.str = _TextAccessor(vars(pandas.Series)["str"], self._as_spelled)

    def _as_spelled(self, column: Any) -> Any:
        """None unless every value comes from an attached table's column of that name."""
        from .tables import spellings

        for file, tables in self._tables.items():
            if self._files[file].is_reread and any(column.name in frame for frame in tables.values()):
                with suppress(Unreadable, OSError):
                    known = spellings(self._files[file].path, column.name, self._files[file].options)
                    if known and all(value in known for value in column.dropna()):
                        value, example = next(iter(known.items()))
                        # The model was shown ISO dates, and may have matched those against this text.
                        if column.dtype.kind == "M" and not example.startswith(f"{value:%Y-%m-%d}"):
                            self.hint = f"{column.name!r} holds dates. Use .dt.year or .dt.month, not .str."
                        self._note(f"`.str` took {column.name!r} as {file} spells it, such as {example!r}.")
                        return column.map(known).astype(object)
        return None


class _TextAccessor:
    """Stands in for `Series.str`."""

    def __init__(self, accessor: Any, as_spelled: Callable[[Any], Any]) -> None:
        self._accessor, self._as_spelled = accessor, as_spelled

    def __get__(self, column: Any, owner: type) -> Any:
        try:
            return self._accessor.__get__(column, owner)
        except AttributeError:
            if is_called_by_the_code() and (text := self._as_spelled(column)) is not None:
                return text.str
            raise


def _uses(code: ast.Module, name: str) -> bool:
    """Whether the code reads the variable before it assigns it anew."""
    for statement in code.body:
        uses = {
            type(node.ctx) for node in ast.walk(statement) if isinstance(node, ast.Name) and node.id == name
        }
        if uses:
            return ast.Load in uses or isinstance(statement, ast.AugAssign)
    return False
