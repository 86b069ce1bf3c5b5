"""One configured server. It is connected again when it is next needed, but no call is ever sent twice."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mayirun.mcp_client.config import ServerConfig
from mayirun.mcp_client.tools import McpResult, McpTool

if TYPE_CHECKING:
    from mayirun.mcp_client.connection import Connection

POLL_SECONDS = 0.05
NOT_SENT = "Nothing was sent to it."
MAY_HAVE_ACTED = "It may have done some or all of what was asked."


class McpServer:
    def __init__(self, name: str, config: ServerConfig, changed: Callable[[], None]) -> None:
        """`changed` is called, on a thread that holds no lock, when its tools have changed."""
        self.name, self.config, self._changed = name, config, changed
        self.tools: list[McpTool] = []  # As last listed, even if it has ended since.
        self.problem, self.refreshed = "", 0.0
        # From when its program last ended. For the owner alone: all its callers share it.
        self.last_output = ""
        self._calls: set[Future[McpResult]] = set()
        self._lock, self._is_closed = threading.Lock(), False
        self._connection: Connection | None = None
        self._refreshing: Future[None] | None = None

    @property
    def is_connecting(self) -> bool:
        return bool(self._refreshing and not self._refreshing.done())

    def refresh(self) -> Future[None]:
        """Lists its tools in the background."""
        with self._lock:
            if not (self._refreshing and self.is_connecting):
                self._refreshing = Future()
                threading.Thread(
                    target=self._refresh, args=(self._refreshing,), name="mcp", daemon=True
                ).start()
            return self._refreshing

    def _refresh(self, done: Future[None]) -> None:
        before = self.tools
        try:
            if not (self._connection and self._list(self._connection, is_open=True)):
                from mayirun.mcp_client.connection import Connection

                self._connection = connection = Connection(self.name, self.config, self.refresh)
                self._list(connection, is_open=False)
        finally:
            self.refreshed = time.monotonic()
            done.set_result(None)
        if self.tools != before:
            self._changed()

    def _list(self, connection: "Connection", is_open: bool) -> bool:
        try:
            if not (is_open or self._is_closed):
                connection.open()
            if not self._is_closed:
                self.tools, self.problem = self._listed(connection), ""
                return True
        except Exception as error:  # The edge of a thread, and of what the server can cause.
            self.problem = connection.explain(error)
        self._connection, self.last_output = None, connection.last_output or self.last_output
        connection.close()
        return False

    def _listed(self, connection: "Connection") -> list[McpTool]:
        """A server that does one thing at a time cannot answer during a call."""
        while self._calls:
            with suppress(TimeoutError):
                return connection.tools()
        return connection.tools()

    def call(
        self, tool: McpTool, arguments: dict[str, Any], seconds: float, is_stopped: Callable[[], bool]
    ) -> McpResult:
        """Only if the server still describes the tool as it did when the call was approved."""
        deadline = time.monotonic() + seconds

        def ended_early(future: Future[Any], consequence: str) -> McpResult | None:
            while not wait([future], POLL_SECONDS).done:
                if is_stopped():
                    return McpResult("stopped", problem=consequence)
                if time.monotonic() > deadline:
                    late = f"The server {self.name} did not answer within {seconds:g} s (`run_timeout`)."
                    return McpResult("timed_out", problem=f"{late} {consequence}")
            return None

        if early := ended_early(self.refresh(), NOT_SENT):
            return early
        if not (connection := self._connection):
            return McpResult("failed", problem=f"The server {self.name} cannot be reached. {self.problem}")
        if all(each.digest != tool.digest for each in self.tools):
            return McpResult(
                "failed", problem="Nothing was sent: the server has changed or removed this tool."
            )
        if is_stopped():
            return McpResult("stopped", problem=NOT_SENT)
        self._calls.add(future := connection.start_call(tool, arguments, seconds + 1))
        future.add_done_callback(self._calls.discard)
        if early := ended_early(future, MAY_HAVE_ACTED):
            future.cancel()
            return early
        result = (
            McpResult("failed", problem="Its connection was closed.")
            if future.cancelled()
            else future.result()
        )
        if not result.problem:
            return result
        self.last_output = connection.last_output or self.last_output
        unsure = f" {MAY_HAVE_ACTED}" * bool(connection.problem or future.cancelled())
        return McpResult(
            "failed", problem=f"The call to the server {self.name} failed. {result.problem}{unsure}"
        )

    def close(self) -> None:
        self._is_closed = True
        if connection := self._connection:
            connection.kill()
        self.refresh()  # Which closes the connection, after whatever it is doing.
