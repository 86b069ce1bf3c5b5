"""One column as the file spells it, with the whole-column operations that reading needs.

A million numbers or dates have only a few shapes, such as "9.999,99 €". Each shape is judged once in
Python, and the digits of all its cells are then read at once with numpy. So every cell is checked, and
none becomes a Python object unless it ends up as text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]

# Opens a cell that a workbook or JSON holds as a number: its "." is a decimal point in any locale.
NUMBER_TAG = "\ue000"
MAX_VALUE_BYTES = 64
_BYTES_TO_NINES = bytes.maketrans(b"012345678", b"999999999")
_TO_ASCII = str.maketrans("０１２３４５６７８９．，－＋／：％", "0123456789.,-+/:%")
_TO_NINES = {**_TO_ASCII, **str.maketrans("012345678０１２３４５６７８９", "9" * 19)}
# As first bytes of UTF-8.
_MAY_START_SPACE = np.isin(np.arange(256), [*range(1, 33), 0xC2, 0xE1, 0xE2, 0xE3])
_EXCEL_TEXT = re.compile(r'="(.*)"')


def shape_of(cell: str) -> str:
    return cell.translate(_TO_NINES)


def to_cell(value: object) -> str:
    """A typed value from a workbook or JSON, as a cell."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        return f"{NUMBER_TAG}{value}"
    return str(value)


def cell_text(cell: str) -> str:
    text = cell.strip()
    return text.removeprefix(NUMBER_TAG) or text


