"""Every dialect's samples, as a client sees them."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from mayirun.models.protocol import Content, Finish, NativeCall
from mayirun.proxy.completions_request import read_completion
from mayirun.proxy.json_fields import Fields
from mayirun.proxy.reply_reader import ReplyReader
from tests.proxy.client import ADD, QUESTION
from tests.toolcalls.scanning import load

CASES = load("tool-calls.jsonl")


def seen(content, calls):
    """As JSON text, so that 1, 1.0 and true differ."""
    listed = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return json.dumps({"content": content, "calls": listed}, sort_keys=True)


def read(tools, chunks):
    reader = ReplyReader(read_completion(Fields({"model": "m", "messages": QUESTION, "tools": tools})))
    pieces = [piece for chunk in (*map(Content, chunks), Finish("stop")) for piece in reader.take(chunk)]
    pieces += reader.end()
    calls = [(piece.name, json.loads(piece.arguments)) for piece in pieces if isinstance(piece, NativeCall)]
    return seen("".join(piece.text for piece in pieces if isinstance(piece, Content)), calls)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_at_every_split(case):
    text, expected = case["model_text"], json.dumps(case["expect"], sort_keys=True)
    for at in range(len(text)):
        assert read(case["tools"], [text[:at], text[at:]]) == expected, at
    assert read(case["tools"], text) == expected


def test_through_the_server(client):
    for case in CASES:
        reply = client.ask(case["model_text"], tools=case["tools"])
        assert seen(reply.content, reply.calls) == json.dumps(case["expect"], sort_keys=True), case["id"]
    assert len(client.model.requests) == len(CASES)


@seed(5)
@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from([" ", "\n", "\t ", "add.", "<", "<b>", "{", '"', "[1]", "`", "é", "a b"])))
def test_ordinary_text_arrives_exactly(chunks):
    assert read([ADD], chunks) == read([], chunks) == seen("".join(chunks), [])
