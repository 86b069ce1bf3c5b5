"""A variable as the person sees it: its type, its size and the start of its value."""

from __future__ import annotations

import reprlib
import types
from collections import deque
from dataclasses import dataclass
from typing import Any

from ..display import is_a
from ..relations import is_relation

MAX_PREVIEW = 400  # characters


@dataclass(frozen=True)
class Description:
    type: str
    shape: tuple[int, ...] = ()
    unit: str = ""  # Of the first dimension.
    preview: str = ""


def describe(value: Any) -> Description:
    try:
        return _describe(value)
    except Exception:  # The code's own objects can raise anything.
        return Description(type(value).__name__)


def _describe(value: Any) -> Description:
    name = "class" if isinstance(value, type) else type(value).__name__
    if is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series"):
        corner = value.iloc[:3, :6] if value.ndim == 2 else value.iloc[:3]
        return Description(name, value.shape, "row", corner.to_string()[:MAX_PREVIEW])
    if is_relation(value):  # Its `repr` and its length would run its query.
        return Description(name, preview="  ".join(value.columns[:6])[:MAX_PREVIEW])
    if isinstance(value, types.ModuleType):
        return Description(name, preview=value.__name__)
    if isinstance(value, (type, types.FunctionType)):
        return Description(name)
    if is_a(value, "numpy", "ndarray") and value.ndim:
        unit = "item" if value.ndim == 1 else "row"
        return Description(name, value.shape, unit, reprlib.repr(value.flat[:7].tolist())[:MAX_PREVIEW])
    short = reprlib.Repr()
    short.maxstring = short.maxother = 80
    preview = short.repr(value.item() if is_a(value, "numpy", "number") else value)[:MAX_PREVIEW]
    if isinstance(value, (list, tuple, dict, set, frozenset, deque)):
        return Description(name, (len(value),), "item", preview)
    return Description(name, preview=preview)
