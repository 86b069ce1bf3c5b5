"""A scripted model server on loopback that speaks both Ollama's API and OpenAI's.

A script is a list of replies, used in order. A reply is a string, or a list of strings (one chunk each) and
the directions below.
"""

import json
import re
import select
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Native:
    name: str
    arguments: dict


@dataclass
class Think:
    text: str


@dataclass
class Status:
    code: int
    body: object
    headers: dict = field(default_factory=dict)


@dataclass
class Raw:
    body: str


@dataclass
class Pause:
    """Sends nothing until released, or until the client hangs up."""

    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)
    hung_up: threading.Event = field(default_factory=threading.Event)


CRASH = object()  # The connection just ends.
LENGTH = object()  # The reply ends at the token limit.


def fence(code, label="python"):
    return f"```{label}\n{code}\n```\n"


class Model:
    def __init__(self, port=0):
        self.replies = []
        self.forever = None  # The reply once the script has run out.
        self.requests = []
        self.headers = []
        self.warm_ups = []  # Requests for one token, which use up no reply.
        self.names = ["tiny:latest"]
        self.tools = self.vision = False
        self.window = 4096
        self.key = ""
        self.answers = {}  # By path, in place of the usual: JSON, or a function of the request's body.
        self.chunked = False  # A reply is one HTTP/1.0 stream, or else chunked, as real servers send it.
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.model = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def say(self, *replies):
        self.replies += replies

    @property
    def prompt(self):
        """All that the latest request said."""
        return "\n".join(message.get("content") or "" for message in self.requests[-1]["messages"])

    @property
    def told(self):
        """The latest request's last message."""
        return self.requests[-1]["messages"][-1]["content"]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def _json(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def _refused(self):
        key = self.server.model.key
        if refused := key and self.headers.get("Authorization") != f"Bearer {key}":
            self._json({"error": {"message": "Invalid API Key"}}, 401)
        return refused

    def _answered(self, body=None):
        if (answer := self.server.model.answers.get(self.path.partition("?")[0])) is not None:
            self._json(answer(body) if callable(answer) else answer)
        return answer is not None

    def do_DELETE(self):
        self.server.model.names.remove(
            json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
        )
        self._json({})

    def do_GET(self):
        model, path = self.server.model, self.path.partition("?")[0]
        if self._refused() or self._answered():
            return
        if path == "/api/tags":
            self._json({"models": [{"name": name, "model": name} for name in model.names]})
        elif path == "/v1/models":
            self._json({"data": [{"id": name} for name in model.names]})
        elif path == "/props":
            caps, sizes = {"supports_tools": model.tools}, {"n_ctx": model.window}
            self._json({"chat_template_caps": caps, "default_generation_settings": sizes})
        else:
            self._json("404 page not found", 404)

    def do_POST(self):
        model = self.server.model
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self._refused() or self._answered(body):
            return
        if body["model"] not in model.names:
            self._json({"error": f"model '{body['model']}' not found"}, 404)
        elif self.path == "/api/show":
            abilities = [
                "completion",
                *(["tools"] if model.tools else []),
                *(["vision"] if model.vision else []),
            ]
            self._json({"capabilities": abilities, "model_info": {"llama.context_length": model.window}})
        elif 1 in (body.get("max_tokens"), (body.get("options") or {}).get("num_predict")):
            model.warm_ups.append(body)
            with suppress(ConnectionError):
                self._reply(["Hm", LENGTH])
        else:
            model.requests.append(body)
            model.headers.append(self.headers)
            reply = model.replies.pop(0) if model.replies else model.forever
            if callable(reply):
                reply = reply(body)
            with suppress(ConnectionError):
                self._reply(Status(500, {"error": "the script has run out"}) if reply is None else reply)

    def _reply(self, reply):
        if isinstance(reply, Status):
            return self._json(reply.body, reply.code, reply.headers)
        if isinstance(reply, Raw):
            return self._json(reply.body)
        self._started, self._calls = False, 0
        reason = "stop"
        for item in re.findall(r"\s*\S{1,6}|\s+", reply) if isinstance(reply, str) else reply:
            if item is CRASH or (isinstance(item, Pause) and not self._pause(item)):
                return None
            if item is LENGTH:
                reason = "length"
            elif not isinstance(item, Pause):
                self._send(item)
        self._send("", reason)
        return self._write(b"")

    def _write(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if self.server.model.chunked else data)

    def _pause(self, pause):
        pause.reached.set()
        for _ in range(6000):
            if pause.release.is_set():
                return True
            if select.select([self.connection], [], [], 0.01)[0]:
                pause.hung_up.set()
                break
        return False

    def _send(self, item, reason=None):
        if not self._started:  # Like Ollama, no headers before the first token.
            self._started = True
            self.protocol_version = "HTTP/1.1" if self.server.model.chunked else "HTTP/1.0"
            self.send_response(200)
            if self.server.model.chunked:
                self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
        if isinstance(item, Raw):
            self._write(item.body.encode())
            return
        if self.path == "/api/chat":
            self._write(json.dumps(self._ollama(item, reason)).encode() + b"\n")
            return
        for delta in self._deltas(item):
            event = {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
            self._write(f"data: {json.dumps(event, ensure_ascii=False)}\n\n".encode())
        if reason:
            self._write(b"data: [DONE]\n\n")

    def _ollama(self, item, reason):
        message = {"role": "assistant", "content": item if isinstance(item, str) else ""}
        if isinstance(item, Think):
            message["thinking"] = item.text
        if isinstance(item, Native):
            message["tool_calls"] = [{"function": {"name": item.name, "arguments": item.arguments}}]
        return {"message": message, "done": bool(reason), "done_reason": reason}

    def _deltas(self, item):
        if isinstance(item, Think):
            return [{"reasoning_content": item.text}]
        if isinstance(item, Native):
            index, text = self._calls, json.dumps(item.arguments)
            self._calls += 1
            pieces = [{"name": item.name, "arguments": ""}, {"arguments": text[:5]}, {"arguments": text[5:]}]
            return [{"tool_calls": [{"index": index, "function": piece}]} for piece in pieces]
        return [{"content": item}]
