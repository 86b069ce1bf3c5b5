"""How much disk each guest uses. It is measured after each change, so that checking it costs nothing."""

from mayirun.errors import TooLarge
from mayirun.settings import MB, Settings
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.store.people import People
from mayirun.workspace.folder import Folder


class Quota:
    def __init__(self, data: DataDir, people: People, settings: Settings) -> None:
        self._data, self._people, self._settings = data, people, settings
        self._used: dict[int, int] = {}

    def measure(self, owner: int) -> None:
        if owner != OWNER:
            self._used[owner] = Folder(self._data.home(owner)).size() + self._people.text_size(owner)

    def used(self, owner: int) -> int:
        if owner not in self._used:
            self.measure(owner)
        return self._used.get(owner, 0)

    def has_space(self, owner: int, size: int = 0) -> bool:
        return owner == OWNER or self.used(owner) + size <= self._settings.guest_disk * MB

    def check(self, owner: int, size: int = 0) -> None:
        if not self.has_space(owner, size):
            raise TooLarge(
                f"A guest's chats and files may take {self._settings.guest_disk:,} MB in all, "
                "and this would pass that; delete some chats, or ask the owner to raise guest_disk."
            )

    def reserve(self, owner: int, size: int) -> None:
        """Count a file that is on its way, so that several at once cannot pass the limit together."""
        self.check(owner, size)
        if owner != OWNER:
            self._used[owner] += size
