"""The two ways to a server, with limits on what it may send.

The `mcp` package's own stdio transport reads a line of any length, and its process outlives a `kill -9` of mayirun.
"""

import json
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, cast

import anyio
import httpx2
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from mayirun.errors import Refusal
from mayirun.execution.supervised_process import Command, Process, make_scratch
from mayirun.mcp_client.config import ServerConfig
from mayirun.models.upstream_address import is_nearby

MAX_MESSAGE = 16 << 20  # bytes
FLOOD_SECONDS, FLOOD_BYTES, FLOOD_MESSAGES = 10, 4 * MAX_MESSAGE, 10_000
MAX_ERRORS = 500  # bytes that are kept of the end of its stderr
CONNECT_SECONDS = 10
TOO_LARGE = f"It sent a message of more than {MAX_MESSAGE >> 20} MB, and was cut off."


class Traffic:
    """What a server has sent lately, and why its connection ended."""

    def __init__(self) -> None:
        self.problem = self.last_output = ""
        self._since, self._bytes, self._messages = time.monotonic(), 0, 0

    def fail(self, problem: str) -> Refusal:
        self.problem = self.problem or problem
        return Refusal(self.problem)

    def count(self, size: int, messages: int = 0) -> None:
        if time.monotonic() - self._since > FLOOD_SECONDS:
            self._since, self._bytes, self._messages = time.monotonic(), 0, 0
        self._bytes += size
        self._messages += messages
        if self._bytes > FLOOD_BYTES or self._messages > FLOOD_MESSAGES:
            raise self.fail("It flooded mayirun with output, and was cut off.")


def start_process(config: ServerConfig) -> Process:
    """Under a supervisor, but in no sandbox. It gets none of mayirun's keys."""
    given = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in config.env.items()
    }
    environment = get_default_environment() | given
    if not (program := shutil.which(os.path.expanduser(config.command), path=environment.get("PATH"))):  # noqa: PTH111
        raise Refusal(f"The program {config.command} was not found; install it, or give its full path.")
    command, folder = (
        Command((str(Path(program).absolute()), *config.args)),
        Path(config.cwd or "~").expanduser(),
    )
    return Process(command, folder=folder, scratch=make_scratch(), environment=environment, rlimits={})


@asynccontextmanager
async def over_stdio(process: Process, traffic: Traffic) -> AsyncIterator[Any]:
    to_client, received = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    sent, from_client = anyio.create_memory_object_stream[SessionMessage](0)
    errors, errors_ended = bytearray(), anyio.Event()

    async def read_errors() -> None:
        with suppress(Refusal):
            async for data in _chunks(process.stderr):
                errors[:] = (errors + data)[-MAX_ERRORS:]
                traffic.count(len(data))
        errors_ended.set()
        if traffic.problem:
            process.kill()

    async def read() -> None:
        with to_client, suppress(Refusal, anyio.BrokenResourceError):
            async for line in _lines(process.stdout, traffic):
                with suppress(ValueError, RecursionError):  # Some servers log to stdout.
                    # pydantic refuses half an emoji, which JavaScript leaves where it cuts a text.
                    whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
                    await to_client.send(
                        SessionMessage(jsonrpc_message_adapter.validate_json(whole, by_name=False))
                    )
            with anyio.move_on_after(1):
                await errors_ended.wait()
            traffic.last_output = " ".join(errors.decode(errors="replace").split())
            traffic.fail(
                "Its program ended." + " The owner's Settings page has its last output." * bool(errors)
            )
        process.kill()

    async def write() -> None:
        with from_client, suppress(OSError):
            async for each in from_client:
                data = memoryview(
                    each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                )
                while data:
                    await anyio.wait_writable(process.requests)
                    data = data[os.write(process.requests, data) :]

    with closing(process), received, sent:
        async with anyio.create_task_group() as tasks:
            for task in (read, read_errors, write):
                tasks.start_soon(task)
            yield received, sent
            tasks.cancel_scope.cancel()


async def _chunks(descriptor: int) -> AsyncIterator[bytes]:
    while True:
        await anyio.wait_readable(descriptor)
        if not (data := os.read(descriptor, 1 << 16)):
            return
        yield data


async def _lines(descriptor: int, traffic: Traffic) -> AsyncIterator[bytes]:
    pending = bytearray()
    async for data in _chunks(descriptor):
        *ends, rest = data.split(b"\n")
        traffic.count(len(data), len(ends))
        for end in ends:
            yield bytes(pending + end)
            pending.clear()
        pending += rest
        if len(pending) > MAX_MESSAGE:
            raise traffic.fail(TOO_LARGE)


class _CountedBody(httpx2.AsyncByteStream):
    def __init__(self, response: httpx2.Response, traffic: Traffic) -> None:
        self._stream, self._traffic = cast(httpx2.AsyncByteStream, response.stream), traffic
        self._is_lasting = (
            response.request.method == "GET"
        )  # It carries notifications for as long as it is open.

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for data in self._stream:
            self._traffic.count(len(data), data.count(b"\ndata:"))
            if (size := size + len(data)) > MAX_MESSAGE and not self._is_lasting:
                raise self._traffic.fail(TOO_LARGE)
            yield data

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def over_http(config: ServerConfig, traffic: Traffic) -> AsyncIterator[Any]:
    async def inspect(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            raise traffic.fail(
                f"It answered {response.status_code}; check the key in its Authorization header."
            )
        if (
            response.headers.get("Content-Encoding", "identity") != "identity"
        ):  # Its true size cannot be known.
            raise traffic.fail("It compressed its answer, although it was asked not to.")
        response.stream = _CountedBody(response, traffic)

    async with (
        httpx2.AsyncClient(
            headers=config.headers | {"Accept-Encoding": "identity"},
            timeout=httpx2.Timeout(CONNECT_SECONDS, read=None),
            event_hooks={"response": [inspect]},
            trust_env=not is_nearby(config.url),
        ) as client,
        streamable_http_client(config.url, http_client=client, max_sse_event_size=MAX_MESSAGE) as streams,
    ):
        yield streams
