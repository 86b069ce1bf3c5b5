"""Characters that must be pointed out wherever a person is asked to trust a text."""

import re
import unicodedata
from collections.abc import Iterator

_NOT_PLAIN = re.compile(r"[^\t\n -~]")
# Letters and marks by category, yet they draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0\U000e0100-\U000e01ef]"
)


def hidden_characters(text: str) -> Iterator[int]:
    """The places of characters that a reader would miss or misread: control, bidi, zero-width, odd spaces."""
    for match in _NOT_PLAIN.finditer(text):
        if unicodedata.category(match[0])[0] in "CZ" or _BLANK.match(match[0]):
            yield match.start()


def has_hidden_characters(text: str) -> bool:
    return next(hidden_characters(text), None) is not None
