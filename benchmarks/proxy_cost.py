"""CPU and memory of `mayirun proxy` beside LiteLLM's: python benchmarks/proxy_cost.py PATH_TO_LITELLM

Install LiteLLM apart, with `pip install 'litellm[proxy]'`. Both stand in front of one scripted server on
loopback and take turns, so that they share the machine's noise. Every request declares tools. mayirun puts them
in the prompt and reads the calls from the text; LiteLLM has only to pass the text on.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx
import psutil

ROUNDS, REQUESTS, STREAMS = 5, 60, 2
LONG = 1000  # chunks
PAUSE = 0.002  # Between a long reply's chunks, so that each is handled alone, as a model's would be.
KEY = "sk-only-for-this-benchmark-0123456789"
CALL = ['<tool_call>{"name": "tool0", ', '"arguments": {"town": ', '"Oban", "days": 2}}', "</tool_call>"]
PARAMETERS = {"type": "object", "properties": {"town": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [
    {
        "type": "function",
        "function": {"name": f"tool{at}", "description": "A tool.", "parameters": PARAMETERS},
    }
    for at in range(3)
]
WORDS = [f" word{at}" for at in range(LONG + len(CALL))]  # LiteLLM ends a stream that repeats itself.
SCRIPTS = {"call": CALL, "short": WORDS[: len(CALL)], "long": WORDS}
FETCHED = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
OFFLINE = {f"LITELLM_LOCAL_{name}": "True" for name in FETCHED}


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._whole({"data": [{"id": "tiny"}]})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        script = SCRIPTS[body["messages"][-1]["content"]]
        head = {"id": "chatcmpl-1", "created": 1, "model": "tiny"}
        usage = {
            "usage": {"prompt_tokens": 9, "completion_tokens": len(script), "total_tokens": 9 + len(script)}
        }
        if not body.get("stream"):
            message = {"role": "assistant", "content": "".join(script)}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            return self._whole(head | {"object": "chat.completion", "choices": choices} | usage)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for text in [*script, ""]:
            choice = {"index": 0, "delta": {"content": text}, "finish_reason": None if text else "stop"}
            event = head | {"object": "chat.completion.chunk", "choices": [choice]} | ({} if text else usage)
            self._piece(f"data: {json.dumps(event)}\n\n")
            time.sleep(PAUSE if len(script) > LONG else 0)
        self._piece("data: [DONE]\n\n")
        return self._piece("")

    def _piece(self, text: str) -> None:
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def _whole(self, value: dict[str, Any]) -> None:
        data = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Contender:
    def __init__(self, process: psutil.Process, client: httpx.Client) -> None:
        self._process, self._client = process, client

    def ask(self, script: str, stream: bool) -> None:
        body = {
            "model": "tiny",
            "messages": [{"role": "user", "content": script}],
            "tools": TOOLS,
            "stream": stream,
        }
        text = self._client.post("/chat/completions", json=body).raise_for_status().text
        assert "Oban" in text if script == "call" else text.count("word") == len(SCRIPTS[script]), text

    def cpu(self, script: str, stream: bool, times: int) -> float:
        """Milliseconds for each request."""
        before = self._seconds()
        for _ in range(times):
            self.ask(script, stream)
        return (self._seconds() - before) * 1000 / times

    def measure(self) -> list[float]:
        per_chunk = (self.cpu("long", True, STREAMS) - self.cpu("short", True, REQUESTS)) / LONG
        memory = sum(process.memory_info().rss for process in self._family()) / 2**20
        whole_long = self.cpu("long", False, REQUESTS)
        return [
            self.cpu("call", False, REQUESTS),
            self.cpu("call", True, REQUESTS),
            per_chunk,
            whole_long,
            memory,
        ]

    def _family(self) -> list[psutil.Process]:
        return [self._process, *self._process.children(recursive=True)]

    def _seconds(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self._family())


@contextmanager
def started(command: list[str], variables: dict[str, str]) -> Iterator[Contender]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    headers = {"Authorization": f"Bearer {KEY}"}
    with (
        subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL) as process,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}/v1", headers=headers, timeout=60, trust_env=False
        ) as client,
    ):
        try:
            contender = Contender(psutil.Process(process.pid), client)
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    contender.cpu("call", False, 20)
                    break
                time.sleep(0.5)
            contender.cpu("call", True, 20)
            yield contender
        finally:
            process.terminate()


def main(litellm: str) -> None:
    with ExitStack() as stack:
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Upstream))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        config = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".yaml"))
        route = {
            "model_name": "tiny",
            "litellm_params": {"model": "openai/tiny", "api_base": url, "api_key": "none"},
        }
        json.dump({"model_list": [route], "general_settings": {"master_key": KEY}}, config)
        config.flush()
        ours = started([sys.executable, "-m", "mayirun", "proxy", "--upstream", url], {"MAYIRUN_TOKEN": KEY})
        theirs = started([litellm, "--config", config.name], OFFLINE)
        contenders = [stack.enter_context(ours), stack.enter_context(theirs)]
        rounds = [[contender.measure() for contender in contenders] for _ in range(ROUNDS)]
    print("| | mayirun | LiteLLM | ratio |\n|---|---|---|---|")
    rows = ("CPU for a request, ms", "CPU for a streamed request, ms", "CPU for a chunk, ms")
    for at, row in enumerate((*rows, f"CPU for an unstreamed reply of {LONG:,} tokens, ms", "Memory, MB")):
        mine, other = (statistics.median(figures[who][at] for figures in rounds) for who in (0, 1))
        print(f"| {row} | {mine:.3g} | {other:.3g} | {mine / other:.2f} |")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
