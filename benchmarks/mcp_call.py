"""A warm call through `mayirun mcp`, beside an echo tool on the `mcp` package's own server.

`python -m benchmarks.mcp_call`. Both are on stdio with the package's client, and take turns.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.rig import Report
from tests.support.mcp_host import on_stdio

CALLS, WARM_UP, MOST_MS = 300, 20, 10
ECHO = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("echo", log_level="ERROR")

@server.tool(structured_output=False)
async def code_interpreter(code: str) -> str:
    return code

server.run()
"""


async def measure(data: Path) -> list[list[float]]:
    times: list[list[float]] = [[], []]
    async with (
        Client(StdioServerParameters(command=sys.executable, args=["-c", ECHO])) as echo,
        Client(on_stdio(data)) as mayirun,
    ):
        for number in range(WARM_UP + CALLS):
            for client, taken in zip((echo, mayirun), times, strict=True):
                began = time.perf_counter()
                result = await client.call_tool("code_interpreter", {"code": f"{number} + 0"})
                taken.append((time.perf_counter() - began) * 1000)
                assert str(number) in result.content[0].text
                await anyio.sleep(0.02)  # Neither may be timed while the other tidies up.
    return [taken[WARM_UP:] for taken in times]


def main() -> int:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        times = anyio.run(measure, Path(folder))
    echo, mayirun = map(statistics.median, times)
    report.line("The echo server", echo, "ms")
    report.line(
        "mayirun mcp",
        mayirun,
        "ms",
        remark=f"{mayirun / echo:.1f} times; p95 {statistics.quantiles(times[1], n=20)[-1]:.1f} ms",
    )
    report.line("More", mayirun - echo, "ms", MOST_MS)
    return report.end()


if __name__ == "__main__":
    sys.exit(main())
