"""One table or view of a user's database as a file: a line of JSON for its definition, then one for each row.

Equal tables give equal bytes, and a table that does not exist gives none.
"""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any, BinaryIO

from mayirun.errors import Refusal
from mayirun.userdata.database import SqlConnection, quoted
from mayirun.userdata.sql_process import encode_value

MAX_ROWS = 500_000
MAX_BYTES = 100 << 20
BATCH_BYTES, BATCH_VALUES = 1 << 20, 10_000


def definitions(db: sqlite3.Connection) -> dict[str, list[str]]:
    """The statements that make each table or view, and then its indexes and triggers. By name, in lower case."""
    found: dict[str, list[str]] = {}
    query = (
        "SELECT lower(tbl_name), sql FROM sqlite_master WHERE sql IS NOT NULL"
        " AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY type NOT IN ('table', 'view'), name"
    )
    for name, statement in db.execute(query):
        found.setdefault(name, []).append(statement)
    # A virtual table keeps its content in tables that are named after it.
    virtual = tuple(f"{name}_" for name, made in found.items() if _kind(made) == "VIRTUAL")
    return {name: made for name, made in found.items() if not name.startswith(virtual)}


def write(db: sqlite3.Connection, name: str, file: BinaryIO) -> None:
    """Reads only stored values, so none of a user's SQL runs. A Refusal says why there can be no image."""
    if not (made := definitions(db).get(name)):
        return
    if _kind(made) == "VIRTUAL":
        raise Refusal("it is a virtual table")
    try:
        columns, key = _columns(db, name) if _kind(made) == "TABLE" else ([], [])
        header = {"sql": made, "columns": columns, "key": key, "sequence": _sequence(db, name)}
        file.write(_line(header))
        query = f"SELECT {', '.join(columns)} FROM {quoted(name)} NOT INDEXED"
        for count, row in enumerate(db.execute(query) if columns else ()):
            file.write(_line([encode_value(value) for value in row]))
            if count >= MAX_ROWS or file.tell() > MAX_BYTES:
                raise Refusal(f"it has more than {MAX_ROWS:,} rows or {MAX_BYTES >> 20} MB")
    except sqlite3.Error as error:
        raise Refusal(f"it cannot be read ({error})") from None


def summary(file: BinaryIO) -> tuple[dict[str, Any], dict[int, int]]:
    """An image's first line, and a hash of each row by a hash of its key."""
    header = json.loads(file.readline() or "{}")
    rows = ((json.loads(line), line) for line in file)
    return header, {hash(repr([row[at] for at in header["key"]])): hash(line) for row, line in rows}


def drop(connection: SqlConnection, db: sqlite3.Connection, name: str) -> None:
    if made := definitions(db).get(name):
        connection.query(f"DROP {_kind(made)} {quoted(name)}")


def create(connection: SqlConnection, name: str, file: BinaryIO) -> None:
    header = json.loads(file.readline())
    first, *indexes_and_triggers = header["sql"]
    connection.query(first)
    marks = f"({', '.join('?' * len(header['columns']))})"
    for rows in _batches(file):
        target = f"{quoted(name)} ({', '.join(header['columns'])})"
        values = [value for row in rows for value in row]
        connection.query(f"INSERT INTO {target} VALUES {', '.join([marks] * len(rows))}", values)
    if sequence := header["sequence"]:
        connection.query("DELETE FROM sqlite_sequence WHERE name = ?", sequence[:1])
        connection.query("INSERT INTO sqlite_sequence VALUES (?, ?)", sequence)
    for statement in indexes_and_triggers:
        connection.query(statement)


def _kind(made: list[str]) -> str:
    """SQLite stores a statement's first words in capitals."""
    return made[0].split()[1]


def _columns(db: sqlite3.Connection, name: str) -> tuple[list[str], list[int]]:
    """Those that are stored, as SQL names them, and which of them tell rows apart."""
    stored = db.execute("SELECT name, pk FROM pragma_table_xinfo(?) WHERE NOT hidden", [name]).fetchall()
    names = [quoted(column) for column, _ in stored]
    if db.execute("SELECT 1 FROM pragma_index_info(?)", [name]).fetchone():  # It is WITHOUT ROWID.
        return names, [at for at, (_, in_key) in enumerate(stored) if in_key]
    return ["_rowid_", *names], [0]


def _sequence(db: sqlite3.Connection, name: str) -> list[Any] | None:
    """The last number that AUTOINCREMENT gave."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchone():
        return None
    row = db.execute("SELECT name, seq FROM sqlite_sequence WHERE lower(name) = ?", [name]).fetchone()
    return row and [encode_value(value) for value in row]


def _batches(file: BinaryIO) -> Iterator[list[list[Any]]]:
    while rows := [json.loads(line) for line in file.readlines(BATCH_BYTES)]:
        size = max(1, BATCH_VALUES // len(rows[0]))
        yield from (rows[at : at + size] for at in range(0, len(rows), size))


def _line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"
