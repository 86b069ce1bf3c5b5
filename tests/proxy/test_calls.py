"""Calls: how they are read, checked, asked for again and enforced."""

import json

import pytest
from jsonschema import Draft202012Validator

from tests.models.streams import sse
from tests.proxy.client import ADD, LAMP, events_of, hermes, tool
from tests.support.model import LENGTH, Native, Raw, Status, Think

SUM = hermes("add", a=1, b=2)
HALL = hermes("lamp", room="hall")
ADDED, LIT = ("add", {"a": 1, "b": 2}), ("lamp", {"room": "hall"})


def test_text_before_and_between_calls_is_content_and_text_after_is_dropped(client):
    reply = client.ask(f"First.\n{SUM}\nThen.\n{HALL}\nThe sum is 7.")
    assert (reply.content, reply.calls) == ("First.\n\nThen.", [ADDED, LIT])


def test_a_call_that_rests_on_an_invented_result_is_dropped(client):
    assert client.ask(f"{SUM}\n<tool_response>7</tool_response>\n{HALL}").calls == [ADDED]


def test_thinking_is_never_content(client):
    reply = client.ask([Think("One. "), f"<think>Two {HALL}</think>\n\n", "Three."])
    assert (reply.thinking, reply.content, reply.calls) == (f"One. Two {HALL}", "Three.", [])


def test_thinking_with_no_opener_is_taken_back(plain):
    reply = plain.ask(f"maybe {SUM} or 9</think>\nIt is 9.")
    assert (reply.content, reply.calls) == ("It is 9.", [])
    assert reply.thinking.startswith("maybe")


def test_the_chats_own_forms_are_text_unless_declared(plain):
    block, tag = "```run-js\n1 + 1\n```", '<execute-tool name="python" input="1">'
    assert plain.ask(f"{block}\n{tag}").content == f"{block}\n{tag}"
    assert plain.ask(block, tools=[tool("run_js", code="string")]).calls == [("run_js", {"code": "1 + 1"})]
    assert plain.ask(tag, tools=[tool("python", code="string")]).calls == [("python", {"code": "1"})]


@pytest.mark.parametrize("ending", [[LENGTH], []])
def test_a_call_cut_off_is_no_call(client, ending):
    reply = client.ask(['Now. <tool_call>{"name": "lamp", "arguments": {"room": "ha', *ending])
    assert (reply.content, reply.calls, reply.reason) == ("Now.", [], "length")


def test_a_native_call_cut_off_is_no_call(plain):
    plain.model.tools = True
    delta = {"tool_calls": [{"index": 0, "function": {"name": "add", "arguments": '{"a": 1, "b": 2'}}]}
    reply = plain.ask(Raw(sse(delta, reason="length")))
    assert (reply.calls, reply.reason) == ([], "length")


@pytest.mark.parametrize(
    ("first", "told"),
    [
        (hermes("add", a=1), "'b' is a required property"),
        (hermes("add", a=1, b="two"), "b: 'two' is not of type 'integer'"),
        (hermes("sum", a=1, b=2), "no tool named 'sum'; use one of: add, lamp"),
        ('<tool_call>{"name": "add", "arguments": {"a": one}}</tool_call>', "not valid JSON"),
        ('<tool_call>{"name": "add", "arguments": {"a": "1}}</tool_call>', "not closed"),
    ],
)
def test_a_wrong_call_is_asked_for_again(client, first, told):
    reply = client.ask(first, f"Sorry! {SUM}")
    assert (reply.content, reply.calls) == ("", [ADDED])
    assert told in client.model.told
    assert client.model.requests[1]["messages"][-2] == {"role": "assistant", "content": first}


def test_a_good_call_is_not_sent_twice_when_its_neighbour_is_corrected(client):
    assert client.ask(SUM + hermes("lamp"), SUM + HALL).calls == [ADDED, LIT]


def test_the_model_may_answer_the_second_time(client):
    reply = client.ask(f"Let me see. {hermes('lamp')}", "Which room?")
    assert (reply.content, reply.reason) == ("Let me see.\n\nWhich room?", "stop")


def test_a_second_wrong_call_is_an_error(client):
    reply = client.ask(hermes("lamp"), hermes("lamp"), HALL)
    assert (reply.error["code"], reply.calls, len(client.model.requests)) == ("invalid_tool_call", [], 2)
    assert client.stream or (reply.status, reply.headers["x-should-retry"]) == (502, "false")


def test_a_reply_of_no_calls_and_no_words_is_asked_for_again(client):
    assert client.ask("<tool_call>[]</tool_call>", "Hello.").content == "Hello."


def test_endless_calls_and_endless_text_after_a_call_end(plain):
    assert "more than 128 calls" in plain.ask([SUM] * 200).error["message"]
    assert plain.ask([SUM, *["and so on "] * 300, HALL]).calls == [ADDED]


def test_null_for_an_optional_parameter_leaves_it_out(plain):
    assert plain.ask(hermes("lamp", room="hall", level=None)).calls == [LIT]


def test_a_strict_tool_gets_null_for_an_omitted_parameter_that_allows_it(plain):
    strict = tool("lamp", ["room", "level"], room="string", level={"type": ["number", "null"]})
    strict["function"]["strict"] = True
    reply = plain.ask(hermes("lamp"), hermes("lamp", room="hall"), tools=[strict])
    assert reply.calls == [("lamp", {"room": "hall", "level": None})]
    assert "'room' is a required" in plain.model.told and "level" not in plain.model.told


