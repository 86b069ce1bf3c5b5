"""Editing, regenerating, and what a branch means for variables and files."""

import pytest

from mayirun.chat import branches
from mayirun.chat.undo import undo_run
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


def test_both_are_told_and_the_files_go_to_and_fro(chat, model):
    def files():
        return {path.name: path.read_text() for path in chat.folder.iterdir()}

    def kinds():
        return [note.kind for note in chat.last.notes]

    chat.attach("given.md", b"given")
    model.say(fence("import os\nos.remove('given.md')\nprint(open('a', 'w').write('1'))"), "Did a.", "Hm.")
    chat.send("a")
    first = said(chat, "a")
    chat.approve()
    edit(chat, "a", "b")
    assert branches.VARIABLES in model.prompt and branches.FILES in model.prompt
    second = said(chat, "b")
    assert branches.alternatives(chat.current, second) == [first.id, second.id]
    branches.restore_files(chat.current, chat.chat_service.files)
    assert files() == {"given.md": "given"}

    model.say(fence("print(open('b', 'w').write('2'))"), "Did b.")
    chat.send("more")
    assert branches.RESTORED in model.prompt
    chat.approve()
    chat.chat_service.switch(chat.current, first.id)
    assert kinds() == ["branch", "branch_files"]
    chat.chat_service.switch(chat.current, second.id)
    assert kinds() == []
    chat.chat_service.switch(chat.current, first.id)
    assert sum(bool(message.notes) for message in chat.current.history()) == 1
    branches.restore_files(chat.current, chat.chat_service.files)
    assert files() == {"a": "1"}

    chat.chat_service.switch(chat.current, second.id)
    assert kinds() == ["branch_files"]
    branches.restore_files(chat.current, chat.chat_service.files)
    assert files() == {"given.md": "given", "b": "2"}
    chat.chat_service.offer_replay(chat.current)
    assert "'b'" in chat.current.repo.offered().code and "remove" not in chat.current.repo.offered().code


def test_a_new_branch_hears_that_python_was_restarted(chat, model):
    model.say(fence("print(rate := 17)"), "Set.", "Yes.", "No.")
    chat.send("a")
    chat.approve()
    chat.send("b")
    chat.chat_service.files.retire_worker(chat.current)
    edit(chat, "b", "c")
    assert model.prompt.count("Python was restarted") == 1


def write(chat, model, name):
    model.say(fence(f"print(open({name!r}, 'w').write('by code'))"), "Written.")
    chat.send(f"write {name}")
    return chat.approve()


def test_restoring_never_overwrites_an_attachment(chat, model):
    run = write(chat, model, "out.md")
    model.say("Hm.")
    edit(chat, "write out.md", "b")
    branches.restore_files(chat.current, chat.chat_service.files)
    chat.attach("out.md", b"my own")
    for message in (run.message, chat.last.id, run.message):
        chat.chat_service.switch(chat.current, message)
        branches.restore_files(chat.current, chat.chat_service.files)
        assert "my own" in {path.read_text() for path in chat.folder.iterdir()}


def test_undo_leaves_another_branchs_runs_to_that_branch(chat, model):
    model.say("A.", "B.")
    chat.send("start")
    first = chat.last.id
    chat.chat_service.regenerate(chat.current, first)
    chat.settle()
    second = write(chat, model, "b")
    chat.chat_service.switch(chat.current, first)
    branches.restore_files(chat.current, chat.chat_service.files)
    write(chat, model, "a")
    chat.chat_service.switch(chat.current, second.message)
    undo_run(chat.current, chat.chat_service.files, second.id)
    assert list(chat.folder.iterdir()) == []
    chat.chat_service.switch(chat.current, first)
    assert [note.kind for note in chat.last.notes] == ["branch_files"]
    branches.restore_files(chat.current, chat.chat_service.files)
    assert [path.name for path in chat.folder.iterdir()] == ["a"]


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


def test_a_branch_is_told_once_of_anothers_variables(chat, model, run):
    run("x = 1")
    model.forever = "Fine."
    first = said(chat, "Go on.")
    edit(chat, "Go on.", "Other.")
    other = said(chat, "Other.")
    for message in (first, other, first, other):
        chat.chat_service.switch(chat.current, message.id)
    assert [note.text for m in chat.current.history() for note in m.notes].count(branches.VARIABLES) == 1


def test_a_card_that_waited_across_a_restore_still_marks_the_other_branchs_files(chat, model, run):
    write = "open('f.txt', 'w').write({!r})".format
    first = run(write("A")).message
    model.say(fence(write("B1")), fence(write("B2")), "Done.")
    chat.chat_service.regenerate(chat.current, first)
    chat.settle()
    second = chat.approve().message
    chat.chat_service.switch(chat.current, first)
    branches.restore_files(chat.current, chat.chat_service.files)
    chat.chat_service.switch(chat.current, second)
    chat.approve()
    chat.chat_service.switch(chat.current, first)
    assert branches.FILES in [note.text for note in chat.last.notes]
