"""Finding the header among a table's first rows, and naming the columns."""

from __future__ import annotations

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import chain, count, starmap, takewhile

from ..unreadable import Unreadable
from .cells import Array, Cells, cell_text
from .column_types import cell_kind
from .report import Report, listed, quoted, row_list

HEAD_ROWS = 200
MAX_COLUMNS = 20_000
_MAX_TITLE_ROWS = 40
_MAX_HEADER_ROWS = 5
_VALUES = {"number", "date", "time", "boolean"}
COMMENT = re.compile(r"(?:#+ |##|//)\s*\S")
_BOUND = re.compile(r"[<>≤≥~] ?[0-9]")
_RULE = re.compile(r":?[-=+]{3,}:?")


@dataclass
class Grid:
    """A table's cells below its header, before any is interpreted."""

    header: list[str]
    columns: list[Cells]
    first_row: int  # The number that a spreadsheet would show for the first of them.
    report: Report
    has_footer: bool = True  # False where a format has no place for one.


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise Unreadable(
            f"The table has over {MAX_COLUMNS:,} columns. Save it with fewer, or set the separator."
        )


def grid_from_rows(rows: list[list[str]], header_row: int, report: Report) -> Grid:
    width = max(map(len, rows), default=0)
    check_width(width)
    header, start = find_header(rows[: HEAD_ROWS + max(header_row, 0)], header_row, report)
    columns = [Cells.of(row[at] if at < len(row) else "" for row in rows[start:]) for at in range(width)]
    return Grid(header, columns, start + 1, report)


class _Row:
    def __init__(self, index: int, cells: Sequence[str]) -> None:
        self.index, self.length = index, len(cells)
        self.cells = {at: cell_text(cell) for at, cell in enumerate(cells) if cell.strip()}
        self.kinds = {at: cell_kind(cells[at]) for at in self.cells}
        self.values = [self.cells[at] for at, kind in self.kinds.items() if kind in _VALUES]

    def __str__(self) -> str:
        return f"Row {self.index + 1} ({quoted(', '.join(self.cells.values()))})"

    @property
    def only_names(self) -> bool:
        """Holds only names, among which a run of years or of column numbers may be."""
        if not all(re.fullmatch(r"[0-9]{1,4}", value) for value in self.values):
            return False
        numbers = list(map(int, self.values))
        steps = {after - before for before, after in zip(numbers, numbers[1:])}
        years = steps in ({1}, {-1}, {5}, {10}) and 1800 <= min(numbers) <= max(numbers) <= 2200
        return not numbers or years or (len(numbers) > 2 and numbers == list(range(len(self.cells))))

    def is_header_of(self, below: Sequence[_Row]) -> bool:
        """Whether some cell is of another kind than all the values under it."""
        for at, kind in self.kinds.items():
            under = [row.kinds[at] for row in below[:20] if row.kinds.get(at, "missing") != "missing"]
            if kind not in ("missing", *under) and _VALUES.intersection(under):
                return True
        return False


def find_header(head: Sequence[Sequence[str]], chosen: int, report: Report) -> tuple[list[str], int]:
    """The header's cells (none if there is no header) and the index of the first row of data."""
    rows = [row for row in map(_Row, range(len(head)), head) if row.cells]
    if chosen > len(head):
        raise Unreadable(f"There is no row {chosen:,} to use as the header row. Choose an earlier one.")
    if chosen == -1 or not rows:
        return [], 0
    if chosen:
        _note_titles([row for row in rows if row.index < chosen - 1], report)
        return list(map(cell_text, head[chosen - 1])), chosen
    at = _first_of_table(rows)
    first, titles, below = rows[at], rows[:at], rows[at + 1 :]
    if below and not first.is_header_of(below) and _like_data(first, below):
        _note_titles(titles, report)
        report.doubts.add(
            f"{first} was read as data, not as a header, so the columns are numbered. If wrong, set the header row."
        )
        return [], first.index
    levels, width = [first], first.length
    while titles and len(levels) < _MAX_HEADER_ROWS and _is_group_row(titles[-1], levels, width):
        levels.insert(0, titles.pop())
    _note_titles(titles, report)
    if not first.is_header_of(below) and _may_be_data(first, below):
        report.doubts.add(f"{first} was taken as the header but may be data. If wrong, set the header row.")
    if below and all(map(_RULE.fullmatch, below[0].cells.values())):
        first, below = below[0], below[1:]
    for row in _more_header_rows(below):
        first, header = row, _joined(levels, width)
        if row.index == levels[-1].index + 1 and _repeat(header, row):
            levels.append(row)
            width = max(width, row.length)
            continue
        named = listed([f"{header[at]}: {cell}" for at, cell in row.cells.items() if at < width])
        if _holds_units(row, [each for each in below if each.values]):
            report.notes.add(f"Left out row {row.index + 1} as units ({named}).")
        else:
            report.doubts.add(
                f"Left out row {row.index + 1} as more of the header ({named}). If it is data, set the header row."
            )
    if len(levels) > 1:
        report.notes.add(f"Joined {row_list([row.index + 1 for row in levels])} into one header.")
    return _joined(levels, width), first.index + 1


