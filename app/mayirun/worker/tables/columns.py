"""Giving each column its type. A column is converted only if every one of its cells allows it.

What a column cannot show about itself (1.234, 03/04/2025) is settled by the person's options, then by
the table's other columns, and otherwise by a default that is reported as a doubt.
"""

from __future__ import annotations

import datetime
import re
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from .cells import Array, Cells, Parsed, Shape, plain, shape_of
from .dates import FIRST_SHORT_YEAR, DateCells, date_spelling, time_spelling
from .numbers import CURRENCY, NumberCells, is_number
from .report import Options, Report, quoted

MAX_LISTED_VALUES = 50
_SAMPLE = 200
_MISSING = re.compile(
    r"n/?a|n\.a\.|<na>|nan|nat|null|none|nil|missing|\\n|[-–—?.]{1,3}|k\.a\.|#[a-z/9]{2,8}[!?]?"
    rf"|(?:{CURRENCY})\s*[-–]|[-–]\s*(?:{CURRENCY})",  # The accounting format's nil.
    re.IGNORECASE,
)
_TRUTH = dict.fromkeys(("true", "wahr", "vrai", "verdadero"), True)
_TRUTH.update(dict.fromkeys(("false", "falsch", "faux", "falso"), False))
_DIALLED = re.compile(r"phone|telefon|\b(?:tel|fax|mobile|ip)\b", re.IGNORECASE)
_DATED = re.compile(r"(?<![a-z])(?:date|day|when|datum|fecha)(?![a-z])", re.IGNORECASE)
_ORDERS = {"dmy": "day first", "mdy": "month first"}
_READ_AS_MISSING = "marks such as {mark} were read as missing."
_DAY = 86_400 * 10**6


@lru_cache(maxsize=4096)
def kind_of(shape: str) -> str:
    """One of blank, missing, number, date, time, boolean and text."""
    bare = plain(shape)
    if not bare:
        return "blank"
    if len(shape) > 100:
        return "text"
    if is_number(shape):
        return "number"
    if date_spelling(shape):
        return "date"
    if time_spelling(shape):
        return "time"
    return "boolean" if bare.lower() in _TRUTH else "missing" if _MISSING.fullmatch(bare) else "text"


def cell_kind(cell: str) -> str:
    return kind_of(shape_of(cell))


@dataclass
class TypedColumn:
    name: str
    type: str
    values: Any
    missing: int
    distinct: tuple[str, ...] = ()
    mark: str = "."

    @property
    def numeric(self) -> bool:
        return self.type in ("integer", "number")


class _Text(Exception):
    """The column has to stay text. The reason has been reported."""


