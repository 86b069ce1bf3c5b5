"""Editing, regenerating, and what a branch means for variables and files."""

import pytest

from mayirun.chat import branches
from mayirun.chat.checkpoints import FILES_STAY
from mayirun.errors import Refusal
from mayirun.export.json_export import as_json
from mayirun.export.json_import import import_chat
from tests.support.model import Status, fence


def texts(chat):
    return [message.text for message in chat.current.history() if message.text]


def said(chat, text):
    return next(message for message in chat.current.history() if message.text == text)


def edit(chat, old, new):
    chat.chat_service.send(chat.current, new, instead_of=said(chat, old).id)
    chat.settle()


def test_an_edit_and_a_regeneration_keep_what_was_there(chat, model):
    model.say("A1", "B1", "A2", "A3")
    chat.send("a")
    chat.send("b")
    first = said(chat, "a")
    edit(chat, "a", "again")
    assert texts(chat) == ["again", "A2"]
    assert "B1" not in model.prompt
    chat.chat_service.regenerate(chat.current, chat.last.id)
    chat.settle()
    assert [request["options"]["temperature"] for request in model.requests[-2:]] == [0, 0.7]
    assert len(branches.alternatives(chat.current, chat.last)) == 2
    second = said(chat, "again")
    assert branches.alternatives(chat.current, second) == [first.id, second.id]

    chat.restart()
    chat.chat_service.switch(chat.current, first.id)
    assert texts(chat) == ["a", "A1", "b", "B1"]
    chat.chat_service.switch(chat.current, second.id)
    assert texts(chat) == ["again", "A3"]
    with pytest.raises(Refusal, match="your own messages"):
        edit(chat, "A3", "forged")


def test_no_branch_runs_code_unasked_or_leaves_a_card_open(chat, model):
    model.forever = fence("open('mark.txt', 'w').close()")
    chat.send("a")
    left = chat.current.repo.offered()
    chat.chat_service.regenerate(chat.current, chat.last.id)
    chat.settle()
    edit(chat, "a", "b")
    chat.chat_service.switch(chat.current, left.message)
    assert chat.current.repo.offered() is None
    assert [call.state for call in chat.calls] == ["cancelled"]
    assert not (chat.folder / "mark.txt").exists()


def test_each_branch_has_its_own_files_variables_and_tables(chat, model, run):
    def state():
        call = run("print(round(x, 2), sorted(os.listdir()), sql('SELECT sum(n) AS n FROM t')[0]['n'])")
        return call.result.outputs[0].text.strip()

    chat.attach("given.md", b"given")
    run("import os\nx = 100\nsql('CREATE TABLE t (n); INSERT INTO t VALUES (1)')")
    first = run("x *= 1.1\nos.remove('given.md')\nsql('INSERT INTO t VALUES (10)')")
    model.say(fence("x *= 1.1\nopen('b', 'w').close()\nsql('INSERT INTO t VALUES (100)')"), "Done.")
    chat.chat_service.regenerate(chat.current, first.message)
    chat.settle()
    second = chat.approve()
    for _ in range(2):
        assert state() == "110.0 ['b', 'given.md'] 101"
        chat.chat_service.switch(chat.current, first.message)
        assert state() == "110.0 [] 11"
        chat.restart()
        chat.chat_service.switch(chat.current, second.message)
    assert not any(note.kind == "branch" for message in chat.current.history() for note in message.notes)


def test_an_edit_starts_from_the_state_at_its_message(chat, model, run):
    run("items = [1]")
    model.say(fence("items.append(2)"), "Added.", fence("print(items)"), "Shown.")
    chat.send("add")
    chat.approve()
    edit(chat, "add", "show")
    assert chat.approve().result.outputs[0].text == "[1]\n"


def test_a_branch_whose_files_were_dropped_says_so_and_deletes_nothing(open_chat, model):
    chat = open_chat(disk_limit=1)
    first = write(chat, model, "a")
    for _ in range(4):
        model.say(fence("import os; print(open('big', 'wb').write(os.urandom(800_000)))"), "Written.")
        chat.send()
        chat.approve()
    model.say("Hm.")
    chat.chat_service.regenerate(chat.current, first.message)
    chat.settle()
    assert FILES_STAY in model.prompt
    assert sorted(path.name for path in chat.folder.iterdir()) == ["a", "big"]


def write(chat, model, name):
    model.say(fence(f"print(open({name!r}, 'w').write('by code'))"), "Written.")
    chat.send(f"write {name}")
    return chat.approve()


def test_restoring_never_overwrites_an_attachment(chat, model):
    run = write(chat, model, "out.md")
    model.say("Hm.")
    edit(chat, "write out.md", "b")
    chat.attach("out.md", b"my own")
    for message in (run.message, chat.last.id, run.message):
        chat.chat_service.switch(chat.current, message)
        assert "my own" in {path.read_text() for path in chat.folder.iterdir()}


def test_an_undo_holds_only_on_its_own_branch(chat, model):
    shared = write(chat, model, "shared")
    first = write(chat, model, "a")
    model.say("Hm.")
    chat.chat_service.regenerate(chat.current, first.message)
    chat.settle()
    second = chat.last.id
    chat.undo(shared.id)
    for message, names in ((first.message, ["a", "shared"]), (second, [])):
        chat.chat_service.switch(chat.current, message)
        assert sorted(path.name for path in chat.folder.iterdir()) == names
        assert chat.current.repo.call(shared.id).result.undone == (not names)


def test_looking_at_another_branch_leaves_a_card_waiting(chat, model):
    model.say("First.", fence("print(6 * 7)"), "It is 42.")
    chat.send("a")
    first = chat.last
    chat.chat_service.regenerate(chat.current, first.id)
    chat.settle()
    card = chat.current.repo.offered()
    chat.chat_service.switch(chat.current, first.id)
    assert chat.current.repo.offered() is None
    chat.restart()
    chat.chat_service.switch(chat.current, card.message)
    assert (chat.approve().id, texts(chat)[-1]) == (card.id, "It is 42.")
    assert "cancelled" not in model.prompt and len(model.requests) == 3


def test_a_message_with_no_reply_can_be_retried_after_a_switch_or_an_import(chat, model):
    model.say("A1", Status(500, {"error": "down"}), "B1", "B2")
    chat.send("a")
    first = said(chat, "a")
    edit(chat, "a", "b")
    unanswered, exported = said(chat, "b"), as_json(chat.current, chat.chat_service.files)
    for message in (first, unanswered):
        chat.chat_service.switch(chat.current, message.id)
    for expected in ("B1", "B2"):
        chat.chat_service.retry(chat.current)
        chat.settle()
        assert texts(chat) == ["b", expected]
        chat.current = import_chat(chat.chat_service, chat.current.owner, exported)
