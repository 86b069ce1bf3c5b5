"""CSV and its kin. The dialect and header come from the first rows; pandas' C parser splits the rest."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .cells import MAX_VALUE_BYTES, Cells, fills_its_width, shape_of
from .columns import kind_of
from .layout import HEAD_ROWS, Grid, check_width, find_header
from .report import Options, Report, Unreadable, quoted, rows_named

if TYPE_CHECKING:
    from .cells import Array

MAX_CELLS = 100_000_000
_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 21
_SEPARATORS = "\t;|,"  # Commas are also found inside values, so they lose ties.
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_DECLARATION = re.compile(rb'"?sep=([^\n"])"?[,;\t ]*\n', re.IGNORECASE)


class _Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    escape: str | None = None


class _Head:
    """The first rows, split one way."""

    def __init__(self, lines: list[str], dialect: _Dialect, count: int = HEAD_ROWS) -> None:
        self.dialect = dialect
        self.rows: list[list[str]] = []
        self.lines_before = [0]
        reader = csv.reader(
            lines,
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            skipinitialspace=True,
        )
        # The limit belongs to the whole process, in which the person's code runs too.
        limit = csv.field_size_limit(2**31 - 1)
        try:
            for row in islice(reader, count):
                self.rows.append(row)
                self.lines_before.append(reader.line_num)
        finally:
            csv.field_size_limit(limit)
        self.filled = [row for row in self.rows if "".join(row).strip()]
        widths = Counter(len(row) for row in self.filled if len(row) > 1)
        self.width, agreeing = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
        self.agreement = agreeing / max(len(self.filled), 1)

    def merit(self) -> float:
        cells = [cell for row in self.filled[:50] for cell in row[:50] if cell] or [""]
        unsplit = sum(bool(re.search(r'[\t;|]|"$', cell)) for cell in cells) / len(cells)
        split = sum(len(row) > 1 for row in self.filled) / max(len(self.filled), 1)
        return (self.agreement + split) * (1 - unsplit / 2) * (1 + min(self.width, 5) / 100)


def read_delimited(data: bytes, options: Options, report: Report, only_if_regular: bool) -> Grid | None:
    """`data` is UTF-8. With `only_if_regular`, text that is not clearly a table gives None."""
    if b"\r" in data:
        data = (
            data.replace(b"\r", b"")
            if data.count(b"\r\n") == data.count(b"\r")
            else re.sub(rb"\r+\n|\r", b"\n", data)
        )
    separator = _chosen_separator(options.separator)
    if declared := _DECLARATION.match(data):
        separator = separator or _chosen_separator(declared[1].decode("latin-1"))
        data = data[declared.end() - 1 :]
    wanted = HEAD_ROWS + max(options.header_row, 0)
    end = data.find(b"\n", _HEAD_BYTES) + 1 or len(data)
    lines = io.StringIO(data[:end].decode(), newline="\n").readlines()
    dialect = _dialect(lines, separator)
    head = _Head(lines, dialect, wanted)
    if only_if_regular and not separator and not _is_regular(head):
        return None
    report.separator = dialect.separator if any(len(row) > 1 for row in head.rows) else separator
    header, start = find_header(head.rows, options.header_row, report)
    offset = len("".join(lines[: head.lines_before[start]]).encode())
    width = max(map(len, [header, [""], *head.rows[start:]]))
    check_width(width)
    columns = _Splitter(dialect, width, head.rows[start:], start + 1, report).split(data, offset)
    _note_short_rows(head, start, report)
    return Grid(header, columns, start + 1, report)


def _chosen_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator) > 1 or not separator.isascii() or separator in ('"', "\n", "\r", "\0"):
        raise Unreadable(
            f'The separator {quoted(given)} cannot be used. Give one character, such as ";", or "tab".'
        )
    return separator


def _dialect(lines: list[str], separator: str) -> _Dialect:
    text = "".join(lines[:HEAD_ROWS])
    single = '"' not in text and len(re.findall(r"(?m)(?:^|[,;\t|])'[^'\n]*'(?=$|[,;\t|])", text)) > 2
    escaped = re.search(r'[^\\\n]\\"[^,;\t|\n"]', text) and not re.search(r'[^,;\t|\n\\"]""[^,;\t|\n]', text)
    quote, escape = "'" if single else '"', "\\" if escaped else None
    if separator:
        return _Dialect(separator, quote, escape)
    heads = [_Head(lines, _Dialect(each, quote, escape)) for each in _SEPARATORS if each in text]
    best = max(heads, key=_Head.merit, default=None)
    if best and best.width > 1 and not _is_one_column(best):
        return best.dialect
    spaced = _Head(lines, _Dialect(" ", quote, escape))
    if spaced.agreement == 1 and _is_regular(spaced):
        return spaced.dialect
    return _Dialect("\x1f", quote, escape)  # A separator that text does not hold.


def _is_one_column(head: _Head) -> bool:
    """Whether the separator only turns up inside the values under a single name, as in 3,75."""
    if len(head.filled[0]) > 1:
        return False
    lines = [head.dialect.separator.join(row) for row in head.filled[1:]]
    if all(kind_of(shape_of(line)) != "text" for line in lines):
        return True
    split = [row for row in head.filled if len(row) > 1]
    return len(split) == 1 < len(lines) or (
        head.agreement < 0.3 and len(head.filled[-1]) == 1 and len(lines) > 20
    )


def _is_regular(head: _Head) -> bool:
    """Whether the rows agree enough to tell a table from prose or a log."""
    rows = [row for row in head.filled if len(row) == head.width]
    if head.width < 2 or len(rows) < 2 or head.agreement < 0.6:
        return False
    if head.dialect.separator in "\t;|":
        return any(cell.strip() for row in rows for cell in row[1:]) and any(
            row[0].strip() or len(row) > 2 for row in rows
        )
    kinds = [[kind_of(shape_of(cell)) for cell in row] for row in rows]
    valued = any("text" not in column and "blank" not in column for column in zip(*kinds[1:]))
    if head.dialect.separator == " ":
        return valued and len(rows) > 2 and set(kinds[0]) <= {"text", "blank"}
    return valued or all(len(cell.split()) <= 3 and not cell.endswith(".") and cell for cell in rows[0])


def _note_short_rows(head: _Head, start: int, report: Report) -> None:
    short = [at for at, row in enumerate(head.rows[start:-1], start + 1) if 1 < len(row) < head.width]
    if short:
        report.notes.add(
            f"Some rows have too few cells, such as {rows_named(short[:3])}. The rest of each is missing."
        )


class _Splitter:
    """Splits rows into columns a block at a time, which bounds the parser's own memory."""

    def __init__(
        self, dialect: _Dialect, width: int, sample: list[list[str]], first_row: int, report: Report
    ) -> None:
        self._dialect, self._first_row, self._report = dialect, first_row, report
        self._types = [_storage([row[at] for row in sample if at < len(row)]) for at in range(width)]
        self._rows = 0
        self._warned = False

    def split(self, data: bytes, start: int) -> list[Cells]:
        blocks: list[list[Array]] = []
        size = _BLOCK_BYTES + len(self._types) * 20_000
        while start < len(data) or not blocks:
            end = data.find(b"\n", start + size) + 1 or len(data)
            block = self._block(data[start:end], last=end == len(data))
            if block is None:
                size *= 2  # The cut fell inside a quoted cell.
                continue
            blocks.append(block)
            self._rows += len(block[0])
            start = end
        columns, lengths = [], [len(block[0]) for block in blocks]
        for _ in self._types:
            parts = [
                block.pop(0) if block else np.zeros(length, "S8") for block, length in zip(blocks, lengths)
            ]
            columns.append(Cells.joined(parts))
        return columns

    def _block(self, text: bytes, last: bool) -> list[Array] | None:
        quoting = csv.QUOTE_MINIMAL
        lines = text.count(b"\n")
        while True:
            if (self._rows + lines) * len(self._types) > MAX_CELLS:
                raise Unreadable(f"The table has over {MAX_CELLS:,} cells. Read it in parts with code.")
            try:
                columns = self._parse(text, quoting)
            except pd.errors.ParserError as error:
                if wider := re.search(r"saw (\d+)", str(error)):
                    check_width(int(wider[1]))
                    self._types += ["S8"] * (max(int(wider[1]), len(self._types) * 5 // 4) - len(self._types))
                elif "EOF inside string" not in str(error):
                    raise Unreadable(
                        f"The rows cannot be split ({str(error).strip()}). Save it again as CSV."
                    ) from None
                elif not last:
                    return None
                else:
                    quoting = csv.QUOTE_NONE
                    self._report.doubts.add(
                        "A quote is never closed, so quotes were read as plain text and cells may be shifted. Fix the file."
                    )
                continue
            full = [
                at
                for at, values in enumerate(columns)
                if values.dtype.kind == "S" and fills_its_width(values)
            ]
            if not full:
                if len(columns[0]) < lines:
                    self._check_for_swallowed_rows(columns)
                return columns
            for at in full:
                self._types[at] = _packed_type(columns[at].itemsize * 2 - 1)

    def _parse(self, text: bytes, quoting: Any) -> list[Array]:
        # The parser takes its width from the first row, and never checks that row, so it gets one of ours.
        ruler = self._dialect.separator.join("x" * len(self._types)).encode() + b"\n"
        frame = pd.read_csv(
            io.BytesIO(ruler + text),
            sep=self._dialect.separator,
            quotechar=self._dialect.quote,
            escapechar=self._dialect.escape,
            quoting=quoting,
            header=None,
            dtype=dict(enumerate(self._types)),
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            engine="c",
        )
        # Early releases of pandas 2 turn fixed-width columns into objects.
        return [np.asarray(frame[at].to_numpy()[1:], dtype=kind) for at, kind in enumerate(self._types)]

    def _check_for_swallowed_rows(self, columns: list[Array]) -> None:
        """A stray quote makes one cell of all the rows up to the next quote."""
        separator, needed = self._dialect.separator, max(len(self._types) - 1, 1)
        for cells in map(Cells, columns):
            for row in cells.holding_newlines().tolist():
                text = cells.at(row)
                if text.count(separator) >= needed * max(text.count("\n"), 1) and not self._warned:
                    self._warned = True
                    self._report.doubts.add(
                        f"A cell in row {self._first_row + self._rows + row} ({quoted(text)}) seems to hold "
                        "other rows. If so, remove the stray quote in the file."
                    )


def _packed_type(longest: int) -> str:
    return f"S{longest // 8 * 8 + 8}" if longest < MAX_VALUE_BYTES else "object"


def _storage(sample: list[str]) -> str:
    """Bytes are quicker for values and repeated text; strings are quicker for text that keeps changing."""
    texts = {cell for cell in sample if kind_of(shape_of(cell)) == "text"}
    if len(texts) > HEAD_ROWS // 2:
        return "object"
    return _packed_type(max((len(cell.encode()) for cell in sample), default=0))