@pytest.mark.parametrize("tools", [None, [ADD]])
def test_markup_in_a_json_answer_is_data(client, tools):
    answer = json.dumps({"note": "<think>a</think><tool_call>add</tool_call>"})
    reply = client.ask(f"<think>Hm.</think>{answer}", tools=tools, response_format={"type": "json_object"})
    assert (reply.thinking, reply.content) == ("Hm.", answer)


def test_one_call_when_parallel_calls_are_off(client):
    assert client.ask(SUM + HALL, parallel_tool_calls=False).calls == [ADDED]


def test_legacy_functions(client):
    client.model.say(SUM + HALL)
    response = client.post(tools=None, functions=[ADD["function"], LAMP["function"]], function_call="auto")
    choices = [e["choices"][0] for e in (events_of(response)[1:-1] if client.stream else [response.json()])]
    message = choices[0]["delta" if client.stream else "message"]
    assert message["function_call"] == {"name": "add", "arguments": '{"a": 1, "b": 2}'}
    assert "tool_calls" not in response.text
    assert choices[-1]["finish_reason"] == "function_call"


@pytest.mark.parametrize("native", [False, True])
def test_tool_choice_none(client, native):
    client.model.tools = native
    reply = client.ask([SUM, Native(*ADDED)], tool_choice="none")
    assert (reply.content, reply.calls) == (SUM, [])
    assert not client.model.requests[0].get("tools")
    assert "lamp" not in client.model.prompt


def test_a_required_call_is_constrained_by_a_schema(client):
    calls = [{"name": name, "arguments": arguments} for name, arguments in (ADDED, LIT)]
    assert client.ask(json.dumps(calls), tool_choice="required").calls == [ADDED, LIT]
    allows = Draft202012Validator(client.constraint()).is_valid
    assert allows(calls)
    assert not any(map(allows, ([], "Hello", [{"name": "add", "arguments": LIT[1]}])))


def test_a_named_call_is_enforced_where_the_server_ignores_the_schema(client):
    choice = {"type": "function", "function": {"name": "lamp"}}
    reply = client.ask(SUM, HALL, tool_choice=choice)
    assert reply.calls == [LIT]
    assert "add" not in json.dumps(client.constraint()["items"]["properties"])
    assert client.ask("No.", HALL, tool_choice=choice).content == ""
    assert client.ask("No.", "Still no.", tool_choice=choice).error["code"] == "invalid_tool_call"


def test_a_server_that_refuses_the_schema_is_asked_without_it(client):
    reply = client.ask(
        Status(400, {"error": "response_format is not supported"}), SUM, tool_choice="required"
    )
    assert (reply.calls, client.constraint()) == ([ADDED], None)


def test_references_of_several_tools_stay_apart_in_the_constraint(plain):
    tools = [tool(name, ["x"], x={"$ref": "#/$defs/X"}) for name in ("integer", "string")]
    for one in tools:
        one["function"]["parameters"]["$defs"] = {"X": {"type": one["function"]["name"]}}
    plain.ask(hermes("string", x="a"), tools=tools, tool_choice="required", parallel_tool_calls=False)
    allows = Draft202012Validator(plain.constraint()).is_valid
    number, text = ({"name": name, "arguments": {"x": 1}} for name in ("integer", "string"))
    assert [allows(calls) for calls in ([number], [text], [number, number])] == [True, False, False]


def test_the_clients_schema_leaves_room_for_calls(client):
    schema = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    assert client.ask('{"total": 3}', response_format=wanted).content == '{"total": 3}'
    allows = Draft202012Validator(client.constraint()).is_valid
    assert allows({"total": 3}) and allows([{"name": "add", "arguments": ADDED[1]}]) and not allows({})


def test_native_tools_are_passed_through_and_typed(client):
    client.model.tools = True
    reply = client.ask(["On it.", Native("add", {"a": "1", "b": 2}), Native(*LIT)])
    assert (reply.content, reply.calls) == ("On it.", [ADDED, LIT])
    assert client.model.requests[0]["tools"] == [ADD, LAMP]
    assert client.model.prompt == "Go on."


def test_a_call_that_leaks_into_native_text_is_recovered(client):
    client.model.tools = True
    assert client.ask("<function=lamp><parameter=room>hall</parameter></function>").calls == [LIT]


def test_a_wrong_native_call_is_asked_for_again(client):
    client.model.tools = True
    assert client.ask([Native("add", {"a": 1}), Native("sum", {})], [Native(*ADDED)]).calls == [ADDED]
    assert "'b' is a required" in client.model.told and "'sum'" in client.model.told


def test_a_required_call_with_native_tools(client):
    client.model.tools = True
    assert client.ask("No.", SUM, tool_choice="required").calls == [ADDED]
    assert client.constraint(0) if client.is_ollama else client.model.requests[0]["tool_choice"] == "required"
    assert client.constraint(1)


def test_a_server_that_refuses_tools_after_all_is_remembered(client):
    client.model.tools = True
    assert client.ask(Status(400, {"error": "tiny does not support tools"}), SUM).calls == [ADDED]
    assert client.ask(SUM).calls == [ADDED]
    assert [bool(request.get("tools")) for request in client.model.requests] == [True, False, False]
