"""A tool as a few lines of a prompt.

This takes about half the tokens of its JSON, and small models do not copy it into their arguments as they do
a schema. Whatever has no short form stays JSON, so nothing that a schema says is lost.
"""

import json
from typing import Any

from mayirun.proxy.schemas import DeclaredTool, Schema, rewritten, without


def signature(tool: DeclaredTool) -> str:
    schema: Schema = rewritten(tool.parameters, _untitled)
    required = schema.get("required", [])
    properties = schema.get("properties", {})
    # The name stands as a call must spell it. Written `a.b(c)`, a small model calls `a`.
    lines = [as_json({"name": tool.name}), *([tool.description.strip()] if tool.description else [])]
    lines += [_parameter(name, member, name in required) for name, member in properties.items()]
    rest = without(schema, "type", "properties", "$schema")
    if set(required) <= properties.keys():
        rest.pop("required", None)
    if rest.get("additionalProperties") is False:
        del rest["additionalProperties"]
    if rest:
        lines.append(f"Also in its schema: {as_json(rest)}")
    return "\n".join(lines)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _parameter(name: str, schema: Any, required: bool) -> str:
    rest = dict(schema) if isinstance(schema, dict) else {}
    description = rest.pop("description", "")
    kind = rest.pop("type", "any" if not rest else [])
    facts = [kind if isinstance(kind, str) else " or ".join(kind)]
    if kind == "array" and isinstance(items := rest.get("items"), dict) and items.keys() == {"type"}:
        facts = [f"array of {rest.pop('items')['type']}"]
    facts += [] if required else ["optional"]
    facts += [
        f"{words} {as_json(rest.pop(key))}"
        for key, words in (("enum", "one of"), ("default", "default"))
        if key in rest
    ]
    facts += [as_json(rest)] if rest else []
    return f"- {name} ({', '.join(filter(None, facts))})" + (f": {description}" if description else "")


def _untitled(schema: Schema) -> Schema:
    """Pydantic gives every field a title that only repeats its name."""
    if not isinstance(properties := schema.get("properties"), dict):
        return schema
    return schema | {
        "properties": {
            name: without(member, "title")
            if isinstance(member, dict) and member.get("title") == name.replace("_", " ").title()
            else member
            for name, member in properties.items()
        }
    }
