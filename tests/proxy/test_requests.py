"""Requests that are wrong, and schemas that are awkward."""

import copy
import json
import select
import socket

import pytest

from mayirun.proxy.json_fields import MAX_BODY
from tests.proxy.client import ADD, Reply, hermes, tool
from tests.proxy.test_prompts import HISTORY, IMAGE


def user(content):
    return [{"role": "user", "content": content}]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"model": None}, "model"),
        ({"model": "a\nb"}, "model"),
        ({"messages": []}, "messages"),
        ({"messages": "Hi"}, "messages"),
        ({"messages": user("a") * 10_001}, "messages"),
        ({"messages": [7]}, "messages[0]"),
        ({"messages": [{"role": "pilot", "content": "a"}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "messages[0].tool_call_id"),
        ({"messages": user(7)}, "messages[0].content"),
        ({"messages": user([{"type": "text"}])}, "messages[0].content[0].text"),
        ({"messages": user([{"type": "image_url"}])}, "messages[0].content[0].image_url.url"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"tools": [{"type": "function"}]}, "tools[0].function.name"),
        ({"tools": [tool("two words")]}, "tools[0].function.name"),
        ({"tools": [ADD, ADD]}, "tools[1].function.name"),
        ({"tools": [tool("a", x="str")]}, "tools[0].function.parameters"),
        ({"tools": [tool(f"t{at}") for at in range(513)]}, "tools"),
        ({"tool_choice": "always"}, "tool_choice"),
        ({"tool_choice": {"type": "function", "function": {"name": "sum"}}}, "tool_choice"),
        ({"tool_choice": "required", "tools": []}, "tool_choice"),
        ({"stream": "yes"}, "stream"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": -5}, "max_tokens"),
        ({"stop": [1]}, "stop"),
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"response_format": {}}, "response_format.type"),
        ({"seed": float("nan")}, "body"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_field_is_named(plain, fields, param):
    reply = plain.ask(**fields)
    assert (reply.status, reply.error["param"], plain.model.requests) == (400, param, [])
    assert f"`{param}`" in reply.error["message"]


@pytest.mark.parametrize(
    ("body", "status", "param"),
    [
        (b"", 400, "body"),
        (b"[]", 400, "body"),
        (b'{"model": "\xff"}', 400, "body"),
        (b'{"seed": %s}' % (b"9" * 5000), 400, "body"),
        (b'{"model": "m", "tools": %s}' % (b"[" * 70 + b"]" * 70), 400, "tools"),
        (b'{"model": "m", "tools": %s}' % (b"[" * 200_000 + b"]" * 200_000), 400, "tools"),
        (b"[" + b"0," * 1_000_001, 413, "body"),
    ],
    ids=["empty", "array", "bytes", "number", "deep", "very deep", "many"],
)
def test_a_wrong_body(plain, body, status, param):
    reply = Reply(plain.http.post("/chat/completions", content=body))
    assert (reply.status, reply.error["param"]) == (status, param)


@pytest.mark.parametrize("announced", [True, False])
def test_a_body_over_the_limit(plain, announced):
    body = json.dumps(plain.body()).encode().ljust(MAX_BODY + 10)
    assert (
        Reply(plain.http.post("/chat/completions", content=body if announced else iter([body]))).status == 413
    )


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield [key]
            yield from ([key, *rest] for rest in places(value[key]))


def assert_no_value_is_a_bug(client, path, body):
    client.model.forever = hermes("add", a=1, b=2)
    for *steps, last in places(body):
        for wrong in (None, 7, "x", [[]], {"type": []}):
            parent = changed = copy.deepcopy(body)
            for step in steps:
                parent = parent[step]
            parent[last] = wrong
            response = client.http.post(path, json=changed)
            assert response.status_code in (200, 400, 404) or "invalid_tool_call" in response.text, changed


@pytest.mark.parametrize("client", ["ollama whole"], indirect=True)
@pytest.mark.parametrize("native", [False, True])
def test_no_value_in_any_place_is_a_bug(client, native):
    client.model.tools = native
    wanted = {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}
    choice = {
        "type": "allowed_tools",
        "allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "add"}}]},
    }
    body = client.body(
        messages=HISTORY[:4] + user([IMAGE]), tools=[ADD], response_format=wanted, tool_choice=choice
    )
    assert_no_value_is_a_bug(client, "/chat/completions", body)


def test_other_addresses(plain):
    assert Reply(plain.http.post("/messages")).status == 404
    assert Reply(plain.http.get("/chat/completions")).status == 405
    assert Reply(plain.http.get(plain.url)).status == 404


@pytest.mark.parametrize("native", [False, True])
def test_a_remote_reference_is_neither_fetched_nor_passed_on(plain, native):
    plain.model.tools = native
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/x.json"
        tools = [tool("a", x={"$ref": url}, y={"$dynamicRef": url}, z={"default": {"$ref": "data"}})]
        reply = plain.ask(hermes("a", x=1, y=2), tools=tools, tool_choice="required")
        assert not select.select([listener], [], [], 0)[0]
    assert reply.calls == [("a", {"x": 1, "y": 2})]
    assert url not in json.dumps(plain.model.requests)


def test_a_remote_reference_in_the_format_is_not_passed_on(client):
    schema = {"type": "object", "properties": {"x": {"$ref": f"{client.model.url}/x.json"}}}
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    assert client.ask('{"x": 1}', tools=None, response_format=wanted).content == '{"x": 1}'
    assert client.constraint() == {"type": "object", "properties": {"x": {}}}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "pattern": r"^\p{L}+$"}, "雪", "1"),
        ({"type": "string", "nullable": True}, None, []),
        ({"type": "array", "items": [{"type": "integer"}], "additionalItems": False}, [1], [1, 2]),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        (
            {"patternProperties": {"^a": {"type": "integer"}}, "additionalProperties": False},
            {"ab": 1},
            {"b": 1},
        ),
        ({"properties": {"pattern": {"enum": ["a"]}, "$id": {"const": 1}}}, {"$id": 1}, {"$id": 2}),
        ({"type": "array", "items": {"$ref": "#/properties/x"}}, [[[]]], [[7]]),
    ],
)
def test_schemas_of_every_draft(plain, schema, good, bad):
    reply = plain.ask(hermes("a", x=bad), hermes("a", x=good), tools=[tool("a", ["x"], x=schema)])
    assert (reply.calls, len(plain.model.requests)) == ([("a", {"x": good})], 2)


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/properties/x/$defs/d{n + 1}"}] * 2} for n in range(40)} | {
    "d40": {}
}


@pytest.mark.parametrize(
    "schema",
    [
        {"pattern": "^(a|aa)+$"},
        {"pattern": "("},
        {"$ref": "#/properties/x"},
        {"$ref": "#/properties/x/$defs/d0", "$defs": DOUBLING},
    ],
    ids=["slow pattern", "broken pattern", "circle", "doubling"],
)
def test_a_schema_that_cannot_be_checked_is_named(plain, schema):
    reply = plain.ask(hermes("a", x="a" * 80 + "!"), tools=[tool("a", x=schema)])
    assert (reply.status, reply.error["param"]) == (400, "tools[0].function.parameters")
