"""Numbers as people write them: either decimal mark, grouped digits, currency, percent and signs."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .cells import NUMBER_TAG, Array, Cells, Shape

MAX_INTEGER_DIGITS = 15  # Longer ones are codes: a spreadsheet or a float could not hold them.

CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|NT|MX|[ACRS])?\$|[£¥￥฿円元\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|NZD|INR|SEK|NOK|DKK"
    r"|PLN|CZK|HUF|RON|BRL|MXN|RUB|UAH|TRY|ZAR|ILS|KRW|SGD|HKD|kr\.?|zł|Kč|Ft|lei|S?Fr\.|Rs\.?|Rp|руб\.?"
)
_MINUS = "-−–‐‑"
_NO_CENTS = rf" ?[{_MINUS}—=]{{1,2}}"  # After the decimal mark, as in 5.- and 5,-, a dash is no minus.
_GAP = r"[\s\u200e\u200f]*"  # With the marks that set the direction of writing.
_NUMBER = re.compile(
    rf"{_GAP}(?:(?P<open>\(){_GAP})?(?:(?P<sign>[{_MINUS}+]){_GAP})?"
    rf"(?:(?P<before>%|{CURRENCY}){_GAP}(?P<inner>[{_MINUS}(])?)?"
    rf"(?P<digits>[.,]?9(?:[9.,'’\s]*9)?(?:,(?={_NO_CENTS})|\.)?)"
    rf"(?:(?<=[.,])(?P<no_cents>{_NO_CENTS})|(?P<power>[eE][-+]?9{{1,3}}))?"
    rf"(?:{_GAP}(?P<early>\)))?(?:{_GAP}(?P<after>%|{CURRENCY}))?(?:{_GAP}(?P<close>[{_MINUS})]))?{_GAP}"
)
_INFINITE = re.compile(r"\s*\ue000?([-+]?)(?:inf|Inf|Infinity)\s*")


def _digits_pattern(mark: str, group: str) -> re.Pattern[str]:
    grouped = rf"9{{1,3}}([{group}'’\s])(?:999\1)*999|9{{1,2}}(?:,99)+,999"  # The second is Indian.
    return re.compile(rf"(?:9*|{grouped})(?:[{mark}]9*)?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


class NumberFormat(NamedTuple):
    digits: tuple[int, int]
    power: tuple[int, int]
    marks: str  # The decimal marks under which it is a number.
    negative: bool
    unit: str
    tagged: bool
    no_cents: bool = False


@lru_cache(maxsize=4096)
def number_format(shape: str) -> NumberFormat | None:
    tagged = shape.startswith(NUMBER_TAG)
    match = _NUMBER.fullmatch(shape, int(tagged))
    if not match or (match["before"] and match["after"]):
        return None
    signs = "".join(match[part] or "" for part in ("open", "sign", "inner", "early", "close"))
    if signs not in ("", "+", "()", *_MINUS):
        return None
    marks = "".join(mark for mark in ("." if tagged else ".,") if _DIGITS[mark].fullmatch(match["digits"]))
    unit = match["before"] or match["after"] or ""
    negative, no_cents = signs not in ("", "+"), bool(match["no_cents"])
    found = NumberFormat(match.span("digits"), match.span("power"), marks, negative, unit, tagged, no_cents)
    return found if marks else None


def is_number(shape: str) -> bool:
    return bool(number_format(shape) or _INFINITE.fullmatch(shape))


class NumberCells:
    """The cells of one shape, and what they say about their column."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.format = number_format(shape.text) or NumberFormat(
            (0, 0), (-1, -1), ".,", "-" in shape.text, "", True
        )
        self.body = shape.text[slice(*self.format.digits)]
        self.places = shape.places(self.format.digits)
        self.punctuated = "." in self.body or "," in self.body
        self.marks = self.format.marks
        self.leading_zero = np.zeros(1, bool)
        if self.body.startswith("9") and len(self.body) > 1:
            self.leading_zero = shape.cells[:, self.places[0]] == ord("0")
        if self.ambiguous and self.leading_zero.any():
            self.marks = self.body.strip("9")[0]  # No group of thousands follows "0".

    @property
    def ambiguous(self) -> bool:
        return self.punctuated and len(self.marks) == 2

    @property
    def proven_mark(self) -> str:
        return self.marks if self.punctuated and len(self.marks) == 1 and not self.format.tagged else ""

    def code_row(self) -> int | None:
        """A row that is a code rather than a quantity: 00501, +4930123456, or a very long one."""
        if self.punctuated or self.format.unit or self.format.power[0] >= 0:
            return None
        if len(self.places) > MAX_INTEGER_DIGITS or ("+" in self.shape.text and len(self.places) > 8):
            return self.shape.first
        return self.shape.row_where(self.leading_zero)

    def values(self, column_mark: str) -> Array:
        """Integers if the spelling has no fraction, else floats."""
        if not self.places:
            return np.full(len(self.shape.cells), -np.inf if self.format.negative else np.inf)
        mark = column_mark if column_mark in self.marks else self.marks
        fraction = self.body.partition(mark)[2].count("9")
        scale = fraction + 2 * (self.format.unit == "%")
        if self.format.power[0] >= 0 or len(self.places) > MAX_INTEGER_DIGITS:
            values = self._long_values(scale)
        else:
            # Both operands are exact in a float, so the quotient is rounded as float() would round it.
            values = self.shape.integers(self.places)
            values = values / 10.0**scale if scale else values
        return -values if self.format.negative else values

    def _long_values(self, scale: int) -> Array:
        power = np.full(len(self.shape.cells), -scale)
        if self.format.power[0] >= 0:
            sign = -1 if "-" in self.shape.text[slice(*self.format.power)] else 1
            power += sign * self.shape.integers(self.shape.places(self.format.power))
        digits = np.ascontiguousarray(self.shape.cells[:, self.places]).view(f"S{len(self.places)}").ravel()
        return np.array([float(b"%se%d" % pair) for pair in zip(digits.tolist(), power.tolist())])


def parse_number(cell: str, mark: str) -> float | None:
    shape = next(Cells.of([cell]).shapes())
    return float(NumberCells(shape).values(mark)[0]) if is_number(shape.text) else None
