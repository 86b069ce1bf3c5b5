"""The official Python client, for synchronous tests."""

from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.server import COMMAND, environment


class Host:
    def __init__(self, portal, client):
        self._portal, self.client = portal, client

    def do(self, method, *arguments):
        return self._portal.call(getattr(self.client, method), *arguments)

    def start(self, code, tool="code_interpreter", **options):
        return self._portal.start_task_soon(partial(self.client.call_tool, tool, {"code": code}, **options))

    def run(self, code, tool="code_interpreter"):
        return self.start(code, tool).result(90)

    def text(self, code, tool="code_interpreter"):
        return self.run(code, tool).content[0].text


@contextmanager
def connected(transport, mode="auto"):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(transport, mode=mode)) as client,
    ):
        yield Host(portal, client)


def on_stdio(data, *flags, **settings):
    env = environment(data_dir=data, upstream="http://127.0.0.1:1", **settings)
    return StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp", *map(str, flags)], env=env)


@asynccontextmanager
async def over_http(url, key):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=90, trust_env=False) as http,
        streamable_http_client(f"{url}/mcp", http_client=http) as streams,
    ):
        yield streams
