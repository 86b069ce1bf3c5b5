"""Dates and times of day in their usual spellings, read a shape at a time."""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from .cells import Array, Shape

FIRST_SHORT_YEAR = 1969  # As strptime has it: 68 is 2068 and 69 is 1969.

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_CLOCK = (
    r"(?P<hour>99?):(?P<minute>99)(?::(?P<second>99)(?:[.,](?P<fraction>9{1,9}))?)?"
    r"(?:\s*(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(?:\s*(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<east>[-+])(?P<zone_hour>99)(?::?(?P<zone_minute>99))?))?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_DAY = r"(?P<day>99?)(?:st|nd|rd|th|er|\.)?"
_YEAR = r"(?P<year>9999|99)"
_DATES = [
    re.compile(rf"\s*{_WEEKDAY}{date}(?:(?:t|,?\s+(?:at\s+)?){_CLOCK}{_ZONE})?\s*", re.IGNORECASE)
    for date in (
        r"(?P<year>9999)(?P<gap>[-/.]) ?(?P<month>99?)(?P=gap) ?(?P<day>99?)\.?",
        r"(?P<year>9999)[年년] ?(?P<month>99?)[月월] ?(?P<day>99?)[日일]",
        rf"(?P<one>99?)(?P<gap>[-/])(?P<two>99?)(?P=gap){_YEAR}",
        r"(?P<one>99?)(?P<gap>\.) ?(?P<two>99?)\. ?(?P<year>9999)\.?",
        r"(?P<one>99)(?P<gap>\.)(?P<two>99)\.(?P<year>99)",  # Stricter, since 1.2.10 is a version.
        rf"{_DAY}[-/\s]?(?:de |of )?{_NAME},?[-/\s]?(?:de )?{_YEAR}",
        rf"{_NAME}[-/\s]{_DAY}(?:,\s*|[-/\s]){_YEAR}",
        rf"(?P<year>9999)[-/\s]{_NAME}[-/\s]{_DAY}",
    )
]
match_time = re.compile(rf"\s*{_CLOCK}\s*", re.IGNORECASE).fullmatch


def _month(name: str) -> int:
    """0 unless the name starts the names of exactly one month."""
    lower = name.lower()
    months = [at for at, names in enumerate(_MONTH_NAMES, 1) if f" {lower}" in f" {names}"]
    return months[0] if len(months) == 1 else 0


@lru_cache(maxsize=4096)
def match_date(shape: str) -> re.Match[str] | None:
    for pattern in _DATES if "99" in shape else ():
        match = pattern.fullmatch(shape)
        if match and ("name" not in pattern.groupindex or _month(match["name"])):
            return match
    return None


class DateCells:
    """The cells of one shape of date, of time or of both."""

    def __init__(self, shape: Shape, match: re.Match[str]) -> None:
        self.shape = shape
        self._match = match
        self.parts = {name: text for name, text in match.groupdict().items() if text}
        self.needs_order = "one" in self.parts
        if self.needs_order:
            self._one, self._two = self._field("one"), self._field("two")

    def _field(self, name: str) -> Array:
        return self.shape.integers(self.shape.places(self._match.span(name)) if name in self.parts else [])

    def row_proving(self, order: str) -> int | None:
        """A row that is a date only in this order."""
        return self.shape.row_where((self._one if order == "dmy" else self._two) > 12)

    def may_start_with_year(self) -> bool:
        """As in 25/03/14, 25/03/15 and 25/04/02, where what stands last varies most."""
        last, is_midmonth = self._field("year"), self._one.min() > 12 and self._one.max() < 28
        varies = len(np.unique(last)) > len(np.unique(self._one)) + 1
        return bool(is_midmonth and varies and last.max() <= 31 and self.parts["gap"] != ".")

    def row_depending_on_order(self) -> int | None:
        return self.shape.row_where(self._one != self._two)

    def days(self, order: str) -> tuple[Array, Array]:
        """Days since 1970, and which cells are real dates."""
        year = self._field("year")
        if len(self.parts["year"]) == 2:
            year = (year - FIRST_SHORT_YEAR) % 100 + FIRST_SHORT_YEAR
        if self.needs_order:
            day, month = (self._one, self._two) if order == "dmy" else (self._two, self._one)
        else:
            day, month = self._field("day"), self._field("month")
            month += _month(self.parts["name"]) if "name" in self.parts else 0
        months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        days = months.astype("M8[D]") + (day - 1)
        return days.view(np.int64), (year > 0) & (month >= 1) & (month <= 12) & (
            days.astype("M8[M]") == months
        )

    def microseconds(self) -> tuple[Array, Array]:
        """The time of day, and which cells have a real one."""
        hour, minute, second = self._field("hour"), self._field("minute"), self._field("second")
        valid = (hour < 24) & (minute < 60) & (second < 60)
        if "half" in self.parts:
            valid &= hour <= 12
            hour = hour % 12 + (12 if self.parts["half"].lower() == "p" else 0)
        total = ((hour * 60 + minute) * 60 + second) * 10**6
        if "fraction" in self.parts:
            total += self._field("fraction") * 10**6 // 10 ** len(self.parts["fraction"])
        return total, valid

    def minutes_east(self) -> Array:
        minutes: Array = self._field("zone_hour") * 60 + self._field("zone_minute")
        return -minutes if self.parts.get("east") == "-" else minutes
