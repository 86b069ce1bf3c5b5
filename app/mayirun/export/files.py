"""The files and images that go along with an export, up to its limit, and the names of those that do not.

A file that holds a secret stays behind, since masking would change its data.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import BinaryIO, TypeVar

from mayirun.chat.files import ChatFiles
from mayirun.chat.masked_messages import masked
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import NotFound
from mayirun.messages import Call
from mayirun.workspace.folder import Folder

T = TypeVar("T")


class ExportFiles:
    def __init__(self, chat: OpenChat, files: ChatFiles, limit: int) -> None:
        self._chat, self._files, self._space = chat, files, limit
        self._folder = files.folder(chat.repo.info())
        self._masker = files.secrets.masker(chat.owner)
        self.left_out: list[str] = []

    def masked(self, record: T) -> T:
        return masked(record, self._masker)

    def paths(self, first: Sequence[str], most: int) -> list[str]:
        """The chat's files: `first`, then the others from the smallest up."""
        entries, total = self._folder.entries(most) if self._folder else ([], 0)
        if total > len(entries):
            self.left_out.append(f"{total - len(entries):,} more files")
        rank = {path: index - len(first) for index, path in enumerate(first)}
        return [entry.path for entry in sorted(entries, key=lambda entry: rank.get(entry.path, entry.size))]

    def file(self, path: str) -> bytes | None:
        return self._take(path, partial(self._folder.open, path)) if self._folder else None

    def version(self, path: str, digest: str) -> bytes | None:
        """A file as some run found or left it."""
        return self._take(path, partial(self._files.snapshots(self._chat).open_blob, digest))

    def record(self, call: Call, name: str) -> bytes | None:
        """A file in a run's record folder."""
        return self._take(name, partial(Folder(self._files.record(self._chat, call.id)).open, name))

    def _take(self, name: str, opener: Callable[[], BinaryIO]) -> bytes | None:
        try:
            with opener() as file:
                if (size := os.fstat(file.fileno()).st_size) <= self._space:
                    if not self._masker.is_in(content := file.read(size)):
                        self._space -= size
                        return content
                    name += " (it holds a secret)"
        except NotFound:
            pass
        if name not in self.left_out:
            self.left_out.append(name)
        return None
