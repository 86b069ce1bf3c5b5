"""What a client asks for, checked and put into one form for both APIs. This module reads chat completions."""

import json
import re
from dataclasses import dataclass
from typing import Any

from mayirun.proxy.api_errors import invalid
from mayirun.proxy.json_fields import Fields
from mayirun.proxy.schemas import DeclaredTool, self_contained

MAX_MESSAGES = 10_000  # Also the most parts or calls in one.
MAX_TOOLS = 512
MAX_TOOL_TEXT = 500_000  # characters in all the tools' schemas
_NAME = re.compile(r"[\w.\-]{1,128}")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_NUMBERS = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_READ_HERE = (
    *("model", "messages", "stream", "stream_options"),
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
)

# As in the chat completions API. `content` is a string unless it holds more than text, every call has an id
# and its arguments as a string, and the only roles are system, user, assistant and tool.
ApiMessage = dict[str, Any]


@dataclass(frozen=True)
class ClientRequest:
    model: str
    messages: list[ApiMessage]
    tools: dict[str, DeclaredTool]  # Only those that `tool_choice` allows.
    must_call: bool
    parallel: bool
    options: dict[str, Any]
    stream: bool

    @property
    def answer_format(self) -> str:
        return str(self.options.get("response_format", {}).get("type", "text"))

    @property
    def answer_schema(self) -> dict[str, Any] | None:
        return (self.options.get("response_format", {}).get("json_schema") or {}).get("schema")


def read_completion(body: Fields) -> ClientRequest:
    model = read_model(body)
    messages = [read_message(message) for message in body.objects("messages", MAX_MESSAGES)]
    if not messages:
        raise invalid("messages", "must hold at least one message")
    if legacy := is_legacy(body):
        declared = read_tools(body.objects("functions", MAX_TOOLS))
    else:
        declared = read_tools(
            [function_tool(tool).child("function") for tool in body.objects("tools", MAX_TOOLS)]
        )
    tools, must_call = read_choice(body, "function_call" if legacy else "tool_choice", declared)
    parallel = not legacy and body.get("parallel_tool_calls", bool) is not False
    options = read_options(Fields(body.without(*_READ_HERE)))
    return ClientRequest(model, messages, tools, must_call, parallel, options, bool(body.get("stream", bool)))


def is_legacy(body: Fields) -> bool:
    return bool(body.get("functions", list)) and not body.get("tools", list)


def read_model(body: Fields) -> str:
    model = body.require("model", str)
    if not 0 < len(model) <= 512 or not model.isprintable():
        raise invalid("model", "must be the name of a model; GET /v1/models lists them")
    return model


def read_message(message: Fields) -> ApiMessage:
    role = message.require("role", str)
    if role not in _ROLES:
        raise invalid(message.path_of("role"), f"must be one of {', '.join(_ROLES)}")
    if role != "assistant" and "content" not in message.values:
        raise invalid(message.path_of("content"), "is missing")
    read = message.without("tool_calls", "function_call", "tool_call_id")
    read |= {
        "role": {"developer": "system", "function": "tool"}.get(role, role),
        "content": _content(message),
    }
    message.get("name", str)
    if role == "assistant":
        calls = [
            (call.get("id", str), call.child("function"))
            for call in message.objects("tool_calls", MAX_MESSAGES)
        ]
        if message.get("function_call", dict):
            calls.append((None, message.child("function_call")))
        if calls:
            read["tool_calls"] = [earlier_call(given, function) for given, function in calls]
    elif role == "tool":
        read["tool_call_id"] = message.require("tool_call_id", str)
    elif role == "function":
        read["tool_call_id"] = message.require("name", str)
    return read


def earlier_call(given_id: str | None, function: Fields) -> dict[str, Any]:
    """Lenient, because a client replays what a model once wrote, and cannot correct it."""
    name, arguments = function.get("name", str) or "", function.values.get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": given_id or name, "type": "function", "function": {"name": name, "arguments": text}}


def _content(message: Fields) -> str | list[dict[str, Any]]:
    content = message.values.get("content")
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise invalid(message.path_of("content"), "must be a string or an array of parts")
    parts: list[dict[str, Any]] = []
    for part in message.objects("content", MAX_MESSAGES):
        kind = part.require("type", str)
        if kind in ("text", "refusal"):
            parts.append({"type": "text", "text": part.require(kind, str)})
        elif kind == "image_url" and isinstance(url := part.values.get(kind), str):
            parts.append({"type": kind, kind: {"url": url}})
        else:
            if kind == "image_url":
                part.child(kind).require("url", str)
            parts.append(part.values)
    return joined_if_text(parts)


