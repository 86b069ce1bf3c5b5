"""What pandas' readers give when code reads an attached file again, as models do however they are told not to.

Where pandas alone would misread the file, the call gets the table as it was described to the model. A call that
asks for a reading of its own gets that, with the person's corrections for defaults.
"""

from __future__ import annotations

import codecs
import functools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .tracebacks import is_called_by_the_code

# These help pandas through a file. They say nothing that the table reader does not find out.
_NEEDLESS = {"engine", "low_memory", "on_bad_lines", "encoding_errors", "skipinitialspace", "quotechar"}
_SPELLING = {"sep", "delimiter", "encoding", "decimal", "thousands", "dayfirst"}
_SELECTION = {"sheet_name", "usecols", "nrows", "index_col", "parse_dates", "dtype"}
_OTHER_MARK = {".": ",", ",": "."}


@dataclass
class AttachedFile:
    path: str
    variable: str
    options: dict[str, Any]
    descriptions: list[dict[str, Any]]
    start: bytes  # While the file still starts so, it is spelled as it was.

    @property
    def name(self) -> str:
        return os.path.basename(self.path)  # noqa: PTH119

    @property
    def corrections(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if value and key != "guessed"}

    @property
    def is_reread(self) -> bool:
        """Whether the table reader can give its cells again: not of a text, of Parquet or of a relation."""
        in_memory = [table for table in self.descriptions if not table.get("is_relation")]
        return bool(in_memory) and not self.name.lower().endswith(".parquet")

    @property
    def is_messy(self) -> bool:
        return bool(self.corrections) or any(
            table["notes"]
            or table["doubts"]
            or table["separator"] not in ("", ",")
            or table["encoding"] not in ("", "utf-8")
            for table in self.descriptions
        )


def start_of(path: str) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read(65536)


class FileReads:
    def __init__(self, files: dict[str, AttachedFile], note: Callable[[str], None]) -> None:
        self._files, self._note = files, note
        self.seen: set[str] = set()  # The files that the latest run gave to these readers.

    def patch(self, pandas: Any) -> None:
        for name in ("read_csv", "read_table", "read_excel"):
            setattr(pandas, name, self._patched(getattr(pandas, name)))
        pandas.ExcelFile.parse = self._patched(pandas.ExcelFile.parse)

    def _patched(self, reader: Any) -> Any:
        import inspect

        signature = inspect.signature(reader)
        source_name = next(iter(signature.parameters))

        @functools.wraps(reader)
        def read(*arguments: Any, **named: Any) -> Any:
            if not is_called_by_the_code():
                return reader(*arguments, **named)
            given = dict(zip(signature.parameters, arguments), **named)
            if not (file := self._attached(source := given.pop(source_name, None))):
                return reader(*arguments, **named)
            self.seen.add(file.name)
            if (tables := _as_attached(file, given, "sheet_name" in signature.parameters)) is not None:
                self._note(f"{file.name} was read as when it was attached.")
                return tables
            defaults = _as_arguments(file.corrections, given).items()
            frame = reader(
                source, **{key: value for key, value in defaults if key in signature.parameters}, **given
            )
            self._compare(file, frame, given)
            return frame

        return read

    def _attached(self, source: Any) -> AttachedFile | None:
        """The messy file that a path or an unread stream stands for, unless it was rewritten."""
        with suppress(OSError, ValueError, TypeError, AttributeError):
            path = source if isinstance(source, (str, os.PathLike)) or source.tell() else source.name
            for file in self._files.values():
                if os.path.abspath(path) == file.path and file.is_reread and file.is_messy:  # noqa: PTH100
                    return file if start_of(file.path).startswith(file.start) else None
        return None

    def _compare(self, file: AttachedFile, frame: Any, given: dict[str, Any]) -> None:
        rows = {table["rows"] for table in file.descriptions}
        differs = hasattr(frame, "index") and "nrows" not in given and len(frame) not in rows
        if differs or file.corrections:
            names = ", ".join(f"`{table['variable']}`" for table in file.descriptions[:5])
            self._note(
                f"The code asked for pandas' own reading of {file.name}, whose rows or values may differ from "
                f"those of {names}."
            )


