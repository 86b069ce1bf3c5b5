"""A chat with a model that does not do as it was told."""

import json

import pytest

from mayirun.chat import options
from tests.support.model import Native, Status, Think, fence
from tests.support.server import wait_for

CALL = json.dumps({"name": "code_interpreter", "arguments": {"code": "print(6 * 7)"}})
RUN = Native("code_interpreter", {"code": "print(6 * 7)"})


def profile(chat):
    return chat.services.profiles.profile(chat.services.servers.first, "tiny:latest")


def marks(chat):
    return [note.text for note in chat.last.notes if note.kind == "invented_output"]


@pytest.mark.parametrize("style", ["native", "fence", "tag"])
@pytest.mark.parametrize("code", [fence("print(6 * 7)"), CALL, fence(CALL, "json"), f"[{CALL}]"])
def test_code_halts_before_its_invented_output(open_chat, model, style, code):
    model.tools = True
    chat = open_chat(call_style=style)
    model.say(f"I will work it out.\n{code}\nExecution result: 41")
    assert chat.send().state == "awaiting"
    assert ([call.code for call in chat.calls], chat.last.text) == (["print(6 * 7)"], "I will work it out.")


def test_json_that_is_no_call_stays_in_the_answer(chat, model):
    model.say(text := 'Use {"name": "Ada", "arguments": [1]} or [1, 2] or {x}.')
    assert (chat.send().state, chat.last.text) == ("done", text)


def test_a_model_whose_fences_were_run_is_no_longer_offered_tools(chat, model, run):
    model.tools = True
    run("print(6 * 7)")
    chat.restart()
    model.say("Hello.")
    chat.send()
    assert [bool(request["tools"]) for request in model.requests] == [True, True, False]


def test_one_that_has_made_a_call_keeps_its_tools(chat, model, run):
    model.tools = True
    model.say([RUN], "42.")
    chat.send()
    chat.approve()
    run("print(1)")
    assert profile(chat).style == "native"


def test_calls_go_back_as_text_where_the_template_would_drop_them(open_chat, model):
    model.answers["/props"] = {"chat_template_caps": {"supports_tools": True, "supports_tool_calls": False}}
    chat = open_chat(upstream=f"{model.url}/v1", call_style="native")
    model.say([RUN], "42.")
    chat.send()
    chat.approve()
    assert (
        "tool_calls" not in str(model.requests[-1]) and "print(6 * 7)" in model.prompt and "42" in model.told
    )


def test_a_call_goes_back_with_the_thinking_before_it(open_chat, model):
    model.tools = True
    chat = open_chat(upstream=f"{model.url}/v1")
    model.say([Think("Multiply."), RUN], "42.")
    chat.send()
    chat.approve()
    assert model.requests[-1]["messages"][-2]["reasoning_content"] == "Multiply."


def test_an_answer_that_quotes_the_code_that_ran_needs_no_second_card(chat, model):
    model.say(fence("print(6 * 7)"), f"I ran:\n{fence('print(6 * 7)')}It is 42.")
    chat.send()
    chat.approve()
    assert (len(chat.calls), chat.last.text.split()) == (1, ["I", "ran:", "It", "is", "42."])


@pytest.mark.parametrize(
    "reply",
    ["**Execution result:** 41", "```output\n41\n```", "This prints:\n```\n41\n```", "Ausgabe:\n41"],
)
def test_output_that_no_run_printed_is_marked(chat, model, reply):
    model.say(reply, fence("print(6 * 7)"), reply.replace("41", "42"))
    chat.send()
    assert marks(chat) == ["No run printed “41”. The model wrote that output itself, so do not rely on it."]
    chat.send()
    chat.approve()
    assert marks(chat) == []


@pytest.mark.parametrize(
    "reply", ["The output of a factory is 41 cars.", "Result: 2 + 2 = 4", "```sh\nls\n```"]
)
def test_ordinary_words_are_not_marked(chat, model, reply):
    model.say(reply)
    chat.send()
    assert marks(chat) == []


@pytest.mark.parametrize("sees", [True, False])
def test_a_model_that_sees_is_shown_its_chart(model, run, sees):
    model.vision = sees
    run("import matplotlib.pyplot as plt\nplt.plot([1, 2])")
    images = model.requests[-1]["messages"][-1].get("images", [])
    assert [image[:8] for image in images] == ["iVBORw0K"] * sees


def test_thinking_is_each_chats_own_choice(chat, model):
    model.answers["/api/show"], model.forever = {"capabilities": ["completion", "thinking"]}, "Hi."
    options.set_thinking(chat.current, False)
    chat.restart()
    chat.send()
    chat.switch("chat000000000002")
    chat.send()
    assert [request.get("think") for request in model.requests] == [False, None]


def test_a_call_that_ollama_cannot_parse_is_asked_for_again(chat, model):
    model.tools = True
    model.say(Status(500, {"error": "error parsing tool call: raw='{\"code\": ', err=unexpected end"}), [RUN])
    chat.send()
    assert [call.state for call in chat.calls] == ["unreadable", "waiting"]


def test_a_short_rate_limit_is_sat_out_and_a_long_one_explained(either, model):
    model.say(Status(429, {"error": "slow down"}, {"Retry-After": "1"}), "Hi.")
    assert (either.send().state, either.last.text) == ("done", "Hi.")
    model.say(Status(429, {"error": "quota"}, {"Retry-After": "3600"}))
    assert "is limiting requests (quota); wait and retry" in either.send("Keep me.").notice
    assert either.last.text == "Keep me."


def test_a_model_that_vanished_is_named_and_the_message_is_kept(either, model):
    model.say("Hi.")
    either.send()
    model.names = ["another"]
    assert "no model called tiny:latest; pick another" in either.send("Keep me.").notice
    assert either.last.text == "Keep me."


@pytest.mark.parametrize(("makes_calls", "style"), [(True, "native"), (False, "fence")])
def test_testing_a_model_picks_its_style_and_runs_nothing(chat, model, makes_calls, style):
    def reply(body):
        told = body["messages"][-1]["content"]
        if "867" in told or "morning" in told:
            return "It is 867."
        return [RUN] if body["tools"] and makes_calls else fence("print(1)")

    model.tools, model.forever = True, reply
    chat.services.tester.start(chat.services.servers.first, "tiny:latest")
    wait_for(lambda: not chat.services.tester.testing)
    assert profile(chat).style == style
    assert f"In {style} style it passed 4 of 4." in profile(chat).saved.learnt.test
    assert chat.services.approvals.newest(1, 5) == []


@pytest.mark.parametrize(
    ("refusal", "sees"),
    [("This is not a multimodal model", False), ("At most 1 image(s) may be provided", True)],
)
def test_refused_images_are_left_out_for_good_only_if_the_model_is_blind(chat, model, refusal, sees):
    model.vision = True
    model.say(
        fence("import matplotlib.pyplot as plt\nplt.plot([1])"), Status(400, {"error": refusal}), "Drawn."
    )
    chat.send()
    chat.approve()
    assert (chat.last.text, "images" in str(model.requests[-1]), profile(chat).vision) == (
        "Drawn.",
        False,
        sees,
    )


def test_thinking_that_ollama_cannot_turn_off_has_no_switch_and_is_not_greedy(chat, model):
    model.say("<think>Hm.</think>Hi.")
    chat.send()
    assert (profile(chat).can_think, profile(chat).temperature) == (False, None)


def test_a_name_without_its_tag_shares_the_profile(chat, model):
    model.names.append("tiny")
    assert chat.services.profiles.profile(chat.services.servers.first, "tiny").key == profile(chat).key
