"""A project's files, instructions and chats."""

import io
import shutil

import pytest

from mayirun.attached_files import ReadOptions
from mayirun.backup.create import write_backup
from mayirun.backup.restore import restore_backup
from mayirun.errors import Refusal
from mayirun.export.json_export import as_json
from mayirun.export.json_import import import_chat
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.workspace.folder import Folder
from tests.support.driver import printed

MARKS = b"pupil,mark\nAda,1\nBob,2\n"


def new_project(chat, **files):
    project = chat.services.projects.create(OWNER, "Maths")
    for name, data in files.items():
        add(chat, project, name.replace("_", "."), data)
    chat.current = chat.services.projects.empty_chat(OWNER, project)
    return project


def add(chat, project, name, data):
    chat.services.projects.add_file(project, name, io.BytesIO(data), len(data))


def notes(chat):
    return " ".join(note.text for message in chat.current.history() for note in message.notes)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_code_reads_the_files_and_cannot_change_them(open_chat, sandbox):
    chat = open_chat(sandbox=sandbox)
    if not chat.services.executor.sandbox.confined:
        pytest.skip(f"no {sandbox} here")
    project = new_project(chat, marks_csv=MARKS)
    call = chat.cell("print(df.mark.sum(), len(pd.read_csv('marks.csv')))")
    assert (printed(call), call.result.changes) == ("3 2", ())
    assert [note.text for note in call.result.notes] == ["Imported for the code: import pandas as pd."]
    assert "Ada" in printed(chat.cell("console.log(await Deno.readTextFile('marks.csv'))", "javascript"))
    attempts = """import os
real = os.path.realpath('marks.csv')
for attempt in (lambda: open('marks.csv', 'a'), lambda: os.remove(real), lambda: os.truncate(real, 0),
                lambda: open(real + '.new', 'w'), lambda: os.listdir(os.path.dirname(real) + '/../../../folders/x')):
    try: attempt(); print('done')
    except OSError: print('no', end=' ')
os.remove('marks.csv')"""
    assert printed(chat.cell(attempts)) == "no no no no no"
    assert chat.cell("await Deno.writeTextFile('marks.csv', '')", "javascript").state == "failed"
    assert printed(chat.cell("print(open('marks.csv').read())")) == MARKS.decode().strip()
    (message,) = chat.current.repo.files()
    for change in (
        chat.chat_service.files.remove,
        lambda *at: chat.chat_service.files.reread(*at, ReadOptions()),
    ):
        with pytest.raises(Refusal, match="project's page"):
            change(chat.current, message)

    stored = chat.services.projects.folder(project).root / "marks.csv"
    chat.switch("chat000000000002")
    assert chat.cell(f"open({str(stored)!r})").state == "failed"


def test_a_table_is_stored_once_and_each_chat_keeps_its_own_changes(open_chat, tmp_path):
    chat = open_chat()
    table = ("n,word,x\n" + "".join(f"{n},word {n * 7919},{n / 7:.4f}\n" for n in range(60_000))).encode()
    project = new_project(chat, big_csv=table)
    first = chat.current.id
    chat.cell("total = big.n.sum()\ntwin = big.copy()")
    undone = chat.cell("big.loc[0, 'x'] = -1")
    chat.chat_service.registry.chat_list.database.rows("UPDATE chats SET title = 'Used'")
    chat.current = chat.services.projects.empty_chat(OWNER, project)
    assert printed(chat.cell("print(big.x[0], 'total' in dir())")) == "0.0 False"
    assert Folder(tmp_path / "data/users").size() < len(table) + 60_000 * 8 + 600_000  # One changed column.

    write_backup(chat.services.data, tmp_path / "backup.zip")
    chat.close()
    shutil.rmtree(tmp_path / "data")
    restore_backup(DataDir(tmp_path / "elsewhere"), tmp_path / "backup.zip")
    chat = open_chat(data_dir=tmp_path / "elsewhere")
    chat.switch(first)
    look = "print(big.x[0], twin.x[0], df is big, total, big.word[59_999])"
    call = chat.cell(look)
    assert (printed(call), call.result.notes, call.result.effects) == (
        "-1.0 0.0 True 1799970000 word 475132081",
        (),
        (),
    )
    chat.undo(undone.id)
    assert printed(chat.cell(look)).startswith("0.0 0.0 True")
    assert Folder(tmp_path / "elsewhere/users").size() < len(table) + 60_000 * 8 + 800_000

    chat.services.projects.remove_file(project, "big.csv")
    add(chat, project, "big.csv", table.replace(b"word ", b"term "))
    chat.services.executor.retire(chat.folder)
    call = chat.cell("print(big.word[1], 'twin' in dir(), total)")
    assert printed(call) == "term 7919 False 1799970000" and "`twin`" in call.result.notes[0].text


