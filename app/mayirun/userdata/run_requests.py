"""Answers one run's requests for tools and SQL.

The run sees the library as it was when the run was approved, plus its own changes. Requests come from
untrusted code, so nothing about them is assumed.
"""

import difflib
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mayirun.errors import NotFound, Refusal, TooLarge
from mayirun.messages import Tool, ToolChange
from mayirun.userdata import sql_process
from mayirun.userdata.tools import BUILT_IN, ToolLibrary, checked
from mayirun.userdata.tracked_database import TrackedDatabase

MAX_CHANGES = 200  # to the library, in one run


class RunRequests:
    def __init__(self, library: ToolLibrary, owner: int, revision: int, database: TrackedDatabase) -> None:
        self._library, self._owner, self.database = library, owner, database
        self._tools = library.tools(owner, revision)
        self._changes: list[ToolChange] = []
        database.connection.show_tools(self._tools.values())

    def serve(self, name: str, arguments: dict[str, Any]) -> Any:
        match name:
            case "sql":
                return self._sql(arguments.get("query"), arguments.get("params"))
            case "get_tool":
                return self._find(arguments.get("name")).code
            case "list_tools":
                return [{"name": tool.name, "description": tool.description} for tool in self._tools.values()]
            case "create_tool":
                return self._create(checked(*map(arguments.get, ("name", "description", "code"))))
            case "delete_tool":
                return self._delete(self._find(arguments.get("name")))
        raise Refusal(f"{name[:100]} is not something that code can ask for.")

    def tool_changes(self) -> tuple[ToolChange, ...]:
        """From each tool's first version to its last."""
        first = {change.name: change.before for change in reversed(self._changes)}
        last = {change.name: change.after for change in self._changes}
        return tuple(
            ToolChange(name, first[name], after) for name, after in last.items() if first[name] != after
        )

    def notes(self) -> list[str]:
        if not self.database.connection.in_transaction:
            return []
        return ["A database transaction was still open, so it was rolled back; end it with COMMIT."]

    def _sql(self, query: object, params: object) -> dict[str, Any]:
        if not isinstance(query, str) or not isinstance(params, list | dict | None):
            raise Refusal("sql takes a query as text, and its parameters as a list.")
        result = self.database.query(query, params)
        if result.more:
            raise TooLarge(
                f"The result passes the limit of {sql_process.MAX_ROWS:,} rows or {sql_process.MAX_RESULT >> 20} MB; "
                "use LIMIT and OFFSET, or let SQL do the counting."
            )
        return {"columns": _distinct(result.columns), "rows": result.rows}

    def _find(self, name: object) -> Tool:
        name = str(name)[:100]
        if name in self._tools:
            return self._tools[name]
        known = {known.lower(): known for known in (*self._tools, *BUILT_IN)}
        nearest = [known[match] for match in difflib.get_close_matches(name.lower(), known, n=3, cutoff=0.4)]
        hint = (
            f"Nearest: {', '.join(nearest)}." if nearest else "getTool('listTools')() lists the saved ones."
        )
        raise NotFound(f'Tool "{name}" not found. {hint}')

    def _create(self, tool: Tool) -> str:
        with self._changing(tool.name):
            self._library.save(self._owner, [tool])
            self._tools = dict(sorted((self._tools | {tool.name: tool}).items()))
        return f"Saved the tool {tool.name}."

    def _delete(self, tool: Tool) -> str:
        with self._changing(tool.name):
            self._library.delete(self._owner, tool.name)
            del self._tools[tool.name]
        return f"Deleted the tool {tool.name}."

    @contextmanager
    def _changing(self, name: str) -> Iterator[None]:
        def version() -> int:
            return tool.version if (tool := self._library.tools(self._owner).get(name)) else 0

        if len(self._changes) >= MAX_CHANGES:
            raise TooLarge(f"One run may change the library {MAX_CHANGES} times.")
        before = version()
        yield
        self._changes.append(ToolChange(name, before, version()))
        self.database.connection.show_tools(self._tools.values())


def _distinct(columns: list[str]) -> list[str]:
    """Rows become objects, in which a join's second `id` would replace the first."""
    names: dict[str, None] = {}
    for column in columns:
        numbered = (f"{column}_{number}" for number in itertools.count(2))
        if column in names:
            column = next(name for name in numbered if name not in names and name not in columns)
        names[column] = None
    return list(names)
