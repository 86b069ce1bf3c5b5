"""A table that does not fit in memory, as a DuckDB relation over its file.

DuckDB types a column by its first rows, and rounds a later 1.5 to 2 without a word. So every row is checked
once here, and the relation's SQL names the types that fit them all.
"""

from __future__ import annotations

import codecs
import glob
import re
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from ..relations import literal
from ..unreadable import Unreadable
from .column_types import TypedColumn
from .delimited import chosen_separator
from .description import describe
from .report import Options, Report, counted, quoted, shortened

MISSING = ["", "NA", "N/A", "NULL"]
_ENCODINGS = {"utf-8": "utf-8", "utf-8-sig": "utf-8", "utf-16": "utf-16", "iso8859-1": "latin-1"}
_OTHER_ENCODING = (
    "A table of this size can be read only as utf-8, utf-16 or latin-1. Set one of those as its encoding, or save it "
    "again as UTF-8."
)
_KINDS = {
    r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER": "integer",
    r"FLOAT|DOUBLE|DECIMAL[^[]*": "number",
    r"DATE": "date",
    r"TIMESTAMP[^[]*": "datetime",
    r"TIME[^[]*": "time",
    r"BOOLEAN": "boolean",
}

Progress = Callable[[float], None]


def read_large(path: Path, variable: str, options: Options, progress: Progress) -> tuple[Any, dict[str, Any]]:
    # By its name alone, so that a saved relation outlasts a move of the data folder.
    file, report, suffix = literal(f"./{glob.escape(path.name)}"), Report(), path.suffix.lower()
    try:
        if suffix == ".parquet":
            source, counts = f"read_parquet({file})", None
        elif suffix in (".json", ".jsonl", ".ndjson"):
            found: Any = duckdb.sql(f"FROM read_json({file}, sample_size = -1)")
            types = dict(zip(found.columns, map(str, found.types)))
            source, counts = f"read_json({file}, columns = {literal(types)})", None
        else:
            source, counts = _Csv(file, options, report).checked(progress)
        relation: Any = duckdb.sql(f"SELECT * FROM {source}")
        rows, *filled = counts or _scan(f"SELECT count(*), count(COLUMNS(*)) FROM {source}", progress)
        first = relation.limit(5).df()
    except duckdb.Error as error:
        if re.search("Invalid unicode|not utf-8 encoded", str(error)):
            raise Unreadable(_OTHER_ENCODING) from None
        cause = shortened(re.split("Possible|Try ", str(error))[0].strip(), 300)
        raise Unreadable(
            f"It is too large for memory, and DuckDB cannot read it: {cause} "
            "Correct that, change how it is read, or raise memory_limit."
        ) from None
    columns = [
        TypedColumn(name, _kind(str(kind)), None, rows - count)
        for name, kind, count in zip(first.columns, relation.types, filled)
    ]
    return relation, {**describe(variable, first, columns, report, 1), "rows": rows, "is_relation": True}


