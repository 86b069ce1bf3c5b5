"""Splitting delimited rows into columns with pandas' C parser.

The first rows decide only how each column is stored. When a later cell does not fit (too long, or not a
number), the column is stored another way and read again, so a sample never changes what is read.
"""

from __future__ import annotations

import csv
import io
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..unreadable import TooLargeForMemory, Unreadable
from .cells import MAX_VALUE_BYTES, Array, Cells, ParsedNumbers, may_be_truncated, shape_of
from .column_types import cell_kind
from .header import check_width
from .numbers import MAX_INTEGER_DIGITS
from .report import Report, quoted

MAX_CELLS = 100_000_000
_BLOCK_BYTES = 1 << 22
_FLOAT, _INTEGER = _PARSED = "float64", "int64"
_ONLY_NUMBERS = re.compile(rb"(?:[-0-9.,;\t|]+\n)+")
_PLAIN_NUMBER = re.compile(r"-?9+(?:\.9+)?(?:[eE][-+]?9+)?")
_PLAIN_INTEGER = re.compile(r"|0|-?[1-9][0-9]*")
_NOT_THOUSANDS = re.compile(r"-?(?:0\.\d+|\d+\.(?:\d{1,2}|\d{4,}))")


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    escape: str | None = None


class CsvParser:
    """Works a block at a time, which bounds the parser's own memory."""

    def __init__(self, dialect: Dialect, samples: list[list[str]], first_row: int, report: Report) -> None:
        self._dialect, self._samples, self._first_row, self._report = dialect, samples, first_row, report
        self._types = [_text_type(sample) for sample in samples]
        self._markers: dict[int, list[str]] = {}
        self._warned = False

    def split(self, data: bytes, start: int, decimal: str) -> list[Cells]:
        size = _BLOCK_BYTES + len(self._types) * 20_000
        if len(data) > size and decimal != ",":
            self._choose_parsed(integers=bool(_ONLY_NUMBERS.fullmatch(data[-2000:].lstrip(b"\n"))))
        spans: list[slice] = []
        blocks: list[list[Array]] = []
        rows = 0
        while start < len(data) or not blocks:
            end = data.find(b"\n", start + size) + 1 or len(data)
            if (block := self._block(data[start:end], rows, last=end == len(data))) is None:
                size *= 2  # The cut fell inside a quoted cell.
                continue
            spans.append(slice(start, end))
            blocks.append(block)
            rows, start = rows + len(block[0]), end
        for at, span in enumerate(spans):
            if any(
                part.dtype.name in _PARSED and kind not in _PARSED
                for part, kind in zip(blocks[at], self._types)
            ):
                blocks[at] = self._block(data[span], 0, last=True) or []
        columns: list[Cells] = []
        lengths = [len(block[0]) for block in blocks]
        for at, kind in enumerate(self._types):
            # Blocks from before a wider row was met lack its columns.
            parts = [
                block.pop(0) if block else np.zeros(length, "S8") for block, length in zip(blocks, lengths)
            ]
            if kind in _PARSED:
                columns.append(
                    ParsedNumbers(np.concatenate(parts), self._markers[at], whole=kind == _INTEGER)
                )
            else:
                columns.append(Cells.joined(parts))
        return columns

    def _choose_parsed(self, integers: bool) -> None:
        """Plain numbers are quicker left to the parser.

        It would drop an integer's leading zeros, and only in a file of numbers can those be ruled out.
        """
        for at, sample in enumerate(self._samples):
            markers = sorted({cell for cell in sample if cell_kind(cell) == "missing"})
            numbers = [cell for cell in sample if cell and cell not in markers]
            all_plain = all(_PLAIN_NUMBER.fullmatch(shape_of(cell)) for cell in numbers)
            if all_plain and any(map(_NOT_THOUSANDS.fullmatch, numbers)):
                self._types[at], self._markers[at] = _FLOAT, markers
            elif integers and any(sample) and all(map(_PLAIN_INTEGER.fullmatch, sample)):
                self._types[at], self._markers[at] = _INTEGER, []

    def _block(self, text: bytes, rows_before: int, last: bool) -> list[Array] | None:
        quoting: Any = csv.QUOTE_MINIMAL
        lines = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        while True:
            if (rows_before + lines) * len(self._types) > MAX_CELLS:
                raise TooLargeForMemory(
                    f"The table has over {MAX_CELLS:,} cells. Read it in parts with code."
                )
            try:
                columns = self._parse(text, quoting)
            except pd.errors.ParserError as error:
                if "EOF inside string" not in str(error):
                    self._widen(str(error))
                elif not last:
                    return None
                else:
                    quoting = csv.QUOTE_NONE
                    self._report.doubts.add(
                        "A quote is never closed, so quotes were read as plain text. Cells may be shifted."
                    )
                continue
            if self._all_fit(columns, text):
                if len(columns[0]) < lines and not self._warned:
                    self._check_for_stray_quote(columns, self._first_row + rows_before)
                return columns

    def _widen(self, message: str) -> None:
        if not (wider := re.search(r"saw (\d+)", message)):
            raise Unreadable(f"The rows cannot be split ({message.strip()}). Save the file again as CSV.")
        check_width(int(wider[1]))
        # Growing by a share keeps retries few when each row is longer than the last.
        self._types += ["S8"] * (max(int(wider[1]), len(self._types) * 5 // 4) - len(self._types))

    def _all_fit(self, columns: list[Array], text: bytes) -> bool:
        before = list(self._types)
        # Gaps turn integers into floats. Only with no other spelling in the block is that the sure cause.
        has_gaps = _INTEGER in before and not any(sign in text for sign in (b".", b"e", b"E", b"n", b"N"))
        lossy = _INTEGER in before and _drops_sign_or_zeros(text, columns)
        for at, values in enumerate(columns):
            fits = values.dtype == before[at]
            if before[at] == _INTEGER and (fits or (has_gaps and values.dtype == _FLOAT)):
                fits = not lossy and not (abs(values) >= 10**MAX_INTEGER_DIGITS).any()
            if before[at] in _PARSED and not fits:
                self._types[at] = _text_type(self._samples[at])
            elif values.dtype.kind == "S" and may_be_truncated(values):
                self._types[at] = _packed_type(values.itemsize + values.itemsize // 4)
        return self._types == before

    def _parse(self, text: bytes, quoting: Any) -> list[Array]:
        # The parser takes its width from the first row and never checks that row, so it gets one of ours.
        first_row = (
            self._dialect.separator.join("0.0" if kind == _FLOAT else "0" for kind in self._types) + "\n"
        )
        gaps: Any = {at: ["", *self._markers[at]] for at, kind in enumerate(self._types) if kind in _PARSED}
        frame = pd.read_csv(
            io.BytesIO(first_row.encode() + text),
            sep=self._dialect.separator,
            quotechar=self._dialect.quote,
            escapechar=self._dialect.escape,
            quoting=quoting,
            header=None,
            dtype={at: kind for at, kind in enumerate(self._types) if kind not in _PARSED},
            na_filter=bool(gaps),
            na_values=gaps,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            engine="c",
        )
        # Early releases of pandas 2 turn fixed-width columns into objects.
        return [
            np.asarray(frame[at].to_numpy()[1:], dtype=None if kind in _PARSED else kind)
            for at, kind in enumerate(self._types)
        ]

    def _check_for_stray_quote(self, columns: list[Array], first_row: int) -> None:
        """A stray quote makes one cell of all the rows up to the next quote."""
        needed = max(len(self._types) - 1, 1)
        for cells in (Cells(values) for values in columns if values.dtype.name not in _PARSED):
            for row in cells.rows_with_newlines().tolist():
                text = cells.at(row)
                if text.count(self._dialect.separator) >= needed * max(text.count("\n"), 1):
                    self._warned = True
                    self._report.doubts.add(
                        f"A cell in row {first_row + row} ({quoted(text)}) seems to hold other rows. "
                        "If so, remove the stray quote from the file."
                    )
                    return


def _drops_sign_or_zeros(text: bytes, columns: list[Array]) -> bool:
    """Whether the text has a plus sign, or leading zeros beyond those in the columns kept as bytes."""
    kept = sum(_count_leading_zeros(values.tobytes()) for values in columns if values.dtype.kind == "S")
    return b"+" in text or _count_leading_zeros(text) != kept


def _count_leading_zeros(text: bytes) -> int:
    """How many runs of digits open with a zero, other than after a decimal point."""
    chars, count = np.frombuffer(b"\n" + text, np.uint8), 0
    for start in range(0, len(chars), 1 << 16):  # Pieces that fit the processor's cache.
        piece = chars[start : start + (1 << 16) + 2]
        digit = piece - np.uint8(ord("0")) < 10
        leading = (piece[1:-1] == ord("0")) & digit[2:] & ~digit[:-2] & (piece[:-2] != ord("."))
        count += int(np.count_nonzero(leading))
    return count


def _packed_type(longest: int) -> str:
    return f"S{longest // 8 * 8 + 8}" if longest < MAX_VALUE_BYTES else "object"


def _text_type(sample: list[str]) -> str:
    return _packed_type(max((len(cell.encode()) for cell in sample), default=0))
