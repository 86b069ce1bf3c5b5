"""The rows of a table that a request names, found by the words that it shares with their cells."""

import re
from collections import defaultdict

from mayirun.messages import Table
from mayirun.prompting.wording import lines, say

MAX_ROWS = 3  # A value that is in more rows names a group, which is for code to pick.
MAX_COLUMNS = 20
MIN_LETTERS = 3


def find(text: str, table: Table, variable: str) -> str:
    """In words for the model. Rows that stand together come with their neighbours."""
    if len(table.sample) < table.rows or len(table.columns) > MAX_COLUMNS:
        return ""
    asked = _words(text)
    places: dict[frozenset[str], set[int]] = defaultdict(set)
    for number, row in enumerate(table.sample):
        for words in map(_words, row):
            # Half of a cell's letters will do.
            if len("".join(shared := words & asked)) >= max(MIN_LETTERS, len("".join(words)) / 2):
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


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+(?:\.\d+)?", text.casefold()))


def _cells(table: Table, number: int) -> str:
    pairs = zip(table.columns, table.sample[number], strict=False)
    return "; ".join(f"{column.name}: {cell}" for column, cell in pairs if cell)