def _more_header_rows(below: list[_Row]) -> list[_Row]:
    """The rows of units or further names that stand between the header and the first values."""
    has_values = (row.values or any(map(_BOUND.match, row.cells.values())) for row in below)
    start = next((at for at, found in zip(range(_MAX_HEADER_ROWS + 1), has_values) if found), 0)
    rows, data = below[:start], below[start:]
    return list(takewhile(lambda row: _holds_units(row, data) or _holds_names(row, data), rows))


def _holds_names(row: _Row, data: list[_Row]) -> bool:
    """Whether a row has words over most columns of values, and not a remark such as "absent" in each."""
    columns = [at for at in data[0].cells if all(each.kinds.get(at) != "text" for each in data)]
    words = [row.cells[at] for at in columns if row.kinds.get(at) == "text"]
    # A row with a label of its own is data, such as "Enterprise, Unlimited, Custom", unless it has phrases.
    may_be_data = len(row.cells) > len(words) and not all(" " in cell for cell in words)
    return len(set(words)) > 1 and len(words) * 2 >= len(columns) and not may_be_data


def _holds_units(row: _Row, below: list[_Row]) -> bool:
    """Whether a row under the header has only short words or signs, and only where values belong."""
    if row.values or not below or any(len(cell) > 16 for cell in row.cells.values()):
        return False
    if all(re.fullmatch(r"\(.*\)|\[.*\]", cell) for cell in row.cells.values()):
        return row.is_header_of(below)
    for at, cell in row.cells.items():
        kinds = {each.kinds.get(at, "missing") for each in below} - {"missing"}
        if not kinds or kinds - _VALUES or (row.kinds[at] == "missing" and cell != "-"):
            return False
    return len(row.cells) > 1 or len(below[0].cells) > len(below[0].values)


def _like_data(first: _Row, below: list[_Row]) -> bool:
    """Whether it has a value over others of its kind, or text with the signs of that below, as a link has."""
    if not first.only_names and any(
        kind in _VALUES and row.kinds.get(at) == kind
        for at, kind in first.kinds.items()
        for row in below[:20]
    ):
        return True
    texts = [at for at, kind in first.kinds.items() if kind == "text"]
    shared = {at: _shared_signs(below, at) for at in texts}
    fits = all(signs <= _signs(first.cells[at]) for at, signs in shared.items())
    return len(below) > 1 and fits and any(len(signs) > 1 for signs in shared.values())


def _signs(cell: str) -> set[str]:
    return set(re.findall(r"[^\w\s()]", cell))


def _shared_signs(rows: list[_Row], at: int) -> set[str]:
    return set.intersection(*[_signs(row.cells[at]) for row in rows[:20] if at in row.cells] or [set()])


def _may_be_data(first: _Row, below: list[_Row]) -> bool:
    """Whether one of its cells recurs in its column, or none stands out from the text below it."""
    others = [row for row in below if row.cells != first.cells]
    columns = {at: [row.cells[at] for row in others if at in row.cells] for at in first.cells}
    if any(cell in columns[at] for at, cell in first.cells.items()):
        return True

    def stands_out(at: int, cell: str) -> bool:
        column = columns[at]
        return bool(column) and (
            max(len(set(column)) * 2, 10) <= len(column)
            or not _shared_signs(others, at) <= _signs(cell)
            or (cell.islower(), cell.isupper()) not in {(text.islower(), text.isupper()) for text in column}
        )

    only_text = not any(row.values for row in below)
    return only_text and bool(others) and not any(starmap(stands_out, first.cells.items()))


