"""`getTool(name)(arguments)` for Python code: an MCP server's tool, reached through the app."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from .sql import Request, encode_value


def make_get_tool(request: Request) -> Callable[[str], Callable[..., str]]:
    def get_tool(name: str) -> Callable[..., str]:
        """A function that calls the MCP tool SERVER__TOOL and gives its result as text."""

        def call(arguments: Any = None, /, **named: Any) -> str:
            if not isinstance(arguments, (dict, type(None))):
                raise TypeError(f"{name} takes its arguments as one dict, or by their names.")
            plain = json.loads(json.dumps({**(arguments or {}), **named}, default=encode_value))
            return str(request("call_tool", {"name": name, "arguments": plain}))

        return call

    return get_tool
