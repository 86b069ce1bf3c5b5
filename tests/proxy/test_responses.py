"""The Responses API."""

import json

import pytest

from tests.proxy.client import ADD, LAMP, Reply, events_of, hermes
from tests.proxy.test_requests import assert_no_value_is_a_bug
from tests.support.model import CRASH, LENGTH, Think

TOOLS = [{"type": "function", "strict": False, **tool["function"]} for tool in (ADD, LAMP)]
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}


def post(client, *script, **fields):
    client.model.say(*script)
    body = {"model": client.name, "input": "Go on.", "tools": TOOLS, "stream": client.stream}
    return client.http.post("/responses", json=body | fields)


def respond(client, *script, **fields):
    """The final response. A stream's events must add up to it."""
    answer = post(client, *script, **fields)
    if not client.stream:
        return answer.json()
    events = events_of(answer)
    response = events[-1]["response"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (events[0]["type"], events[-1]["type"]) == ("response.created", f"response.{response['status']}")
    assert all(f"event: {event['type']}\n" in answer.text for event in events)
    for at, item in enumerate(response["output"]):
        added, *middle, done = [event for event in events if event.get("output_index") == at]
        assert (added["type"], done["item"]) == ("response.output_item.added", item)
        assert {event["item_id"] for event in middle} == {item["id"]}
        assert "".join(event.get("delta", "") for event in middle) == text_of(item)
    return response


def text_of(item):
    return item["arguments"] if item["type"] == "function_call" else item["content"][0]["text"]


def test_thinking_text_and_calls(client):
    response = respond(
        client, [Think("Hm."), "On ", "it.", hermes("add", a=1, b=2), hermes("lamp", room="hall")]
    )
    assert [(item["type"], text_of(item)) for item in response["output"]] == [
        ("reasoning", "Hm."),
        ("message", "On it."),
        ("function_call", '{"a": 1, "b": 2}'),
        ("function_call", '{"room": "hall"}'),
    ]
    assert (response["status"], response["store"], response["tools"]) == ("completed", False, TOOLS)


def test_its_own_output_is_accepted_as_input(client):
    output = respond(client, [Think("Hm."), "On it.", hermes("add", a=1, b=2)])["output"]
    result = {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": "3"}
    respond(
        client, "3", input=[{"role": "user", "content": "Add."}, *output, result], instructions="Be brief."
    )
    system, _, called, answered = (message["content"] for message in client.model.requests[-1]["messages"])
    assert system.endswith("Be brief.") and called.startswith("On it.\n\n<tool_call>")
    assert '<tool_response name="add">\n3\n' in answered


def test_the_token_limit(client):
    response = respond(client, ["Once", LENGTH], max_output_tokens=2)
    assert (response["status"], response["incomplete_details"]) == (
        "incomplete",
        {"reason": "max_output_tokens"},
    )
    sent = client.model.requests[0]
    assert (sent["options"]["num_predict"] if client.is_ollama else sent["max_tokens"]) == 2


def test_a_named_tool_a_format_and_an_image(plain):
    response = respond(plain, hermes("add", a=1, b=2), hermes("lamp", room="a"), tool_choice=TOOLS[1])
    assert [item["name"] for item in response["output"]] == ["lamp"]
    wanted = {"type": "json_schema", "name": "x", "schema": {"type": "object"}}
    respond(plain, "{}", tools=[], text={"format": wanted}, input=[{"role": "user", "content": [IMAGE]}])
    assert plain.constraint() == wanted["schema"]
    assert plain.model.told == [
        {"type": "image_url", "image_url": {"url": IMAGE["image_url"], "detail": "low"}}
    ]


def test_a_broken_stream(plain):
    error, failed = events_of(post(plain, ["Once", CRASH], stream=True))[-2:]
    assert error["type"] == "error" and "broke off" in error["error"]["message"]
    assert failed["response"]["status"] == "failed"


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores none"),
        ({"conversation": "conv_1"}, "conversation", "stores none"),
        ({"store": True}, "store", "stores none"),
        ({"background": True}, "background", "stores none"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]", "set `store` to false"),
        ({"tools": [{"type": "code_interpreter"}]}, "tools[0].type", "no hosted"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type", "no hosted"),
        ({"input": [{"type": "hologram"}]}, "input[0].type", "send messages"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file"}]}]},
            "input[0].content[0].type",
            "send text",
        ),
        ({"input": None}, "input", "a string or an array"),
    ],
)
def test_what_cannot_be_served_is_named(plain, fields, param, words):
    reply = Reply(post(plain, **fields))
    assert (reply.status, reply.error["param"]) == (400, param)
    assert words in reply.error["message"]


def test_nothing_can_be_retrieved(plain):
    reply = Reply(plain.http.get("/responses/resp_1"))
    assert reply.status == 400 and "stores none" in reply.error["message"]


def test_no_value_in_any_place_is_a_bug(plain):
    items = [
        {"role": "user", "content": [IMAGE, {"type": "input_text", "text": "a"}]},
        {"type": "function_call", "call_id": "c", "name": "add", "arguments": json.dumps({"a": 1})},
        {"type": "function_call_output", "call_id": "c", "output": "3"},
    ]
    options = {"text": {"format": {"type": "json_schema", "schema": {}}}, "reasoning": {"effort": "low"}}
    assert_no_value_is_a_bug(
        plain, "/responses", {"model": plain.name, "input": items, "tools": TOOLS[:1], **options}
    )
