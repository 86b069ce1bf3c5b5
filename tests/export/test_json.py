import base64
import json
from contextlib import suppress
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pydantic import ValidationError

from mayirun.chat import options
from mayirun.errors import Refusal
from mayirun.export import json_export, markdown, notebook
from mayirun.export.json_format import JsonDocument
from mayirun.export.json_import import IMPORTED, import_chat
from mayirun.store.owner import OWNER
from mayirun.web.app import create_app
from tests.support.model import fence

SAMPLE = Path(__file__).parents[1] / "cases/chat-format-1.json"
MARK = 'open("mark.txt", "w").close()'


def exported(chat):
    return json.loads(json_export.as_json(chat.current, chat.chat_service.files))


def bring_in(chat, content):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    chat.current = import_chat(chat.chat_service, OWNER, data)


def renumbered(messages):
    index = {message["id"]: n for n, message in enumerate(messages)}
    return [
        message | {"id": index[message["id"]], "parent": index.get(message["parent"])} for message in messages
    ]


def changed(path, value):
    content = place = json.loads(SAMPLE.read_text())
    for step in path[:-1]:
        place = place[step]
    place[path[-1]] = value
    return content


def test_every_branch_run_image_and_file_comes_back(chat, model, run):
    options.configure(chat.current, "Be brief.", "0.5", "2048")
    chat.attach("costs.csv", b"item;price\ntea;3,5\n")
    run("import matplotlib.pyplot as plt\nplt.plot(costs.price)\nprint('雪', file=open('out.txt', 'w'))")
    model.say("Done again.")
    chat.chat_service.regenerate(chat.current, chat.last.id)
    chat.settle()
    before, original = exported(chat), chat.current
    assert len(before["messages"]) > len(original.history())

    bring_in(chat, before)
    after = exported(chat)
    assert renumbered(after["messages"][:-1]) == renumbered(before["messages"])
    assert (after["files"], set(after["files"])) == (before["files"], {"costs.csv", "out.txt"})
    assert after["chat"] | {"head": 0} == before["chat"] | {"head": 0, "temperature": 0.5}
    assert [m.text for m in chat.current.history()[:-1]] == [m.text for m in original.history()]
    assert chat.last.notes[0].text == IMPORTED
    assert run("print(costs.price.sum())").result.outputs[0].text == "3.5\n"


