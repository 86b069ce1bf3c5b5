"""Keeps the results of small reads until a write could change them. A turn repeats a few of them hundreds of times."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from mayirun.store.database import Database

T = TypeVar("T")


class ReadCache:
    """Any write to the database empties it, unless that was another cache's `write`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._values: dict[Hashable, tuple[int, Any]] = {}

    def get(self, key: Hashable, read: Callable[[], T]) -> T:
        """The result is shared, so it must not be changed."""
        database = self._database
        generation, value = self._values.get(key, (None, None))
        if generation != database.generation:
            with database.lock:
                value = read()
                if not database.in_transaction:  # Which may yet be rolled back.
                    self._values[key] = database.generation, value
        return cast(T, value)

    def write(self, sql: str, *values: Any) -> list[dict[str, Any]]:
        """For rows that no other cache holds."""
        with self._database.lock:
            self._values.clear()
            return self._database.unshared(sql, *values)
