"""One SQLite connection shared by all threads, with transactions that nest."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mayirun.errors import Refusal
from mayirun.store.migrations import migrate


class Database:
    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # For RETURNING.
            raise Refusal(
                f"This Python has SQLite {sqlite3.sqlite_version}, and mayirun needs 3.35 or later; "
                "use a newer Python, such as one from `uv python install`."
            )
        self._path = path
        self.lock = threading.RLock()
        self.generation = 0  # Rises with each write that any `ReadCache` may have to forget for.
        with self._explained(), ExitStack() as on_failure:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            on_failure.callback(self._connection.close)  # Gives back the disk that a migration had taken.
            self._connection.row_factory = sqlite3.Row
            migrate(self._connection, path)
            # NORMAL survives a killed process; a power cut can cost the last commits, but never the file.
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON"
            )
            on_failure.pop_all()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.lock, self._explained():
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    def rows(self, sql: str, *values: Any) -> list[dict[str, Any]]:
        with self.lock:
            before = self._connection.total_changes
            try:
                return self.unshared(sql, *values)
            finally:
                self.generation += self._connection.total_changes != before

    def unshared(self, sql: str, *values: Any) -> list[dict[str, Any]]:
        """For a write to rows that no `ReadCache` holds, but for the caller's own."""
        with self.lock:
            try:
                return list(map(dict, self._connection.execute(sql, values)))
            except sqlite3.DatabaseError:
                with self._explained():
                    raise

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_FULL:
                raise Refusal(
                    "The disk that holds mayirun's data folder is full; free some disk space and try again."
                ) from None
            if code == sqlite3.SQLITE_IOERR:
                fix = "free some disk space and try again"
            elif code == sqlite3.SQLITE_READONLY:
                fix = "make it writable or choose another --data-dir"
            elif code == sqlite3.SQLITE_CANTOPEN:  # Also when there is no room for a journal.
                fix = "make it writable, free some disk space or choose another --data-dir"
            elif code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                fix = "restore it from a backup or choose another --data-dir"
            elif code == sqlite3.SQLITE_BUSY:
                fix = "close the other program that has it open and try again"
            else:
                raise
            raise Refusal(f"{self._path} cannot be used ({error}); {fix}.") from None
