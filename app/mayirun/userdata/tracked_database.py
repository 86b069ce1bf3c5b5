"""A writable connection to a user's database that knows which tables it changed, and can put tables back.

The tables as they were cost nothing to keep: a second connection holds a read transaction from the first query on.
"""

import hashlib
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from mayirun.errors import Refusal
from mayirun.messages import TableChange
from mayirun.userdata import table_images
from mayirun.userdata.database import Rows, SqlConnection
from mayirun.workspace.snapshots import Snapshots

MAX_TABLES = 200  # recorded for one run


@dataclass(frozen=True)
class ChangedTable:
    change: TableChange
    problem: str = ""  # Why it cannot be put back.


class TrackedDatabase:
    def __init__(self, connection: SqlConnection, path: Path, others: "set[TrackedDatabase]") -> None:
        """`others` holds those that are open on the same database."""
        self.connection, self._path, self._others = connection, path, others
        self._before: sqlite3.Connection | None = None
        self._written_by_others: set[str] = set()

    def query(self, sql: str, params: Any = None) -> Rows:
        if not self._before:
            self.connection.query("SELECT 1")  # It makes the file, in WAL mode.
            self._others.add(self)
            self._before = self._reader()
        try:
            return self.connection.query(sql, params)
        finally:
            self._tell_others()

    def changes(self, snapshots: Snapshots) -> list[ChangedTable]:
        """Ends the writing. The images of each table before and after become blobs."""
        self.connection.close()
        if not (self._before and self.connection.written):
            return []
        with closing(self._reader()) as now:
            old, new = table_images.definitions(self._before), table_images.definitions(now)
            # Renaming a table changes others that were never named.
            redefined = {name for name in old | new if old.get(name) != new.get(name)}
            names = self.connection.written & (old | new).keys() | redefined - self._written_by_others
            found = [self._change(now, name, at, snapshots) for at, name in enumerate(sorted(names))]
        return [each for each in found if each.problem or each.change.before != each.change.after]

    def _change(self, now: sqlite3.Connection, name: str, number: int, snapshots: Snapshots) -> ChangedTable:
        assert self._before
        try:
            if name in self._written_by_others:
                raise Refusal("another chat wrote to it at the same time")
            if number >= MAX_TABLES:
                raise Refusal(f"the run changed more than {MAX_TABLES} tables")
            before, after = (_image(db, name, snapshots.add_blob) for db in (self._before, now))
        except Refusal as refusal:
            return ChangedTable(TableChange(name, "", ""), str(refusal))
        return ChangedTable(TableChange(name, before, after))

    def digest(self, name: str) -> str | None:
        """Of the table's image as it is now; None if there can be none."""
        if not self._path.exists():
            return ""
        with closing(self._reader()) as now:
            try:
                return _image(now, name, lambda file: hashlib.file_digest(file, "sha256").hexdigest())
            except Refusal:
                return None

    def apply(self, changes: Sequence[TableChange], snapshots: Snapshots) -> list[str]:
        """All in one transaction. Returns the tables that are left alone, since they have changed in other ways."""
        self.query("BEGIN IMMEDIATE")
        found = {change.name: self.digest(change.name) for change in changes}
        due = [change for change in changes if found[change.name] == change.before]
        with closing(self._reader()) as now:
            for change in due:
                table_images.drop(self.connection, now, change.name)
        for change in due:
            if change.after:
                with snapshots.open_blob(change.after) as file:
                    table_images.create(self.connection, change.name, file)
        self.query("COMMIT")
        return [change.name for change in changes if found[change.name] not in (change.before, change.after)]

    def close(self) -> None:
        self.connection.close()
        self._others.discard(self)
        if self._before:
            self._before.close()

    def _tell_others(self) -> None:
        for other in self._others - {self}:
            other._written_by_others.update(self.connection.written)

    def _reader(self) -> sqlite3.Connection:
        with _explained():
            db = sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True, isolation_level=None)
            db.executescript("PRAGMA query_only = 1; BEGIN")
            db.execute("SELECT count(*) FROM sqlite_master").fetchall()
            return db


def _image(db: sqlite3.Connection, name: str, use: Callable[[Any], str]) -> str:
    with _explained(), tempfile.TemporaryFile() as file:
        image: BinaryIO = file
        table_images.write(db, name, image)
        is_empty = not file.tell()
        file.seek(0)
        return "" if is_empty else use(file)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise Refusal(f"The database could not be recorded for Undo ({error}); check the disk.") from None
