"""Which MCP tools the model is told of with a request, and in what words.

They are chosen by the words that they share with it. Only the latest request has any, so a prompt keeps to BUDGET.
"""

import functools
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from mayirun.mcp_client.tools import McpTool
from mayirun.messages import Message
from mayirun.models.profiles import Style
from mayirun.prompting.wording import lines, say

BUDGET = 300  # tokens
MAX_TOOLS = 4
MAX_READ = 2000  # characters at each end of a request, and at the start of a description
STEM = 5  # letters
NAME_WEIGHT = 3
MIN_SHARE = 0.5  # of the best score
# From the most that is said of a tool to the least: characters of its description, and of each parameter's.
_DETAILS = ((160, 60), (100, 0), (0, 0))
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")

Definition = dict[str, Any]  # A function, as model servers take it.


def definitions(
    tools: Collection[McpTool], history: Sequence[Message], style: Style, estimate: Callable[[str], int]
) -> list[Definition]:
    """Of those that fit the latest request, as far as there is room."""
    chosen: list[Definition] = []
    for tool in _fitting(tools, history)[:MAX_TOOLS]:
        for detail in _DETAILS if not chosen else _DETAILS[:-1]:
            more = [*chosen, _definition(tool, *detail)]
            if estimate(json.dumps(more) if style == "native" else cue(more)) <= BUDGET:
                chosen = more
                break
    return chosen


def cue(chosen: Sequence[Definition]) -> str:
    """For a model without tool support."""
    if not (functions := [each["function"] for each in chosen]):
        return ""
    arguments = dict.fromkeys(functions[0]["parameters"]["required"], "...")
    example = json.dumps({"name": functions[0]["name"], "arguments": arguments})
    return say("mcp", "tools", tools=lines(*map(_signature, functions)), example=example)


def _fitting(tools: Collection[McpTool], history: Sequence[Message]) -> list[McpTool]:
    """The best first. A follow-up such as "And in Paris?" keeps the tools that the last request used."""
    requests = [at for at, message in enumerate(history) if message.role == "user"]
    if not (tools and requests):
        return []
    text = history[requests[-1]].text
    asked = _stems(f"{text[:MAX_READ]} {text[-MAX_READ:]}")
    words = {tool: _words(tool) for tool in tools}
    spread = Counter(stem for name, described in words.values() for stem in name | described)
    scores = {}
    for tool, (name, described) in words.items():
        # Short words of a description are mostly "the" and "for".
        shared = {stem: 1 for stem in asked & described if len(stem) > 3} | dict.fromkeys(
            asked & name, NAME_WEIGHT
        )
        if sum(shared.values()) > 1:
            scores[tool] = sum(
                weight * math.log(1 + len(tools) / spread[stem]) for stem, weight in shared.items()
            )
    least = MIN_SHARE * max(scores.values(), default=0)
    best = sorted((tool for tool in scores if scores[tool] >= least), key=lambda tool: -scores[tool])
    used = {
        call.tool
        for message in history[requests[-2:][0] :]
        for call in (*message.calls, *message.inner_calls)
    }
    named = [tool for tool in tools if re.search(rf"{re.escape(tool.name)}(?![\w-])", text[:MAX_READ])]
    return list(dict.fromkeys([*named, *best[:1], *(tool for tool in tools if tool.name in used), *best]))


@functools.lru_cache(4096)
def _words(tool: McpTool) -> tuple[frozenset[str], frozenset[str]]:
    return _stems(f"{tool.server} {tool.own_name}"), _stems(tool.description[:MAX_READ])


def _stems(text: str) -> frozenset[str]:
    return frozenset(
        word.casefold().removesuffix("s")[:STEM] for word in _WORD.findall(text) if len(word) > 2
    )


def _definition(tool: McpTool, described: int, each_described: int) -> Definition:
    """With little room, only the required parameters, without their choices."""
    given, required = tool.schema.get("properties"), tool.schema.get("required")
    given = given if isinstance(given, dict) else {}
    required = [name for name in given if isinstance(required, list) and name in required]
    properties = {
        name: _shortened(given[name], tool.schema, each_described)
        for name in (given if described else required)
    }
    for each in properties.values() if not described else ():
        each.pop("enum", None)
    parameters = {"type": "object", "properties": properties, "required": required}
    function = {
        "name": tool.name,
        "description": _start(tool.description, described),
        "parameters": parameters,
    }
    return {"type": "function", "function": function}


def _shortened(schema: object, root: dict[str, Any], described: int, depth: int = 3) -> dict[str, Any]:
    """What a value must look like, without its limits. The server checks the rest."""
    if not (isinstance(schema, dict) and depth):
        return {}
    match schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        case [dict(first), *_]:
            schema = first | schema
    match str(schema.get("$ref")).split("/"):
        case ["#", group, name] if isinstance(root.get(group), dict) and isinstance(
            root[group].get(name), dict
        ):
            schema = root[group][name] | schema
    match schema.get("type"):
        case ["null", kind, *_] | [kind, *_]:
            schema = schema | {"type": kind}
    short = {
        key: schema[key] for key, kind in (("type", str), ("enum", list)) if isinstance(schema.get(key), kind)
    }
    if described and isinstance(schema.get("description"), str):
        short["description"] = _start(schema["description"], described)
    if short.get("type") == "array":
        short["items"] = _shortened(schema.get("items"), root, 0, depth - 1)
    if isinstance(members := schema.get("properties"), dict):
        short["properties"] = {
            name: _shortened(member, root, 0, depth - 1) for name, member in members.items()
        }
    return short


def _start(text: str, length: int) -> str:
    words = " ".join(text[: length * 4].split())
    return words if len(words) <= length else words[:length].rpartition(" ")[0]


def _signature(function: dict[str, Any]) -> str:
    said = [f"{function['name']}: {function['description']}".rstrip(": ")]
    for name, schema in function["parameters"]["properties"].items():
        shape = {key: value for key, value in schema.items() if key != "description"}
        kind = shape.get("type", "any") if shape.keys() <= {"type"} else json.dumps(shape, ensure_ascii=False)
        optional = ", optional" * (name not in function["parameters"]["required"])
        said.append(f"- {name} ({kind}{optional}) {schema.get('description', '')}".rstrip())
    return lines(*said)