class _Survey:
    """A column's shapes, sorted by kind."""

    def __init__(self, name: str, cells: Cells) -> None:
        self.name, self.cells = name, cells
        self.shapes: dict[str, list[Shape]] = {}
        counts: Counter[str] = Counter()
        sample = cells.take(slice(None, None, len(cells) // _SAMPLE + 1))
        kinds = Counter(cell_kind(sample.raw(row)) for row in range(len(sample)))
        worded = kinds["text"] * 2 > len(sample) - kinds["blank"] - kinds["missing"]
        if not worded and not isinstance(cells, Parsed):
            shapes = list(cells.shapes())
            if any(shape_of(shape.text) != shape.text for shape in shapes):
                shapes = list(cells.narrowed().shapes())
            for shape in shapes:
                self.shapes.setdefault(kind_of(shape.text), []).append(shape)
                counts[kind_of(shape.text)] += len(shape.cells)
        self.missing = counts.pop("blank", 0) + counts.pop("missing", 0)
        self.kind = max(counts, key=lambda kind: (counts[kind], kind != "text"), default="text")
        self.strays = [shape for kind in counts if kind != self.kind for shape in self.shapes[kind]]
        own = [] if self.strays else self.shapes.get(self.kind, [])
        self.numerals = [NumberCells(shape) for shape in own if self.kind == "number"]
        parse = date_spelling if self.kind == "date" else time_spelling
        self.moments = [DateCells(shape, match) for shape in own if (match := parse(shape.text))]
        self.marks = {each.shows_mark: each.shape.first for each in self.numerals if each.shows_mark}
        if isinstance(cells, Parsed) and not cells.whole:
            self.marks = {".": 0}
        self.orders = {
            order: row
            for each in self.moments
            for order in _ORDERS
            if each.orderless and (row := each.row_proving(order)) is not None
        }

    def example(self, row: int) -> str:
        return quoted(self.cells.at(row))

    def gaps(self) -> Array:
        mask = np.zeros(len(self.cells), bool)
        for shape in (*self.shapes.get("blank", ()), *self.shapes.get("missing", ())):
            mask[shape.rows] = True
        return mask


def typed(names: list[str], columns: list[Cells], options: Options, report: Report) -> list[TypedColumn]:
    surveys = [_Survey(name, cells) for name, cells in zip(names, columns)]
    reader = _Reader(surveys, options, report)
    return [reader.read(survey) for survey in surveys]


class _Reader:
    def __init__(self, surveys: list[_Survey], options: Options, report: Report) -> None:
        self._options, self._report = options, report
        self._note, self._doubt = report.notes.about, report.doubts.about
        self._marks = {mark for survey in surveys for mark in survey.marks}
        self._orders = {order for survey in surveys for order in survey.orders}
        self._continental = report.separator == ";" or self._marks == {","} or options.decimal == ","

    def read(self, survey: _Survey) -> TypedColumn:
        readers = {"number": self._numbers, "date": self._dates, "time": self._times, "boolean": _booleans}
        if isinstance(survey.cells, Parsed):
            return self._parsed(survey.name, survey.cells)
        if survey.kind == "text":
            return _text(survey)
        try:
            if survey.strays:
                stray = min(shape.first for shape in survey.strays)
                template = f"mostly {survey.kind}s, but left as text because of values such as {{value}}."
                if [len(shape.cells) for shape in survey.strays] == [1] and stray == 0:
                    template += " If that is a column name, set the header row."
                raise self._refused(survey, template, stray)
            column = readers[survey.kind](survey)
        except _Text:
            return _text(survey)
        if markers := survey.shapes.get("missing"):
            self._note(survey.name, _READ_AS_MISSING, mark=survey.example(markers[0].first))
        return column

    def _refused(self, survey: _Survey, template: str, row: int, **more: str) -> _Text:
        self._doubt(survey.name, template, value=survey.example(row), **more)
        return _Text()

    def _parsed(self, name: str, cells: Parsed) -> TypedColumn:
        missing = int(cells.blank().sum())
        if cells.whole:
            values = pd.Series(cells.values, copy=False).astype("Int64" if missing else "int64")
            return TypedColumn(name, "integer", values, missing)
        self._report.decimal = self._report.decimal or "."
        if cells.markers:
            self._note(name, _READ_AS_MISSING, mark=quoted(cells.markers[0]))
        return TypedColumn(name, "number", cells.values, missing)

    def _numbers(self, survey: _Survey) -> TypedColumn:
        dialled = _DIALLED.search(survey.name.replace("_", " "))
        for each in survey.numerals:
            spaced = dialled and re.fullmatch(r"9+(?: 9+)+|9+(?:\.9+){3}", each.body)
            if (row := each.shape.first if spaced else each.code_row()) is not None:
                self._note(survey.name, "codes such as {code} were kept as text.", code=survey.example(row))
                raise _Text
        self._check_units(survey)
        mark = self._mark(survey)
        parts = [each.values(mark) for each in survey.numerals]
        whole = all(part.dtype.kind == "i" for part in parts)
        values: Any = np.zeros(len(survey.cells), np.int64) if whole else np.full(len(survey.cells), np.nan)
        for each, part in zip(survey.numerals, parts):
            values[each.shape.rows] = part
        if whole and survey.missing:
            values = pd.arrays.IntegerArray(values, survey.gaps())
        self._note_spelling(survey, mark, parts)
        if _DATED.search(survey.name) and all(part.min() > 20_000 and part.max() < 60_000 for part in parts):
            template = "{value} was read as a number but may be a spreadsheet date (days since 1899-12-30)."
            self._doubt(survey.name, template, value=survey.example(survey.numerals[0].shape.first))
        return TypedColumn(survey.name, "integer" if whole else "number", values, survey.missing, mark=mark)

    def _check_units(self, survey: _Survey) -> None:
        units = {each.spelling.unit: each.shape.first for each in survey.numerals if not each.spelling.exact}
        if "%" not in units:
            units.pop("", None)
        if len(units) > 1:
            one, other = list(units.values())[:2]
            template = "left as text because units are mixed, as in {value} and {other}."
            raise self._refused(survey, template, one, other=survey.example(other))

    def _mark(self, survey: _Survey) -> str:
        chosen = self._options.decimal
        unclear = next((each for each in survey.numerals if each.ambiguous), None)
        if chosen and (against := [row for mark, row in survey.marks.items() if mark != chosen]):
            raise self._refused(
                survey, "left as text: {value} does not fit the decimal mark set.", against[0]
            )
        if len(survey.marks) == 2:
            point, comma = survey.marks["."], survey.example(survey.marks[","])
            if unclear:
                template = "left as text: {value} and {other} disagree on the decimal mark. Fix the file."
                raise self._refused(survey, template, point, other=comma)
            template = "{value} and {other} differ in decimal mark. Each was read by its own."
            self._doubt(survey.name, template, value=survey.example(point), other=comma)
        if chosen or survey.marks:
            return chosen or next(iter(survey.marks))
        mark = next(iter(self._marks)) if len(self._marks) == 1 else "," if self._continental else "."
        if unclear:
            value, read = survey.example(unclear.shape.first), f"{unclear.values(mark)[0]:.15g}"
            if len(self._marks) == 1:
                self._note(
                    survey.name, "{value} was read as {read}, going by other columns.", value=value, read=read
                )
            else:
                other = f"{unclear.values(',' if mark == '.' else '.')[0]:.15g}"
                template = "{value} was read as {read} but could be {other}. If wrong, set the decimal mark."
                self._doubt(survey.name, template, value=value, read=read, other=other)
        return mark

    def _note_spelling(self, survey: _Survey, mark: str, parts: list[Array]) -> None:
        written = [pair for pair in zip(survey.numerals, parts) if not pair[0].spelling.exact]
        if any(each.punctuated for each, _ in written) and self._report.decimal != ",":
            self._report.decimal = mark
        odd = [
            pair
            for pair in written
            if not re.fullmatch(r"[-+9.eEinfIty]+", pair[0].shape.text.strip())
            or (mark == "," and pair[0].punctuated)
        ]
        if odd:
            each, part = max(odd, key=lambda pair: (bool(pair[0].spelling.unit), len(pair[0].shape.text)))
            unit = each.spelling.unit
            what = "percentages were read as fractions" if unit == "%" else "read as numbers"
            template = what + (f" in {unit}" if unit not in ("", "%") else "") + " ({value} is {read})."
            self._note(survey.name, template, value=survey.example(each.shape.first), read=f"{part[0]:.15g}")

    def _order(self, survey: _Survey) -> str:
        orderless = [each for each in survey.moments if each.orderless]
        rows = [row for each in orderless if (row := each.row_depending_on_order()) is not None]
        if not rows:
            return "dmy"
        if len(survey.orders) == 2:
            template = "left as text: {value} and {other} disagree on the date order. Fix the file."
            raise self._refused(
                survey, template, survey.orders["dmy"], other=survey.example(survey.orders["mdy"])
            )
        gaps = {each.parts["gap"] for each in orderless}
        # Nobody writes the month first with dots unless the column itself proves it.
        known = survey.orders or ({"dmy"} if gaps == {"."} else self._orders)
        if self._options.date_order or len(known) == 1:
            order = self._options.date_order or next(iter(known))
            self._note(
                survey.name,
                f"dates such as {{value}} were read {_ORDERS[order]}.",
                value=survey.example(rows[0]),
            )
            return order
        order = "dmy" if self._continental or gaps != {"/"} else "mdy"
        template = f"{{value}} is ambiguous and was read {_ORDERS[order]}. If wrong, set the date order."
        self._doubt(survey.name, template, value=survey.example(rows[0]))
        return order

    def _dates(self, survey: _Survey) -> TypedColumn:
        order = self._order(survey)
        zoned = {"zone" in each.parts: each.shape.first for each in survey.moments}
        if len(zoned) == 2:
            raise self._refused(survey, "left as text: {value} has no time zone but others do.", zoned[False])
        stamps = np.full(len(survey.cells), np.iinfo(np.int64).min)
        offsets: set[int] = set()
        timed = False
        for each in survey.moments:
            moment, real = each.days(order)
            moment *= _DAY
            if "hour" in each.parts:
                clock, real_clock = each.microseconds()
                moment, real, timed = moment + clock, real & real_clock, timed or bool(clock.any())
            if "zone" in each.parts:
                east = each.minutes_east()
                moment, real = moment - east * 60 * 10**6, real & (abs(east) < 24 * 60)
                offsets.update((int(east.min()), int(east.max())))
            if (row := each.shape.row_where(~real)) is not None:
                fix = "Check the date order." if each.orderless else "Fix the file."
                raise self._refused(survey, f"left as text: {{value}} is not a real date. {fix}", row)
            stamps[each.shape.rows] = moment
        if any(len(each.parts["year"]) == 2 for each in survey.moments):
            self._note(
                survey.name, f"two-digit years were read as {FIRST_SHORT_YEAR} to {FIRST_SHORT_YEAR + 99}."
            )
        values = self._zoned(survey, stamps.view("M8[us]"), offsets) if offsets else stamps.view("M8[us]")
        return TypedColumn(survey.name, "datetime" if timed or offsets else "date", values, survey.missing)

    def _zoned(self, survey: _Survey, utc: Array, offsets: set[int]) -> Any:
        if len(offsets) > 1:
            self._note(survey.name, "times from several zones were converted to UTC.")
        east = datetime.timedelta(minutes=offsets.pop() if len(offsets) == 1 else 0)
        return pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(datetime.timezone(east))

    def _times(self, survey: _Survey) -> TypedColumn:
        values = np.full(len(survey.cells), None, object)
        for each in survey.moments:
            clock, real = each.microseconds()
            if not real.all():
                raise _Text  # Durations such as 37:30.
            codes, distinct = pd.factorize(clock)
            values[each.shape.rows] = pd.DatetimeIndex(distinct.view("M8[us]")).time[codes]
        return TypedColumn(survey.name, "time", values, survey.missing)


def _booleans(survey: _Survey) -> TypedColumn:
    values: Any = np.zeros(len(survey.cells), bool)
    for shape in survey.shapes["boolean"]:
        values[shape.rows] = _TRUTH[shape.text.strip().lower()]
    if survey.missing:
        values = pd.arrays.BooleanArray(values, survey.gaps())
    return TypedColumn(survey.name, "boolean", values, survey.missing)


def _text(survey: _Survey) -> TypedColumn:
    """Only an empty cell is missing here: NA may be Namibia and None an answer."""
    codes, texts = survey.cells.texts()
    empty = texts == ""
    texts[empty] = np.nan
    distinct = pd.unique(texts[~empty][:1000])
    if len(distinct) <= MAX_LISTED_VALUES:
        distinct = pd.unique(texts[~empty])
    few = tuple(distinct) if len(distinct) <= MAX_LISTED_VALUES else ()
    values = pd.Series(texts, dtype=pd.Series([""]).dtype, copy=False).array.take(codes)
    return TypedColumn(survey.name, "text", values, int(empty[codes].sum()) if empty.any() else 0, few)
