"""Data folders of every format open whole. Never regenerate one: add a newer one beside it."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from mayirun import settings
from mayirun.backup.restore import restore_backup
from mayirun.export.json_import import import_chat
from mayirun.messages import Output
from mayirun.models.protocol import ModelInfo
from mayirun.models.server import ModelServer, backend_for
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.web import grids
from tests.support.driver import printed
from tests.support.model import fence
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
    chat.undo(edit.id)
    assert (chat.folder / "preise.csv").read_bytes() == "Stück;Preis\r\n2;3,75\r\n".encode("cp1252")

    model.say("Done.")
    assert chat.approve().result.outputs[0].text == "[{'route': 'river', 'km': 4.2}]\n"


@pytest.mark.parametrize("source", ["data", "backup.zip", "chat.json"])
@pytest.mark.parametrize("version", ["format-2-full", "format-3", "format-4"])
def test_every_kind_of_record_is_kept(open_chat, model, tmp_path, version, source):
    kept = CASES / version / source
    if source == "data":
        shutil.copytree(kept, tmp_path / "data")
    elif source == "backup.zip":
        restore_backup(DataDir(tmp_path / "data"), kept)
    chat = open_chat()
    if source == "chat.json":
        chat.current = import_chat(chat.chat_service, OWNER, kept.read_bytes())

    kinds = [note.kind for message in chat.current.history() for note in message.notes]
    assert kinds == ["unseen_image", "undo", "branch_restart", *["imported"] * (source == "chat.json")]
    shown, failed, faulty, ran, repeated, undone, script, secret, last = chat.calls
    assert [[note.kind for note in call.result.notes] for call in (failed, faulty, ran, repeated)] == [
        *(["hint"], ["sent_back", "hint"], [], ["repeated"]),
    ]
    assert [call for call in chat.calls if not call.approved] == [faulty, repeated, last]
    assert (script.tool, script.arguments) == ("run_js", {"code": "console.log(6 * 7)"})
    assert (undone.tool, undone.result.undone) == ("code_interpreter", True)
    assert secret.result.outputs == (Output.plain("password", "Word? (hidden)"),)
    image, printed, table = shown.result.outputs
    assert (printed.data, set(table.data)) == ({"text/plain": "雪\n"}, {"text/plain", "text/html"})
    record = chat.chat_service.files.record(chat.current, shown.id)
    assert (record / image.data["image/png"]).read_bytes().startswith(b"\x89PNG")
    logged = chat.services.approvals.newest(OWNER, 10)
    ran_here = [] if source == "chat.json" else [secret, script, undone, ran, failed, shown]
    assert [(entry.tool, entry.code) for entry in logged] == [(call.tool, call.code) for call in ran_here]

    model.say("Done.")
    if source == "chat.json":
        chat.chat_service.offer_again(chat.current, last.id)
    assert chat.approve().result.outputs[0].text == "['Zürich', 'Genève']\n"  # Saved as Mac Roman.
    assert chat.services.approvals.newest(OWNER, 1)[0].code == last.code


@pytest.mark.parametrize("source", ["data", "backup.zip"])
def test_format_4_keeps_settings_profiles_and_the_thinking_switch(open_chat, tmp_path, source):
    if source == "data":
        shutil.copytree(CASES / "format-4" / source, tmp_path / "data")
    else:
        restore_backup(DataDir(tmp_path / "data"), CASES / "format-4" / source)
    loaded = settings.load({"data_dir": tmp_path / "data"}, {})
    assert (loaded.instructions, loaded.run_timeout) == ("Use metric units.", 90)
    chat = open_chat()
    assert chat.current.repo.info().thinking is False
    server = ModelServer(backend_for("127.0.0.1:1", "", 1), loaded)
    profile = chat.services.profiles.build(server, "kept", ModelInfo(tools=True, window=0))
    assert (profile.style, profile.window) == ("fence", 2048)


@pytest.mark.parametrize("source", ["data", "backup.zip"])
def test_format_5_keeps_variables_and_what_redo_needs(open_chat, model, tmp_path, source):
    if source == "data":
        shutil.copytree(CASES / "format-5" / source, tmp_path / "data")
    else:
        restore_backup(DataDir(tmp_path / "data"), CASES / "format-5" / source)
    chat = open_chat()

    def printed(code):
        chat.chat_service.offer(chat.current, "python", code, quiet=True)
        return chat.approve().result.outputs[0].text

    look = (
        "print(stock.n.sum(), len(sql('SELECT * FROM log')), np.shares_memory(row, grid), len(os.listdir()))"
    )
    assert printed(look) == "60 2 True 1\n"
    assert chat.redo(chat.calls[1].id) == []
    assert printed(look) == "10 0 True 2\n"
    assert list(chat.chat_service.user_data.library.tools(OWNER)) == ["one"]
    # A function is compiled for one version of Python.
    assert printed("print('twice' in dir() and twice(4))") == (
        "8\n" if sys.version_info < (3, 12) else "False\n"
    )


@pytest.mark.parametrize("source", ["data", "backup.zip", "chat.json"])
def test_format_6_keeps_documents_figures_and_pins(open_chat, model, tmp_path, source):
    if source == "data":
        shutil.copytree(CASES / "format-6" / source, tmp_path / "data")
    elif source == "backup.zip":
        restore_backup(DataDir(tmp_path / "data"), CASES / "format-6" / source)
    chat = open_chat()
    files = chat.chat_service.files
    if source == "chat.json":
        chat.current = import_chat(chat.chat_service, OWNER, (CASES / "format-6" / source).read_bytes())
    assert chat.current.repo.info().pinned == (source != "chat.json")
    assert files.secrets.values(OWNER) == ({"API_KEY": "not-a-real-key"} if source == "data" else {})
    record = files.record(chat.current, chat.calls[0].id)
    figure, formula, table = chat.calls[0].result.outputs
    assert b"[31]" in (record / figure.file).read_bytes() and "x^2" in formula.data["text/markdown"]
    if source != "chat.json":
        assert grids.read_page(record / table.file, grids.View(sort=-1)).rows[0] == ["99"]
    model.say("In May.")
    chat.send("And when is the harvest?")
    assert "The harvest is in May." in json.dumps(model.requests[-1])


@pytest.mark.parametrize("source", ["data", "backup.zip"])
def test_format_7_keeps_projects_recipes_and_mcp_calls(open_chat, model, tmp_path, source):
    if source == "data":
        shutil.copytree(CASES / "format-7" / source, tmp_path / "data")
    else:
        restore_backup(DataDir(tmp_path / "data"), CASES / "format-7" / source)
    chat = open_chat()
    services = chat.services
    project = services.projects.open(2, chat.current.repo.info().project)
    assert (project.instructions, project.owner_reads) == ("Round to whole marks.", True)
    assert [info.owner_reads for info in services.projects.store.chats(project.id) if info.owner == 2] == [
        True
    ]
    assert services.guests.people.find("mrm-x2fSJVHt9lVMlsoFHpf6J0Ta_MePFort").label == "editor"
    calls = [call for message in chat.current.history() for call in (*message.calls, *message.inner_calls)]
    assert [call.arguments for call in calls if call.is_mcp] == [{"text": "Hello"}, {"text": "four"}]
    services.mcp_servers.load()
    assert services.mcp_servers.choices_for("test").guests == [2]
    assert list(services.mcp_servers.all) == ["test"] * (source == "data")

    (wanted,) = chat.chat_service.recipes.of_project(project.id)["Good marks"].recipe.inputs
    assert (wanted.tables[0].required, wanted.usual.date_order) == ({"mark": "integer"}, "dmy")
    assert printed(chat.cell("print(good.mark.sum(), len(pd.read_csv('marks.csv')))")) == "4996 2000"
    model.say(fence("run_recipe('Good marks', least=5)"), "Done.")
    chat.send()
    assert printed(chat.approve()) == "333"
    copy = import_chat(chat.chat_service, OWNER, (CASES / "format-7/chat.json").read_bytes())
    assert any("test__echo" in call.code for message in copy.history() for call in message.calls)


def test_an_export_keeps_what_each_run_changed(chat):
    imported = import_chat(chat.chat_service, OWNER, (CASES / "format-5/chat.json").read_bytes())
    result = [call for message in imported.history() for call in message.calls][1].result
    assert (result.undone, result.effects[0].text) == (True, "`stock` went from 3 to 1 row")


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
    assert ada.get(f"{ada.chat}/files/note.txt").text == "kept"
