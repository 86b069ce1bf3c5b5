"""Copying and inspecting database files from outside the server, whatever their schema."""

import sqlite3
from contextlib import closing
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.store.migrations import MIGRATIONS

SIDE_FILES = ("-wal", "-shm", "-journal")


def _open(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True, timeout=30))


def copy_database(source: Path, target: Path) -> None:
    """The copy is of one moment, though others may be writing."""
    try:
        with _open(source) as live, closing(sqlite3.connect(target)) as copy:
            live.backup(copy)
    except sqlite3.Error as error:
        raise Refusal(
            f"{source} could not be copied ({error}); check that file, and the free space beside the archive."
        ) from None


def format_of(path: Path) -> int | None:
    """None if the database is damaged."""
    try:
        with _open(path) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            # A newer format may use what this SQLite cannot check.
            sound = is_newer(version) or database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
    except sqlite3.Error:
        return None
    return int(version) if sound else None


def is_newer(version: int) -> bool:
    return version > len(MIGRATIONS)


def has_chats(path: Path) -> bool:
    try:
        with _open(path) as database:
            return database.execute("SELECT 1 FROM chats LIMIT 1").fetchone() is not None
    except sqlite3.Error:
        return False
