"""Frozen records to JSON and back, guided by their annotations."""

import dataclasses
import functools
import json
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from mayirun.messages import Note, Part, Text, Thinking

T = TypeVar("T")
_PARTS: dict[str, type[Part]] = {"text": Text, "thinking": Thinking, "note": Note}
_PART_NAMES = {kind: name for name, kind in _PARTS.items()}
_hints: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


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
    return kind(**{name: _field(hint, values[name]) for name, hint in _hints(kind).items() if name in values})


def _field(hint: Any, value: Any) -> Any:
    if hint is bool:
        return bool(value)
    if typing.get_origin(hint) is tuple:
        return tuple(_field(typing.get_args(hint)[0], item) for item in value)
    return build(hint, value) if isinstance(hint, type) and dataclasses.is_dataclass(hint) else value
