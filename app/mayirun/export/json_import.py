"""Making a new chat from an exported one. It appears whole or not at all, and none of its code runs."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mayirun.chat import branches
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.errors import Refusal
from mayirun.export import json_reader
from mayirun.messages import ChatInfo, Note, new_id
from mayirun.workspace import safe_paths

IMPORTED = (
    "This chat was imported. None of its code has run here, so the variables that it made do not exist."
)
MAX_NAMED = 10
BLOCK = 4096  # The least that a file or folder takes on disk.
_ONE_AT_A_TIME = threading.Lock()  # Parsing takes several times the file's size in memory.


def import_chat(chat_service: ChatService, owner: int, data: bytes) -> OpenChat:
    chat, files = chat_service.registry.open(owner), chat_service.files
    with _ONE_AT_A_TIME:
        imported = json_reader.read(data)
        info = ChatInfo(chat.id, owner, folder=new_id(32))
        folder = files.path(info)
        assert folder
        places = {files.record(chat, call): record for call, record in imported.records.items() if record}
        places[folder] = imported.files
        files.check_size(max(map(len, imported.files.values()), default=0))
        names = [name for contents in places.values() for name in contents]
        with files.quota.reserved(owner, len(data) + BLOCK * sum(1 + name.count("/") for name in names)):
            try:
                for place, contents in places.items():
                    _write(place, contents)
                with chat.change():
                    chat.repo.create()
                    chat.repo.update(folder=info.folder, **imported.chat.model_dump(exclude={"head"}))
                    chat.repo.import_messages(imported.messages, imported.chat.head)
                    chat.repo.append("app", Note(IMPORTED + _missing(imported.left_out), "imported"))
                    branches.take_up(chat)
                    chat.update_sidebar()
            except BaseException:
                files.delete(info)
                raise
    with suppress(Refusal):  # Only so that the cards' links to the files that their runs wrote work.
        files.snapshots(chat).take()
    files.quota.measure(owner)
    return chat


def _write(place: Path, contents: Mapping[str, bytes]) -> None:
    """The folder is new and no worker has it yet, so it holds no link to be wary of."""
    try:
        place.mkdir(mode=0o700, parents=True)
        for name, content in contents.items():
            path = place.joinpath(*safe_paths.parts(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
    except (FileExistsError, NotADirectoryError):
        raise json_reader.invalid(
            "the names in files", "different from each other and from their folders"
        ) from None
    except OSError as error:
        raise Refusal(
            f"Nothing was imported: a file could not be saved ({error.strerror}); check the disk."
        ) from None


def _missing(names: list[str]) -> str:
    shown = ", ".join(" ".join(name[:100].split()) for name in names[:MAX_NAMED])
    return shown and f" Its export left out {shown}{' and more' if len(names) > MAX_NAMED else ''}."
