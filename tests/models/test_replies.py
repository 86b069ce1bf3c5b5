"""Replies as real servers sent them, and as the scripted one does."""

import json

import pytest

from mayirun.models.protocol import Finish, ModelError, NativeCall, Reasoning
from tests.models.streams import read, sse, text_of, upstream
from tests.support.model import LENGTH, Native, Raw, Think
from tests.toolcalls.scanning import load


def replay(model, case):
    model.say(Raw(case.get("raw") or "\n".join(case["lines"])))
    return read(upstream(model, "" if case.get("path") == "/api/chat" else "/v1"))


def recorded(*names):
    cases = [case for case in load("server-replies.jsonl") if case["name"] in names]
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{case['name']} {case.get('path', '')}")


@recorded("native api", "native v1")
def test_a_recorded_call(model, case):
    chunks = replay(model, case)
    (call,) = [chunk for chunk in chunks if isinstance(chunk, NativeCall)]
    assert (call.name, json.loads(call.arguments)) == ("python", {"code": "print(3+3)"})
    assert chunks[-1] == Finish("stop", 154, 34)


@recorded("native cut by max_tokens")
def test_a_call_that_the_token_limit_swallowed(model, case):
    assert replay(model, case) == [Finish("length", 154, 18)]


@recorded("thinking")
def test_recorded_thinking_is_kept_apart(model, case):
    chunks = replay(model, case)
    assert text_of(chunks, Reasoning).startswith("Add them")
    assert text_of(chunks).startswith("It is")


@recorded("runner killed")
def test_a_recorded_crash_is_an_error(model, case):
    with pytest.raises(ModelError, match=r"unexpected EOF|broke off"):
        replay(model, case)


@recorded("llama-server stream", "xllamacpp stream")
def test_llama_cpp(model, case):
    chunks = replay(model, case)
    assert text_of(chunks) in ("Hello!", "hi there")
    assert isinstance(chunks[-1], Finish)


@recorded("tool_choice none", "tool_choice required", "num_ctx v1", "response_format", "stop")
def test_a_server_that_answers_whole_when_asked_to_stream(model, case):
    whole = json.loads(case["raw"])
    message, chunks = whole["choices"][0]["message"], replay(model, case)
    assert text_of(chunks) == message["content"]
    assert sum(isinstance(chunk, NativeCall) for chunk in chunks) == len(message.get("tool_calls", ()))
    assert chunks[-1].completion_tokens == whole["usage"]["completion_tokens"]


def test_text_thinking_calls_and_the_token_limit(model, backend):
    model.say([Think("hm"), "one ", "two", Native("a", {"x": 1}), Native("b", {}), LENGTH])
    chunks = read(backend)
    assert (text_of(chunks, Reasoning), text_of(chunks)) == ("hm", "one two")
    assert chunks[-3:] == [NativeCall("a", '{"x": 1}'), NativeCall("b", "{}"), Finish("length")]


def test_line_separators_inside_text(model, suffix):
    text = "a\x85b\u2028c\u2029d"
    line = json.dumps({"message": {"role": "assistant", "content": text}, "done": True}, ensure_ascii=False)
    model.say([text] if suffix else Raw(line))
    assert text_of(read(upstream(model, suffix))) == text


@pytest.mark.parametrize(
    "deltas",
    [
        [(0, "1", "a", '{"x":'), (1, "2", "b", "{"), (0, None, None, "1}"), (1, None, None, "}")],
        [(0, "1", "a", '{"x":1}'), (0, "2", "b", "{}")],
        [(None, "1", "a", '{"x":'), (None, None, None, "1}"), (None, "2", "b", "{}")],
        [(0, "1", "a", '{"x":'), (0, "1", "a", "1}"), (1, "2", "b", "{}")],
    ],
    ids=["interleaved", "one index", "no index", "name repeated"],
)
def test_calls_are_put_together_however_they_are_numbered(model, deltas):
    calls = [{"index": i, "id": given, "function": {"name": n, "arguments": a}} for i, given, n, a in deltas]
    model.say(Raw(sse(*({"tool_calls": [call]} for call in calls))))
    assert read(upstream(model, "/v1"))[-3:-1] == [
        NativeCall("a", '{"x":1}', "1"),
        NativeCall("b", "{}", "2"),
    ]


def test_usage_details_and_a_filtered_reply(model):
    details = {"prompt_tokens_details": {"cached_tokens": 2}}
    model.say(Raw(sse(reason="content_filter", usage={"prompt_tokens": 3, "total_tokens": 3, **details})))
    assert read(upstream(model, "/v1")) == [Finish("content_filter", 3, 0, details)]


@pytest.mark.parametrize("tools", [True, False])
def test_models_and_their_abilities(model, backend, suffix, tools):
    model.names, model.tools, model.window = ["a", "b"], tools, 32768
    assert backend.models() == ["a", "b"]
    info = backend.describe("b")
    assert (info.tools, info.window, info.tool_choice) == (tools, 32768 if suffix else 8192, bool(suffix))
