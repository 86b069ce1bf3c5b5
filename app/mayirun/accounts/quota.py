"""How much disk each guest uses: as last measured, with what has been added since and what is on its way."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from mayirun.errors import TooLarge
from mayirun.settings import MB, Settings
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.store.people import People
from mayirun.workspace.folder import Folder


class Quota:
    def __init__(self, data: DataDir, people: People, settings: Settings) -> None:
        self._data, self._people, self._settings = data, people, settings
        self._lock = threading.Lock()
        self._measured: dict[int, int] = {}
        self._added: Counter[int] = Counter()  # An estimate.
        self._reserved: Counter[int] = Counter()

    def measure(self, owner: int) -> None:
        if owner != OWNER:
            added = self._added[owner]
            size = Folder(self._data.home(owner)).size() + self._people.stored_size(owner)
            with self._lock:
                self._measured[owner], self._added[owner] = size, max(0, self._added[owner] - added)

    def add(self, owner: int, size: int) -> None:
        with self._lock:
            self._added[owner] += size

    def used(self, owner: int) -> int:
        if owner not in self._measured:
            self.measure(owner)
        return self._measured.get(owner, 0) + self._added[owner] + self._reserved[owner]

    def free(self, owner: int) -> int | None:
        """None for the owner, who has no quota."""
        return None if owner == OWNER else self._settings.guest_disk * MB - self.used(owner)

    def has_space(self, owner: int, size: int = 0) -> bool:
        return (free := self.free(owner)) is None or size <= free

    def check(self, owner: int, size: int = 0) -> None:
        if not self.has_space(owner, size) and self._added[owner]:
            self.measure(owner)
        if not self.has_space(owner, size):
            raise TooLarge(
                f"A guest's chats and files may take {self._settings.guest_disk:,} MB in all, "
                "and this would pass that; delete some chats, or ask the owner to raise guest_disk."
            )

    @contextmanager
    def reserved(self, owner: int, size: int) -> Iterator[None]:
        """Counts a file while it is on its way, so that several at once cannot pass the limit together."""
        self.check(owner, size)
        with self._lock:
            self._reserved[owner] += size
        try:
            self.check(owner)
            try:
                yield
            finally:
                self.measure(owner)
        finally:
            with self._lock:
                self._reserved[owner] -= size