def test_chats_follow_the_project_and_move_in_and_out(chat, model):
    projects = chat.services.projects
    chat.attach("marks.csv", b"own\n5\n")
    chat.attach("rules.csv", b"rule\nnone\n")
    outside = chat.current
    project = new_project(chat, marks_csv=MARKS, rules_md=b"The pass mark is seventeen.")
    assert projects.empty_chat(OWNER, project) is chat.current
    projects.describe(project, "Maths", "Speak like a teacher.", "tiny:latest")
    chat.services.guests.people.set_instructions(OWNER, "Use metric units.")
    model.say("Seventeen.", "Yes.", "Still.")
    chat.send("What is needed to pass?")
    assert "Use metric units.\n\nSpeak like a teacher." in model.requests[-1]["messages"][0]["content"]
    assert "pass mark is seventeen" in model.prompt
    assert projects.empty_chat(OWNER, projects.open(OWNER, project.id)).repo.info().model == "tiny:latest"

    copy = import_chat(chat.chat_service, OWNER, as_json(chat.current, chat.chat_service.files))
    assert (
        copy.repo.info().project,
        (chat.chat_service.files.path(copy.repo.info()) / "marks.csv").read_bytes(),
    ) == ("", MARKS)

    projects.reread_file(project, "marks.csv", ReadOptions(header_row=-1))
    projects.remove_file(project, "rules.md")
    add(chat, project, "more.csv", b"a\n9\n")
    assert (
        printed(chat.cell("print(len(marks), more.a[0], sorted(os.listdir()))"))
        == "3 9 ['marks.csv', 'more.csv']"
    )
    assert "marks.csv was changed in the project" in notes(chat) and "rules.md was a project's file" in notes(
        chat
    )
    chat.send()
    assert "pass mark" not in model.prompt

    add(chat, project, "rules.md", b"New rules.")
    chat.current = outside
    chat.cell("kept = 1")
    projects.move(outside, project.id)
    assert (
        printed(chat.cell("print(marks.own[0], more.a[0], rules.rule[0], rules_2, kept)"))
        == "5 9 none New rules. 1"
    )
    projects.delete(project)
    assert (
        printed(chat.cell("print(kept, 'more' in dir(), sorted(os.listdir()))"))
        == "1 False ['marks.csv', 'rules.csv']"
    )
    chat.send()
    assert "teacher" not in model.prompt and "metric" in model.prompt
    assert not any((chat.services.data.home(OWNER) / "projects").iterdir())


def test_limits_and_names(open_chat):
    chat = open_chat(upload_limit=1)
    project = new_project(chat, a_bin=b"1")
    for attempt, words in (
        (lambda: add(chat, project, "a.bin", b"2"), "remove that first"),
        (lambda: add(chat, project, "b.bin", bytes(2 << 20)), "upload_limit"),
        (lambda: [add(chat, project, f"{n}.bin", b"") for n in range(50)], "at most 50"),
        (lambda: chat.services.projects.create(OWNER, " Maths "), "already"),
        (lambda: chat.services.projects.create(OWNER, " "), "Type a name"),
        (lambda: chat.services.projects.describe(project, "Maths", "x" * 8001, ""), "8,000"),
        (lambda: [chat.services.projects.create(OWNER, str(n)) for n in range(100)], "100 projects"),
    ):
        with pytest.raises(Refusal, match=words):
            attempt()
