"""What a snapshot holds, and how a folder's present contents are recognised without reading them."""

import json
import os
import stat
import time
from typing import BinaryIO, Literal, NamedTuple

_WORTH_WAITING_BYTES = 1 << 20
_SECOND = 10**9


class Item(NamedTuple):
    """Times and owners are left out, so that equal folders have equal manifests."""

    kind: Literal["file", "folder", "link", "special"]
    mode: int = 0
    size: int = 0
    content: str = ""  # A file's digest or a link's target.


Manifest = dict[str, Item]  # By path as it is on disk, which need not be valid Unicode.
StatCache = dict[str, str]  # A file's digest by its stamp.


def encode(manifest: Manifest) -> bytes:
    return json.dumps(manifest, sort_keys=True, separators=(",", ":")).encode("ascii")


def decode(data: bytes) -> Manifest:
    return {path: Item(*fields) for path, fields in json.loads(data).items()}


def file_mode(status: os.stat_result) -> int:
    """Without set-id bits: the server never makes such a file on behalf of code."""
    return status.st_mode & 0o777


def item_without_content(parent: int, name: str, status: os.stat_result) -> Item:
    """The item for anything but a regular file."""
    if stat.S_ISDIR(status.st_mode):
        return Item("folder", stat.S_IMODE(status.st_mode))
    if stat.S_ISLNK(status.st_mode):
        return Item("link", content=os.readlink(name, dir_fd=parent))
    return Item("special")


def stamp(status: os.stat_result) -> str:
    """Code can set a file's size and mtime back, but not its ctime."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def stabilize_stamp(file: BinaryIO, status: os.stat_result) -> bool:
    """Call before reading a file. True if every write from now on is sure to change its stamp."""
    if hasattr(os, "posix_fadvise"):
        # Only the first write to a mapped page is stamped. Starting write-back makes the next one a first.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    # File times move in ticks, and a second write within one tick leaves them as they are.
    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    remaining = status.st_ctime_ns + tick - time.time_ns()
    if 0 < remaining <= _SECOND // 50 and status.st_size >= _WORTH_WAITING_BYTES:
        time.sleep(remaining / _SECOND)
        return True
    return remaining <= 0
