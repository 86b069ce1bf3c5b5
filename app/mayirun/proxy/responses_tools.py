"""The Responses API's kinds of tool, as the plain functions that a model is told of."""

from dataclasses import dataclass
from typing import Any

from mayirun.proxy import completions_request as completions
from mayirun.proxy.api_errors import invalid
from mayirun.proxy.completions_request import MAX_TOOLS
from mayirun.proxy.json_fields import Fields

_TEXT_INPUT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


@dataclass(frozen=True)
class ToolOrigin:
    """How the client knows a function."""

    name: str
    namespace: str = ""
    is_custom: bool = False  # It takes free text, which the model gives as the argument `input`.


def flat_name(name: str, namespace: str | None) -> str:
    return f"{namespace.rstrip('_')}__{name}" if namespace else name


def as_functions(tools: list[Fields]) -> tuple[list[Fields], dict[str, ToolOrigin]]:
    """Hosted tools, such as web_search, are left out: nobody here could run them."""
    functions, origins = [], {}
    for outer in tools:
        namespace = outer.require("name", str) if outer.get("type", str) == "namespace" else ""
        for tool in outer.objects("tools", MAX_TOOLS) if namespace else [outer]:
            if (kind := tool.get("type", str) or "function") not in ("function", "custom"):
                continue
            origin = ToolOrigin(tool.require("name", str), namespace, kind == "custom")
            values = (
                _from_custom(tool) if origin.is_custom else tool.without("defer_loading", "output_schema")
            )
            functions.append(
                Fields(values | {"name": (name := flat_name(origin.name, namespace))}, tool.path)
            )
            origins[name] = origin
    if tools and not functions:
        completions.function_tool(tools[0])
    if len(functions) > MAX_TOOLS:
        raise invalid("tools", f"has more than the limit of {MAX_TOOLS:,} items; send fewer")
    return functions, origins


def _from_custom(tool: Fields) -> dict[str, Any]:
    description = tool.get("description", str) or ""
    if grammar := tool.child("format").get("definition", str):
        description += f"\nPut the text in `input`. It must follow this grammar:\n{grammar}"
    return {"description": description, "parameters": _TEXT_INPUT}
