"""`sql(query, params)` for Python code: the user's database, reached through the app."""

from __future__ import annotations

import base64
import datetime
import decimal
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

Request = Callable[[str, dict[str, Any]], Any]


def make_sql(request: Request) -> Callable[..., list[dict[str, Any]]]:
    def sql(query: str, params: Any = ()) -> list[dict[str, Any]]:
        """Run SQL on the database that all your chats share. `params` fill its ? or :name marks."""
        bound: Any
        if isinstance(params, Mapping):
            bound = {str(name): encode_value(value) for name, value in params.items()}
        elif isinstance(params, (str, bytes)) or not hasattr(params, "__iter__"):
            bound = [] if params is None else [encode_value(params)]
        else:
            bound = [encode_value(value) for value in params]
        result = request("sql", {"query": query, "params": bound})
        return [dict(zip(result["columns"], map(decode_value, row))) for row in result["rows"]]

    return sql


def encode_value(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if type(value).__module__ == "numpy":
        value = str(value) if type(value).__name__ == "datetime64" else value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else {"float": str(value)}
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return str(value)
    if isinstance(value, (list, tuple, dict)):
        return json.dumps(value)
    if value is None or isinstance(value, (int, float, str)):
        return value
    raise TypeError(f"A {type(value).__name__} cannot be stored; pass a number, text, bytes, a date or None.")


def decode_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "bytes" in value:
        return base64.b64decode(value["bytes"])
    return int(value["int"]) if "int" in value else float(value["float"])
