"""Frozen records to JSON and back."""

import functools
import json
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def dump(value: Any) -> str:
    return json.dumps(
        value, default=lambda record: {each.name: getattr(record, each.name) for each in fields(record)}
    )


def build(kind: type[T], values: Any) -> T:
    """From parsed JSON or a row. What the record has no field for is passed over."""
    record: T = _adapter(kind).validate_python(values)
    return record
