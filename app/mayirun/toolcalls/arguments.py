"""Give a call's arguments the types that its tool's JSON schema asks for.

A value is converted only if the schema does not allow it as it is and the conversion has one reading.
Anything else stays as written, for validation to judge. Only references inside the schema are followed.
"""

from collections.abc import Mapping
from typing import Any

from mayirun.toolcalls.literals import MAX_DEPTH, BadLiteral, read_json

Schema = Mapping[str, Any]

_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_EXACT_FLOATS = 2**53


def typed_arguments(arguments: object, schema: Schema, *, unquoted: bool = False) -> dict[str, Any]:
    """Typed arguments from a mapping, JSON text or None. Raises `BadLiteral` for anything else.

    `unquoted` is for dialects that write every value as bare text, where `null` need not be a string.
    """
    if isinstance(arguments, str):
        arguments = read_json(arguments) if arguments.strip() else None
    if arguments is None or arguments == []:
        return {}
    if not isinstance(arguments, Mapping):
        raise BadLiteral("The arguments must be a JSON object with one key for each parameter.")
    root = _branches([schema], schema)
    typed = {}
    for name, value in arguments.items():
        branches = _branches(_member_schemas(root, name), schema)
        is_null = unquoted and value in ("null", "None") and "null" in _types(branches)
        typed[name] = None if is_null else _typed(value, branches, schema, 1)
    return typed


def parameter_names(schema: Schema) -> list[str]:
    properties = (branch.get("properties") for branch in _branches([schema], schema))
    return [name for names in properties if isinstance(names, Mapping) for name in names]


def _typed(value: Any, branches: list[Schema], root: Schema, depth: int) -> Any:
    if not branches or depth > MAX_DEPTH:
        return value
    value = _converted(value, _types(branches))
    if isinstance(value, dict):
        return {
            name: _typed(member, _branches(_member_schemas(branches, name), root), root, depth + 1)
            for name, member in value.items()
        }
    if isinstance(value, list):
        return [
            _typed(item, _branches([_item_schema(one, index) for one in branches], root), root, depth + 1)
            for index, item in enumerate(value)
        ]
    return value


def _converted(value: Any, types: set[str]) -> Any:
    if not types or _fits(value, types):
        return value
    if isinstance(value, str):
        try:
            read = read_json(value)
        except BadLiteral:
            return value
        read = read if isinstance(read, str) else _converted(read, types)
        return read if _fits(read, types) else value
    if type(value) is float and "integer" in types and value.is_integer() and abs(value) < _EXACT_FLOATS:
        return int(value)
    if type(value) is int and "string" in types:
        return str(value)
    return value


def _fits(value: Any, types: set[str]) -> bool:
    name = _TYPE_NAMES.get(type(value))
    return name in types or (name == "integer" and "number" in types)


def _types(branches: list[Schema]) -> set[str]:
    types: set[str] = set()
    for branch in branches:
        declared = branch.get("type")
        types.update(name for name in [declared, *_listed(declared)] if isinstance(name, str))
        choices = [branch["const"]] if "const" in branch else _listed(branch.get("enum"))
        types.update(_TYPE_NAMES.get(type(choice), "") for choice in choices)
        if branch.get("nullable") is True:
            types.add("null")
        if declared is None and "properties" in branch:
            types.add("object")
    return types


def _branches(schemas: list[Any], root: Schema) -> list[Schema]:
    """The schemas and all that they refer to or combine, each once, so that cycles end."""
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, Mapping) and id(schema) not in found:
            found[id(schema)] = schema
            waiting.append(_target(schema.get("$ref"), root))
            for combiner in ("anyOf", "oneOf", "allOf"):
                waiting += _listed(schema.get(combiner))
    return list(found.values())


def _target(reference: object, root: Schema) -> object:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    target: object = root
    for step in reference.split("/")[1:]:
        target = (
            target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, Mapping) else None
        )
    return target


def _member_schemas(branches: list[Schema], name: str) -> list[Any]:
    properties = (branch.get("properties") for branch in branches)
    named = [schemas[name] for schemas in properties if isinstance(schemas, Mapping) and name in schemas]
    return named or [branch.get("additionalProperties") for branch in branches]


def _item_schema(branch: Schema, index: int) -> object:
    by_position = _listed(branch.get("prefixItems"))
    return by_position[index] if index < len(by_position) else branch.get("items")


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
