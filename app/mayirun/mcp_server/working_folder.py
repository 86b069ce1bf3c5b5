"""The folder of `--folder`, as a chat's own. Unlike any other chat's folder, other programs change it too."""

import os
from dataclasses import replace
from pathlib import Path

from mayirun.chat.checkpoints import RecordedRun
from mayirun.chat.files import ChatFiles, drop_attachment
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Refusal
from mayirun.messages import Note
from mayirun.workspace import safe_paths
from mayirun.workspace.folder import Entry

MAX_TABLES = 20  # files
# Not .txt and .json, which in a folder of code are seldom tables.
_TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson")
_WAY_OUT = "Reverse its changes with code instead."


class WorkingFolder:
    def __init__(self, files: ChatFiles, chat: OpenChat, path: Path) -> None:
        """The scratch data folder gets a link to the folder's parent. So this chat must never be deleted."""
        self._files, self._chat, self._path = files, chat, path
        self._seen: dict[str, tuple[int, int]] = {}
        with chat.change():
            chat.repo.create()
            chat.repo.update(folder=path.name)
        linked = files.path(chat.repo.info())
        assert linked
        linked.parent.symlink_to(path.parent)

    def read_tables(self) -> None:
        """Those that have come or changed from outside. A table that code writes gets no variable, as in a chat."""
        chat, present = self._chat, self._versions()
        if present == self._seen:
            return
        attached = {file.name: (message, file) for message, file in chat.repo.files().items()}
        for name in attached.keys() - present.keys():
            with chat.change():
                drop_attachment(chat, *attached.pop(name), Note(f"{name} is no longer in the folder."))
        for name in (name for name in sorted(present) if present[name] != self._seen.get(name)):
            if name in attached:
                self._files.reread(chat, attached[name][0], attached[name][1].options)
            elif len(chat.repo.files()) < MAX_TABLES:
                self._files.adopt(chat, Entry(name, present[name][0]))
        self._seen = present

    def note_own_changes(self) -> None:
        self._seen = self._versions()

    def note_undo(self) -> None:
        """A table that has come back is to be read."""
        attached = {file.name for file in self._chat.repo.files().values()}
        self._seen = {name: version for name, version in self._versions().items() if name in attached}

    def limit_undo_to_own_changes(self, run: RecordedRun) -> None:
        """Undo puts a whole folder back, which would lose what was saved in an editor since."""
        if not run.result.snapshot:
            return
        if not run.result.after:
            raise Refusal(f"Nothing was undone: the folder could not be recorded for that run. {_WAY_OUT}")
        try:
            snapshot = self._files.snapshots(self._chat).without_changes(
                run.result.snapshot, run.result.after
            )
        except Refusal as refusal:
            raise Refusal(f"{refusal} {_WAY_OUT}") from None
        result = replace(run.result, snapshot=snapshot, head=self._chat.repo.info().head or 0)
        with self._chat.change():
            self._chat.repo.save_result(run.call, run.call.state, result)

    def _versions(self) -> dict[str, tuple[int, int]]:
        try:
            with os.scandir(self._path) as entries:
                found = {
                    entry.name: entry.stat()
                    for entry in entries
                    if entry.name.lower().endswith(_TABLES) and entry.is_file(follow_symlinks=False)
                    if entry.name.isprintable() and not entry.name.startswith((".", "~$"))
                }
        except OSError as error:
            raise Refusal(f"{self._path} cannot be read: {safe_paths.cause(error)}") from None
        return {name: (status.st_size, status.st_mtime_ns) for name, status in found.items()}
