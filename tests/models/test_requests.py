"""What reaches the server."""

import pytest

from mayirun.models.protocol import ModelError
from tests.models.streams import read, upstream

SCHEMA = {
    "type": "object",
    "properties": {"to": {"anyOf": [{"$ref": "#/$defs/Town"}, {"type": "null"}], "default": None}},
    "additionalProperties": False,
    "$defs": {"Town": {"type": "string", "minLength": 2}},
}
TOOLS = [{"type": "function", "function": {"name": "go", "parameters": SCHEMA}}]


def picture(url):
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {"url": url}}]
    return [{"role": "user", "content": parts}]


def test_tools_unknown_fields_and_the_session_arrive_whole(model, backend):
    model.say("ok", "ok")
    read(backend, tools=TOOLS, options={"novel": {"a": [1]}}, session="chat-1")
    read(backend)
    assert (model.requests[0]["tools"], model.requests[0]["novel"]) == (TOOLS, {"a": [1]})
    assert [headers["X-Session-Id"] for headers in model.headers] == ["chat-1", None]


def test_options_are_translated_for_ollama(model):
    model.say("ok")
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}}
    options = {
        "max_completion_tokens": 9,
        "stop": "END",
        "temperature": 0,
        "min_p": 0.1,
        "options": {"top_k": 3},
    }
    read(
        upstream(model), window=2048, options=options | {"response_format": wanted, "reasoning_effort": "low"}
    )
    sent = model.requests[0]
    expected = {
        "num_ctx": 2048,
        "num_predict": 9,
        "stop": ["END"],
        "temperature": 0,
        "min_p": 0.1,
        "top_k": 3,
        "repeat_penalty": 1,
    }
    assert sent["options"] == expected
    assert (sent["format"], sent["truncate"], sent["shift"]) == (SCHEMA, False, False)
    assert "think" not in sent


def test_earlier_calls_are_translated_for_ollama(model):
    model.say("ok")
    call = {"id": "c1", "function": {"name": "go", "arguments": '{"to": "Ayr"}'}}
    history = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "9"},
    ]
    read(upstream(model), history)
    asked, answered = model.requests[0]["messages"]
    assert asked["tool_calls"] == [{"function": {"name": "go", "arguments": {"to": "Ayr"}}}]
    assert answered == {"role": "tool", "content": "9", "tool_name": "go"}


def test_an_image_is_data_even_if_it_looks_like_a_path(model):
    model.say("ok")
    read(upstream(model), picture(f"data:image/png;base64,{__file__}"))
    assert model.requests[0]["messages"] == [{"role": "user", "content": "What is it?", "images": [__file__]}]


def test_an_image_is_not_fetched_for_ollama(model):
    with pytest.raises(ModelError, match="base64 data: URL") as caught:
        read(upstream(model), picture(f"{model.url}/cat.png"))
    assert caught.value.status == 400


def test_half_a_surrogate_pair_can_be_sent(model, backend):
    model.say("ok")
    read(backend, [{"role": "user", "content": "\ud83e"}])
    assert model.told == "\ud83e"
