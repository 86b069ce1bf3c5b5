"""A request's JSON, read within limits, with errors that name the field."""

import json
import math
import re
from contextlib import suppress
from typing import Any, TypeVar

from mayirun.proxy.api_errors import ApiError, invalid

T = TypeVar("T")

MAX_BODY = 32 * 1024 * 1024  # bytes
MAX_VALUES = 1_000_000  # Counted as commas and opening brackets, since parsed values take far more memory.
MAX_DEPTH = 64
_KINDS = {str: "a string", bool: "true or false", int: "an integer", list: "an array", dict: "an object"}
_KEY = re.compile(r'\s*[{,]\s*"([^"\\]*)"\s*:\s*')


class Fields:
    """A JSON object and its place in the request. Null is the same as leaving a field out."""

    def __init__(self, value: object, path: str = "") -> None:
        if not isinstance(value, dict):
            raise invalid(path or "body", "must be a JSON object")
        self.values: dict[str, Any] = value
        self.path = path

    def path_of(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def get(self, name: str, kind: type[T]) -> T | None:
        value = self.values.get(name)
        if value is not None and type(value) is not kind:
            raise invalid(self.path_of(name), f"must be {_KINDS[kind]}")
        return value

    def require(self, name: str, kind: type[T]) -> T:
        if (value := self.get(name, kind)) is None:
            raise invalid(self.path_of(name), f"is missing; it must be {_KINDS[kind]}")
        return value

    def child(self, name: str) -> "Fields":
        return Fields(self.get(name, dict) or {}, self.path_of(name))

    def objects(self, name: str, most: int) -> list["Fields"]:
        items = self.get(name, list) or []
        if len(items) > most:
            raise invalid(self.path_of(name), f"has more than the limit of {most:,} items; send fewer")
        return [Fields(item, f"{self.path_of(name)}[{at}]") for at, item in enumerate(items)]

    def without(self, *names: str) -> dict[str, Any]:
        return {name: value for name, value in self.values.items() if name not in names and value is not None}


def too_large() -> ApiError:
    return invalid(
        "body", f"is over the limit of {MAX_BODY >> 20} MB or {MAX_VALUES:,} values; send less", 413
    )


def parse(data: bytes) -> Fields:
    brackets = data.count(b"{") + data.count(b"[")
    if len(data) > MAX_BODY or brackets + data.count(b",") > MAX_VALUES:
        raise too_large()
    try:
        text = data.decode("utf-8-sig")
        body = Fields(_DECODER.decode(text))
    except RecursionError:
        raise _too_deep(_unreadable_field(text)) from None
    except ValueError as error:
        raise invalid("body", f"is not valid JSON in UTF-8 ({str(error)[:200]})") from None
    if brackets > MAX_DEPTH:
        for name, value in body.values.items():
            if nests_too_deeply(value):
                raise _too_deep(name)
    return body


def nests_too_deeply(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        groups = [one.values() if type(one) is dict else one for one in level if isinstance(one, dict | list)]
        if not (level := [member for group in groups for member in group]):
            return False
    return True


def read_object(text: str) -> dict[str, Any] | None:
    """The JSON object in a string, under the same limits as the request; None if it holds anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := _DECODER.decode(text), dict) and not nests_too_deeply(value):
            return value
    return None


def _too_deep(field: str) -> ApiError:
    return invalid(field, f"is nested deeper than the limit of {MAX_DEPTH} levels; flatten it")


def _unreadable_field(text: str) -> str:
    at = 0
    while key := _KEY.match(text, at):
        try:
            _, at = _DECODER.raw_decode(text, key.end())
        except RecursionError:
            return key[1]
    return "body"


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
