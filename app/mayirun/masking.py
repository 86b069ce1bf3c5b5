"""Replaces secret values in text, also in the spellings that addresses, JSON, HTML, CSV and `repr` give them."""

import html
import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

MASK = "(hidden)"
MIN_LENGTH = 4  # characters; hiding a shorter value would garble everything, and give it away
MAX_TYPED = 100
CUT_LENGTHS = range(8, 100)  # pandas ends a long cell with three dots.


class Masker:
    def __init__(self, values: Iterable[str] = (), typed: list[str] | None = None) -> None:
        """`typed` holds the answers to password prompts, which maskers may share."""
        self._values, self._typed = list(values), [] if typed is None else typed
        self._compile()

    def add_typed(self, value: str) -> None:
        self._typed[:] = [*self._typed[-MAX_TYPED:], value]
        self._compile()

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self._spellings else text

    @property
    def has_secrets(self) -> bool:
        return bool(self._spellings)

    def is_in(self, data: bytes) -> bool:
        return self.has_secrets and bool(self._pattern.search(data.decode(errors="replace")))

    def split(self, text: str) -> tuple[str, str]:
        """For text that goes on: its start, masked, and its end, which may be the beginning of a secret."""
        cut = min((_unfinished(text, spelling) for spelling in self._spellings), default=len(text))
        if cut < len(text):
            cut = next(
                (each.start() for each in self._pattern.finditer(text) if each.end() > cut > each.start()),
                cut,
            )
        return self.mask(text[:cut]), text[cut:]

    def _compile(self) -> None:
        values = {value.strip() for value in (*self._values, *self._typed)}
        spellings = {each for value in values if len(value) >= MIN_LENGTH for each in _spellings(value)}
        self._spellings = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self._spellings)))


def _spellings(value: str) -> set[str]:
    return {
        value,
        *(f"{value[:length]}..." for length in CUT_LENGTHS if length < len(value)),
        *(quote(value, safe) for safe in ("", "/", "!#$&'()*+,/:;=?@[]")),
        quote_plus(value),
        *(html.escape(value, quotes) for quotes in (True, False)),
        *(json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False)),
        value.replace('"', '""'),
        repr(value)[1:-1],
        repr(value.encode())[2:-1],
    }


def _unfinished(text: str, spelling: str) -> int:
    """Where the text's end begins to spell it; else the text's length."""
    at = max(0, len(text) - len(spelling) + 1)
    while (at := text.find(spelling[0], at)) >= 0:
        if spelling.startswith(text[at:]):
            return at
        at += 1
    return len(text)
