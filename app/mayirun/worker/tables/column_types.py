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

from .cells import Array, Cells, ParsedNumbers, Shape, cell_text, shape_of
from .dates import FIRST_SHORT_YEAR, DateCells, match_date, match_time
from .numbers import CURRENCY, NumberCells, is_number
from .report import Options, Report, quoted

MAX_LISTED_VALUES = 50
_SAMPLE = 200
_MANY_CELLS = 10
_MISSING = re.compile(
    r"n/?a|n\.a\.|<na>|nan|nat|null|none|nil|missing|\\n|[-–—?.]{1,3}|k\.a\.|#[a-z/9]{2,8}[!?]?"
    rf"|(?:{CURRENCY})\s*[-–]|[-–]\s*(?:{CURRENCY})",  # The accounting format's nil.
    re.IGNORECASE,
)
_BOOLEANS = dict.fromkeys(("true", "wahr", "vrai", "verdadero"), True)
_BOOLEANS.update(dict.fromkeys(("false", "falsch", "faux", "falso"), False))
_PHONE_OR_IP_NAME = re.compile(r"phone|telefon|\b(?:tel|fax|mobile|ip)\b", re.IGNORECASE)
_DATE_NAME = re.compile(r"(?<![a-z])(?:date|day|when|datum|fecha)(?![a-z])", re.IGNORECASE)
_AMOUNT = re.compile(
    r"[-(]?(?:9+(?:[.,'’\s]999)*(?:[.,]9+)?\s?[^9]{1,6}|9+"  # 5 kg
    r"|[^9]{0,4}9+(?:[.,'’\s]999)*(?:[.,]99|[.,'’\s]999|/-)\)?)"  # RM 1,200
)
_ORDERS = {"dmy": "day first", "mdy": "month first"}
_READ_AS_MISSING = "marks such as {value} were read as missing."
_DAY = 86_400 * 10**6


@lru_cache(maxsize=4096)
def shape_kind(shape: str) -> str:
    """One of blank, missing, number, date, time, boolean and text."""
    bare = cell_text(shape)
    if not bare:
        return "blank"
    if len(shape) > 100:
        return "text"
    if is_number(shape):
        return "number"
    if match_date(shape):
        return "date"
    if match_time(shape):
        return "time"
    return "boolean" if bare.lower() in _BOOLEANS else "missing" if _MISSING.fullmatch(bare) else "text"


def cell_kind(cell: str) -> str:
    return shape_kind(shape_of(cell))


@dataclass
class TypedColumn:
    name: str
    type: str
    values: Any
    missing: int
    distinct: tuple[str, ...] = ()
    mark: str = "."
    cells: Cells | None = None  # As the file spells them, if they were converted here.

    @property
    def numeric(self) -> bool:
        return self.type in ("integer", "number")


class _KeepAsText(Exception):
    """The column has to stay text. The reason has been reported."""


