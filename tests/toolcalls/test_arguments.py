import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mayirun.toolcalls.arguments import typed_arguments
from mayirun.toolcalls.literals import MAX_DEPTH, MAX_DIGITS, BadLiteral, read_json

INTEGER = {"type": "integer"}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@seed(1)
@settings(max_examples=150, deadline=None, database=None)
@given(VALUES)
def test_json_and_python_literals_are_read_exactly(value):
    for text in (json.dumps(value), json.dumps(value, ensure_ascii=False, indent=1), repr(value)):
        assert repr(read_json(text)) == repr(value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{a: (1, 2,), 'b': None,}", {"a": [1, 2], "b": None}),
        (r'"\d+\ud83e"', "\\d+\ufffd"),
        (r"r'\n'", r"\n"),
        ('"""a "b"\nc"""', 'a "b"\nc'),
    ],
)
def test_repairs(text, value):
    assert read_json(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        '{"a" 1}',
        "[1 2]",
        "[,]",
        "1 2",
        "NaN",
        "1e999",
        "9" * (MAX_DIGITS + 1),
        "[" * (MAX_DEPTH + 1),
    ],
)
def test_unreadable(text):
    with pytest.raises(BadLiteral):
        read_json(text)


@pytest.mark.parametrize(
    ("schema", "written", "typed"),
    [
        (INTEGER, " -5 ", -5),
        (INTEGER, "5.0", 5),
        (INTEGER, 5.5, 5.5),
        (INTEGER, 1e300, 1e300),
        (INTEGER, "five", "five"),
        (INTEGER, "true", "true"),
        ({"type": "number"}, "0.5", 0.5),
        ({"type": "boolean"}, "False", False),
        ({"type": "string"}, 4410, "4410"),
        ({"type": "string"}, True, True),
        ({"type": ["string", "integer"]}, "5", "5"),
        ({"type": ["string", "null"]}, "null", "null"),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        ({"type": "array", "prefixItems": [{"type": "string"}], "items": INTEGER}, [1, "2"], ["1", 2]),
        ({"type": "object", "additionalProperties": INTEGER}, {"k": "1"}, {"k": 1}),
        ({"allOf": [{"$ref": "#"}]}, '{"x": {"n": "1"}}', {"x": {"n": 1}}),
        ({"$ref": "#/properties/x"}, "1", "1"),
        ({"$ref": "other.json"}, "1", "1"),
        ({"type": 3, "anyOf": 4, "enum": 5}, "1", "1"),
        (True, "1", "1"),
    ],
)
def test_typing(schema, written, typed):
    arguments = typed_arguments({"x": written}, {"properties": {"x": schema, "n": INTEGER}})
    assert repr(arguments) == repr({"x": typed})


def test_bare_null_is_null_where_the_schema_allows_it():
    schema = {"properties": {"x": {"type": ["string", "null"]}}}
    assert typed_arguments({"x": "null"}, schema, unquoted=True) == {"x": None}


@pytest.mark.parametrize(("given_as", "typed"), [(None, {}), ("", {}), ('{"n": "1"}', {"n": 1})])
def test_native_arguments(given_as, typed):
    assert typed_arguments(given_as, {"properties": {"n": INTEGER}}) == typed
