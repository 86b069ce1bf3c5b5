"""Reads a request to the Responses API. Only what needs no stored state and no hosted tool is accepted."""

from typing import Any

from mayirun.proxy import completions_request as completions
from mayirun.proxy.api_errors import invalid
from mayirun.proxy.completions_request import MAX_MESSAGES, MAX_TOOLS, ApiMessage, ClientRequest
from mayirun.proxy.json_fields import Fields

NOTHING_STORED = (
    "needs stored responses, and mayirun stores none; set `store` to false and send all of `input`"
)
_NEED_STORAGE = ("previous_response_id", "conversation", "prompt", "background", "store")
_NOT_OPTIONS = (
    *("model", "input", "instructions", "stream", "stream_options"),
    *("tools", "tool_choice", "parallel_tool_calls"),
    *("text", "reasoning", "max_output_tokens", "include", "metadata", "truncation", "max_tool_calls"),
    *_NEED_STORAGE,
)


def read_response(body: Fields) -> ClientRequest:
    for name in _NEED_STORAGE:
        if body.values.get(name):
            raise invalid(name, NOTHING_STORED)
    model, messages = completions.read_model(body), _messages(body)
    declared = completions.read_tools(
        [completions.function_tool(tool) for tool in body.objects("tools", MAX_TOOLS)]
    )
    tools, must_call = completions.read_choice(body, "tool_choice", declared)
    parallel = body.get("parallel_tool_calls", bool) is not False
    return ClientRequest(
        model, messages, tools, must_call, parallel, _options(body), bool(body.get("stream", bool))
    )


def _messages(body: Fields) -> list[ApiMessage]:
    messages: list[ApiMessage] = []
    if instructions := body.get("instructions", str):
        messages.append({"role": "system", "content": instructions})
    if isinstance(text := body.values.get("input"), str):
        return [*messages, {"role": "user", "content": text}]
    for item in body.objects("input", MAX_MESSAGES):
        kind = item.get("type", str) or ("item_reference" if item.values.keys() == {"id"} else "message")
        if kind == "message":
            role = item.require("role", str)
            if role not in ("system", "developer", "user", "assistant"):
                raise invalid(item.path_of("role"), "must be one of system, developer, user, assistant")
            messages.append(
                {"role": role.replace("developer", "system"), "content": _content(item, "content")}
            )
        elif kind == "function_call":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).append(
                completions.earlier_call(item.require("call_id", str), item)
            )
        elif kind == "function_call_output":
            call = item.require("call_id", str)
            messages.append({"role": "tool", "tool_call_id": call, "content": _content(item, "output")})
        elif kind == "item_reference":
            raise invalid(item.path, NOTHING_STORED)
        elif kind != "reasoning":  # Chat templates leave earlier thinking out.
            raise invalid(
                item.path_of("type"), f"is {kind[:40]!r}; send messages, function calls and their outputs"
            )
    if not messages:
        raise invalid("input", "must be a string or an array of at least one message")
    return messages


def _content(item: Fields, name: str) -> str | list[dict[str, Any]]:
    content = item.values.get(name)
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise invalid(item.path_of(name), "must be a string or an array of parts")
    return completions.joined_if_text([_part(part) for part in item.objects(name, MAX_MESSAGES)])


def _part(part: Fields) -> dict[str, Any]:
    kind = part.require("type", str)
    if kind in ("input_text", "output_text", "text", "refusal"):
        return {"type": "text", "text": part.require("refusal" if kind == "refusal" else "text", str)}
    if kind == "input_image":
        extras = part.without("type", "image_url")
        return {"type": "image_url", "image_url": {"url": part.require("image_url", str), **extras}}
    raise invalid(part.path_of("type"), f"is {kind[:40]!r}; send text, or an image with an `image_url`")


def _options(body: Fields) -> dict[str, Any]:
    options = body.without(*_NOT_OPTIONS)
    if (most := body.get("max_output_tokens", int)) is not None:
        if most < 1:
            raise invalid("max_output_tokens", "must be at least 1")
        options["max_tokens"] = most
    if effort := body.child("reasoning").get("effort", str):
        options["reasoning_effort"] = effort
    wanted = body.child("text").child("format")
    if (kind := wanted.get("type", str)) == "json_schema":
        wanted.require("schema", dict)
        options["response_format"] = {"type": kind, kind: wanted.without("type")}
    elif kind not in (None, "text"):
        options["response_format"] = {"type": kind}
    return completions.read_options(Fields(options))
