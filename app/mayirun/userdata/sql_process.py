"""Runs a user's SQL, as a process of its own: `python -I -S sql_process.py FILE MAX_BYTES read|write`.

One SQLite function call can take minutes and cannot be interrupted, so the server never runs such SQL
itself. This process is ended by its own alarm when a query takes too long, which rolls back what was under way.

One line of JSON each way. {"sql", "params", "tools"} starts a query and {} fetches more of its rows; the
answer is {"columns", "rows", "more"} or {"error"}, with "in_transaction" and the tables "written" so far.
A value that JSON or JavaScript cannot hold is {"int": digits}, {"float": text} or {"bytes": base64}.
"""

import base64
import json
import math
import re
import signal
import sqlite3
import string
import sys
import time
from collections.abc import Iterator
from typing import Any

SECONDS = 5
MAX_ROWS = 10_000
MAX_RESULT = 4 * 1024 * 1024  # bytes of JSON
MAX_VALUE = 2 * 1024 * 1024
MAX_QUERY = 200_000  # characters
MAX_STATEMENTS = 1_000
MAX_MEMORY = 256 * 1024 * 1024
TOO_SLOW = f"The query passed its limit of {SECONDS} s and was rolled back; narrow it, or add an index."

_NOT_SQL = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)|[\s;]", re.DOTALL)
_TOOLS_VIEW = """
    CREATE TEMP VIEW tools AS
    WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE saved_tool(i, 0) IS NOT NULL)
    SELECT saved_tool(i, 0) AS name, saved_tool(i, 1) AS description, saved_tool(i, 2) AS code
    FROM n WHERE saved_tool(i, 0) IS NOT NULL
"""
_PRAGMAS = """
    table_info table_xinfo table_list index_list index_info index_xinfo foreign_key_list
    foreign_keys foreign_key_check defer_foreign_keys user_version integrity_check quick_check
"""
_READABLE_PRAGMAS = {"data_version", "page_size", "page_count", "journal_mode"}
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_ROWS = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # As SQLite compares names.
_TOOLS_ARE_FIXED = "The tools table is read-only; use createTool and deleteTool."
_ONE_FILE = "ATTACH and VACUUM are not allowed: SQL reaches only this one database."
_HINTS = {
    "cannot modify tools": _TOOLS_ARE_FIXED,
    "too many attached": _ONE_FILE,
    "interrupted": TOO_SLOW,
    "too big": f"A value may have {MAX_VALUE >> 20} MB; keep larger data in a file.",
    "disk is full": "The database is at its limit (disk_limit), or the disk is full; delete rows or free space.",
    "is locked": "Another run is writing to the database; try again when it has ended.",
    "readonly database": "Queries here only read; change data from a chat.",
}


