"""The servers and keys that were entered in Settings. The keys have a file of their own, which backups leave out."""

from pathlib import Path

from mayirun.json_file import JsonFile
from mayirun.settings import saved_file


class SavedServers:
    def __init__(self, folder: Path) -> None:
        self._file, self._keys = saved_file(folder), JsonFile(folder / "keys.json")

    def addresses(self) -> list[str]:
        if not isinstance(addresses := self._file.read().get("servers", []), list):
            raise self._file.damaged()
        return list(map(str, addresses))

    def key(self, address: str) -> str:
        return str(self._keys.read().get(address, ""))

    def add(self, address: str, key: str) -> None:
        self.set_key(address, key)
        with self._file.change() as saved:
            saved["servers"] = [*saved.get("servers", []), address]

    def remove(self, address: str) -> None:
        self.set_key(address, "")
        with self._file.change() as saved:
            saved["servers"] = [other for other in saved.get("servers", []) if other != address]

    def set_key(self, address: str, key: str) -> None:
        with self._keys.change() as keys:
            keys.pop(address, None)
            keys.update({address: key} if key else {})
