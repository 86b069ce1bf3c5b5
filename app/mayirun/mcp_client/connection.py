"""One connection to one server, for synchronous callers. Its event loop has a thread of its own."""

import json
import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from importlib import metadata
from typing import Any

import anyio
from anyio.from_thread import start_blocking_portal
from mcp import Client, types
from pydantic import ValidationError

from mayirun.errors import Refusal
from mayirun.execution.protocol import encodable
from mayirun.execution.supervised_process import Process
from mayirun.mcp_client import transports
from mayirun.mcp_client.config import ServerConfig
from mayirun.mcp_client.tools import Content, McpResult, McpTool

START_SECONDS = 60  # `npx` may have to download the server first.
LIST_SECONDS = 10
MAX_TOOLS = 500  # of one server
MAX_DEFINITION = 50_000  # characters of one tool
MAX_CONTENTS = 1000  # in one result

# Its trouble reaches the person as a result. The package would also log each with a traceback.
for _name in ("mcp.client", "mcp.shared", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class Connection:
    def __init__(self, name: str, config: ServerConfig, tools_changed: Callable[[], object]) -> None:
        self._name, self._config, self._tools_changed = name, config, tools_changed
        self._traffic, self._stack = transports.Traffic(), ExitStack()
        self._process: Process | None = None

    @property
    def problem(self) -> str:
        """Why it ended, if it has."""
        return self._traffic.problem

    @property
    def last_output(self) -> str:
        return self._traffic.last_output

    def open(self) -> None:
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.call, self._portal.stop, True)
        if self._config.url:
            transport = transports.over_http(self._config, self._traffic)
        else:
            self._process = transports.start_process(self._config)
            transport = transports.over_stdio(self._process, self._traffic)
        self._client = Client(
            transport,
            read_timeout_seconds=START_SECONDS / 2,  # It tries the newest revision, and then `initialize`.
            message_handler=self._heard,
            client_info=types.Implementation(name="mayirun", version=metadata.version("mayirun")),
            validate_tool_results=False,  # That would run the server's own regular expressions here.
            cache=None,
        )
        self._stack.enter_context(self._portal.wrap_async_context_manager(self._client))

    def kill(self) -> None:
        """From any thread, at once."""
        if self._process:
            self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(Exception):  # What ended the connection is raised once more here.
            self._stack.close()

    def tools(self) -> list[McpTool]:
        listed = self._portal.call(self._list)
        tools = [
            McpTool(
                self._name,
                each.name,
                each.description or "",
                each.input_schema,
                self._config.shown,
                self._config.host,
            )
            for each in listed[:MAX_TOOLS]
        ]
        return [
            tool for tool in tools if len(tool.description) + len(json.dumps(tool.schema)) <= MAX_DEFINITION
        ]

    def start_call(self, tool: McpTool, arguments: dict[str, Any], seconds: float) -> Future[McpResult]:
        """Cancelling the future tells the server."""
        return self._portal.start_task_soon(self._call, tool.own_name, arguments, seconds)

    def explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.problem or isinstance(error, Refusal):
            return self.problem or str(error)
        if isinstance(error, TimeoutError):
            return f"It did not list its tools within {LIST_SECONDS} s."
        if isinstance(error, ValidationError):
            place = ".".join(map(str, error.errors()[0]["loc"]))[:100]
            return encodable(f"It answered, but not as the protocol demands (at {place}); tell its makers.")
        return encodable(" ".join((str(error) or type(error).__name__)[:500].split()))

    async def _heard(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed()

    async def _list(self) -> list[types.Tool]:
        with anyio.fail_after(LIST_SECONDS):
            tools = (page := await self._client.list_tools()).tools
            while page.next_cursor and len(tools) < MAX_TOOLS:
                tools += (page := await self._client.list_tools(cursor=page.next_cursor)).tools
        return tools

    async def _call(self, name: str, arguments: dict[str, Any], seconds: float) -> McpResult:
        try:
            result = await self._client.call_tool(name, arguments, read_timeout_seconds=seconds)
        except Exception as error:  # The edge of a task, and of what the server can cause.
            return McpResult("failed", problem=self.explain(error))
        contents = list(map(_content, result.content[:MAX_CONTENTS]))
        if len(result.content) > MAX_CONTENTS:
            contents.append(Content(f"[{len(result.content) - MAX_CONTENTS:,} more parts are left out.]"))
        if result.structured_content is not None and not contents:
            contents = [Content(json.dumps(result.structured_content, ensure_ascii=False))]
        return McpResult("failed" if result.is_error else "finished", tuple(contents))


def _content(block: types.ContentBlock) -> Content:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return Content(text)
        case types.ImageContent(data=data):
            return Content("[An image was shown to the user.]", data)
        case types.ResourceLink(name=name, uri=uri):
            return Content(f"[A link to {name}: {uri}]")
    return Content(
        f"[{'A sound' if block.type == 'audio' else 'A binary file'}, which cannot be shown here.]"
    )
