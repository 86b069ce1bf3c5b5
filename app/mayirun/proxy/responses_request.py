"""Reads a request to the Responses API. Earlier responses are not stored, so `input` must be whole."""

import json
from collections.abc import Iterator
from typing import Any

from mayirun.proxy import completions_request as completions
from mayirun.proxy.api_errors import invalid
from mayirun.proxy.completions_request import MAX_MESSAGES, MAX_TOOLS, ApiMessage, ClientRequest
from mayirun.proxy.json_fields import MAX_BODY, Fields, too_large
from mayirun.proxy.recent_items import RecentItems
from mayirun.proxy.responses_tools import ToolOrigin, as_functions, flat_name

NOTHING_STORED = (
    "needs stored responses, and mayirun stores none; set `store` to false and send all of `input`"
)
_NEED_STORAGE = ("previous_response_id", "conversation", "prompt", "background", "store")
# Left by hosted tools, in a conversation that began elsewhere.
_PASSED_OVER = (
    "web_search_call",
    "tool_search_call",
    "tool_search_output",
    "image_generation_call",
    "additional_tools",
)
_NOT_OPTIONS = (
    *("model", "input", "instructions", "stream", "stream_options"),
    *("tools", "tool_choice", "parallel_tool_calls"),
    *("text", "reasoning", "max_output_tokens", "include", "metadata", "truncation", "max_tool_calls"),
    *("client_metadata", "prompt_cache_options"),
    *_NEED_STORAGE,
)


def read_response(body: Fields, recent: RecentItems) -> tuple[ClientRequest, dict[str, ToolOrigin]]:
    for name in _NEED_STORAGE:
        if body.values.get(name):
            raise invalid(name, NOTHING_STORED)
    model, items = completions.read_model(body), list(_items(body, recent))
    messages = _messages(body, items)
    holders = [body, *(item for item in items if item.get("type", str) == "additional_tools")]
    functions, origins = as_functions([tool for one in holders for tool in one.objects("tools", MAX_TOOLS)])
    declared = completions.read_tools(functions)
    tools, must_call = completions.read_choice(body, "tool_choice", declared)
    parallel = body.get("parallel_tool_calls", bool) is not False
    return ClientRequest(
        model, messages, tools, must_call, parallel, _options(body), bool(body.get("stream", bool))
    ), origins


def _items(body: Fields, recent: RecentItems) -> Iterator[Fields]:
    """With each reference replaced by its item."""
    if isinstance(text := body.values.get("input"), str):
        yield Fields({"role": "user", "content": text}, "input")
        return
    size = 0
    for item in body.objects("input", MAX_MESSAGES):
        if item.get("type", str) != "item_reference" and item.values.keys() != {"id"}:
            yield item
        elif not (text := recent.get(item.require("id", str))):
            raise invalid(
                item.path,
                "names an item that mayirun does not have; set `store` to false and send all of `input`",
            )
        elif (size := size + len(text)) > MAX_BODY:
            raise too_large()
        else:
            yield Fields(json.loads(text), item.path)


def _messages(body: Fields, items: list[Fields]) -> list[ApiMessage]:
    messages: list[ApiMessage] = []
    if instructions := body.get("instructions", str):
        messages.append({"role": "system", "content": instructions})
    thought = ""
    for item in items:
        kind = item.get("type", str) or "message"
        if kind == "message":
            role = item.require("role", str)
            if role not in ("system", "developer", "user", "assistant"):
                raise invalid(item.path_of("role"), "must be one of system, developer, user, assistant")
            messages.append(
                {"role": role.replace("developer", "system"), "content": _content(item, "content")}
            )
            thought = thought if role == "assistant" else ""
        elif kind == "reasoning":
            parts = item.objects("content", MAX_MESSAGES) or item.objects("summary", MAX_MESSAGES)
            thought += "".join(part.get("text", str) or "" for part in parts)
        elif kind in ("function_call", "custom_tool_call"):
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            if thought:  # Some thinking models refuse a call that comes back without it.
                messages[-1]["reasoning_content"], thought = thought, ""
            messages[-1].setdefault("tool_calls", []).append(_call(item))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            call = item.require("call_id", str)
            messages.append({"role": "tool", "tool_call_id": call, "content": _content(item, "output")})
        elif kind not in _PASSED_OVER:
            raise invalid(
                item.path_of("type"), f"is {kind[:40]!r}; send messages, function calls and their outputs"
            )
    if not messages:
        raise invalid("input", "must be a string or an array of at least one message")
    return messages


def _call(item: Fields) -> dict[str, Any]:
    name = flat_name(item.get("name", str) or "", item.get("namespace", str))
    is_custom = item.values["type"] == "custom_tool_call"
    arguments = {"input": item.get("input", str) or ""} if is_custom else item.values.get("arguments")
    return completions.earlier_call(
        item.require("call_id", str), Fields({"name": name, "arguments": arguments}, item.path)
    )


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
