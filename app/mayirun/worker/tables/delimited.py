"""CSV and its kin. The dialect and the header are worked out from the first rows."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from itertools import islice

from ..unreadable import Unreadable
from .column_types import cell_kind
from .csv_parser import CsvParser, Dialect
from .header import COMMENT, HEAD_ROWS, Grid, check_width, find_header
from .report import Options, Report, quoted, row_list

_HEAD_BYTES = 1 << 20
_SEPARATORS = "\t;|,"  # Commas are also found inside values, so they lose ties.
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_NAMES = {separator: name for name, separator in _SEPARATOR_NAMES.items() if name.isalpha()}
_PUNCTUATION = re.compile(r"[,;] [^\W\d]")
_DECLARATION = re.compile(rb'"?sep=([^\n"])"?[,;\t ]*\n', re.IGNORECASE)
_WRAPPED = re.compile(rb'(?m)^"([^"\n]*(?:""[^"\n]*)*)"$')


class _FirstRows:
    """The first rows, split one way."""

    def __init__(self, lines: list[str], dialect: Dialect, count: int = HEAD_ROWS) -> None:
        self.dialect = dialect
        self.rows: list[list[str]] = []
        self.lines_before = [0]
        reader = csv.reader(
            lines,
            delimiter=dialect.separator,
            quotechar=dialect.quote,
            escapechar=dialect.escape,
            skipinitialspace=True,
        )
        # The limit belongs to the whole process, in which the person's code runs too.
        limit = csv.field_size_limit(2**31 - 1)
        try:
            for row in islice(reader, count):
                self.rows.append(row)
                self.lines_before.append(reader.line_num)
        finally:
            csv.field_size_limit(limit)
        filled = [row for row in self.rows if "".join(row).strip()]
        self.filled = [row for row in filled if not COMMENT.match(row[0])] or filled
        text = "".join(lines[: self.lines_before[-1]])
        in_prose = sum(mark[0] == dialect.separator for mark in _PUNCTUATION.findall(text))
        self.punctuation = in_prose / max(text.count(dialect.separator), 1)
        self._opens_cleanly = not re.search(r"[\t;|].*,|,.*[\t;|]|, ", "".join(lines[:1]))
        widths = Counter(len(row) for row in self.filled if len(row) > 1)
        self.width, agreeing = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
        self.agreement = agreeing / max(len(self.filled), 1)

    def score(self) -> float:
        cells = [cell for row in self.filled[:50] for cell in row[:50] if cell] or [""]
        unsplit = sum(bool(re.search(r'[\t|;]|"$', _PUNCTUATION.sub("", cell))) for cell in cells) / len(
            cells
        )
        split = sum(len(row) > 1 for row in self.filled) / max(len(self.filled), 1)
        regular = self.agreement + split + (self.agreement == 1 and self._opens_cleanly) / 2
        return regular * (1 - unsplit / 2) * (1 - self.punctuation / 4) * (1 + min(self.width, 5) / 100)


def read_delimited(data: bytes, options: Options, report: Report, only_if_regular: bool) -> Grid | None:
    """`data` is UTF-8. With `only_if_regular`, text that is not clearly a table gives None."""
    if b"\r" in data:
        only_crlf = data.count(b"\r\n") == data.count(b"\r")  # Then the quicker way will do.
        data = data.replace(b"\r", b"") if only_crlf else re.sub(rb"\r+\n|\r", b"\n", data)
    separator = chosen_separator(options.separator)
    if declared := _DECLARATION.match(data):
        separator = separator or chosen_separator(declared[1].decode("latin-1"))
        data = data[declared.end() - 1 :]
    wanted = HEAD_ROWS + max(options.header_row, 0)
    data = _unwrapped(data, separator, report)
    lines = _first_lines(data)
    dialect = _dialect(lines, separator, report)
    head = _FirstRows(lines, dialect, wanted)
    if only_if_regular and not separator and not _is_regular(head):
        return None
    report.separator = dialect.separator if any(len(row) > 1 for row in head.rows) else separator
    header, start = find_header(head.rows, options.header_row, report)
    if header and _has_row_names(head, lines, len(header), start):
        header.insert(0, "")
        report.doubts.add("The header is one name short. The first column was taken for unnamed row labels.")
    offset = len("".join(lines[: head.lines_before[start]]).encode())
    width = max(map(len, [header, [""], *head.rows[start:]]))
    check_width(width)
    samples = [[row[at] for row in head.rows[start:] if at < len(row)] for at in range(width)]
    columns = CsvParser(dialect, samples, start + 1, report).split(data, offset, options.decimal)
    _note_short_rows(head, start, report)
    return Grid(header, columns, start + 1, report)


def _has_row_names(head: _FirstRows, lines: list[str], names: int, start: int) -> bool:
    """As R writes a table: each row opens with a label in quotes, which the header does not name."""
    rows = [(row, lines[before]) for row, before in zip(head.rows[start:], head.lines_before[start:]) if row]
    labelled = all(len(row) == names + 1 and line.startswith('"') for row, line in rows)
    return labelled and len({row[0] for row, _ in rows}) == len(rows) > 1 and any(row[-1] for row, _ in rows)


def _first_lines(data: bytes) -> list[str]:
    end = data.find(b"\n", _HEAD_BYTES) + 1 or len(data)
    return io.StringIO(data[:end].decode(), newline="\n").readlines()


def _unwrapped(data: bytes, separator: str, report: Report) -> bytes:
    """A spreadsheet that expects another separator opens each row as one cell, and saves it in quotes."""
    lines = [line.encode() for line in _first_lines(data)[:HEAD_ROWS] if line.strip()]
    wrapped = [line for line in lines if _WRAPPED.match(line)]
    every = len(wrapped) == len(lines)

    def unwrap(row: re.Match[bytes]) -> bytes:
        # Among bare rows, one in quotes is a title or a remark unless it has quoted cells of its own.
        return row[1].replace(b'""', b'"') if every or b'""' in row[1] else row[0]

    inner = [_WRAPPED.sub(unwrap, line) for line in lines]
    if inner == lines:
        return data
    texts = [line.decode() for line in inner]
    head = _FirstRows(texts, _dialect(texts, separator, Report()))
    # A line break inside a cell means that these lines are not rows.
    if head.agreement < 1 or len(head.rows) < len(lines) or not _is_regular(head):
        return data
    report.notes.add("Rows that were wholly in quotes were split into their cells.")
    return _WRAPPED.sub(unwrap, data)


def chosen_separator(given: str) -> str:
    separator = _SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator) > 1 or not separator.isascii() or separator in ('"', "\n", "\r", "\0"):
        raise Unreadable(
            f'The separator {quoted(given)} cannot be used. Give one character, such as ";", or "tab".'
        )
    return separator


def _dialect(lines: list[str], separator: str, report: Report) -> Dialect:
    text = "".join(lines[:HEAD_ROWS])
    single = '"' not in text and len(re.findall(r"(?m)(?:^|[,;\t|])'[^'\n]*'(?=$|[,;\t|])", text)) > 2
    escaped = re.search(r'[^\\\n]\\"[^,;\t|\n"]', text) and not re.search(r'[^,;\t|\n\\"]""[^,;\t|\n]', text)
    quote, escape = "'" if single else '"', "\\" if escaped else None
    if separator:
        return Dialect(separator, quote, escape)
    heads = [_FirstRows(lines, Dialect(each, quote, escape)) for each in _SEPARATORS if each in text]
    heads.sort(key=_FirstRows.score, reverse=True)
    if heads and heads[0].width > 1 and not _is_one_column(heads[0]):
        if heads[1:] and _fits_too(heads[1], heads[0]):
            taken, other = (_NAMES[head.dialect.separator] for head in heads[:2])
            report.doubts.add(
                f"Rows were split at each {taken}, but a {other} also fits. If wrong, set the separator."
            )
        return heads[0].dialect
    spaced = _FirstRows(lines, Dialect(" ", quote, escape))
    if spaced.agreement == 1 and _is_regular(spaced):
        return spaced.dialect
    return Dialect("\x1f", quote, escape)  # A separator that text does not hold.


def _fits_too(other: _FirstRows, best: _FirstRows) -> bool:
    texts = [cell for row in best.filled[:50] for cell in row if other.dialect.separator in cell]
    in_numbers = sum(cell_kind(cell) != "text" for cell in texts) * 2 > len(texts)
    # Commas are often part of the text, so they need a clearer lead over another separator than it over them.
    lead = 0.4 if best.dialect.separator == "," else 0.01
    return other.width > 1 and other.agreement >= best.agreement - lead and bool(texts) and not in_numbers


def _is_one_column(head: _FirstRows) -> bool:
    """Whether the separator only turns up inside the values under a single name, as in 3,75."""
    if len(head.filled[0]) > 1:
        return False
    lines = [head.dialect.separator.join(row) for row in head.filled[1:]]
    if all(cell_kind(line) != "text" for line in lines):
        return True
    split = [row for row in head.filled if len(row) > 1]
    return len(split) == 1 < len(lines) or (
        head.agreement < 0.3 and len(head.filled[-1]) == 1 and len(lines) > 20
    )


def _is_regular(head: _FirstRows) -> bool:
    """Whether the rows agree enough to tell a table from prose or a log."""
    rows = [row for row in head.filled if len(row) == head.width]
    if head.width < 2 or len(rows) < 2 or head.agreement < 0.6:
        return False
    if head.dialect.separator in "\t;|" and head.punctuation < 1:
        return any(cell.strip() for row in rows for cell in row[1:]) and any(
            row[0].strip() or len(row) > 2 for row in rows
        )
    kinds = [[cell_kind(cell) for cell in row] for row in rows]
    lower_half = zip(*kinds[len(kinds) // 2 :])
    valued = any("text" not in column and set(column) != {"blank"} for column in lower_half)
    if head.dialect.separator == " ":
        return valued and len(rows) > 2 and set(kinds[0]) <= {"text", "blank"}
    headed = any(set(row) <= {"text", "blank"} for row in kinds[:5])
    if valued:
        return headed or not any(len(cell.split()) > 2 for cell in rows[0])
    return all(0 < len(cell.split()) <= 3 and not cell.endswith(".") for cell in rows[0])


def _note_short_rows(head: _FirstRows, start: int, report: Report) -> None:
    short = [at for at, row in enumerate(head.rows[start:-1], start + 1) if 1 < len(row) < head.width]
    if short:
        report.notes.add(
            f"Some rows have too few cells, such as {row_list(short[:3])}. The rest of each is missing."
        )
