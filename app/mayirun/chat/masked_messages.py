"""Messages without their person's secrets, for the model and for exports.

A run's output is masked as it arrives. This also covers what was typed or attached, or became a secret later.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from mayirun.masking import Masker
from mayirun.messages import MARKUP

T = TypeVar("T")

# The fields that hold free text. The others are names, ids and states, which must stay as they are.
_TEXTS = {"text", "text/plain", *MARKUP, "reason", "diff", "problem", "opening", "sample", "values"}
_TEXTS |= {"notes", "doubts", "title", "instructions", "arguments"}


def masked(record: T, masker: Masker) -> T:
    """Of a message, a chat's info, or a list of them."""
    return _masked(record, masker, "") if masker.has_secrets else record


def _masked(value: Any, masker: Masker, name: str) -> Any:
    if isinstance(value, str):
        return masker.mask(value) if name in _TEXTS else value
    if isinstance(value, list | tuple):
        return type(value)(_masked(item, masker, name) for item in value)
    if isinstance(value, dict):
        # A tool's arguments are free text throughout, whatever their names.
        return {
            key: _masked(item, masker, name if name == "arguments" else key) for key, item in value.items()
        }
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **_masked({one.name: getattr(value, one.name) for one in fields(value)}, masker, "")
        )
    return value