def joined_if_text(parts: list[dict[str, Any]]) -> str | list[dict[str, Any]]:
    return "\n".join(part["text"] for part in parts) if all(p["type"] == "text" for p in parts) else parts


def function_tool(tool: Fields) -> Fields:
    if (kind := tool.get("type", str) or "function") != "function":
        raise invalid(
            tool.path_of("type"),
            f"is {kind[:40]!r}, but mayirun has no hosted or custom tools; declare a function",
        )
    return tool


def read_tools(functions: list[Fields]) -> dict[str, DeclaredTool]:
    tools: dict[str, DeclaredTool] = {}
    size = 0
    for function in functions:
        name, field = function.require("name", str), function.path_of("parameters")
        if not _NAME.fullmatch(name):
            raise invalid(
                function.path_of("name"), "must be 1 to 128 letters, digits, dots, dashes or underscores"
            )
        if name in tools:
            raise invalid(function.path_of("name"), f"repeats {name!r}; give each tool its own name")
        schema = function.get("parameters", dict) or {"type": "object", "properties": {}}
        if (size := size + len(json.dumps(schema))) > MAX_TOOL_TEXT:
            raise invalid(field, f"takes the schemas past the limit of {MAX_TOOL_TEXT:,} characters", 413)
        from mayirun.proxy.validation import check_schema  # jsonschema would add a tenth to the start.

        check_schema(schema, field)
        description = function.get("description", str) or ""
        extras = function.without("type", "name", "description", "parameters")
        tools[name] = DeclaredTool(name, description, self_contained(schema), field, extras)
    return tools


def read_choice(
    body: Fields, field: str, tools: dict[str, DeclaredTool]
) -> tuple[dict[str, DeclaredTool], bool]:
    """The tools that may be called, and whether one must be."""
    mode = body.values.get(field)
    if isinstance(mode, dict):
        choice = body.child(field)
        if mode.get("type") == "allowed_tools":
            choice = choice.child("allowed_tools") if "allowed_tools" in mode else choice
            mode, chosen = choice.get("mode", str), choice.objects("tools", MAX_TOOLS)
        else:
            mode, chosen = "required", [choice]
        functions = [
            one.child("function") if "function" in one.values else function_tool(one) for one in chosen
        ]
        names = [function.require("name", str) for function in functions]
        if unknown := [name for name in names if name not in tools]:
            raise invalid(field, f"names {unknown[0][:128]!r}, which is not among the tools; declare it")
        tools = {name: tools[name] for name in names}
    if mode not in (None, "auto", "none", "required"):
        raise invalid(field, 'must be "auto", "none", "required" or an object that names a tool')
    if mode == "required" and not tools:
        raise invalid(field, "requires a call, but no tools are declared")
    return {} if mode == "none" else tools, mode == "required"


def read_options(options: Fields) -> dict[str, Any]:
    """Only what the proxy or a backend reads is checked. The rest is for the model server to judge."""
    values = options.values
    for name in _NUMBERS:
        if type(values.get(name, 0)) not in (int, float):
            raise invalid(name, "must be a number")
    for name in ("max_tokens", "max_completion_tokens"):
        if (options.get(name, int) or 0) < -1:  # Local servers take -1 for no limit.
            raise invalid(name, "must not be negative")
    options.get("seed", int)
    options.get("reasoning_effort", str)
    stop = values.get("stop", "")
    if not all(isinstance(one, str) for one in (stop if isinstance(stop, list) else [stop])):
        raise invalid("stop", "must be a string or an array of strings")
    if options.get("n", int) not in (None, 1):
        raise invalid("n", "must be 1; send a request for each choice")
    if values.get("logprobs"):
        raise invalid(
            "logprobs", "cannot be given, as the reply's text is rewritten; ask the model server itself"
        )
    if "response_format" in values:
        wanted = options.child("response_format")
        wanted.require("type", str)
        if schema := wanted.child("json_schema").get("schema", dict):
            contained = wanted.values["json_schema"] | {"schema": self_contained(schema)}
            return values | {"response_format": wanted.values | {"json_schema": contained}}
    return values