class Session:
    def __init__(self, path: str, max_bytes: int, writable: bool) -> None:
        self._tools: list[list[str]] = []
        self._denied = ""
        self._written: set[str] = set()
        self._deadline = math.inf
        self._db = db = sqlite3.connect(path, isolation_level=None, timeout=SECONDS - 1)
        self._cursor = db.cursor()
        self._unsent_row: list[tuple[Any, ...]] = []
        db.text_factory = lambda data: data.decode(errors="replace")
        db.create_function("saved_tool", 2, lambda i, k: self._tools[i][k] if i < len(self._tools) else None)
        (page_size,) = db.execute("PRAGMA page_size").fetchone()
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;"
            f"PRAGMA hard_heap_limit = {MAX_MEMORY}; PRAGMA max_page_count = {max_bytes // page_size};"
            f"{_TOOLS_VIEW}; PRAGMA query_only = {not writable}"
        )
        db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE)
        db.set_authorizer(self._authorise)
        db.set_progress_handler(lambda: time.monotonic() > self._deadline, 20_000)

    def _authorise(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        names = first, second
        first, second = (first or "").lower(), (second or "").lower()
        if action in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH):
            self._denied = _ONE_FILE
        elif action == sqlite3.SQLITE_PRAGMA:
            if first in _PRAGMAS.split() or (first in _READABLE_PRAGMAS and not second):
                return sqlite3.SQLITE_OK
            self._denied = f"PRAGMA {first[:40]} is not allowed; table_info and the like are."
        elif action == sqlite3.SQLITE_FUNCTION and second in ("load_extension", "fts3_tokenizer"):
            self._denied = f"{second} is not allowed."
        elif action not in _READING and (
            first == "tools" or (second == "tools" and action != sqlite3.SQLITE_UPDATE)
        ):
            self._denied = _TOOLS_ARE_FIXED
        else:
            if action not in _READING:  # Which of the two is the table depends on the action.
                self._written |= {
                    name.translate(_LOWER) for name in names[: 1 if action in _ROWS else 2] if name
                }
            return sqlite3.SQLITE_OK
        return sqlite3.SQLITE_DENY

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        self._denied, self._deadline = "", time.monotonic() + SECONDS
        self._tools = request.get("tools", self._tools)
        try:
            if "sql" in request:
                self._execute(request["sql"], request.get("params") or [])
            answer = self._fetch()
        except MemoryError:
            answer = {"error": f"The query needs more than {MAX_MEMORY >> 20} MB of memory; narrow it."}
        except OverflowError:
            answer = {"error": "An integer is too large for SQLite's 64 bits; store it as text."}
        except (sqlite3.Error, ValueError, TypeError, LookupError) as error:
            hint = next((hint for words, hint in _HINTS.items() if words in str(error)), "")
            answer = {"error": self._denied or hint or f"SQL error: {error}"}
        if "error" in answer or (answer["more"] and not request.get("paged")):
            self._cursor.close()  # An unfinished query would hold its locks.
        return answer | {"in_transaction": self._db.in_transaction, "written": sorted(self._written)}

    def _execute(self, query: str, params: Any) -> None:
        if len(query) > MAX_QUERY:
            raise ValueError(f"a query may have {MAX_QUERY:,} characters; pass data as parameters")
        self._cursor, self._unsent_row = self._db.cursor(), []
        if isinstance(params, dict):
            self._cursor.execute(
                query, {name.lstrip(":@$"): _decode(value) for name, value in params.items()}
            )
        elif params:
            self._cursor.execute(query, [_decode(value) for value in params])
        else:
            for statement in list(_statements(query)):
                if _NOT_SQL.sub("", statement):  # Or it would replace the last statement's rows with none.
                    self._cursor.execute(statement)

    def _fetch(self) -> dict[str, Any]:
        rows: list[list[Any]] = []
        size = 0
        while row := self._unsent_row.pop() if self._unsent_row else self._cursor.fetchone():
            encoded = [encode_value(value) for value in row]
            size += len(json.dumps(encoded))
            if len(rows) == MAX_ROWS or size > MAX_RESULT:
                if not rows:
                    raise ValueError(
                        f"one row is larger than the {MAX_RESULT >> 20} MB that a result may have"
                    )
                self._unsent_row = [row]
                break
            rows.append(encoded)
        columns = [column[0] for column in self._cursor.description or ()]
        return {"columns": columns, "rows": rows, "more": bool(self._unsent_row)}


def _statements(script: str) -> Iterator[str]:
    start = end = count = 0
    while (end := script.find(";", end) + 1) > 0:
        if sqlite3.complete_statement(script[start:end]):
            if (count := count + 1) > MAX_STATEMENTS:
                raise ValueError(f"a query may have {MAX_STATEMENTS:,} statements")
            yield script[start:end]
            start = end
    yield script[start:]


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "bytes" in value:
        return base64.b64decode(value["bytes"])
    return int(value["int"]) if "int" in value else float(value["float"])


def encode_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, int) and abs(value) >= 2**53:
        return {"int": str(value)}
    if isinstance(value, float) and math.isinf(value):
        return {"float": "Infinity" if value > 0 else "-Infinity"}
    return value


def main(path: str, max_bytes: str, mode: str) -> None:
    session = None
    for line in sys.stdin.buffer:
        signal.alarm(SECONDS + 2)
        try:
            session = session or Session(path, int(max_bytes), mode == "write")
            answer = session.answer(json.loads(line))
        except sqlite3.Error as error:
            answer = {
                "error": f"The database {path} cannot be opened ({error}); check the file and the disk."
            }
        signal.alarm(0)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
