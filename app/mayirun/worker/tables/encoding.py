"""Any text file as UTF-8. Where it is not that already and nobody names the encoding, chardet guesses it."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from ..unreadable import Unreadable
from .report import Options, Report, quoted

_PADDING = "\0\x1a"  # Some programs end a file with it.
_BINARY = re.compile(r"[\x01-\x08\x0e-\x1a]")


def _as_cp1252(error: Any) -> tuple[str, int]:
    """A stored "utf-8" can also stand for rows that were joined from UTF-8 and cp1252 files."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("mayirun-cp1252", _as_cp1252)


def as_utf8(data: bytes, options: Options, report: Report) -> bytes:
    """Also drops a BOM and padding."""
    name = report.encoding = options.encoding or _guess(data, options.stored_encoding)
    errors = "mayirun-cp1252" if options.stored_encoding == "utf-8" and not options.encoding else "strict"
    try:
        text = data.decode(name, errors).lstrip("\ufeff").rstrip(_PADDING)
        data = text.encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(
            f"Line {line:,} is not valid {name}. Set another encoding, or save the file again as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise Unreadable(f"The encoding {quoted(name)} is not known. Try utf-8 or cp1252.") from None
    if "\0" in text:
        if binary := _BINARY.search(text):
            line = text.count("\n", 0, binary.start()) + 1
            raise Unreadable(
                f"Line {line:,} holds binary data. Save the file again as text, or set the encoding."
            )
        data = data.replace(b"\0", b"")
        line = text.count("\n", 0, text.index("\0")) + 1
        report.doubts.add(
            f"Left out NUL characters, first in line {line:,}. Check that no data was lost there."
        )
    if not options.encoding and not name.startswith("utf"):
        word = re.search(r"(?<!\w)[A-Za-z]*[^\0-\x7f]\w*", text[:100_000])
        example = f" gives {quoted(word[0])}" if word else ""
        report.doubts.add(f"The encoding is a guess: {name}{example}. If wrong, set the encoding.")
    return data


def _is_wide(start: bytes) -> bool:
    """Whether NULs come with the line ends and separators, and not only in the odd cell."""
    lines, beside = start.count(b"\n"), max(start.count(b"\0\n"), start.count(b"\n\0"))
    has_bom = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return has_bom or (start.count(b"\0") > lines and beside >= 0.8 * lines)


def _guess(data: bytes, stored: str) -> str:
    if not _is_wide(data[:65536]):  # UTF-16 and UTF-32 cannot be cut into lines.
        data = data.replace(b"\0", b"")
        with suppress(UnicodeDecodeError):  # A person's own Python reads UTF-8 without chardet.
            data.decode()
            return "utf-8"
        # chardet weighs only the start of what it is given.
        data = b"\n".join(islice((line for line in data.splitlines() if not line.isascii()), 1000))
    if stored:
        return stored
    try:
        from chardet import EncodingEra, detect

        # With Mac and DOS code pages to choose from, short Windows exports are misread far more often.
        name = detect(data, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]
    except (ImportError, TypeError):  # An older chardet lacks these options.
        raise Unreadable(
            "The file is not UTF-8. Set its encoding, or install the package chardet>=7.8 to have it guessed."
        ) from None
    if name is None:
        raise Unreadable("The file holds binary data. Save it again as text, or set the encoding.")
    return codecs.lookup(name).name.removesuffix("-sig")