class _Csv:
    def __init__(self, file: str, options: Options, report: Report) -> None:
        self._file, self._options, self._report = file, options, report
        # DuckDB would rule out quotes in a file whose first rows have none.
        self._given: dict[str, Any] = {"quote": '"', "escape": '"', "nullstr": MISSING}
        self._given["encoding"] = report.encoding = _encoding(options.encoding)
        if options.separator:
            self._given["delim"] = chosen_separator(options.separator)
        if options.header_row:
            self._given.update(header=options.header_row > 0, skip=max(options.header_row - 1, 0))

    def checked(self, progress: Progress) -> tuple[str, list[int]]:
        """The call that reads it, then its number of rows and of each column's values."""
        types = self._settle_dialect()
        checks = {name: self._fits(name, kind) for name, kind in types.items() if kind != "VARCHAR"}
        counts, misfits = self._misfits(types, checks, progress)
        if integers := [name for name in misfits if types[name] == "BIGINT"]:
            # Leading zeros and long runs of digits mark a code.
            checks = {
                name: f"{self._fits(name, 'DOUBLE')} AND {_name(name)} NOT SIMILAR TO ' *(0[0-9]+|[0-9]{{19,}}) *'"
                for name in integers
            }
            types.update(dict.fromkeys(integers, "DOUBLE"))
            misfits = {name: cell for name, cell in misfits.items() if name not in integers}
            misfits.update(self._misfits(types, checks, progress)[1])
        for name in filter(misfits.__contains__, types):
            types[name] = "VARCHAR"
            self._report.doubts.about(name, "kept as text because of {value}.", value=quoted(misfits[name]))
        self._report.notes.add("Totals and footnotes are not left out. NA, N/A and NULL count as missing.")
        return self._call("read_csv", auto_detect=False, columns=types), counts

    def _misfits(
        self, names: Collection[str], checks: dict[str, str], progress: Progress
    ) -> tuple[list[int], dict[str, str]]:
        """The counts of rows and values, and for each column that fails its check a cell that does."""
        cells = "".join(f", any_value({_name(name)}) FILTER (NOT ({fits}))" for name, fits in checks.items())
        as_text = self._call("read_csv", auto_detect=False, columns=dict.fromkeys(names, "VARCHAR"))
        found = _scan(f"SELECT count(*), count(COLUMNS(*)){cells} FROM {as_text}", progress)
        counts, examples = found[: 1 + len(names)], found[1 + len(names) :]
        return counts, {name: cell for name, cell in zip(checks, examples) if cell is not None}

    def _settle_dialect(self) -> dict[str, str]:
        """Returns the types that the first rows suggest."""
        options, report = self._options, self._report
        sniffed = self._sniff(mark := options.decimal or ".")
        if not options.decimal and sniffed["Delimiter"] != ",":
            self._given["delim"] = sniffed["Delimiter"]
            if _numbers(with_comma := self._sniff(",")) > _numbers(sniffed):
                sniffed, mark = with_comma, ","
                report.doubts.add(
                    "Commas in numbers were read as decimal marks. If wrong, set the decimal mark."
                )
        report.separator, report.decimal = sniffed["Delimiter"], mark
        self._given.update(
            delim=report.separator,
            decimal_separator=mark,
            skip=sniffed["SkipRows"],
            header=sniffed["HasHeader"],
        )
        if sniffed["SkipRows"]:
            report.notes.add(f"Left out {counted(sniffed['SkipRows'], 'row')} above the table.")
        if not (sniffed["HasHeader"] or options.header_row):
            report.doubts.add(
                "No header was found, so the columns are numbered. If wrong, set the header row."
            )
        for key in ("DateFormat", "TimestampFormat"):
            if pattern := sniffed[key]:
                self._given[key.lower()] = self._in_date_order(pattern)
        return {column["name"]: column["type"] for column in sniffed["Columns"]}

    def _in_date_order(self, pattern: str) -> str:
        if pattern.startswith("%Y"):
            return pattern
        if not (order := self._options.date_order):
            self._report.doubts.add(f"Dates were read as {pattern}. If wrong, set the date order.")
            return pattern
        fields = iter([f"%{order[0]}", f"%{order[1]}", "%Y" if "%Y" in pattern else "%y"])
        return re.sub("%[dmyY]", lambda _: next(fields), pattern)

    def _sniff(self, mark: str) -> dict[str, Any]:
        sniffed: Any = duckdb.sql(f"FROM {self._call('sniff_csv', decimal_separator=mark)}")
        return dict(zip(sniffed.columns, sniffed.fetchall()[0]))

    def _call(self, function: str, **more: Any) -> str:
        named = ", ".join(f"{name} = {literal(value)}" for name, value in {**self._given, **more}.items())
        return f"{function}({self._file}, {named})"

    def _fits(self, name: str, kind: str) -> str:
        """The condition on a cell's text."""
        cell = _name(name)
        if kind == "BIGINT":
            return f"regexp_full_match({cell}, ' *[-+]?(0|[1-9][0-9]{{0,17}}) *')"
        if kind == "BOOLEAN":  # DuckDB would take yes and no as well.
            return f"lower({cell}) IN ('true', 'false')"
        if kind == "DOUBLE":
            pointed = f"translate({cell}, ',.', '.,')" if self._report.decimal == "," else cell
            return f"try_cast({pointed} AS DOUBLE) IS NOT NULL"
        if pattern := self._given.get(f"{kind.lower()}format"):
            return f"try_strptime({cell}, {literal(pattern)}) IS NOT NULL"
        whole = f" AND length(trim({cell})) <= 10" if kind == "DATE" else ""  # Or a time would be cut off.
        return f"try_cast({cell} AS {kind}) IS NOT NULL{whole}"


def _encoding(given: str) -> str:
    try:
        return _ENCODINGS[codecs.lookup(given or "utf-8").name]
    except LookupError:
        raise Unreadable(_OTHER_ENCODING) from None


def _numbers(sniffed: dict[str, Any]) -> int:
    return sum(column["type"] == "DOUBLE" for column in sniffed["Columns"])


def _name(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def _kind(sql_type: str) -> str:
    return next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, sql_type)), "text")


def _scan(query: str, progress: Progress) -> list[Any]:
    """The one row of a query that reads the whole file."""
    over = threading.Event()

    def watch() -> None:
        while not over.wait(0.25):
            if (percent := connection.query_progress()) >= 0:
                progress(percent / 100)

    with duckdb.connect() as connection:
        with suppress(duckdb.Error):  # In a notebook, that takes ipywidgets.
            connection.execute("SET enable_progress_bar = true")
        (watcher := threading.Thread(target=watch)).start()
        try:
            return list(connection.execute(query).fetchall()[0])
        finally:
            over.set()
            watcher.join()
