"""Making a new chat from an exported one. It appears whole or not at all, and none of its code runs."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mayirun.chat.engine import Engine
from mayirun.chat.room import CHAT_ID_LENGTH, Room, new_id
from mayirun.chat.transfer import document, reading
from mayirun.chat.transfer.shapes import misfit
from mayirun.errors import Refusal
from mayirun.messages import Note
from mayirun.store.trees import write_tree
from mayirun.workspace import descent

IMPORTED = (
    "This chat was imported. None of its code has run here, so the variables that it made do not exist."
)
MAX_NAMED = 10
BLOCK = 4096  # The least that a file or folder takes on disk.
_ONE_AT_A_TIME = threading.Lock()  # Parsing takes several times the file's size in memory.


def import_chat(engine: Engine, owner: int, data: bytes) -> Room:
    room, files = engine.feed.room(owner, new_id(CHAT_ID_LENGTH)), engine.files
    with _ONE_AT_A_TIME:
        arrival = reading.read(data)
        chat = replace(arrival.chat, id=room.id, owner=owner, folder=new_id(32))
        folder = files.path(chat)
        assert folder
        places = {files.record(room, call): images for call, images in arrival.images.items() if images}
        places[folder] = arrival.files
        files.check_size(max(map(len, arrival.files.values()), default=0))
        names = [name for contents in places.values() for name in contents]
        files.check_room(owner, len(data) + BLOCK * sum(1 + name.count("/") for name in names))
        try:
            for place, contents in places.items():
                _write(place, contents)
            with room.change():
                room.create()
                settings = {name: getattr(chat, name) for name in document.CHAT_FIELDS if name != "head"}
                room.update(folder=chat.folder, **settings)
                write_tree(room.store, room.id, arrival.nodes, chat.head)
                room.note(Note(IMPORTED + _missing(arrival.left_out)))
                room.touch_list()
        except BaseException:
            files.delete(chat)
            raise
    with suppress(Refusal):  # Only so that the cards' links to the files that their runs wrote work.
        files.snapshots(room).take()
    files.quota.measure(owner)
    return room


def _write(place: Path, contents: Mapping[str, bytes]) -> None:
    """The folder is new and no worker has it yet, so it holds no link to be wary of."""
    try:
        place.mkdir(mode=0o700, parents=True)
        for name, content in contents.items():
            path = place.joinpath(*descent.parts(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
    except (FileExistsError, NotADirectoryError):
        raise misfit("the names in files", "different from each other and from their folders") from None
    except OSError as error:
        raise Refusal(
            f"Nothing was imported: a file could not be saved ({error.strerror}); check the disk."
        ) from None


def _missing(names: list[str]) -> str:
    shown = ", ".join(" ".join(name[:100].split()) for name in names[:MAX_NAMED])
    return shown and f" Its export left out {shown}{' and more' if len(names) > MAX_NAMED else ''}."
