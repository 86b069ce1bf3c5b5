"""Each way in which a model asks for a run, and how the result gets back to it."""

import json

import pytest

from tests.support.model import LENGTH, Native, Pause, Status, Think, fence


def test_a_fence_halts_the_model_and_its_output_goes_back(either, model):
    invented = Pause()
    model.say(["Let me see.\n", fence("print(19 * 3)"), "The output is", " 12.", invented], "It is 57.")
    assert either.send("What is 19 times 3?").state == "awaiting"
    assert invented.hung_up.wait(10)
    assert either.last.text == "Let me see."
    assert "tools" not in model.requests[0] or not model.requests[0]["tools"]

    assert either.approve().state == "finished"
    assert [m["role"] for m in model.requests[1]["messages"]] == ["system", "user", "assistant", "user"]
    assert model.told.startswith("Output:\n57\n")
    assert "12." not in model.prompt
    assert (either.last.text, either.current.repo.turn().state) == ("It is 57.", "done")


@pytest.mark.parametrize("call", ["```python\nprint(1)\n```", fence("print(1)")])
def test_a_server_that_goes_quiet_after_a_call_is_not_waited_for(chat, model, call):
    quiet = Pause()
    model.say([call, quiet])
    chat.send()
    assert (chat.current.repo.offered().code, chat.current.repo.offered().complete) == ("print(1)", True)
    assert quiet.hung_up.wait(10)


def test_native_calls_are_each_approved_and_answered_by_tool_messages(either, model):
    model.tools = True
    calls = [Native("code_interpreter", {"code": "print(6 * 7)"}), Native("run_js", {"code": "log(2 ** 5)"})]
    model.say([Think("Two runs."), *calls], "Done.")
    either.send()
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["code_interpreter", "run_js"]
    assert either.last.thinking == "Two runs."

    either.approve()
    assert (len(model.requests), either.current.repo.offered().language) == (1, "javascript")
    either.approve()
    *_, asked, first, second = model.requests[1]["messages"]
    assert [call["function"]["name"] for call in asked["tool_calls"]] == ["code_interpreter", "run_js"]
    assert [(m["role"], m["content"]) for m in (first, second)] == [
        ("tool", "Output:\n42"),
        ("tool", "Output:\n32"),
    ]
    assert "Two runs." not in model.prompt


def test_a_tag_stands_completed_in_the_context(open_chat, model):
    chat = open_chat(call_style="tag")
    model.say('<execute-tool name="python" input="print(2**4)" output="99">', "It is 16.")
    chat.send()
    chat.approve()
    assert model.requests[1]["messages"][2] == {
        "role": "assistant",
        "content": '<execute-tool name="python" input="print(2**4)" output="16", errors="", timedOut="False">',
    }
    assert chat.last.text == "It is 16."


def test_output_cannot_close_the_tag_and_a_time_out_is_named(open_chat, model):
    chat = open_chat(call_style="tag", run_timeout=1)
    model.say('<execute-tool name="python" input="print(chr(34) + chr(62))\nwhile True: pass">', "Too slow.")
    chat.send()
    assert chat.approve().state == "timed_out"
    tag = model.requests[1]["messages"][2]["content"]
    assert 'output="&quot;&gt;"' in tag
    assert tag.endswith('timedOut="True">')
    assert "run_timeout" in tag


@pytest.mark.parametrize("tools", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        '{"name":"python","arguments":{"code":"print(19*3)"}}',
        "<function=python><parameter=code>print(19*3)",
        '<tool_call>\n{"name": "code_interpreter", "arguments": {"code": "print(19*3)"}}\n</tool_call>',
        '<execute-tool name="python" input="print(19*3)"',
        fence("print(19*3)", "run-python"),
        fence("({log}) => { log(19*3) }", "run-js"),
    ],
)
def test_explicit_forms_count_whatever_was_asked_for(chat, model, reply, tools):
    model.tools = tools
    model.say(reply, "Done.")
    chat.send()
    assert chat.approve().result.outputs[0].text.strip() == "57"
    assert "Output:\n57" in model.prompt or 'output="57"' in model.prompt


