"""A small MCP server on stdio that can misbehave. It logs its calls to the file that its argument names.

Beside that file, NAME.description replaces what it says of `echo`, and NAME.many adds 100 tools.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
THINGS = "invoice calendar weather ticket recipe contact photo playlist parcel flight".split()  # noqa: SIM905
VERBS = "get list create delete update search archive share count export".split()  # noqa: SIM905


def config(log):
    return {"command": sys.executable, "args": ["-I", "-S", __file__, str(log)], "env": {"GIVEN": 7}}


def tool(name, description, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"name": name, "description": description, "inputSchema": schema}


def tools(log):
    changed = log.with_suffix(".description")
    listed = [
        tool(
            "echo",
            changed.read_text() if changed.exists() else "Repeats a text.",
            text={"type": "string"},
            times={"type": "integer"},
        ),
        *(tool(name, "") for name in ("picture", "refuse", "hang", "crash", "flood", "chatter", "process")),
    ]
    field = {
        "type": "string",
        "description": "The identifier of the record, as the service gives it out. " * 3,
    }
    return listed + [
        tool(
            f"{verb}_{thing}",
            f"Use this to {verb} the {thing} records of the account. " * 6,
            id=field,
            note=field,
        )
        for verb in VERBS * log.with_suffix(".many").exists()
        for thing in THINGS
    ]


def call(name, arguments):
    if name == "crash":
        sys.exit("Out of luck.")
    if name == "hang":
        time.sleep(600)
    while name == "flood":
        sys.stdout.write("x" * 100_000)
    while name == "chatter":
        print(
            '{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "x"}}'
        )
    if name == "picture":
        return {
            "content": [
                {"type": "image", "data": data, "mimeType": "image/png"} for data in (PIXEL, "PHN2Zz4=")
            ]
        }
    text = arguments.get("text", "No.") * arguments.get("times", 1)
    time.sleep(2 * (text == "slow"))
    text += " \ud83d" * (text == "cut")
    if name == "process":
        child = subprocess.Popen(["sleep", "600"], start_new_session=True, stdout=subprocess.DEVNULL)
        text = json.dumps(
            [os.getpid(), child.pid, os.environ["GIVEN"], [n for n in os.environ if "MAYIRUN" in n]]
        )
    return {"content": [{"type": "text", "text": text}], "isError": name == "refuse"}


def main(log):
    print("Starting up, which is no JSON.", flush=True)
    for message in map(json.loads, sys.stdin):
        match message.get("method"), message.get("params"):
            case "initialize", given:
                about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "test", "version": "1"}}
                answer = {"result": {"protocolVersion": given["protocolVersion"], **about}}
            case "tools/list", _:
                answer = {"result": {"tools": tools(log)}}
            case "tools/call", given:
                with log.open("a") as file:
                    print(json.dumps([given["name"], given["arguments"]]), file=file)
                answer = {"result": call(given["name"], given["arguments"])}
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        if "id" in message:
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


class Configured:
    """This server as `test`, in a data folder."""

    def __init__(self, folder):
        self.log = folder / "calls.log"
        (folder / "data").mkdir(exist_ok=True)
        (folder / "data/mcp.json").write_text(json.dumps({"mcpServers": {"test": config(self.log)}}))

    @property
    def calls(self):
        return list(map(json.loads, self.log.read_text().splitlines())) if self.log.exists() else []


def written_call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
