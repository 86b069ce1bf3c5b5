"""Saved tools and recipes. Rows are never changed: saving, deleting and rolling back each add a version.

Versions are numbered across a library, so one number, its revision, names the state of the whole.
"""

import json
import time
from typing import Any

from mayirun.messages import Tool
from mayirun.store import codec
from mayirun.store.database import Database
from mayirun.store.read_cache import ReadCache


class ToolStore:
    def __init__(self, database: Database) -> None:
        self._rows, self._cached = database.rows, ReadCache(database).get
        self.transaction = database.transaction

    def revision(self, owner: int) -> int:
        query = "SELECT coalesce(max(version), 0) AS n FROM tools WHERE owner = ?"
        return int(self._cached(owner, lambda: self._rows(query, owner)[0]["n"]))

    def latest(self, owner: int, revision: int) -> list[Tool]:
        """The newest version of each name as of `revision`, deleted ones included."""
        rows = self._rows(
            "SELECT * FROM tools WHERE version IN"
            " (SELECT max(version) FROM tools WHERE owner = ? AND version <= ? GROUP BY name) ORDER BY name",
            *(owner, revision),
        )
        return [_tool(row) for row in rows]

    def versions(self, owner: int, name: str, limit: int, offset: int = 0) -> list[Tool]:
        """Newest first."""
        query = "SELECT * FROM tools WHERE owner = ? AND name = ? ORDER BY version DESC LIMIT ? OFFSET ?"
        return [_tool(row) for row in self._rows(query, owner, name, limit, offset)]

    def version(self, owner: int, version: int) -> Tool | None:
        rows = self._rows("SELECT * FROM tools WHERE owner = ? AND version = ?", owner, version)
        return _tool(rows[0]) if rows else None

    def add(self, owner: int, tool: Tool) -> None:
        self._rows(
            "INSERT INTO tools (owner, name, description, code, saved, recipe) VALUES (?, ?, ?, ?, ?, ?)",
            *(owner, tool.name, tool.description, tool.code, time.time()),
            tool.recipe and codec.dump(tool.recipe),
        )


def _tool(row: dict[str, Any]) -> Tool:
    return codec.build(Tool, row | {"recipe": json.loads(row["recipe"] or "null")})
