"""Records from untrusted JSON. Like the store's codec it follows their annotations, but it checks each value."""

import dataclasses
import functools
import math
import re
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from mayirun.errors import Refusal

T = TypeVar("T")

MAX_TEXT = 2_000_000  # characters
MAX_LIST = 20_000
MAX_NUMBER = 2**53
_SURROGATE = re.compile("[\ud800-\udfff]")
_hints: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def misfit(where: str, expected: str) -> Refusal:
    return Refusal(f"Nothing was imported: {where} must be {expected}; export the chat again.")


def record(kind: type[T], value: Any, where: str, **given: Any) -> T:
    """Fields that are `given` are not read from the value. Unknown ones are passed over."""
    values = mapping(value, where)
    for field in dataclasses.fields(typing.cast(Any, kind)):
        required = field.default is field.default_factory is dataclasses.MISSING
        if field.name not in given and (required or field.name in values):
            given[field.name] = checked(
                _hints(kind)[field.name], values.get(field.name), f"{where}.{field.name}"
            )
    return kind(**given)


def listed(value: Any, where: str, most: int = MAX_LIST) -> list[tuple[Any, str]]:
    """Each item with its place."""
    if not isinstance(value, list) or len(value) > most:
        raise misfit(where, f"a list of at most {most:,} items")
    return [(item, f"{where}[{index}]") for index, item in enumerate(value)]


def mapping(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise misfit(where, "an object")
    return value


def checked(hint: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        items = listed(value, where)
        if arguments[-1] is not Ellipsis and len(items) != len(arguments):
            raise misfit(where, f"a list of {len(arguments)} items")
        return tuple(checked(arguments[0], item, place) for item, place in items)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return record(hint, value, where)
    if types.NoneType in arguments:
        return None if value is None else checked(arguments[0], value, where)
    if arguments:  # A Literal, or a union of them.
        words = [word for option in arguments for word in typing.get_args(option) or [option]]
        if value not in words:
            raise misfit(where, f"one of {', '.join(words)}")
    else:
        _check_plain(hint, value, where)
    return value


def _check_plain(hint: Any, value: Any, where: str) -> None:
    if hint is str:
        if not isinstance(value, str) or len(value) > MAX_TEXT or _SURROGATE.search(value):
            raise misfit(where, f"Unicode text of at most {MAX_TEXT:,} characters")
    elif hint is bool:
        if not isinstance(value, bool):
            raise misfit(where, "true or false")
    elif type(value) not in (int, hint) or abs(value) > MAX_NUMBER or math.isnan(value):
        raise misfit(where, f"a {'whole ' * (hint is int)}number of at most 15 digits")