@pytest.mark.parametrize("state", ["waiting", "running", "finished"])
def test_imported_code_needs_an_approval_whatever_the_file_claims(chat, model, state):
    content = json.loads(SAMPLE.read_text())
    content["chat"] |= {"network": True, "standing_approval": True, "shared": "s", "folder": "..", "owner": 2}
    content["messages"][2]["calls"][0] |= {"code": MARK, "state": state, "policy": "safe", "approved_at": 1}
    content["messages"][2]["calls"][0]["result"] |= {"snapshot": "a" * 64, "wanted_network": True}
    bring_in(chat, content)
    imported = chat.current.id
    chat.restart()
    chat.switch(imported)

    stored, (call,) = chat.current.repo.info(), chat.calls
    assert (stored.network, stored.standing_approval, stored.shared, stored.variables) == (
        False,
        False,
        "",
        "",
    )
    assert (call.state, call.policy) == (("finished", "imported") if state == "finished" else ("skipped", ""))
    assert (call.result.snapshot, call.result.wanted_network) == ("", False)
    with pytest.raises(Refusal, match="already been answered"):
        chat.chat_service.approve(chat.current, call.id, chat.fingerprint(call))
    model.say("Hello.", "Done.")
    chat.send()
    chat.chat_service.offer_again(chat.current, call.id)
    assert not (chat.folder / "mark.txt").exists()
    chat.approve()
    assert (chat.folder / "mark.txt").exists()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[" + b"[]," * 600_000 + b"0]", "commas and brackets"),
        (b"\xff\xfe\xfd", "not Unicode"),
        (b'{"cells": []}', "not a mayirun chat"),
        ((["mayirun_chat"], 2), "newer mayirun"),
        ((["chat", "head"], 99), "chat.head"),
        ((["chat", "temperature"], float("nan")), "chat.temperature"),
        ((["messages", 0, "parent"], 4), "earlier message"),
        ((["messages", 1, "id"], 1), "different from every other"),
        ((["messages", 1, "role"], "system"), "messages.1.role.*'user', 'assistant' or 'app'"),
        ((["messages", 0, "file", "name"], "../../mayirun.db"), "inside the chat's folder"),
        ((["messages", 0, "file", "variable"], "a; b"), "a Python name"),
        ((["messages", 2, "calls", 0, "form"], "install"), "after the call"),
        ((["messages", 2, "calls", 0, "images"], {"../x.png": ""}), "like image-1.png"),
        ((["files", "../escaped"], ""), "inside the chat's folder"),
        ((["files", "/tmp/escaped"], ""), "inside the chat's folder"),
        ((["files", "costs.csv/below"], ""), "different from each other"),
        ((["files", "a"], "not base64"), "base64"),
        ((["files"], dict.fromkeys(map(str, range(20_001)))), "at most 20,000 members"),
        ((["messages", 0, "file", "tables", 0, "sample"], [[""] * 20_001]), "at most 20000 items"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_and_leaves_nothing(chat, tmp_path, content, reason):
    with pytest.raises(Refusal, match=reason):
        bring_in(chat, content if isinstance(content, bytes) else changed(*content))
    assert chat.chat_service.registry.chat_list.recent(OWNER, 10) == []
    assert [path for path in (tmp_path / "data/users").rglob("*") if path.is_file()] == []


def test_only_the_first_wrong_item_is_kept_as_an_error():
    for place in places(json.loads(SAMPLE.read_text())):
        with pytest.raises(ValidationError) as refused:
            JsonDocument.model_validate_json(json.dumps(changed(place, [[0] * 100] * 100) | {"left_out": 0}))
        assert refused.value.error_count() < 10, place


def test_kinds_are_written_as_the_first_readers_know_them(chat):
    bring_in(chat, (SAMPLE.parent / "format-2-full/chat.json").read_bytes())
    content = exported(chat)
    notes = [part for message in content["messages"] for part in message["parts"] if part["type"] == "note"]
    assert {note["kind"] for note in notes} == {"plain", "branch", "variables_lost"}
    assert '"password"' not in json.dumps(content)
    kinds = [note.kind for message in chat.current.history() for note in message.notes]
    for note in notes:
        note["text"] = "In other words."
    bring_in(chat, content)
    assert [note.kind for message in chat.current.history() for note in message.notes] == [*kinds, "imported"]


def test_a_column_of_an_unknown_type_is_kept(chat):
    bring_in(chat, changed(["messages", 0, "file", "tables", 0, "columns", 0, "type"], "category"))
    assert chat.current.history()[0].file.tables[0].columns[0].type == "category"


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


def test_any_value_in_any_place_is_refused_or_gives_a_chat_that_opens(chat):

    client = create_app(chat.services).test_client()
    client.get(f"/?token={chat.services.token}")
    opened = 0
    for path in places(json.loads(SAMPLE.read_text())):
        for value in (None, -1, 10**30, "", "\ud800", "<script>\0", [], [[]], {}):
            with suppress(Refusal):
                bring_in(chat, changed(path, value))
                page = client.get(f"/c/{chat.current.id}")
                assert (page.status_code, "<script>\0" in page.text) == (200, False), (path, value)
                assert notebook.as_notebook(chat.current, chat.chat_service)
                opened += 1
    assert opened > 100


def test_what_does_not_fit_is_named_on_arrival(chat, monkeypatch):
    monkeypatch.setattr(json_export, "MAX_DATA", 20)
    chat.attach("small.md", b"oak")
    chat.attach("large.csv", b"n\n" + b"1\n" * 50)
    bring_in(chat, exported(chat))
    assert [path.name for path in chat.folder.iterdir()] == ["small.md"]
    assert chat.last.notes[0].text.endswith("Its export left out large.csv.")
    assert "did not come" in chat.current.history()[1].file.problem


def test_markdown_keeps_each_piece_apart(chat, model, run):
    model.say("Cut off:\n```text\nopen")
    chat.send("Is 2*3*4 <b>$5</b>?")
    run("print('```')\n1 / 0")
    model.say(fence("print(1)"))
    chat.send("two\n  lines")
    page = MarkdownIt().render(markdown.as_markdown(chat.current, chat.chat_service.files).decode())
    assert "<p>Is 2*3*4 &lt;b&gt;$5&lt;/b&gt;?</p>" in page
    assert page.count("<h2>You</h2>") == 3
    for piece in (">```\n</code>", "This run failed.", ">two\n  lines\n", "Not run."):
        assert piece in page


def test_the_first_format_is_imported_shown_and_exported_over_http(server):
    sample = json.loads(SAMPLE.read_text())
    with server.client() as client:
        path = client.post("/import", content=SAMPLE.read_bytes()).raise_for_status().text
        page = client.get(path).text
        assert ">7.75</a>." in page
        image = client.get(page.split('<img src="')[-1].partition('"')[0]).content
        assert image == base64.b64decode(sample["messages"][2]["calls"][0]["images"]["image-1.png"])
        assert client.get(f"{path}/files/costs.csv").content.startswith(b"item;price")
        for kind in ("md", "json", "ipynb"):
            answer = client.get(f"{path}/export/{kind}")
            assert answer.headers["Content-Disposition"] == f"attachment; filename=Tea-and-cake.{kind}"
            assert base64.b64encode(image).decode() in answer.text
        assert client.get(f"{path}/export/pdf").status_code == 404
        assert client.get("/c/chat000000000009/export/md").status_code == 404


def test_an_import_counts_against_a_guests_disk(open_chat, tmp_path):
    content = changed(["files", "large"], base64.b64encode(bytes(2_000_000)).decode())
    with pytest.raises(Refusal, match="guest_disk"):
        import_chat(open_chat(guest_disk=1).chat_service, OWNER + 1, json.dumps(content).encode())
    assert not list((tmp_path / "data").rglob("large"))
