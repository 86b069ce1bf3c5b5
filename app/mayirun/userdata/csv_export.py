"""Query results as CSV in which text stays text when a spreadsheet opens it."""

import base64
import re
import time
from collections.abc import Iterable
from typing import Any, BinaryIO

from mayirun.errors import TooLarge
from mayirun.userdata.database import Rows

MAX_BYTES = 1024 * 1024 * 1024
MAX_SECONDS = 120
# Even in quotes, a spreadsheet runs the first as a formula, and makes a number or a date of the second.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMERIC = re.compile(r"(?=.*\d)[\d .,/:%eE+-]+")
_LOSSLESS = re.compile(r"0|[1-9]\d{0,14}|\d{4}-\d\d-\d\d( \d\d:\d\d(:\d\d)?)?")


def plain(value: Any) -> str:
    """A value, as `sql_process` encodes it, for a person to read."""
    if isinstance(value, dict):
        return "0x" + base64.b64decode(value["bytes"]).hex() if "bytes" in value else str(*value.values())
    return "" if value is None else str(value)


def write_csv(pages: Iterable[Rows], file: BinaryIO) -> None:
    deadline = time.monotonic() + MAX_SECONDS
    for number, page in enumerate(pages):
        # Without a byte order mark, Excel takes the file for a legacy encoding.
        start, rows = ("", page.rows) if number else ("\ufeff", [page.columns, *page.rows])
        file.write((start + "".join(",".join(map(_cell, row)) + "\r\n" for row in rows)).encode())
        if file.tell() > MAX_BYTES or time.monotonic() > deadline:
            raise TooLarge(
                f"A download may have {MAX_BYTES >> 30} GB and take {MAX_SECONDS} s; select fewer rows."
            )


def _cell(value: Any) -> str:
    text = plain(value)
    if not isinstance(value, str | dict):
        return text
    needs_prefix = _FORMULA.match(text) or (_NUMERIC.fullmatch(text) and not _LOSSLESS.fullmatch(text))
    return '"' + ("'" if needs_prefix else "") + text.replace('"', '""') + '"'