def _first_of_table(rows: list[_Row]) -> int:
    """Which of these filled rows is the first below the titles."""
    sizes = sorted(len(row.cells) for row in rows)
    full = sizes[len(sizes) * 4 // 5]
    last = min(_MAX_TITLE_ROWS, len(rows) - 2)
    start = 0
    while start <= last and _is_title(rows[start], rows[start + 1 :], full):
        start += 1
    if start > last:
        start = (
            start if start == len(rows) - 1 and len(rows[start].cells) > 1 and rows[start].only_names else 0
        )
    for at in range(start + 1, last + 1):
        row, above, below = rows[at], rows[start:at], rows[at + 1 :]
        if above[-1].only_names and len(above[-1].cells) >= full and above[-1].index + 1 == row.index:
            break
        widest = max(len(each.cells) for each in above)
        apart = row.index > above[-1].index + 1 and below[0].index == row.index + 1
        names = row.only_names and len(row.cells) >= 0.6 * full and (len(row.cells) > 1 or at < 4)
        if (
            names
            and len(row.cells) > widest
            and (apart or row.is_header_of(below) or widest * 2 <= len(row.cells))
        ):
            return at
        settings = len(row.cells) == widest <= 2 and not above[0].is_header_of(above[1:])
        if names and apart and settings and (row.is_header_of(below) or at == widest == 1):
            return at
    return start


def _is_title(row: _Row, below: list[_Row], full: int) -> bool:
    first_column, text = next(iter(row.cells.items()))
    if COMMENT.match(text):
        rest = [each for each in below if not COMMENT.match(next(iter(each.cells.values())))]
        if len(row.cells) != full or (rest and rest[0].only_names and rest[0].is_header_of(rest[1:])):
            return True
    is_sentence = row.values or any(len(cell.split()) > 3 for cell in row.cells.values())
    if is_sentence and len(row.cells) > below[0].length == below[-1].length > 1 and len(below) > 1:
        return below[0].only_names and below[0].is_header_of(below[1:])
    if len(row.cells) > 1 or full == 1:
        return len(row.cells) == 1 and below[0].only_names and below[0].is_header_of(below[1:])
    # A lone name over the second of two columns is the header of a table whose first holds its labels.
    return not (full == 2 and first_column == max(below[0].cells) and below[0].values)


def _is_group_row(upper: _Row, levels: list[_Row], width: int) -> bool:
    """Whether `upper` names groups of the columns that `levels` name, as merged cells do."""
    names = list(filter(None, _joined(levels, width)))
    return upper.index + 1 == levels[0].index and len(upper.cells) > 1 and len(set(names)) < len(names)


def _repeat(header: list[str], row: _Row) -> bool:
    """Whether the header does not tell apart the columns in which the row has a cell."""
    names = [header[at] if at < len(header) else "" for at in row.cells]
    return len(set(names)) < len(names) or "" in names[1:]


def _joined(levels: list[_Row], width: int) -> list[str]:
    """A group's name reaches to the right, as far as the next name on its level or a higher one."""
    groups, names = [""] * len(levels), []
    for at in range(width):
        own = [row.cells.get(at, "") for row in levels]
        highest = next((level for level, name in enumerate(own) if name), len(own))
        groups[highest:] = own[highest:]
        names.append(" ".join(dict.fromkeys(filter(None, groups))) if any(own) else "")
    return names


def _note_titles(titles: list[_Row], report: Report) -> None:
    if titles:
        text = quoted(" / ".join(" ".join(row.cells.values()) for row in titles), 100)
        report.notes.add(f"Left out {row_list([row.index + 1 for row in titles])} above the table: {text}.")


def unique_name(stem: str, taken: Container[str]) -> str:
    names = chain([stem], (f"{stem}_{copy}" for copy in count(2)))
    return next(name for name in names if name not in taken)


def name_columns(grid: Grid, numbers: Array) -> tuple[list[str], list[Cells]]:
    """Distinct names for the columns, without those that have neither a name nor a value."""
    header = [" ".join(name.split()).encode("utf-8", "replace").decode() for name in grid.header]
    last_named = max((at for at, name in enumerate(header) if name), default=len(grid.columns))
    taken, used = set(header), set()
    names: list[str] = []
    columns, renamed = [], []
    for at, cells in enumerate(grid.columns):
        given = header[at] if at < len(header) else ""
        if not given and (blank := cells.blank()).all():
            continue
        name = (
            given if given and given not in used else unique_name(given or f"column_{len(names) + 1}", taken)
        )
        if at > last_named:
            row = int(blank.argmin())
            template = "has no header but holds {value} in row {row}. Cells in such rows may be shifted."
            grid.report.doubts.about(name, template, value=quoted(cells.at(row)), row=numbers[row])
        elif header and name != given:
            renamed.append(name)
        used.add(name)
        taken.add(name)
        names.append(name)
        columns.append(cells)
    if renamed:
        grid.report.notes.add(f"Empty or repeated column names became {listed(renamed)}.")
    return names, columns
