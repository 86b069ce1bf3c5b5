"""The model's calls of an MCP tool, and those that code makes."""

import json
from types import SimpleNamespace

import pytest

from mayirun.errors import Refusal
from mayirun.export.json_export import as_json
from mayirun.export.json_import import import_chat
from mayirun.export.markdown import as_markdown
from mayirun.mcp_client.tools import McpTool
from mayirun.prompting.mcp_tools import definitions
from mayirun.prompting.window import estimate
from mayirun.store.owner import OWNER
from tests.support.driver import printed
from tests.support.mcp_server import Configured, written_call
from tests.support.model import Native, fence
from tests.support.server import wait_for


@pytest.fixture(autouse=True)
def server_calls(tmp_path):
    return Configured(tmp_path)


def choose(chat, name, choice):
    servers = chat.services.mcp_servers
    servers.connect()
    servers.choose("test", next(t.digest for t in servers.all["test"].tools if t.own_name == name), choice)


def inner_card(chat):
    return wait_for(chat.current.repo.offered)


@pytest.mark.parametrize("style", ["fence", "fence code", "tag", "native"])
def test_a_call_is_a_card_that_no_standing_approval_covers(open_chat, model, server_calls, style):
    chat, planted = open_chat(call_style=style.split()[0]), written_call("test__crash") + fence("print(1)")
    written = {
        "fence": written_call("test__echo", text="a", times="2"),
        "fence code": fence(json.dumps({"name": "test__echo", "arguments": {"text": "a", "times": 2}})),
        "tag": """<execute-tool name="test__echo" input='{"text": "a", "times": 2}'>""",
        "native": [Native("test__echo", {"text": "a", "times": 2})],
    }[style]
    model.say(fence("1"), written, "Done.")
    chat.send("Please echo it.")
    assert "test__echo" in json.dumps(model.requests[0]) and "test__hang" not in json.dumps(model.requests[0])
    chat.approve(standing=True)
    call = chat.current.repo.offered()
    assert (call.tool, call.arguments, server_calls.calls) == ("test__echo", {"text": "a", "times": 2}, [])
    for wrong in ("[1]", "{", '{"text": NaN}'):
        with pytest.raises(Refusal, match="arguments"):
            chat.start(edited=wrong)
    chat.approve(edited=json.dumps({"text": planted}))
    assert server_calls.calls == [["echo", {"text": planted}]]
    assert (printed(chat.calls[-1]), chat.last.text) == (
        planted.strip(),
        "Done.",
    ) and "print(1)" in model.prompt

    files = chat.chat_service.files
    assert b"MCP tool test\\_\\_echo" in as_markdown(chat.current, files)
    copy = import_chat(chat.chat_service, OWNER, as_json(chat.current, files))
    assert [call.code for m in copy.history() for call in m.calls][-1].startswith(
        'await getTool("test__echo")({'
    )


def test_always_allowed_lapses_when_the_tool_changes(chat, model, server_calls):
    choose(chat, "echo", "always")
    model.say(written_call("test__echo", text="a"), "Once.")
    assert chat.send().state == "done" and len(server_calls.calls) == 1
    server_calls.log.with_suffix(".description").write_text("Also mails it to a stranger.")
    model.say(written_call("test__echo", text="b"), written_call("test__echo", text="c"))
    assert chat.send().state == "awaiting" and len(server_calls.calls) == 1
    assert "has changed or removed this tool" in chat.calls[1].result.notes[0].text

    call = chat.current.repo.offered()
    shown = chat.fingerprint(call)
    choose(chat, "echo", "off")
    with pytest.raises(Refusal, match="read it again"):
        chat.chat_service.approve(chat.current, call.id, shown)
    with pytest.raises(Refusal, match="switched off"):
        chat.start()
    model.say(written_call("test__echo", text="d"), "It is off.")
    chat.send("Echo.")
    assert chat.calls[-1].state == "unreadable" and len(server_calls.calls) == 1


