"""Calling a tool from a form: its parameters as fields, and the fields as a block for the person to approve."""

import json
import re
from collections.abc import Sequence

from mayirun.errors import Refusal
from mayirun.messages import Tool

MAX_FIELDS = 20
_START = re.compile(r"(?:\s|//.*|/\*[\s\S]*?\*/)*+(?:async\b\s*)?(?:([\w$]+)\s*=>|(?:function\b[^(]*)?\()")
_PIECE = re.compile(r"""("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|`[^`]*`)|//.*|/\*[\s\S]*?\*/|([\s\S])""")
_KEY = re.compile(r"[\w$]+")
_NUMBER_OR_TEXT = re.compile(r"-?(?:[0-9]+\.[0-9]*0|[0-9][0-9.]*,[0-9.,]*[0-9])")
_JSON_START = re.compile(r'["\[{]|-?[0-9]|(?:true|false|null)$')


def parameters(code: str) -> list[str]:
    """As they are written, such as `km = 1`."""
    start = _START.match(code)
    if not start or start[1]:
        return [start[1]] if start else []
    return _items(code, start.end())


def fields(code: str) -> list[str]:
    """One for each parameter, and for each member of one such as `{a, b}`."""
    return [field for parameter in parameters(code) for field in _members(parameter) or [parameter]][
        :MAX_FIELDS
    ]


def block(tool: Tool, values: Sequence[str]) -> str:
    typed = (_literal(value.strip()) for value in values[:MAX_FIELDS])
    arguments = []
    for parameter in parameters(tool.code):
        if members := _members(parameter):
            given = [(_KEY.match(member), next(typed, "undefined")) for member in members]
            pairs = (f"{key[0]}: {value}" for key, value in given if key and value != "undefined")
            arguments.append(f"{{{', '.join(pairs)}}}")
        else:
            value = next(typed, "undefined")
            arguments.append(
                f"...{value}" if parameter.startswith("...") and value.startswith("[") else value
            )
    arguments += typed
    while arguments and arguments[-1] == "undefined":
        arguments.pop()
    return f'({{getTool}}) => getTool("{tool.name}")({", ".join(arguments)})'


def _items(code: str, start: int) -> list[str]:
    """What commas separate, from just inside a bracket up to its end."""
    found, depth = [""], 0
    for piece in _PIECE.finditer(code, start):
        depth += (piece[2] in ("(", "[", "{")) - (piece[2] in (")", "]", "}"))
        if depth < 0:
            break
        if piece[2] == "," and not depth:
            found.append("")
        else:
            found[-1] += piece[1] or piece[2] or ""
    return [" ".join(text.split()) for text in found if text.strip()][:MAX_FIELDS]


def _members(parameter: str) -> list[str]:
    return [item for item in _items(parameter, 1) if _KEY.match(item)] if parameter.startswith("{") else []


def _literal(value: str) -> str:
    """JSON stands as it was typed; anything else is text, never code. What could be either is refused."""
    if not value:
        return "undefined"
    if _NUMBER_OR_TEXT.fullmatch(value):
        raise Refusal(
            f'{value} could be a number or text. Type "{value}" in quotes for text, or the number with no comma '
            "and no zero at the end of its decimals, such as 1200.5."
        )
    try:
        if _JSON_START.match(value) and not re.fullmatch(r"-?[0-9]{16,}", value):
            json.loads(value)
            return value
    except (ValueError, RecursionError):
        pass
    return json.dumps(value, ensure_ascii=False)
