"""Sorting, filtering and paging a DataFrame that a run showed. `worker/grids.py` describes its file.

A worker wrote that file, so it is read with bounds. Values stay text, which loses no digit. The first page comes
straight from the file; for anything else it is copied to a temporary SQLite database, which is kept for a while.
"""

import csv
import functools
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from mayirun.errors import Busy, NotFound, Refusal

PAGE_ROWS = 10
MAX_ROW = 1_000_000  # characters
MAX_COLUMNS = 250
MAX_FILTER = 200  # characters
MAX_SECONDS = 30
KEPT = 4  # databases
_COMPARISON = re.compile(r"(.+?)\s*(<=|>=|!=|=|<|>)=?\s*(.*)")
_FOUND = "SELECT grid.* FROM found JOIN grid ON grid.rowid = row WHERE found.rowid > ? ORDER BY found.rowid LIMIT ?"

Row = list[str]


@dataclass(frozen=True)
class View:
    filter: str = ""
    sort: int = 0  # A column, counted from 1; negative for descending.
    page: int = 1


@dataclass(frozen=True)
class Grid:
    columns: Row
    is_number: list[bool]
    kept: int  # Rows in the file, of
    total: int  # those in the DataFrame.


@dataclass(frozen=True)
class Page:
    grid: Grid
    view: View
    rows: list[Row]
    matches: int

    @property
    def start(self) -> int:
        return (self.view.page - 1) * PAGE_ROWS

    @property
    def last(self) -> int:
        return _pages(self.matches)


def read_page(path: Path, view: View) -> Page:
    with _opened(path) as (grid, rows):
        if view == View():
            return Page(grid, view, list(islice(rows, PAGE_ROWS)), grid.kept)
    with _database(path, grid, view) as database:
        (matches,) = database.execute("SELECT coalesce(max(rowid), 0) FROM found").fetchone()
        view = View(view.filter, view.sort, min(max(view.page, 1), _pages(matches)))
        found = database.execute(_FOUND, ((view.page - 1) * PAGE_ROWS, PAGE_ROWS))
        return Page(grid, view, [list(row) for row in found], matches)


@contextmanager
def all_rows(path: Path, view: View) -> Iterator[tuple[Grid, Iterator[Row]]]:
    with _opened(path) as (grid, rows):
        if not (view.filter or view.sort):
            yield grid, rows
            return
    with _database(path, grid, view, 4 * MAX_SECONDS) as database:
        yield grid, database.execute(_FOUND, (0, -1))


def _pages(rows: int) -> int:
    return max(1, -(-rows // PAGE_ROWS))


def _query(grid: Grid, view: View) -> tuple[str, list[str | float], str]:
    """A condition, its values, and an order."""
    if len(view.filter) > MAX_FILTER:
        raise Refusal(f"A filter may have {MAX_FILTER} characters; shorten it.")
    keys = [
        f"CAST(replace(nullif(c{at}, ''), 'inf', '9e999') AS NUMERIC)"
        if is_number
        else f"nullif(c{at}, '') COLLATE NOCASE"
        for at, is_number in enumerate(grid.is_number)
    ]
    names = [name.casefold() for name in grid.columns]
    conditions, values = ["1"], list[str | float]()
    for term in filter(None, map(str.strip, view.filter.split(";"))):
        if (found := _COMPARISON.fullmatch(term)) and found[1].casefold() in names:
            at, operator, value = names.index(found[1].casefold()), found[2], found[3].strip("\"'")
            if operator in ("=", "!=") and not (value and grid.is_number[at]):
                conditions.append(f"c{at} {'GLOB' if operator == '=' else 'NOT GLOB'} ?")
                values.append(_in_any_case(value))
            elif value:
                conditions.append(f"{keys[at]} {'IS NOT' if operator == '!=' else operator} ?")
                values.append(_number(value, grid.columns[at]) if grid.is_number[at] else value)
        else:
            conditions.append(f"({' OR '.join(f'c{at} GLOB ?' for at in range(len(names)))})")
            values += [f"*{_in_any_case(term)}*"] * len(names)
    order = "rowid"
    if 0 < abs(view.sort) <= len(keys):
        at, way = abs(view.sort) - 1, "DESC" if view.sort < 0 else "ASC"
        order = f"{keys[at]} {way} NULLS LAST, c{at} {way}, rowid"
    return " AND ".join(conditions), values, order


def _number(text: str, column: str) -> float:
    try:
        return int(text) if abs(float(text)) < 2**63 and text.lstrip("-").isdigit() else float(text)
    except ValueError:
        raise Refusal(f"{column} holds numbers; compare it with one, such as 1250.5.") from None


def _in_any_case(text: str) -> str:
    """As a GLOB pattern, since LIKE knows the cases of English letters only."""
    cases = ({one for one in (c, c.lower(), c.upper()) if len(one) == 1} for c in text)
    parts = (f"[{''.join(each)}]" if len(each) > 1 or each & set("*?[") else each.pop() for each in cases)
    return "".join(parts)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Grid, Iterator[Row]]]:
    unread = MAX_ROW

    def lines() -> Iterator[str]:
        nonlocal unread
        while line := file.readline(MAX_ROW):
            if (unread := unread - len(line)) <= 0:
                raise ValueError
            yield line

    def records() -> Iterator[Row]:
        nonlocal unread
        for record in csv.reader(lines()):
            unread = MAX_ROW
            yield record

    try:
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            (kept, total), columns, kinds = islice(rows := records(), 3)
            if not 0 < len(columns) == len(kinds) <= MAX_COLUMNS:
                raise ValueError
            yield Grid(columns, [kind == "number" for kind in kinds], int(kept), int(total)), rows
    except FileNotFoundError:
        raise NotFound("This table is not kept here; run its code again.") from None
    except (ValueError, csv.Error, sqlite3.ProgrammingError):
        raise Refusal("This table has cells too long for the grid; write it to a file instead.") from None


class _Copy:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.database: sqlite3.Connection | None = None
        self.query: object = None  # The one whose rows are in the table `found`.


@functools.lru_cache(KEPT)
def _copy_of(_path: Path) -> _Copy:
    return _Copy()


@contextmanager
def _database(path: Path, grid: Grid, view: View, seconds: int = MAX_SECONDS) -> Iterator[sqlite3.Connection]:
    """Its table `found` numbers the rows of this view in order, so that every page is as quick as the first."""
    query = condition, values, order = _query(grid, view)
    if not (copy := _copy_of(path)).lock.acquire(timeout=MAX_SECONDS):
        raise Busy("This table is busy; try again in a moment.")
    try:
        copy.database = database = copy.database or _loaded(path)
        deadline = time.monotonic() + seconds
        database.set_progress_handler(lambda: time.monotonic() > deadline, 1_000_000)
        if copy.query != query:
            with database:
                database.execute("DELETE FROM found")
                database.execute(
                    f"INSERT INTO found SELECT rowid FROM grid WHERE {condition} ORDER BY {order}", values
                )
            copy.query = query
        yield database
    except sqlite3.OperationalError as error:
        raise Refusal(
            f"The table could not be searched within {seconds} s and the free disk space ({error}); do it in code."
        ) from None
    finally:
        copy.lock.release()


def _loaded(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect("", check_same_thread=False)  # On disk, and gone when it is dropped.
    with _opened(path) as (grid, rows), database:
        places = range(len(grid.columns))
        database.execute(f"CREATE TABLE grid ({', '.join(f'c{at}' for at in places)})")
        database.execute("CREATE TABLE found (row)")
        database.executemany(f"INSERT INTO grid VALUES ({', '.join('?' * len(places))})", rows)
    return database
