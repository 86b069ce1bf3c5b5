"""`mayirun proxy` as a child process in front of the scripted model, and a client that checks the wire format."""

import json
import secrets
import shlex

import httpx

from tests.support.server import COMMAND, Server


def tool(name, required=(), **properties):
    schemas = {key: {"type": kind} if isinstance(kind, str) else kind for key, kind in properties.items()}
    parameters = {"type": "object", "properties": schemas, "required": list(required)}
    return {
        "type": "function",
        "function": {"name": name, "description": f"The {name} tool.", "parameters": parameters},
    }


ADD = tool("add", ["a", "b"], a="integer", b="integer")
LAMP = tool("lamp", ["room"], room="string", level="number")
QUESTION = [{"role": "user", "content": "Go on."}]


def hermes(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


class Proxy(Server):
    def __init__(self, folder, upstream, **settings):
        # `Server` adds its own flag after the command, where only `serve` takes it; the shell drops it.
        command = ["sh", "-c", f"exec {shlex.join(COMMAND)} proxy", "sh"]
        super().__init__(folder, upstream, command, **{"token": ""} | settings)
        self.http = httpx.Client(base_url=f"{self.url}/v1", timeout=30, trust_env=False)


def events_of(response):
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert response.text.endswith("\n\n")
    data = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
    return [one if one == "[DONE]" else json.loads(one) for one in data]


class Reply:
    """A chat completion, whichever way it came."""

    def __init__(self, response):
        self.status, self.headers = response.status_code, response.headers
        self.error = self.usage = self.reason = None
        self.content, self.thinking, self.raw_calls = "", "", []
        if self.status != 200:
            self.error = response.json()["error"]
        elif "json" in response.headers["Content-Type"]:
            (choice,) = response.json()["choices"]
            self._add(choice["message"])
            self.reason, self.usage = choice["finish_reason"], response.json()["usage"]
        else:
            self._read(events_of(response))
        self.calls = [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in self.raw_calls]
        assert len({call["id"] for call in self.raw_calls}) == len(self.calls)
        if self.error:
            assert self.error.keys() == {"message", "type", "param", "code"}
        else:
            assert self.reason and (self.reason == "tool_calls") == bool(self.calls)

    def _read(self, events):
        *chunks, last = events
        self.error = None if last == "[DONE]" else last["error"]
        assert chunks[0]["choices"][0]["delta"]["role"] == "assistant"
        assert len({chunk["id"] for chunk in chunks}) == 1
        for chunk in chunks:
            if not chunk["choices"]:
                self.usage = chunk["usage"]
                continue
            assert not self.reason
            delta, self.reason = chunk["choices"][0]["delta"], chunk["choices"][0]["finish_reason"]
            assert [call["index"] for call in delta.get("tool_calls", ())] in ([], [len(self.raw_calls)])
            self._add(delta)

    def _add(self, message):
        self.content += message.get("content") or ""
        self.thinking += message.get("reasoning_content", "")
        self.raw_calls += message.get("tool_calls", ())


class Client:
    """Each has a model name of its own, since the proxy remembers what a model can do."""

    def __init__(self, proxy, model, stream):
        self.http, self.model, self.stream, self.url = proxy.http, model, stream, proxy.url
        self.is_ollama = not proxy.settings["upstream"].endswith("/v1")
        self.name = f"tiny-{secrets.token_hex(4)}"
        model.names, model.tools, model.forever = [self.name], False, None
        model.replies, model.requests, model.headers = [], [], []

    def body(self, **fields):
        return {
            "model": self.name,
            "messages": QUESTION,
            "tools": [ADD, LAMP],
            "stream": self.stream,
        } | fields

    def post(self, **fields):
        return self.http.post("/chat/completions", content=json.dumps(self.body(**fields)))

    def ask(self, *script, **fields):
        self.model.say(*script)
        return Reply(self.post(**fields))

    def constraint(self, at=-1):
        """The schema that the model server was told to keep to."""
        sent = self.model.requests[at]
        return sent.get("format") or sent.get("response_format", {}).get("json_schema", {}).get("schema")