class _Profile:
    """A column's shapes, sorted by kind."""

    def __init__(self, name: str, cells: Cells, report: Report) -> None:
        self.name, self.cells, self._report = name, cells, report
        self.shapes: dict[str, list[Shape]] = {}
        counts: Counter[str] = Counter()
        sample = cells.take(slice(None, None, len(cells) // _SAMPLE + 1))
        kinds = Counter(cell_kind(sample.raw(row)) for row in range(len(sample)))
        mostly_text = kinds["text"] * 2 > len(sample) - kinds["blank"] - kinds["missing"]
        if mostly_text:
            self._doubt_amounts([sample.at(row) for row in range(len(sample))])
        if not mostly_text and not isinstance(cells, ParsedNumbers):
            shapes = list(cells.shapes())
            if any(shape_of(shape.text) != shape.text for shape in shapes):
                shapes = list(cells.with_ascii_digits().shapes())
            for shape in shapes:
                self.shapes.setdefault(shape_kind(shape.text), []).append(shape)
                counts[shape_kind(shape.text)] += len(shape.cells)
        self.missing = counts.pop("blank", 0) + counts.pop("missing", 0)
        self.kind = max(counts, key=lambda kind: (counts[kind], kind != "text"), default="text")
        self.outliers = [shape for kind in counts if kind != self.kind for shape in self.shapes[kind]]
        own = [] if self.outliers else self.shapes.get(self.kind, [])
        self.numbers = [NumberCells(shape) for shape in own if self.kind == "number"]
        parse = match_date if self.kind == "date" else match_time
        self.dates = [DateCells(shape, match) for shape in own if (match := parse(shape.text))]
        self.marks = {each.proven_mark: each.shape.first for each in self.numbers if each.proven_mark}
        if isinstance(cells, ParsedNumbers) and not cells.whole:
            self.marks = {".": 0}
        # One slip among many thousands must not make the whole table a thousand times smaller.
        proving = sum(len(each.shape.cells) for each in self.numbers if each.proven_mark)
        unclear = sum(len(each.shape.cells) for each in self.numbers if each.ambiguous)
        self.has_stray_comma = (
            set(self.marks) == {","} and report.separator != ";" and proving == 1 and unclear >= _MANY_CELLS
        )
        self.orders = {
            order: row
            for each in self.dates
            for order in _ORDERS
            if each.needs_order and (row := each.row_proving(order)) is not None
        }

    def _doubt_amounts(self, sample: list[str]) -> None:
        """Summing such text would join it, and sorting would put 9 after 10."""
        filled = [cell for cell in sample if cell_kind(cell) not in ("blank", "missing")]
        amounts = [cell for cell in filled if _AMOUNT.fullmatch(shape_of(cell))]
        units = {re.sub(r"[-()9.,'’\s]", "", shape_of(cell)) for cell in amounts}
        if amounts and len(amounts) >= 0.8 * len(filled) and len(units) <= 2:
            example = max(amounts, key=lambda cell: cell_kind(cell) == "text")
            template = "left as text because of what stands beside the number in {value}."
            self._report.doubts.about(self.name, template, value=quoted(example))

    def example(self, row: int) -> str:
        return quoted(self.cells.at(row))

    def note(self, template: str, row: int = 0, **more: str) -> None:
        """The cell in `row` fills the template's {value}."""
        self._report.notes.about(self.name, template, value=self.example(row), **more)

    def doubt(self, template: str, row: int, **more: str) -> None:
        self._report.doubts.about(self.name, template, value=self.example(row), **more)

    def reject(self, template: str, row: int, **more: str) -> _KeepAsText:
        self.doubt(template, row, **more)
        return _KeepAsText()

    def gaps(self) -> Array:
        mask = np.zeros(len(self.cells), bool)
        for shape in (*self.shapes.get("blank", ()), *self.shapes.get("missing", ())):
            mask[shape.rows] = True
        return mask


def convert_columns(
    names: list[str], columns: list[Cells], options: Options, report: Report
) -> list[TypedColumn]:
    profiles = [_Profile(name, cells, report) for name, cells in zip(names, columns)]
    converter = _Converter(profiles, options, report)
    return [converter.convert(profile) for profile in profiles]


class _Converter:
    def __init__(self, profiles: list[_Profile], options: Options, report: Report) -> None:
        self._options, self._report = options, report
        self._marks = {mark for profile in profiles if not profile.has_stray_comma for mark in profile.marks}
        self._orders = {order for profile in profiles for order in profile.orders}
        self._european = report.separator == ";" or self._marks == {","} or options.decimal == ","

    def convert(self, profile: _Profile) -> TypedColumn:
        converters = {"number": self._numbers, "date": self._dates, "time": self._times, "boolean": _booleans}
        if isinstance(profile.cells, ParsedNumbers):
            return self._parsed(profile.name, profile.cells)
        if profile.kind == "text" or (profile.kind == "time" and not self._holds_time_cells(profile)):
            return _text(profile)
        try:
            if profile.outliers:
                outlier = min(shape.first for shape in profile.outliers)
                template = f"mostly {profile.kind}s, but left as text because of values such as {{value}}."
                if [len(shape.cells) for shape in profile.outliers] == [1] and outlier == 0:
                    template += " If that is a column name, set the header row."
                raise profile.reject(template, outlier)
            column = converters[profile.kind](profile)
        except _KeepAsText:
            return _text(profile)
        if markers := profile.shapes.get("missing"):
            profile.note(_READ_AS_MISSING, markers[0].first)
        column.cells = profile.cells
        return column

    def _holds_time_cells(self, profile: _Profile) -> bool:
        """As in pandas, a time that is written as text stays text: 3:45 may well be minutes and seconds."""
        shapes = profile.shapes["time"]
        return self._report.in_workbook and all(shape.text.startswith("99:99:99") for shape in shapes)

    def _parsed(self, name: str, cells: ParsedNumbers) -> TypedColumn:
        missing = int(cells.blank().sum())
        if cells.whole:
            values = pd.Series(cells.values, copy=False).astype("float64" if missing else "int64")
            return TypedColumn(name, "integer", values, missing)
        self._report.decimal = self._report.decimal or "."
        if cells.markers:
            self._report.notes.about(name, _READ_AS_MISSING, value=quoted(cells.markers[0]))
        return TypedColumn(name, "number", cells.values, missing)

    def _numbers(self, profile: _Profile) -> TypedColumn:
        phone_or_ip = _PHONE_OR_IP_NAME.search(profile.name.replace("_", " "))
        for each in profile.numbers:
            spaced = phone_or_ip and re.fullmatch(r"9+(?: 9+)+|9+(?:\.9+){3}", each.body)
            if (row := each.shape.first if spaced else each.code_row()) is not None:
                profile.note("codes such as {value} were kept as text.", row)
                raise _KeepAsText
        self._check_units(profile)
        has_dashes = any(each.format.no_cents or "–." in each.shape.text for each in profile.numbers)
        for each in profile.numbers if has_dashes else ():
            if each.format.negative and not each.body.startswith("9"):
                template = "left as text: the dash in {value} may be a minus or a zero. Fix the file."
                raise profile.reject(template, each.shape.first)
        mark = self._mark(profile)
        parts = [each.values(mark) for each in profile.numbers]
        whole = all(part.dtype.kind == "i" for part in parts)
        values: Any = np.zeros(len(profile.cells), np.int64) if whole else np.full(len(profile.cells), np.nan)
        for each, part in zip(profile.numbers, parts):
            values[each.shape.rows] = part
        if whole and profile.missing:
            # Floats, as in pandas, unless they would change a value.
            gaps, fits = profile.gaps(), abs(values).max() <= 2**53
            values = np.where(gaps, np.nan, values) if fits else pd.arrays.IntegerArray(values, gaps)
        self._note_format(profile, mark, parts)
        if _DATE_NAME.search(profile.name) and all(
            part.min() > 20_000 and part.max() < 60_000 for part in parts
        ):
            template = "{value} was read as a number but may be a spreadsheet date (days since 1899-12-30)."
            profile.doubt(template, profile.numbers[0].shape.first)
        return TypedColumn(profile.name, "integer" if whole else "number", values, profile.missing, mark=mark)

    def _check_units(self, profile: _Profile) -> None:
        units = {each.format.unit: each.shape.first for each in profile.numbers if not each.format.tagged}
        if "%" not in units:
            units.pop("", None)
        if len(units) > 1:
            one, other = list(units.values())[:2]
            template = "left as text because units are mixed, as in {value} and {other}."
            raise profile.reject(template, one, other=profile.example(other))

    def _mark(self, profile: _Profile) -> str:
        chosen = self._options.decimal
        unclear = next((each for each in profile.numbers if each.ambiguous), None)
        if chosen and (against := [row for mark, row in profile.marks.items() if mark != chosen]):
            raise profile.reject("left as text: {value} does not fit the decimal mark set.", against[0])
        if profile.has_stray_comma and unclear and not chosen and self._marks != {","}:
            template = (
                "left as text: {value} does not fit {other} as thousands. Fix it, or set the decimal mark."
            )
            raise profile.reject(template, profile.marks[","], other=profile.example(unclear.shape.first))
        if len(profile.marks) == 2:
            point, comma = profile.marks["."], profile.example(profile.marks[","])
            if unclear:
                template = "left as text: {value} and {other} disagree on the decimal mark. Fix the file."
                raise profile.reject(template, point, other=comma)
            template = "{value} and {other} differ in decimal mark. Each was read by its own."
            profile.doubt(template, point, other=comma)
        if chosen or profile.marks:
            return chosen or next(iter(profile.marks))
        mark = next(iter(self._marks)) if len(self._marks) == 1 else "," if self._european else "."
        if unclear:
            row, read = unclear.shape.first, f"{unclear.values(mark)[0]:.15g}"
            if len(self._marks) == 1:
                profile.note("{value} was read as {read}, going by other columns.", row, read=read)
            else:
                other = f"{unclear.values(',' if mark == '.' else '.')[0]:.15g}"
                template = "{value} was read as {read} but could be {other}. If wrong, set the decimal mark."
                profile.doubt(template, row, read=read, other=other)
                self._report.unsure.add("decimal")
        return mark

    def _note_format(self, profile: _Profile, mark: str, parts: list[Array]) -> None:
        written = [pair for pair in zip(profile.numbers, parts) if not pair[0].format.tagged]
        if any(each.punctuated for each, _ in written) and self._report.decimal != ",":
            self._report.decimal = mark
        unusual = [
            pair
            for pair in written
            if not re.fullmatch(r"[-+9.eEinfIty]+", pair[0].shape.text.strip())
            or (mark == "," and pair[0].punctuated)
        ]
        if unusual:
            each, part = max(unusual, key=lambda pair: (bool(pair[0].format.unit), len(pair[0].shape.text)))
            unit = each.format.unit
            what = "percentages were read as fractions" if unit == "%" else "read as numbers"
            template = what + (f" in {unit}" if unit not in ("", "%") else "") + " ({value} is {read})."
            profile.note(template, each.shape.first, read=f"{part[0]:.15g}")

    def _order(self, profile: _Profile) -> str:
        needs_order = [each for each in profile.dates if each.needs_order]
        rows = [row for each in needs_order if (row := each.row_depending_on_order()) is not None]
        if not rows:
            return "dmy"
        if len(profile.orders) == 2:
            template = "left as text: {value} and {other} disagree on the date order. Fix the file."
            raise profile.reject(
                template, profile.orders["dmy"], other=profile.example(profile.orders["mdy"])
            )
        if not self._options.date_order and all(each.may_start_with_year() for each in needs_order):
            raise profile.reject(
                "left as text: {value} may start with the year. If not, set the date order.", rows[0]
            )
        gaps = {each.parts["gap"] for each in needs_order}
        # Nobody writes the month first with dots unless the column itself proves it.
        known = profile.orders or ({"dmy"} if gaps == {"."} else self._orders)
        if self._options.date_order or len(known) == 1:
            order = self._report.date_order = self._options.date_order or next(iter(known))
            profile.note(f"dates such as {{value}} were read {_ORDERS[order]}.", rows[0])
            return order
        order = self._report.date_order = "dmy" if self._european or gaps != {"/"} else "mdy"
        self._report.unsure.add("date_order")
        template = f"{{value}} is ambiguous and was read {_ORDERS[order]}. If wrong, set the date order."
        profile.doubt(template, rows[0])
        return order

    def _dates(self, profile: _Profile) -> TypedColumn:
        order = self._order(profile)
        zoned = {"zone" in each.parts: each.shape.first for each in profile.dates}
        if len(zoned) == 2:
            raise profile.reject("left as text: {value} has no time zone but others do.", zoned[False])
        stamps = np.full(len(profile.cells), np.iinfo(np.int64).min)
        offsets: set[int] = set()
        timed = False
        for each in profile.dates:
            moment, valid = each.days(order)
            moment *= _DAY
            if "hour" in each.parts:
                clock, valid_clock = each.microseconds()
                moment, valid, timed = moment + clock, valid & valid_clock, timed or bool(clock.any())
            if "zone" in each.parts:
                east = each.minutes_east()
                moment, valid = moment - east * 60 * 10**6, valid & (abs(east) < 24 * 60)
                offsets.update((int(east.min()), int(east.max())))
            if (row := each.shape.row_where(~valid)) is not None:
                fix = "Check the date order." if each.needs_order else "Fix the file."
                raise profile.reject(f"left as text: {{value}} is not a real date. {fix}", row)
            stamps[each.shape.rows] = moment
        if any(len(each.parts["year"]) == 2 for each in profile.dates):
            profile.note(f"two-digit years were read as {FIRST_SHORT_YEAR} to {FIRST_SHORT_YEAR + 99}.")
        values = self._zoned(profile, stamps.view("M8[us]"), offsets) if offsets else stamps.view("M8[us]")
        return TypedColumn(profile.name, "datetime" if timed or offsets else "date", values, profile.missing)

    def _zoned(self, profile: _Profile, utc: Array, offsets: set[int]) -> Any:
        if len(offsets) > 1:
            profile.note("times from several zones were converted to UTC.")
        east = datetime.timedelta(minutes=offsets.pop() if len(offsets) == 1 else 0)
        return pd.DatetimeIndex(utc).tz_localize("UTC").tz_convert(datetime.timezone(east))

    def _times(self, profile: _Profile) -> TypedColumn:
        values = np.full(len(profile.cells), None, object)
        for each in profile.dates:
            clock, valid = each.microseconds()
            if not valid.all():
                raise _KeepAsText  # Durations such as 37:30.
            codes, distinct = pd.factorize(clock)
            values[each.shape.rows] = pd.DatetimeIndex(distinct.view("M8[us]")).time[codes]
        return TypedColumn(profile.name, "time", values, profile.missing)


def _booleans(profile: _Profile) -> TypedColumn:
    values: Any = np.zeros(len(profile.cells), bool)
    for shape in profile.shapes["boolean"]:
        values[shape.rows] = _BOOLEANS[shape.text.strip().lower()]
    if profile.missing:
        values = values.astype(object)
        values[profile.gaps()] = np.nan
    return TypedColumn(profile.name, "boolean", values, profile.missing)


def _text(profile: _Profile) -> TypedColumn:
    """Only an empty cell is missing here: NA may be Namibia and None an answer."""
    codes, texts = profile.cells.texts()
    empty = texts == ""
    texts[empty] = np.nan
    distinct = pd.unique(texts[~empty][:1000])
    if len(distinct) <= MAX_LISTED_VALUES:
        distinct = pd.unique(texts[~empty])
    few = tuple(distinct) if len(distinct) <= MAX_LISTED_VALUES else ()
    values = pd.Series(texts, dtype=pd.Series([""]).dtype, copy=False).array.take(codes)
    return TypedColumn(profile.name, "text", values, int(empty[codes].sum()) if empty.any() else 0, few)
