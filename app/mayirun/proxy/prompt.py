"""A conversation as a model server should get it: with native calls, or as text that any template accepts.

The same messages always give the same text, and a longer conversation only adds to it, so prompt caches hold.
"""

import re
import tomllib
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import groupby
from typing import Any

from mayirun.proxy.completions_request import ApiMessage, ClientRequest
from mayirun.proxy.json_fields import read_object
from mayirun.proxy.tool_signatures import as_json, signature

WORDING: dict[str, str] = tomllib.loads(files(__package__).joinpath("prompts.toml").read_text("utf-8"))


def instructions(client_request: ClientRequest, *, constrained: bool) -> str:
    lines = [signature(tool) for tool in client_request.tools.values()]
    if not client_request.parallel:
        lines.append(WORDING["one_call"])
    lines.append(WORDING["must_call" if client_request.must_call else "only_if"])
    if constrained or client_request.answer_format == "json_object":
        lines.append(WORDING["as_json"])
    if not client_request.must_call and (schema := client_request.answer_schema):
        lines.append(f"{WORDING['or_answer']} {as_json(schema)}")
    return WORDING["tools"] + "\n\n".join(lines)


def with_native_calls(messages: list[ApiMessage]) -> list[ApiMessage]:
    return _ordered(map(_replayed, messages))


def as_text(messages: list[ApiMessage], tools: str, *, system: bool) -> list[ApiMessage]:
    """At most one system message, then user and assistant in turn. `system` is false if the template has none."""
    lead = [{"role": "system", "content": tools}] if tools else []
    ordered = _ordered([*lead, *_written_out(messages, can_call=bool(tools))])
    first = int(ordered[0]["role"] == "system")
    if (tools or not system) and [message["role"] for message in ordered[first : first + 1]] != ["user"]:
        ordered.insert(first, {"role": "user", "content": WORDING["opening"]})
    return ordered if system else _ordered([ordered[0] | {"role": "user"}, *ordered[1:]])


def call_text(calls: Iterable[tuple[str, str]]) -> str:
    """Calls, each a name and its arguments, in the form that the model is asked to write."""
    listed = [{"name": name, "arguments": _arguments(text)} for name, text in calls]
    return f"<tool_call>{as_json(listed)}</tool_call>"


def _written_out(messages: list[ApiMessage], *, can_call: bool) -> Iterator[ApiMessage]:
    names: dict[str, str] = {}
    order: dict[str, int] = {}
    for are_results, group in groupby(messages, lambda message: message["role"] == "tool"):
        # Results may come in any order, and only their order ties them to several calls of one tool.
        for message in (
            sorted(group, key=lambda one: order.get(one["tool_call_id"], 0)) if are_results else group
        ):
            if are_results:
                yield _result(message, names.get(message["tool_call_id"]) or message.get("name", ""))
            elif calls := message.get("tool_calls"):
                names |= {call["id"]: call["function"]["name"] for call in calls}
                order = {call["id"]: at for at, call in enumerate(calls)}
                text = call_text((call["function"]["name"], call["function"]["arguments"]) for call in calls)
                yield {"role": "assistant", "content": _joined([message["content"], text])}
            else:
                yield message
        if are_results:
            yield {"role": "user", "content": WORDING["after_results" if can_call else "answer_now"]}


def _result(message: ApiMessage, name: str) -> ApiMessage:
    parts = _parts(message["content"])
    text = "\n".join(part["text"] for part in parts if part["type"] == "text")
    # A result is data from anywhere, and must not be able to end itself and go on as the user.
    text = text.replace("</tool_response", "<\\/tool_response")
    wrapped = f"<tool_response name={as_json(name)}>\n{text}\n</tool_response>"
    return {"role": "user", "content": _joined([wrapped, [part for part in parts if part["type"] != "text"]])}


def _short_id(given: str) -> str:
    """Mistral takes only ids of nine letters or digits. One that a server gave goes back as it is."""
    return given[-9:] if re.fullmatch("call_[0-9a-f]{24}", given) else given


def _replayed(message: ApiMessage) -> ApiMessage:
    """Servers parse the arguments of earlier calls, and would refuse every request after a broken one."""
    if message["role"] == "tool":
        return message | {"tool_call_id": _short_id(message["tool_call_id"])}
    if "tool_calls" not in message:
        return message
    calls = []
    for call in message["tool_calls"]:
        function = call["function"]
        if read_object(function["arguments"]) is None:
            function = function | {"arguments": as_json(_arguments(function["arguments"]))}
        calls.append(call | {"id": _short_id(call["id"]), "function": function})
    return message | {"tool_calls": calls}


def _arguments(text: str) -> dict[str, Any]:
    arguments = read_object(text.strip() or "{}")
    return {"unreadable": text} if arguments is None else arguments


def _ordered(messages: Iterable[ApiMessage]) -> list[ApiMessage]:
    """Late system messages become the user's, and neighbours of one role become one message."""
    groups: list[list[ApiMessage]] = []
    for message in messages:
        last = groups[-1][-1] if groups else {}
        if message["role"] == "system" and last.get("role", "system") != "system":
            message = message | {"role": "user"}
        if message["role"] == last.get("role") != "tool" and "tool_calls" not in last:
            groups[-1].append(message)
        else:
            groups.append([message])
    return [group[0] if len(group) == 1 else _merged(group) for group in groups]


def _merged(group: list[ApiMessage]) -> ApiMessage:
    """Where several speakers share a role, their names move into the text."""
    several = len({message["name"] for message in group if "name" in message}) > 1
    contents = [
        _joined([f"{message['name']}:", message["content"]], "\n")
        if several and "name" in message
        else message["content"]
        for message in group
    ]
    kept = {field: value for field, value in group[-1].items() if not (several and field == "name")}
    return kept | {"content": _joined(contents)}


def _joined(contents: list[Any], between: str = "\n\n") -> str | list[dict[str, Any]]:
    contents = [content for content in contents if content]
    if all(isinstance(content, str) for content in contents):
        return between.join(contents)
    return [part for content in contents for part in _parts(content)]


def _parts(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
