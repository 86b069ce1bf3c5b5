"""Data folders of every format open whole. Never regenerate one: add a newer one beside it."""

import json
import re
import shutil
from pathlib import Path

from mayirun.chat.undo import undo_run
from tests.support.people import Member, Owner
from tests.support.server import wait_for

CASES = Path(__file__).parents[1] / "cases"


def test_format_1(open_chat, model, tmp_path):
    shutil.copytree(CASES / "format-1", tmp_path / "data")
    chat = open_chat()
    history = chat.current.history()
    assert [message.text for message in history if message.text] == [
        *("Total?", "Adding.", "It is 3.75.", "Keep a tool.", "Saved.", "List them."),
    ]
    assert (history[0].file.tables[0].columns[0].name, history[2].thinking) == ("Stück", "Add them.")
    states = ["edited", "finished", "finished", "finished", "cancelled", "waiting"]
    assert [call.state for call in chat.calls] == states
    assert chat.calls[4].result.reason == "Enough."
    assert list(chat.chat_service.user_data.library.tools(1)) == ["addWalk"]

    assert [hit.chat for hit in chat.services.search.find(1, "adding", 5)] == [chat.current.id]
    assert [entry.outcome for entry in chat.services.approvals.newest(1, 5)] == ["finished"] * 3

    edit = chat.calls[1]
    (image,) = (output.image for output in edit.result.outputs if output.image)
    assert (chat.chat_service.files.record(chat.current, edit.id) / image).read_bytes().startswith(b"\x89PNG")
    undo_run(chat.current, chat.chat_service.files, edit.id)
    assert (chat.folder / "preise.csv").read_bytes() == "Stück;Preis\r\n2;3,75\r\n".encode("cp1252")

    model.say("Done.")
    assert chat.approve().result.outputs[0].text == "[{'route': 'river', 'km': 4.2}]\n"


def test_format_2(start, model, tmp_path):
    shutil.copytree(CASES / "format-2", tmp_path / "data")
    secrets = json.loads((CASES / "format-2.json").read_text())
    server = start(token=secrets["token"])
    owner, ada = Owner(server), Member(server.url, secrets["cookies"])
    ada.chat = "/c/chat000000000002"
    owner.sees("Hello, owner.", "/c/chat000000000001")
    assert re.search(r"Ada.*Bob</bdi></b>\s*<small>removed", owner.get("/share/guests").text, re.DOTALL)
    assert "note.txt" in owner.get("/log").text
    assert ada.get("/v1/models", headers={"Authorization": f"Bearer {secrets['key']}"}).status_code == 200
    Member(server.url).sees("Another branch.", secrets["watch"])

    model.say("Done.")
    assert ada.approve().status_code == 403
    owner.approve("/inbox")
    assert "3.75\n" in ada.sees("Done.")
    options = model.requests[0]["options"]
    assert "Be brief." in model.prompt and options["temperature"] == 0.5

    first = re.search(r"at=(\d+)", ada.get("/search?q=first").text)[1]
    wait_for(lambda: ada.post(f"{ada.chat}/messages/{first}/switch").is_success)
    ada.sees("the run printed 617000")
    ada.do(f"{ada.chat}/restore")
    assert ada.get(f"{ada.chat}/files/note.txt").text == "kept"