def _as_attached(file: AttachedFile, given: dict[str, Any], by_sheet: bool) -> Any:
    """None if the arguments ask for something that the table reader does not do."""
    from .tables import Unreadable, read_tables

    asked = {key for key, value in given.items() if not (key == "header" and value in (0, "infer"))}
    if asked - _NEEDLESS - _SPELLING - _SELECTION:
        return None
    with suppress(Unreadable, LookupError, TypeError, ValueError):
        options = {**file.options, **_as_options(given, file.descriptions[0]), **file.corrections}
        # Afresh, since the code may have changed the loaded table.
        frames = {table["sheet"]: frame for frame, table in read_tables(file.path, file.variable, options)}
        if not by_sheet or "" in frames:
            (frame,) = frames.values()
            return _selected(frame, given)
        import pandas

        with pandas.ExcelFile(file.path, "calamine" if "python_calamine" in sys.modules else None) as book:
            names = book.sheet_names

        def sheet(key: Any) -> Any:
            return _selected(frames[str(names[key] if isinstance(key, int) else key)], given)

        wanted = given.get("sheet_name", 0)
        if isinstance(wanted, (int, str)):
            return sheet(wanted)
        return {key: sheet(key) for key in (frames if wanted is None else wanted)}
    return None


def _as_options(given: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    options = {
        "separator": given.get("sep") or given.get("delimiter"),
        "decimal": given.get("decimal") or _OTHER_MARK.get(given.get("thousands") or ""),
        "date_order": "dmy" if given.get("dayfirst") else "",
        "header_row": int(given.get("header") == 0 and table["columns"][-1]["name"].startswith("column_")),
    }
    if given.get("encoding") and not table["encoding"].startswith("utf"):
        # Whoever writes latin-1 means Windows' version of it, which has the euro sign.
        name = codecs.lookup(given["encoding"]).name
        options["encoding"] = "cp1252" if name == "iso8859-1" else name
    return {key: value for key, value in options.items() if value}


def _selected(frame: Any, given: dict[str, Any]) -> Any:
    dates = given.get("parse_dates")
    if isinstance(dates, list) and any(frame[name].dtype.kind != "M" for name in dates):
        raise ValueError("Only pandas takes that column for dates.")
    for name, kind in dict(given.get("dtype") or {}).items():
        if kind in (str, object, "str", "string", "object") and frame[name].dtype.kind != "O":
            raise ValueError("Only pandas has that column as it is spelled.")
        frame[name] = frame[name].astype(kind)
    if (columns := given.get("usecols")) is not None:
        frame = frame[sorted(columns, key=list(frame).index)]
    index = given.get("index_col")
    if index is not None and index is not False:
        frame = frame.set_index(frame.columns[index] if isinstance(index, int) else index)
    return frame.iloc[: given.get("nrows")].copy() if given.keys() & {"nrows", "usecols"} else frame


def _as_arguments(corrections: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """pandas' words for the corrections on which the call says nothing."""
    arguments: dict[str, Any] = {}
    if "encoding" in corrections:
        arguments["encoding"] = corrections["encoding"]
    if len(corrections.get("separator", "")) == 1 and "delimiter" not in given:
        arguments["sep"] = corrections["separator"]
    if "decimal" in corrections and not given.keys() & {"decimal", "thousands"}:
        arguments.update(decimal=corrections["decimal"], thousands=_OTHER_MARK[corrections["decimal"]])
    if "date_order" in corrections:
        arguments["dayfirst"] = corrections["date_order"] == "dmy"
    if "header_row" in corrections and not given.keys() & {"header", "skiprows", "names"}:
        row = corrections["header_row"]
        arguments.update({"header": None} if row == -1 else {"skiprows": row - 1})
    return {key: value for key, value in arguments.items() if key not in given}
