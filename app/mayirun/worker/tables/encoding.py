"""Any text file as UTF-8. Where it is not that already and nobody names the encoding, chardet guesses it."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice

from .report import Options, Report, Unreadable, quoted

_SAMPLE_LINES = 1000
_PADDING = b"\0\x1a"  # Some programs end a file with it.


def as_utf8(data: bytes, options: Options, report: Report) -> bytes:
    """Also drops a BOM and padding."""
    name = options.encoding or options.stored_encoding
    if name in ("", "utf-8") and _is_utf8_text(data):
        name = "utf-8"
    elif name == "utf-8" and not options.encoding:
        data = _with_stray_bytes_as_cp1252(data, report)
    else:
        name = name or _guess(data)
        data = _recoded(data, name)
    report.encoding = name
    while data.startswith(codecs.BOM_UTF8):
        data = data[3:]
    data = data.rstrip(_PADDING)
    if (at := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, at) + 1
        raise Unreadable(f"Line {line:,} holds binary data. Save the file again as CSV, or set the encoding.")
    if not options.encoding and not name.startswith("utf"):
        word = re.search(r"\w{0,20}[^\0-\x7f]\w*", next(_non_ascii_lines(data, "utf-8"), ""))
        example = f" gives {quoted(word[0])}" if word else ""
        report.doubts.add(f"The encoding is a guess: {name}{example}. If wrong, set the encoding.")
    return data


def _is_utf8_text(data: bytes) -> bool:
    """Such a file needs no guess, so it is also read in a Python that has no chardet."""
    stream = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="\n")
    try:
        if not data.isascii():
            while stream.read(1 << 16):  # In pieces, to hold no second copy.
                pass
    except UnicodeDecodeError:
        return False
    return b"\0" not in data.rstrip(_PADDING)


def _non_ascii_lines(data: bytes, encoding: str) -> Iterator[str]:
    return (line for line in io.TextIOWrapper(io.BytesIO(data), encoding) if not line.isascii())


def _guess(data: bytes) -> str:
    # chardet weighs only the start of what it is given. UTF-16 and UTF-32 cannot be cut at newline bytes.
    if b"\0" not in data.rstrip(_PADDING):
        data = "".join(islice(_non_ascii_lines(data, "latin-1"), _SAMPLE_LINES)).encode("latin-1")
    try:
        from chardet import EncodingEra, detect

        # With Mac and DOS code pages to choose from, short Windows exports are misread far more often.
        name = detect(data, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]
    except (ImportError, TypeError):  # An older chardet lacks these options.
        raise Unreadable(
            "The file is not UTF-8. Set its encoding, or install the package chardet>=7.8 to have it guessed."
        ) from None
    if name is None:
        raise Unreadable("The file holds binary data. Save it again as CSV, or set the encoding.")
    return codecs.lookup(name).name.removesuffix("-sig")


def _recoded(data: bytes, name: str) -> bytes:
    try:
        return data.decode(name).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(
            f"Line {line:,} is not valid {name}. Set another encoding, or save the file again as UTF-8."
        ) from None
    except (LookupError, ValueError):
        raise Unreadable(f"The encoding {quoted(name)} is not known. Try utf-8 or cp1252.") from None


def _with_stray_bytes_as_cp1252(data: bytes, report: Report) -> bytes:
    """A stored "utf-8" can also stand for rows that were joined from files in these two encodings."""
    report.doubts.add("Bytes that are not valid UTF-8 were read as cp1252. If wrong, set the encoding.")
    stray = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0x100)}
    return data.decode("utf-8", "surrogateescape").translate(stray).encode()
