"""Moving through a folder that untrusted code can write to, perhaps at this very moment.

Every step is one name relative to an open folder, and no step follows a link. What code has locked
(mode 000) is still ours, so it is unlocked for as long as it is needed and then locked again.
"""

import errno
import os
import re
import stat
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# If a FIFO or terminal takes a file's place after it was looked at, opening it must do nothing.
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# Below this depth a walk holds only the innermost folder open, so no nesting exhausts descriptors.
_HELD_LEVELS = 16

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\udc80-\udcff]|\\(?=x[0-9a-f]{2})")
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")


def shown(path: str) -> str:
    r"""Spell a path as one line of valid Unicode, with `\xff` for an odd byte. `parts` reverses it."""
    text = os.fsencode(path).decode("utf-8", "surrogateescape")
    return _UNPRINTABLE.sub(lambda odd: f"\\x{ord(odd[0]) & 0xFF:02x}", text)


def parts(path: str) -> list[str]:
    """The names on disk for a shown path. Raises FileNotFoundError unless it leads only downwards."""
    raw = _ESCAPE.sub(lambda code: bytes([int(code[1], 16)]), path.encode("utf-8", "surrogatepass"))
    names = os.fsdecode(raw).split("/")
    if b"\0" in raw or any(name in ("", ".", "..") for name in names):
        raise FileNotFoundError(errno.ENOENT, "not a path inside the folder")
    return names


def set_mode(parent: int | None, name: str, mode: int) -> None:
    if not hasattr(os, "O_PATH"):
        os.chmod(name, mode, dir_fd=parent, follow_symlinks=False)
        return
    # Linux has no chmod that leaves links alone, so pin the inode first.
    pinned = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    try:
        if not stat.S_ISLNK(os.fstat(pinned).st_mode):
            Path(f"/proc/self/fd/{pinned}").chmod(mode)
    finally:
        os.close(pinned)


def _unlock(parent: int | None, name: str, rights: int) -> tuple[int, int | None]:
    """Open a folder with the owner's `rights`. Also gives the mode to put back, if it was changed."""
    found = os.stat(name, dir_fd=parent, follow_symlinks=False)
    locked = None
    if stat.S_ISDIR(found.st_mode) and found.st_mode & rights != rights:
        locked = stat.S_IMODE(found.st_mode)
        set_mode(parent, name, locked | rights)
    return os.open(name, _FOLDER, dir_fd=parent), locked


def _close(folder: int, locked: int | None) -> None:
    try:
        if locked is not None:
            os.fchmod(folder, locked)
    finally:
        os.close(folder)


@contextmanager
def open_root(root: Path) -> Iterator[int]:
    """Open a chat's folder. It is left unlocked, since no worker could start in it otherwise."""
    folder, _ = _unlock(None, str(root), stat.S_IRWXU)
    try:
        yield folder
    finally:
        os.close(folder)


@contextmanager
def enter(start: int, names: Sequence[str], write: bool = False) -> Iterator[int]:
    """Open the folder that `names` lead to."""
    with ExitStack() as opened:
        folder = start
        for name in names:
            folder, locked = _unlock(folder, name, 0o700 if write else 0o500)
            opened.callback(_close, folder, locked)
        yield folder


def open_file(parent: int, name: str) -> BinaryIO:
    """Open a regular file for reading. Anything else raises OSError."""
    mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    if stat.S_ISREG(mode):
        locked = not mode & stat.S_IRUSR
        if locked:
            set_mode(parent, name, stat.S_IMODE(mode) | stat.S_IRUSR)
        file = os.open(name, _FILE, dir_fd=parent)
        if stat.S_ISREG(os.fstat(file).st_mode):
            if locked:
                os.fchmod(file, stat.S_IMODE(mode))
            return os.fdopen(file, "rb")
        os.close(file)
    raise FileNotFoundError(errno.ENOENT, "not a regular file")


class WalkEntry(NamedTuple):
    """One thing met on a walk. `parent` and `folders` hold only until the walk's next step."""

    parent: int
    folders: list[str]
    name: str
    status: os.stat_result

    @property
    def path(self) -> str:
        return "/".join((*self.folders, self.name))


@dataclass
class _Level:
    folder: int | None
    status: os.stat_result
    locked: int | None = None
    waiting: list[str] = field(default_factory=list)


def walk(start: int, write: bool = False) -> Generator[WalkEntry, None, None]:
    """Everything below an open folder, at any depth, each folder after its contents.

    What vanishes or is swapped during the walk is passed over.
    """
    levels = [_Level(os.dup(start), os.fstat(start))]
    folders: list[str] = []
    try:
        yield from _list(levels[0], folders)
        while len(levels) > 1 or levels[0].waiting:
            level = levels[-1]
            if level.folder is not None and level.waiting:
                name = level.waiting.pop()
                if _step_down(levels, level.folder, name, write):
                    folders.append(name)
                    yield from _list(levels[-1], folders)
            else:
                parent, name = _step_up(levels), folders.pop()
                if parent is not None:
                    yield WalkEntry(parent, folders, name, level.status)
    finally:
        while len(levels) > 1:
            _step_up(levels)
        if levels[0].folder is not None:
            os.close(levels[0].folder)


def _list(level: _Level, folders: list[str]) -> Iterator[WalkEntry]:
    assert level.folder is not None
    with os.scandir(level.folder) as entries:
        for entry in entries:
            try:
                status = entry.stat(follow_symlinks=False)
            except (FileNotFoundError, PermissionError):
                continue
            if stat.S_ISDIR(status.st_mode):
                level.waiting.append(entry.name)
            else:
                yield WalkEntry(level.folder, folders, entry.name, status)


def _step_down(levels: list[_Level], parent: int, name: str, write: bool) -> bool:
    try:
        status = os.stat(name, dir_fd=parent, follow_symlinks=False)
        folder, locked = _unlock(parent, name, 0o700 if write else 0o500)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return False
        raise
    if len(levels) > _HELD_LEVELS:
        os.close(parent)
        levels[-1].folder = None
    levels.append(_Level(folder, status, locked))
    return True


def _step_up(levels: list[_Level]) -> int | None:
    """Leave the innermost folder and give its parent, or None if it has been moved elsewhere."""
    left, above = levels.pop(), levels[-1]
    if left.folder is not None:
        if above.folder is None:
            with suppress(OSError):
                folder = os.open("..", _FOLDER, dir_fd=left.folder)
                if os.path.samestat(os.fstat(folder), above.status):
                    above.folder = folder
                else:
                    os.close(folder)
        _close(left.folder, left.locked)
    return above.folder


def empty(folder: int) -> None:
    """Delete everything inside an open folder."""
    # Deleting while listing can skip entries on some file systems, and code may still be adding more.
    for _ in range(5):
        found_any = False
        for found in walk(folder, write=True):
            found_any = True
            with suppress(OSError):
                delete = os.rmdir if stat.S_ISDIR(found.status.st_mode) else os.unlink
                delete(found.name, dir_fd=found.parent)
        if not found_any:
            return


def delete(parent: int, name: str) -> None:
    """Delete a file, link or whole folder, if it is there."""
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
            with enter(parent, [name], write=True) as folder:
                empty(folder)
            os.rmdir(name, dir_fd=parent)
        else:
            os.unlink(name, dir_fd=parent)


def cause(error: OSError) -> str:
    """Why the file system refused, and the fix, as the end of a sentence."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full. Free some space and try again."
    return f"{error.strerror or error}. Stop any code that is still running, then try again."
