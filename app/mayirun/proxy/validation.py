"""Checks a tool's schema, and a call's arguments against it.

Schemas come from clients and values from models, so each check has a time limit. It is enforced where the work
can multiply: at references and in regular expressions.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from referencing import Registry
from referencing.exceptions import Unresolvable

from mayirun.proxy.api_errors import invalid
from mayirun.proxy.schemas import DeclaredTool, Schema, rewritten, without

CHECK_SECONDS = 1
MAX_PROBLEMS = 3  # Told to the model for one call.
MAX_REMEMBERED = 4096

_deadline: ContextVar[float] = ContextVar("deadline")
# Digests. Agents send the same tools with every request, and checking one takes a while.
_valid_schemas: set[bytes] = set()


def check_schema(schema: Schema, field: str) -> None:
    digest = hashlib.sha256(json.dumps(schema).encode()).digest()
    if digest in _valid_schemas:
        return
    # Draft 7 lets the later drafts' keywords pass; draft 4 is what OpenAPI's generators write.
    flaw = next(Draft7Validator(Draft7Validator.META_SCHEMA).iter_errors(schema), None)
    if flaw and not Draft4Validator(Draft4Validator.META_SCHEMA).is_valid(schema):
        raise invalid(field, f"is not a valid JSON schema: {_sentence(flaw)}")
    if len(_valid_schemas) >= MAX_REMEMBERED:
        _valid_schemas.clear()
    _valid_schemas.add(digest)


def check_arguments(tool: DeclaredTool, arguments: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The arguments, and what is wrong with them in words for the model, if anything is."""
    # A registry of our own retrieves nothing; the library's default one would.
    validator = _TimedValidator(rewritten(tool.parameters, _as_draft_2020), registry=Registry())
    _deadline.set(time.monotonic() + CHECK_SECONDS)
    try:
        errors = list(islice(validator.iter_errors(arguments), 100))
        # Models write null for an optional parameter that they mean to leave out.
        required = tool.parameters.get("required", ())
        nulls = {
            e.path[0] for e in errors if e.path and arguments[e.path[0]] is None and e.path[0] not in required
        }
        # And the reverse: a strict schema can make a parameter optional only by requiring it and allowing null.
        omitted = [name for name in required if tool.extras.get("strict") and name not in arguments]
        if nulls or omitted:
            arguments = {name: value for name, value in arguments.items() if name not in nulls}
            refused = {e.path[0] for e in validator.iter_errors(dict.fromkeys(omitted)) if e.path}
            arguments |= {name: None for name in omitted if name not in refused}
            errors = list(islice(validator.iter_errors(arguments), MAX_PROBLEMS))
    except (TimeoutError, RecursionError):
        raise invalid(
            tool.field, f"takes over {CHECK_SECONDS} s to check, or never ends; simplify it"
        ) from None
    except (Unresolvable, TypeError, ValueError, AttributeError, LookupError, ArithmeticError) as error:
        raise invalid(tool.field, f"cannot be applied ({str(error)[:200]}); correct it") from None
    return arguments, "; ".join(map(_sentence, errors[:MAX_PROBLEMS]))


def _sentence(found: ValidationError) -> str:
    error = best_match([found])  # Of the branches of an `anyOf`, the one that came nearest.
    message = (
        error.message if len(error.message) < 300 else f"{error.message[:100]} ... {error.message[-200:]}"
    )
    place = ".".join(map(str, error.absolute_path))[:200]
    return f"{place}: {message}" if place else str(message)


def _as_draft_2020(schema: Schema) -> Schema:
    """One schema in the words of draft 2020-12."""
    # The first would switch to a stock validator, and the second matches patterns with no time limit.
    schema = without(schema, "$schema", "unevaluatedProperties")
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):
        schema["type"] = [schema["type"], "null"]
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = schema["items"], schema.get("additionalItems", True)
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema[bound]
    return schema


def _seconds_left() -> float:
    if (left := _deadline.get() - time.monotonic()) <= 0:
        raise TimeoutError
    return left


def _matches(pattern: str, text: str) -> bool:
    """Unlike `re`, `regex` takes a time limit, and reads JavaScript's Unicode classes and named groups."""
    try:
        return bool(regex.search(pattern, text, timeout=_seconds_left()))
    except regex.error as error:
        raise ValueError(f"the pattern {pattern[:80]!r}: {error}") from None


def _reference(validator: Any, reference: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    _seconds_left()
    yield from Draft202012Validator.VALIDATORS["$ref"](validator, reference, value, schema)


def _pattern(validator: Any, pattern: str, value: Any, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _by_pattern(validator: Any, patterns: Schema, value: Any, schema: Schema) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        for pattern, member in patterns.items():
            if _matches(pattern, name):
                yield from validator.descend(value[name], member, path=name)


def _additional(validator: Any, member: Any, value: Any, schema: Schema) -> Iterator[ValidationError]:
    patterns = schema.get("patternProperties", ())
    for name in value if isinstance(value, dict) else ():
        if name in schema.get("properties", ()) or any(_matches(pattern, name) for pattern in patterns):
            continue
        if member is False:
            yield ValidationError("there is no such parameter", path=[name])
        else:
            yield from validator.descend(value[name], member, path=name)


_TIMED_KEYWORDS = {
    "$ref": _reference,
    "pattern": _pattern,
    "patternProperties": _by_pattern,
    "additionalProperties": _additional,
}
_TimedValidator = extend(Draft202012Validator, _TIMED_KEYWORDS)  # type: ignore[no-untyped-call]
