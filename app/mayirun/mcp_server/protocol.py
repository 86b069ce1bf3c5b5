"""The tools and resources that a host sees, in the `mcp` package's terms. Its event loop never waits for a run."""

import base64
import itertools
import math
import mimetypes
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext

from mayirun.errors import Refusal
from mayirun.mcp_server.session import Answer, HostRequest, HostSession
from mayirun.messages import TOOL_NAMES, image_type
from mayirun.prompting.prompt import CODE_SCHEMA
from mayirun.prompting.wording import lines, say
from mayirun.workspace.folder import Entry

T = TypeVar("T")
Context = ServerRequestContext[Any, Any]

FILES = "mayirun://files/"
PROGRESS_SECONDS = 0.5
TABLES_SECONDS = 10  # How long a list of the tools waits for tables that are being read.
FIRST_WITH_LINKS = "2025-06-18"
_LANGUAGES = {tool: language for language, tool in TOOL_NAMES.items()}


def make_server(
    session_of: Callable[[Context], HostSession], request_of: Callable[[Context], HostRequest], libraries: str
) -> Server[Any]:
    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        session = session_of(context)
        tables, asks = (
            await _in_thread(partial(session.tables, TABLES_SECONDS)),
            say("host", "asks") * (not session.approves),
        )
        descriptions = {
            TOOL_NAMES["python"]: lines(say("host", "python", libraries=libraries), asks, tables),
            TOOL_NAMES["javascript"]: lines(say("host", "javascript"), asks),
        }
        tools = [
            types.Tool(name=name, description=text, input_schema=CODE_SCHEMA)
            for name, text in descriptions.items()
        ]
        undo = types.Tool(
            name="undo", description=say("host", "undo"), input_schema={"type": "object", "properties": {}}
        )
        return types.ListToolsResult(tools=[*tools, undo])

    async def call_tool(context: Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        session, request, code = session_of(context), request_of(context), (call.arguments or {}).get("code")
        if call.name == "undo":
            work = partial(session.undo, request)
        elif call.name not in _LANGUAGES:
            raise MCPError(
                types.INVALID_PARAMS,
                f"There is no tool {call.name[:80]}; use {', '.join(_LANGUAGES)} or undo.",
            )
        elif not (isinstance(code, str) and code.strip()):
            return _result(context, Answer('The call needs one text argument, "code".', is_error=True))
        else:
            work = partial(session.run, _LANGUAGES[call.name], code, request)
        return _result(context, await _with_progress(context, request, work))

    async def list_resources(context: Context, _: object) -> types.ListResourcesResult:
        entries = await _in_thread(session_of(context).files)
        return types.ListResourcesResult(resources=[types.Resource(**_described(entry)) for entry in entries])

    async def read_resource(
        context: Context, wanted: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        path = unquote(wanted.uri.removeprefix(FILES))
        try:
            data = await _in_thread(partial(session_of(context).read, path))
        except Refusal as refusal:
            raise MCPError(types.INVALID_PARAMS, str(refusal)) from None
        return types.ReadResourceResult(contents=[_contents(wanted.uri, data, mimetypes.guess_type(path)[0])])

    return Server(
        "mayirun",
        version=metadata.version("mayirun"),
        get_tool_input_schema=lambda name: CODE_SCHEMA if name in _LANGUAGES else None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_read_resource=read_resource,
    )


async def _in_thread(work: Callable[[], T]) -> T:
    """Without the usual limit, which calls that wait for a person would use up."""
    return await anyio.to_thread.run_sync(
        work, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(math.inf)
    )


async def _with_progress(context: Context, request: HostRequest, work: Callable[[], Answer]) -> Answer:
    async def report() -> None:
        for count in itertools.count(1):
            await anyio.sleep(PROGRESS_SECONDS)
            await context.session.report_progress(count * PROGRESS_SECONDS, message=request.status)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(report)
        try:
            answer = await _in_thread(work)
        except Refusal as refusal:
            answer = Answer(str(refusal), is_error=True)
        finally:
            request.cancelled = True  # If the thread is still at it, the host has cancelled or left.
            tasks.cancel_scope.cancel()
    return answer


def _result(context: Context, answer: Answer) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=answer.text)]
    content += [
        types.ImageContent(data=base64.b64encode(data).decode(), mime_type=image_type(name))
        for name, data in answer.images
    ]
    if context.protocol_version >= FIRST_WITH_LINKS:
        content += [types.ResourceLink(**_described(entry)) for entry in answer.files]
    return types.CallToolResult(content=content, is_error=answer.is_error)


def _described(entry: Entry) -> dict[str, Any]:
    kind = mimetypes.guess_type(entry.path)[0]
    return {"uri": FILES + quote(entry.path), "name": entry.path, "size": entry.size, "mime_type": kind}


def _contents(
    uri: str, data: bytes, kind: str | None
) -> types.TextResourceContents | types.BlobResourceContents:
    try:
        return types.TextResourceContents(uri=uri, mime_type=kind, text=data.decode())
    except UnicodeDecodeError:
        return types.BlobResourceContents(uri=uri, mime_type=kind, blob=base64.b64encode(data).decode())