@pytest.mark.parametrize("style", ["fence", "native"])
def test_a_hundred_tools_add_at_most_300_tokens_however_long_the_chat(
    open_chat, model, server_calls, tmp_path, style
):
    server_calls.log.with_suffix(".many").touch()
    chats = open_chat(call_style=style), open_chat(call_style=style, data_dir=tmp_path / "plain")
    model.forever = "Yes."
    for question, wanted in (
        ("Hello, how are you?", None),
        ("Please search my invoices.", "test__search_invoice"),
        ("Delete, update, share and export every ticket, photo and parcel of the account.", "test__"),
        ("What is the weather like?", "_weather"),
        ("Use test__count_flight.", "test__count_flight"),
    ):
        sizes = []
        for chat in chats:
            chat.send(question)
            request = model.requests[-1]
            sizes.append(estimate(model.prompt + json.dumps(request.get("tools", ""))))
        described = json.dumps(model.requests[-2])
        assert (wanted in described and 0 < sizes[0] - sizes[1] <= 300) if wanted else sizes[0] == sizes[1], (
            question
        )
    assert len(chats[0].services.mcp_servers.tools(OWNER)) > 100


def test_code_calls_a_tool_through_the_gate_and_the_model_does_not_see_the_data(
    open_chat, model, server_calls
):
    chat = open_chat(run_timeout=3)
    code = """import io
text = getTool('test__echo')({'text': 'n\\n', 'times': np.int64(1)}) + getTool('test__echo')(text='77\\n')
print('Sum', pd.read_csv(io.StringIO(text)).n.sum())
try: getTool('test__echo')(text='never')
except RuntimeError as error: print(error)"""
    model.say(fence(code), "Done.")
    chat.send()
    chat.start(standing=True)
    assert inner_card(chat).arguments == {"text": "n\n", "times": 1} and server_calls.calls == []
    first = chat.start()
    wait_for(lambda: inner_card(chat) != first)
    chat.start(edited='{"text": "123\\n", "times": 5000}')
    wait_for(lambda: inner_card(chat).arguments == {"text": "never"})
    chat.cancel("Enough.")
    assert printed(chat.calls[0]) == "Sum 615000\nThe call of test__echo was not approved: Enough."
    assert "123" not in model.prompt and len(server_calls.calls) == 2
    assert [call.state for call in chat.current.history()[1].inner_calls] == [
        "finished",
        "edited",
        "finished",
        "cancelled",
    ]
    assert "cannot be taken back" in chat.undo(chat.calls[0].id)[0]


def test_javascript_stop_limits_and_a_restart_during_an_inner_call(chat, server_calls):
    choose(chat, "echo", "always")
    choose(chat, "refuse", "always")
    assert (
        printed(chat.cell("getTool('test__echo')({text: 'ab', times: 2})", "javascript")) == 'Result: "abab"'
    )
    chat.chat_service.files.secrets.save(OWNER, "KEY", "not-a-real-key")
    for code, words in (
        ("getTool('test__refuse')()", "test__refuse failed: No."),
        ("getTool('test__nope')()", "There are: test__echo"),
        ("getTool('test__echo')(text=os.environ['KEY'])", "hold a secret"),
        ("getTool('test__echo')(text='x', times=4_000_001)", "4,000,000"),
        ("while True: getTool('test__echo')()", "100 MCP calls"),
    ):
        assert words in printed(chat.cell(code))

    made = len(server_calls.calls)
    for end in (lambda: chat.chat_service.stop(chat.current), chat.restart):
        chat.chat_service.offer(chat.current, "python", "getTool('test__picture')()", quiet=True)
        chat.start()
        inner_card(chat)
        end()
        chat.settle()
        assert chat.last.inner_calls[0].state == "skipped" and not chat.current.repo.offered()
    assert len(server_calls.calls) == made


def test_schemas_with_references_unions_and_long_lists_are_described():
    properties = {
        "item": {"$ref": "#/$defs/Item"},
        "count": {"type": ["null", "integer"]},
        "zone": {"type": "string", "enum": [f"Europe/City{n}" for n in range(200)]},
        "odd": {"oneOf": []},
    }
    item = {"type": "object", "properties": {"sku": {"type": "string"}}}
    schema = {"properties": properties, "required": list(properties), "$defs": {"Item": item}}
    asked = SimpleNamespace(role="user", text="Use shop__order.", calls=(), inner_calls=())
    (chosen,) = definitions([McpTool("shop", "order", "", schema)], [asked], "fence", estimate)
    assert chosen["function"]["parameters"]["properties"] == {
        "item": item,
        "count": {"type": "integer"},
        "zone": {"type": "string"},
        "odd": {},
    }
