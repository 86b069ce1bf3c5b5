"""Tools, and the schemas that constrain a model to call them. Only references within a schema are followed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

MAX_INLINED = 200_000  # characters that inlining may add to one schema
MAX_INLINED_DEPTH = 5
_HOLD_DATA = ("const", "default", "enum", "examples")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


@dataclass(frozen=True)
class DeclaredTool:
    name: str
    description: str
    parameters: Schema  # Every reference in it resolves within it.
    field: str  # Where the request has the parameters.
    extras: dict[str, Any]  # Such as `strict`, for a server with native tools.

    def declaration(self, inlined: bool) -> dict[str, Any]:
        described = {"description": self.description} if self.description else {}
        parameters = _inlined(self.parameters) if inlined else self.parameters
        return {"name": self.name, **described, "parameters": parameters, **self.extras}


def rewritten(schema: Any, change: Callable[[Schema], Schema], outermost_first: bool = True) -> Any:
    """A copy in which `change` has been applied to each schema."""
    if isinstance(schema, list):
        return [rewritten(item, change, outermost_first) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {}
    for keyword, value in (change(schema) if outermost_first else schema).items():
        if keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            copy[keyword] = {
                name: rewritten(member, change, outermost_first) for name, member in value.items()
            }
        else:
            copy[keyword] = value if keyword in _HOLD_DATA else rewritten(value, change, outermost_first)
    return copy if outermost_first else change(copy)


def without(schema: Schema, *keywords: str) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}


def self_contained(root: Schema) -> Schema:
    """Without references that lead elsewhere, so that the model server cannot fetch them either."""

    def change(schema: Schema) -> Schema:
        schema = without(schema, "$dynamicRef", "$id")  # The second would move where references start from.
        return (
            without(schema, "$ref") if "$ref" in schema and _target(schema["$ref"], root) is None else schema
        )

    contained: Schema = rewritten(root, change)
    return contained


def _inlined(root: Schema) -> Schema:
    """With each reference replaced by what it names. One that leads back into itself, or is past a limit, stays."""
    room = MAX_INLINED

    def expand(schema: Any, inside: tuple[str, ...]) -> Any:
        def change(member: Schema) -> Schema:
            nonlocal room
            target = _target(reference := member.get("$ref", ""), root)
            if target is None or reference in inside or len(inside) > MAX_INLINED_DEPTH or room < 0:
                return member
            room -= len(str(target))
            return {
                **expand(without(target, "$defs", "definitions"), (*inside, reference)),
                **without(member, "$ref"),
            }

        return rewritten(schema, change, outermost_first=False)

    inlined: Schema = expand(root, ("#",))
    return inlined


def _target(reference: object, root: Schema) -> Schema | None:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return target if isinstance(target, dict) else None


def calls_schema(tools: Sequence[DeclaredTool], parallel: bool, answer: Schema | None = None) -> Schema:
    """Allows only a list of calls to these tools, or else an answer of the given schema."""
    definitions: Schema = {}
    calls = [
        {
            "type": "object",
            "properties": {
                "name": {"type": "string", "enum": [tool.name]},
                "arguments": {"type": "object"} | _embedded(tool.parameters, definitions),
            },
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for tool in tools
    ]
    schema: Schema = {
        "type": "array",
        "items": calls[0] if len(calls) == 1 else {"anyOf": calls},
        "minItems": 1,
    }
    if not parallel:
        schema["maxItems"] = 1
    if answer is not None:
        schema = {"anyOf": [schema, _embedded(answer, definitions)]}
    return schema | ({"$defs": definitions} if definitions else {})


def _embedded(root: Schema, definitions: Schema) -> Schema:
    """The schema as a part of another. What it refers to moves to `definitions`, under names of its own."""
    names: dict[str, str] = {}
    waiting: list[tuple[str, Schema]] = []

    def change(schema: Schema) -> Schema:
        moved = without(schema, "$defs", "definitions", "$schema", "$id", "$ref")
        if (target := _target(reference := schema.get("$ref", ""), root)) is None:
            return moved
        if reference not in names:
            names[reference] = name = f"d{len(definitions)}"
            definitions[name] = {}
            waiting.append((name, target))
        return moved | {"$ref": f"#/$defs/{names[reference]}"}

    embedded: Schema = rewritten(root, change)
    while waiting:
        name, target = waiting.pop()
        definitions[name] = rewritten(target, change)
    return embedded
