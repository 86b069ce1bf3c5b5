"""Looking at what a server has left in its data folder, and making an old folder that is slow to migrate."""

import hashlib
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from mayirun.store import format_3_migration

FORMAT_1 = Path(__file__).parents[1] / "cases" / "format-1"
OLD_CHAT = "chat000000000001"
_OLD_ROWS = (
    "id, owner, title, folder FROM chats",
    "id, chat, parent, role, json({parts}), model, created FROM messages",
    # Format 5 adds those two.
    "id, message, {code}, state, json_remove({result}, '$.variables', '$.reverted') FROM calls",
    "* FROM files",
    "version, owner, name, description, code, saved FROM tools",
)
_CONVERTED = {"parts": "parts", "code": "arguments", "result": "result"}
_UNCONVERTED = {
    "parts": "format_3_parts(parts)",
    "code": "format_3_arguments(code)",
    "result": "format_3_result(result)",
}


@contextmanager
def inspected(path):
    """A checked copy. Opening the database itself would do the recovery that is the server's to do."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copyfile(path, f"{scratch}/copy")
        for suffix in ("-wal", "-journal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{scratch}/copy{suffix}")
        with closing(sqlite3.connect(f"{scratch}/copy")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert database.execute("PRAGMA foreign_key_check").fetchall() == []
            yield database


def rows(data, query, *values):
    with inspected(data / "mayirun.db") as database:
        return database.execute(query, values).fetchall()


def contents(path):
    """A database's format, and a digest of what format 1 held, as format 3 spells it."""
    digest = hashlib.sha256()
    with inspected(path) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        for name, function in format_3_migration.SQL_FUNCTIONS.items():
            database.create_function(name, 1, function)
        for selection in _OLD_ROWS:
            columns = selection.format_map(_UNCONVERTED if version < 3 else _CONVERTED)
            for row in database.execute(f"SELECT {columns} ORDER BY rowid"):
                digest.update(repr(row).encode())
        return version, digest.hexdigest()


def size(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def enlarge(data, runs):
    """Copy the old folder, and add a chat of so many runs, each of which the migration must put in the log."""
    shutil.copytree(FORMAT_1, data)
    chat, first, result = "long000000000001", 100, json.dumps({"outputs": [], "notes": []})
    with closing(sqlite3.connect(data / "mayirun.db")) as database, database:
        database.execute(
            "INSERT INTO chats (id, owner, title, head, created, updated) VALUES (?, 1, 'Long', ?, 0, 0)",
            (chat, first + runs - 1),
        )
        for number in range(first, first + runs):
            parts = json.dumps([{"type": "text", "text": f"Step {number}."}])
            parent = number - 1 if number > first else None
            database.execute(
                "INSERT INTO messages VALUES (?, ?, ?, 'assistant', ?, '', 0)", (number, chat, parent, parts)
            )
            database.execute(
                "INSERT INTO calls VALUES"
                " (?, ?, ?, 0, 0, 0, 'python', ?, 'fence', 'finished', 1, '', 'old', 1, ?, ?)",
                (f"{number:09}", chat, number, f"# {number} " + "x" * 3900, number, result),
            )
    return [OLD_CHAT, chat]
