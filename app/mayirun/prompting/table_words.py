"""What a request names in a table, found by the words that the two share."""

import re
from collections import defaultdict

from mayirun.attached_files import Table
from mayirun.prompting.wording import lines, say

MAX_ROWS = 3  # A value that is in more rows names a group, which is for code to pick.
MAX_COLUMNS = 20
MIN_BYTES = 3
# Chinese and Japanese have no spaces, so each character counts as a word. `\w` lacks the vowels of Indic scripts.
_WORD = re.compile(r"[\u3040-\u9fff]|(?:[^\W_\u3040-\u9fff]|[\u0900-\u0dff])+(?:\.\d+)?")


def named_rows(text: str, table: Table, variable: str) -> str:
    """In words for the model. Rows that stand together come with their neighbours."""
    if len(table.sample) < table.rows or len(table.columns) > MAX_COLUMNS:
        return ""
    asked = _words(text)
    places: dict[frozenset[str], set[int]] = defaultdict(set)
    for number, row in enumerate(table.sample):
        for cell in row:
            if shared := _shared(asked, cell):
                places[shared].add(number)
    # "John Smith" does not also name John Doe.
    fullest = [rows for shared, rows in places.items() if not any(shared < other for other in places)]
    numbers = sorted({number for rows in fullest if len(rows) <= MAX_ROWS for number in rows})
    if not 0 < len(numbers) <= MAX_ROWS:
        return ""
    said = [say("cue", "row", number=at, variable=variable, cells=_cells(table, at)) for at in numbers]
    if numbers[-1] - numbers[0] < len(numbers):
        neighbours = {"row_before": numbers[0] - 1, "row_after": numbers[-1] + 1}
        said += [
            say("cue", name, cells=_cells(table, at))
            for name, at in neighbours.items()
            if 0 <= at < table.rows
        ]
    return lines(*said)


def mentions(text: str, table: Table) -> bool:
    """Whether it names the table, a column or a value."""
    names = [name for column in table.columns for name in (column.name, *column.values)]
    asked, cells = _words(text), [cell for row in table.sample for cell in row]
    return any(_shared(asked, name) for name in (table.variable, *names, *cells))


def _shared(asked: frozenset[str], name: str) -> frozenset[str]:
    """Nothing, unless they make up half of the name's letters."""
    words = _words(name)
    shared, whole = (len("".join(some).encode(errors="ignore")) for some in (words & asked, words))
    return words & asked if shared >= max(MIN_BYTES, whole / 2) else frozenset()


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def _cells(table: Table, number: int) -> str:
    pairs = zip(table.columns, table.sample[number], strict=False)
    return "; ".join(f"{column.name}: {cell}" for column, cell in pairs if cell)
