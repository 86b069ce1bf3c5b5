"""What a zip archive or a SQLite database holds. Nothing is unpacked, and nothing is written beside it."""

from __future__ import annotations

import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from .unreadable import Unreadable

CONTAINER_SUFFIXES = (".zip", ".sqlite", ".sqlite3", ".db")
MAX_LISTED = 100  # members, and columns of each


def describe_container(path: Path) -> dict[str, Any]:
    return _archive(path) if path.suffix.lower() == ".zip" else _database(path)


def _archive(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            files = [member for member in archive.infolist() if not member.filename.endswith("/")]
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise Unreadable(f"It is damaged, or not really a zip ({error}). Pack it again.") from None
    if any(member.flag_bits & 1 for member in files):
        raise Unreadable("It is locked with a password. Attach a copy without one.")
    members = [{"name": member.filename, "size": member.file_size} for member in files[:MAX_LISTED]]
    return {"kind": "archive", "count": len(files), "members": members}


def _database(path: Path) -> dict[str, Any]:
    import sqlite3

    def member(name: str) -> dict[str, Any]:
        table = '"' + name.replace('"', '""') + '"'
        columns = [f"{row[1]} {row[2]}".strip() for row in database.execute(f"PRAGMA table_info({table})")]
        if len(columns) > MAX_LISTED:
            columns[MAX_LISTED - 1 :] = [f"and {len(columns) - MAX_LISTED + 1:,} more"]
        (rows,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
        return {"name": name, "size": rows, "columns": columns}

    # Without a root page it is a view or a virtual table, whose rows could take any time to count.
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage AND name NOT GLOB 'sqlite_*'"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            names = [name for (name,) in database.execute(query)]
            return {"kind": "database", "count": len(names), "members": list(map(member, names[:MAX_LISTED]))}
    except sqlite3.Error as error:
        raise Unreadable(
            f"It is damaged, encrypted or not a SQLite database ({error}). Attach a plain copy."
        ) from None
