"""Calling a tool from a form: its parameters as fields, and the fields as a block for the person to approve."""

import json
import re
from collections.abc import Sequence

from mayirun.messages import Tool

MAX_FIELDS = 20
_START = re.compile(r"(?:\s|//.*|/\*[\s\S]*?\*/)*+(?:async\b\s*)?(?:([\w$]+)\s*=>|(?:function\b[^(]*)?\()")
_PIECE = re.compile(r"""("(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|`[^`]*`)|//.*|/\*[\s\S]*?\*/|([\s\S])""")
_JSON_START = re.compile(r'["\[{]|-?[0-9]|(?:true|false|null)$')


def parameters(code: str) -> list[str]:
    """As they are written, such as `km = 1`."""
    start = _START.match(code)
    if not start or start[1]:
        return [start[1]] if start else []
    found, depth = [""], 0
    for piece in _PIECE.finditer(code, start.end()):
        depth += (piece[2] in ("(", "[", "{")) - (piece[2] in (")", "]", "}"))
        if depth < 0:
            break
        if piece[2] == "," and not depth:
            found.append("")
        else:
            found[-1] += piece[1] or piece[2] or ""
    return [" ".join(text.split()) for text in found if text.strip()][:MAX_FIELDS]


def block(tool: Tool, values: Sequence[str]) -> str:
    arguments = [_literal(value.strip()) for value in values[:MAX_FIELDS]]
    for index, parameter in enumerate(parameters(tool.code)[: len(arguments)]):
        if parameter.startswith("...") and arguments[index].startswith("["):
            arguments[index] = "..." + arguments[index]
    while arguments and arguments[-1] == "undefined":
        arguments.pop()
    return f'({{getTool}}) => getTool("{tool.name}")({", ".join(arguments)})'


def _literal(value: str) -> str:
    """JSON stands as it was typed; anything else is text, never code."""
    if not value:
        return "undefined"
    try:
        if _JSON_START.match(value) and not re.fullmatch(r"-?[0-9]{16,}", value):
            json.loads(value)
            return value
    except (ValueError, RecursionError):
        pass
    return json.dumps(value, ensure_ascii=False)
