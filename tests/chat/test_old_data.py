"""A data folder written by the first release opens whole. Never regenerate it: add a newer one beside it."""

import shutil
from pathlib import Path

from mayirun.chat.undo import undo_run


def test_format_1(open_chat, model, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "cases" / "format-1", tmp_path / "data")
    chat = open_chat()
    history = chat.room.history()
    assert [message.text for message in history if message.text] == [
        *("Total?", "Adding.", "It is 3.75.", "Keep a tool.", "Saved.", "List them."),
    ]
    assert (history[0].file.tables[0].columns[0].name, history[2].thinking) == ("Stück", "Add them.")
    states = ["edited", "finished", "finished", "finished", "cancelled", "waiting"]
    assert [call.state for call in chat.calls] == states
    assert chat.calls[4].result.reason == "Enough."
    assert list(chat.engine.shelves.library.tools(1)) == ["addWalk"]

    edit = chat.calls[1]
    (image,) = (output.image for output in edit.result.outputs if output.image)
    assert (chat.engine.files.record(chat.room, edit.id) / image).read_bytes().startswith(b"\x89PNG")
    undo_run(chat.room, chat.engine.files, edit.id)
    assert (chat.folder / "preise.csv").read_bytes() == "Stück;Preis\r\n2;3,75\r\n".encode("cp1252")

    model.say("Done.")
    assert chat.approve().result.outputs[0].text == "[{'route': 'river', 'km': 4.2}]\n"