class Shape(NamedTuple):
    """The cells of a column that differ only in their digits."""

    text: str  # With 9 for each digit.
    rows: Array
    cells: Array  # One row of bytes a cell.

    @property
    def first(self) -> int:
        return int(self.rows[0])

    def places(self, span: tuple[int, int]) -> list[int]:
        """Byte offsets of the digits within a span of `text`."""
        return [len(self.text[:at].encode()) for at in range(*span) if self.text[at] == "9"]

    def integers(self, places: Sequence[int]) -> Array:
        """For each cell, the number that at most 18 of its digits spell."""
        total: Array = np.zeros(len(self.cells), np.int64)
        for place in places:
            total *= 10
            total += self.cells[:, place]
        total -= ord("0") * (10 ** len(places) // 9)
        return total

    def row_where(self, mask: Array) -> int | None:
        return int(self.rows[mask.argmax()]) if mask.any() else None


class Cells:
    """Holds either fixed-width UTF-8 (a multiple of 8 bytes wide) or Python strings."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.packed = values.dtype.kind == "S"

    @classmethod
    def of(cls, strings: Iterable[str]) -> Cells:
        return cls(np.array(list(strings), dtype=object))

    @classmethod
    def joined(cls, parts: list[Array]) -> Cells:
        if len({part.dtype.kind for part in parts}) > 1:
            parts = [_decoded(part) if part.dtype.kind == "S" else part for part in parts]
        return cls(np.concatenate(parts))

    def __len__(self) -> int:
        return len(self.values)

    def raw(self, row: int) -> str:
        return str(self.values[row].decode() if self.packed else self.values[row])

    def at(self, row: int) -> str:
        return cell_text(self.raw(row))

    def take(self, rows: Array | slice) -> Cells:
        return Cells(self.values[rows])

    def with_ascii_digits(self) -> Cells:
        """With ASCII in place of the full-width digits that East Asian keyboards type."""
        codes, spellings = self.distinct
        return Cells(_packed(Cells.of(text.translate(_TO_ASCII) for text in spellings).values)[codes])

    def equal_to(self, text: str) -> Array:
        same: Array = self.values == (text.encode() if self.packed else text)
        return same

    def rows_with_newlines(self) -> Array:
        if self.packed:
            rows: Array = np.flatnonzero(_matrix(self.values) == ord("\n")) // self.values.itemsize
            return rows
        return np.flatnonzero(["\n" in cell for cell in self.values.tolist()])

    def blank(self) -> Array:
        if not self.packed:
            return ~np.fromiter(map(str.strip, self.values), np.bool_, len(self))
        opening = _matrix(self.values)[:, 0].copy()
        blank: Array = opening == 0
        unsure = np.flatnonzero(_MAY_START_SPACE[opening])
        if len(unsure):
            codes, spellings = self.take(unsure).distinct
            blank[unsure] = np.array([not text.strip() for text in spellings])[codes]
        return blank

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """Strings, and for each row the index of its own."""
        if not self.packed:
            return np.arange(len(self)), self.values
        codes = _factorized(self.values)
        row_of_code = np.empty(codes.max(initial=-1) + 1, np.intp)
        row_of_code[codes] = np.arange(len(codes))
        return codes, _decoded(self.values[row_of_code])

    def rows_starting_with(self, words: Sequence[str]) -> Array:
        """The rows whose cell starts like one of these lower-case words. May hold a few others."""
        values = self.values if self.packed else _packed(self.values)
        forms = [form.encode()[:2] for word in words for form in (word, word.title(), word.upper())]
        wanted = np.zeros(1 << 16, bool)
        wanted[np.frombuffer(b"".join(forms), np.uint16)] = True
        return np.flatnonzero(wanted[_matrix(values).view(np.uint16)[:, 0]])

    def shapes(self) -> Iterator[Shape]:
        """Every cell is in exactly one. A cell too long to be a value has the shape "…"."""
        values = self.values if self.packed else _packed(self.values)
        masked = np.frombuffer(values.tobytes().translate(_BYTES_TO_NINES), values.dtype)
        codes = _factorized(masked)
        for rows in np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum())[:-1]:
            yield Shape(masked[rows[0]].decode(), rows, _matrix(values).take(rows, axis=0))

    def texts(self) -> tuple[Array, Array]:
        """Like `distinct`, with each string trimmed."""
        codes, spellings = self.distinct
        texts = list(map(str.strip, spellings.tolist()))
        together = "".join(texts)
        if NUMBER_TAG in together or '="' in together:
            texts = [_EXCEL_TEXT.sub(r"\1", t) if _EXCEL_TEXT.fullmatch(t) else cell_text(t) for t in texts]
        return codes, np.array(texts, dtype=object)


class ParsedNumbers(Cells):
    """A column that the CSV parser has already read, having found only plain numbers and `markers`."""

    def __init__(self, values: Array, markers: list[str], *, whole: bool) -> None:
        super().__init__(values)
        self.markers, self.whole = markers, whole  # Whole numbers are held as floats if they have gaps.

    def raw(self, row: int) -> str:
        value = self.values[row].item()
        return to_cell(int(value) if self.whole and value == value else value)

    def take(self, rows: Array | slice) -> Cells:
        return ParsedNumbers(self.values[rows], self.markers, whole=self.whole)

    def equal_to(self, text: str) -> Array:
        return np.zeros(len(self), bool)

    def blank(self) -> Array:
        blank: Array = np.isnan(self.values)
        return blank


def may_be_truncated(values: Array) -> bool:
    return bool(_matrix(values)[:, -1].any())


def _matrix(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.uint8).reshape(len(values), values.itemsize)


def _decoded(values: Array) -> Array:
    return np.array(list(map(bytes.decode, values.tolist())), dtype=object)


def _packed(strings: Array) -> Array:
    encoded = [text.strip().encode("utf-8", "replace") for text in strings.tolist()]
    encoded = [cell if len(cell) <= MAX_VALUE_BYTES else "…".encode() for cell in encoded]
    return np.array(encoded, dtype=f"S{max(map(len, encoded), default=0) // 8 * 8 + 8}")


def _factorized(values: Array) -> Array:
    """Numbers equal cells alike, by a 64-bit hash that is exact for cells of up to 8 bytes."""
    words = _matrix(values).view(np.uint64)
    key = words[:, 0].copy()
    for column in range(1, words.shape[1]):
        key *= np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
        key *= np.uint64(0xBF58476D1CE4E5B9)
        key ^= words[:, column]
    return pd.factorize(key, size_hint=1024)[0]
