"""Empty folders that are made ahead of the chat that will own them.

A chat's folder may be empty too, so a spare is told apart by a marker beside it, which its server keeps
locked. Only a folder with an unlocked marker is ever removed, and only if it is empty.
"""

import fcntl
import uuid
from contextlib import suppress
from pathlib import Path

MARKER = ".spare-"


def make_folder(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / uuid.uuid4().hex
    folder.mkdir(mode=0o700)
    return folder


class SpareFolder:
    def __init__(self, parent: Path) -> None:
        self.path = make_folder(parent)
        self._marker = parent / f"{MARKER}{self.path.name}"
        # It gets its name only once it is locked, so that nobody takes it for a stale one.
        unnamed = self.path / MARKER
        self._lock_file = unnamed.open("x")
        fcntl.flock(self._lock_file, fcntl.LOCK_EX)
        unnamed.rename(self._marker)

    def claim(self) -> None:
        self._marker.unlink(missing_ok=True)
        self._lock_file.close()

    def remove(self) -> None:
        with suppress(OSError):
            self.path.rmdir()
        self.claim()


def remove_stale(parent: Path) -> None:
    """Remove the spares of servers that crashed."""
    for marker in parent.glob(f"{MARKER}?*"):
        with suppress(OSError), marker.open() as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            marker.unlink()  # Fails if the folder was claimed since the marker was opened.
            (parent / marker.name.removeprefix(MARKER)).rmdir()
