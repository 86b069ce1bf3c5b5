"""Frozen records to JSON and back, guided by their annotations."""

import dataclasses
import functools
import json
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from mayirun.messages import Note, Part, Text, Thinking

T = TypeVar("T")
Converter = Callable[[Any], Any]
_PARTS: dict[str, type[Part]] = {"text": Text, "thinking": Thinking, "note": Note}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}


def dump(record: Any) -> str:
    return json.dumps(dataclasses.asdict(record))


def load(kind: type[T], text: str) -> T:
    return build(kind, json.loads(text))


def dump_parts(parts: tuple[Part, ...]) -> str:
    return json.dumps([{"type": _PART_NAMES[type(part)], **dataclasses.asdict(part)} for part in parts])


def load_parts(text: str) -> tuple[Part, ...]:
    return tuple(build(_PARTS[part["type"]], part) for part in json.loads(text))


def build(kind: type[T], values: dict[str, Any]) -> T:
    """Make a record from the values that it has fields for."""
    return kind(
        **{
            name: convert(values[name]) if convert else values[name]
            for name, convert in _converters(kind)
            if name in values
        }
    )


def _list_converters(kind: type) -> list[tuple[str, Converter | None]]:
    return [(name, _converter(hint)) for name, hint in typing.get_type_hints(kind).items()]


_converters: Callable[[type], list[tuple[str, Converter | None]]] = functools.cache(_list_converters)


def _converter(hint: Any) -> Converter | None:
    """None if the stored value is right as it is."""
    if hint is bool:
        return bool
    if typing.get_origin(hint) is tuple:
        convert = _converter(typing.get_args(hint)[0])
        return tuple if convert is None else lambda items: tuple(map(convert, items))
    return (
        functools.partial(build, hint) if isinstance(hint, type) and dataclasses.is_dataclass(hint) else None
    )