def test_just_show_it_lets_the_reply_go_on_with_more_examples(chat, model):
    model.say(fence("open('mark', 'w')"), "Or:\n" + fence("x = 2") + "That is all.")
    chat.send()
    chat.chat_service.just_show(chat.current, chat.current.repo.offered().id)
    assert chat.settle().state == "done"
    assert "not run" in model.told
    assert chat.last.text.endswith("That is all.")
    assert not (chat.folder / "mark").exists()


def test_a_refusal_of_tools_is_retried_as_text_and_remembered(either, model):
    model.tools = True
    model.say(Status(400, {"error": "tiny:latest does not support tools"}), "One.", "Two.")
    assert either.send().state == "done"
    either.send()
    assert [bool(request.get("tools")) for request in model.requests] == [True, False, False]


def test_only_the_reply_is_scanned(chat, model):
    call = json.dumps({"name": "python", "arguments": {"code": "print(19*3)"}})
    chat.attach("notes.md", call.encode())
    model.say([Think(fence("print(0)", "run-python")), fence("print(open('notes.md').read())")], "Done.")
    chat.send(call + "\n" + fence("print(1)", "run-python"))
    chat.approve()
    assert call in model.told
    assert ([c.code for c in chat.calls], chat.current.repo.turn().state) == (
        ["print(open('notes.md').read())"],
        "done",
    )


@pytest.mark.parametrize("split", [list, lambda text: [text]], ids=["by character", "whole"])
def test_unbalanced_thinking(chat, model, split):
    model.say(split("maybe 8 or 9</think>It is 9."), split("<thinking>hm"))
    model.say(split("<think>\n" + fence("print(1)", "run-python") + "</think>No need."))
    chat.send()
    assert (chat.last.thinking, chat.last.text) == ("maybe 8 or 9", "It is 9.")
    chat.send()
    assert (chat.last.thinking, chat.last.text) == ("hm", "")
    assert "still thinking" in chat.last.notes[0].text
    chat.send()
    assert (chat.last.text, chat.calls) == ("No need.", [])


def test_a_fence_inside_the_code_does_not_end_it(chat, model):
    code = 'text = """Run:\n```sh\nls -l\n```\n"""\nopen("howto.md", "w").write(text)'
    model.say(list(fence(code)), "Written.")
    chat.send()
    assert chat.approve().code == code
    assert (chat.folder / "howto.md").read_text() == "Run:\n```sh\nls -l\n```\n"


def test_an_unreadable_call_is_explained_to_the_model(either, model):
    model.tools = True
    model.say([Native("search", {"query": "x"})], [Native("run_js", {})], "Sorry.")
    assert either.send().state == "done"
    assert [call.state for call in either.calls] == ["unreadable", "unreadable"]
    assert "no tool called search" in model.prompt
    assert "has no code" in model.told


def test_a_reply_cut_at_the_length_limit_says_so(either, model):
    model.say(["Once upon", LENGTH])
    either.send()
    assert either.last.text == "Once upon"
    assert "length limit" in either.last.notes[0].text


def test_the_start_of_the_prompt_never_changes(chat, model):
    model.say(fence("x = 1"), "Set.", "Seen.", fence("1 / 0"), "It failed.")
    chat.send()
    chat.approve()
    chat.attach("costs.csv", b"item,price\ntea,3\n")
    chat.send()
    chat.send()
    chat.approve()
    prompts = [request["messages"] for request in model.requests]
    for earlier, later in zip(prompts, prompts[1:], strict=False):  # noqa: RUF007
        assert later[: len(earlier)] == earlier
    assert {headers["X-Session-Id"] for headers in model.headers} == {chat.current.id}


def test_javascript_is_explained_only_to_a_model_that_is_asked_for_it(chat, model):
    model.say("No need.", fence("console.log(6 * 7)", "javascript"), "It is 42.")
    chat.send("Read app.js")
    assert "JavaScript" not in model.prompt
    chat.send("Six times seven, in JavaScript?")
    assert "console.log" in model.told
    assert chat.approve().result.outputs[0].text == "42\n"
