"""The server's side of a user's database. All SQL goes to `sql_process.py`."""

import json
import re
import select
import signal
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mayirun.errors import Refusal
from mayirun.messages import Tool
from mayirun.userdata import sql_process

MAX_TABLES = 500  # listed


@dataclass(frozen=True)
class Rows:
    columns: list[str]
    rows: list[list[Any]]  # Values as `sql_process` encodes them.
    more: bool


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def schema(path: Path) -> dict[str, list[str]]:
    """Tables and views, with the columns of ordinary tables. Looking into a view could run a user's SQL."""
    if not path.exists():
        return {}
    query = (
        "SELECT name, rootpage > 0 FROM sqlite_master WHERE type IN ('table', 'view')"
        " AND name NOT LIKE 'sqlite!_%' ESCAPE '!' ORDER BY name LIMIT ?"
    )
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=1)) as db:
            return {
                name: [row[1] for row in db.execute(f"PRAGMA table_xinfo({quoted(name)})")]
                if ordinary
                else []
                for name, ordinary in db.execute(query, [MAX_TABLES]).fetchall()
            }
    except sqlite3.Error as error:
        raise Refusal(f"The database {path} cannot be read ({error}); check the file and the disk.") from None


class SqlConnection:
    """Lasts for one run or one page. Its process starts with the first query."""

    def __init__(
        self, path: Path, max_bytes: int, *, writable: bool, stopped: Callable[[], bool] = lambda: False
    ) -> None:
        self._path, self._stopped = path, stopped
        self._arguments = [str(path), str(max_bytes), "write" if writable else "read"]
        self._process: subprocess.Popen[bytes] | None = None
        self._tools: list[list[str]] = []
        self._tools_sent = False
        self.in_transaction = False
        # Names in lower case, among which are all the tables that it wrote to.
        self.written: set[str] = set()

    def show_tools(self, tools: Iterable[Tool]) -> None:
        """What `SELECT * FROM tools` gives from now on."""
        self._tools, self._tools_sent = [[tool.name, tool.description, tool.code] for tool in tools], False

    def query(self, sql: str, params: Any = None) -> Rows:
        return self._ask({"sql": sql, "params": params})

    def pages(self, sql: str) -> Iterator[Rows]:
        yield (page := self._ask({"sql": sql, "paged": True}))
        while page.more:
            yield (page := self._ask({"paged": True}))

    def _ask(self, request: dict[str, Any]) -> Rows:
        process = self._process or self._start()
        assert process.stdin and process.stdout
        if not self._tools_sent:
            request, self._tools_sent = request | {"tools": self._tools}, True
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        answered = select.poll()
        answered.register(process.stdout, select.POLLIN)
        while not answered.poll(50):
            if self._stopped():
                self._abandon(request)
                raise Refusal("The query was stopped and rolled back.")
        if not (line := process.stdout.readline()).endswith(b"\n"):
            timed_out = process.wait() == -signal.SIGALRM
            self._abandon(request)
            raise Refusal(
                sql_process.TOO_SLOW if timed_out else "The query crashed and was rolled back; simplify it."
            )
        answer = json.loads(line)
        self.in_transaction = answer.get("in_transaction", False)
        self.written.update(answer.get("written", ()))
        if "error" in answer:
            raise Refusal(answer["error"])
        return Rows(answer["columns"], answer["rows"], answer["more"])

    def _abandon(self, request: dict[str, Any]) -> None:
        """A script's earlier statements may have been committed."""
        self.written.update(re.findall(r"\w+", request.get("sql", "").lower()))
        self.close()

    def _start(self) -> subprocess.Popen[bytes]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", sql_process.__file__, *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl+C is for the server, which then closes this.
        )
        return self._process

    def close(self) -> None:
        """An open transaction is rolled back."""
        process, self._process = self._process, None
        self._tools_sent = self.in_transaction = False
        if process:
            with suppress(BrokenPipeError), process:
                assert process.stdin
                try:
                    process.stdin.close()
                    process.wait(0.5)
                except subprocess.TimeoutExpired:
                    process.kill()
