"""Bringing a copy of a folder in line with another, by content hash. Code may have written to either."""

import hashlib
import math
import os
import secrets
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from mayirun.errors import Refusal, TooLarge
from mayirun.workspace import blobs, manifest, safe_paths
from mayirun.workspace.folder import MAX_DEPTH
from mayirun.workspace.manifest import Item, Manifest, StatCache

MAX_ITEMS = 200_000
PIECE = 4 << 20  # bytes
CLOCK_TICK = 2 * 10**9  # nanoseconds, on the coarsest file system

Changes = dict[str, Item | None]  # By path. None is for what has gone.
Opener = Callable[[str], AbstractContextManager[BinaryIO]]  # Gives the content that has this digest.


@dataclass(frozen=True)
class Listing:
    items: Manifest
    version: str

    @classmethod
    def of(cls, items: Manifest) -> "Listing":
        return cls(items, hashlib.sha256(manifest.encode(items)).hexdigest())


class FolderIndex:
    """Lists a folder, and reads only the files that have changed since the last time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._lock = threading.Lock()
        self._digests: StatCache = {}
        self._latest, self._stamp = Listing.of({}), ""

    def scan(self, max_bytes: float = math.inf) -> Listing:
        """Sockets and pipes are left out, since they mean nothing on another machine."""
        with self._lock:
            return self._scan(max_bytes)

    def scan_if_touched(self) -> Listing:
        """For packages and a project's files, whose every change also changes the folder's own time."""
        with self._lock:
            status = self.folder.stat()
            if manifest.stamp(status) != self._stamp:
                is_settled = time.time_ns() - status.st_ctime_ns > CLOCK_TICK
                self._latest = self._scan(math.inf)
                self._stamp = manifest.stamp(status) if is_settled else ""
            return self._latest

    def _scan(self, max_bytes: float) -> Listing:
        items: Manifest = {}
        digests: StatCache = {}
        with safe_paths.open_root(self.folder) as root, closing(safe_paths.walk(root)) as walk:
            for found in walk:
                if len(found.folders) > MAX_DEPTH or len(items) >= MAX_ITEMS:
                    raise TooLarge(
                        f"A folder on a cluster may have {MAX_ITEMS:,} files, nested {MAX_DEPTH} deep."
                    )
                max_bytes -= found.status.st_size * stat.S_ISREG(found.status.st_mode)
                if max_bytes < 0:
                    raise TooLarge("They are more than twice `disk_limit`.")
                with suppress(FileNotFoundError):
                    if (item := self._item(found, digests)).kind != "special":
                        items[found.path] = item
        self._digests = digests
        return Listing.of(items)

    def _item(self, found: safe_paths.WalkEntry, digests: StatCache) -> Item:
        status, stamp = found.status, manifest.stamp(found.status)
        if not stat.S_ISREG(status.st_mode):
            return manifest.item_without_content(found.parent, found.name, status)
        if digest := self._digests.get(stamp):
            digests[stamp] = digest
        else:
            with safe_paths.open_file(found.parent, found.name) as file:
                is_stable = manifest.stabilize_stamp(file, status)
                digest = blobs.digest_of(file, status.st_size)
                if is_stable and manifest.stamp(os.fstat(file.fileno())) == stamp:
                    digests[stamp] = digest
        return Item("file", manifest.file_mode(status), status.st_size, digest)


def changes(old: Manifest, new: Manifest) -> Changes:
    return {path: new.get(path) for path in old.keys() | new.keys() if old.get(path) != new.get(path)}


def contents(items: Mapping[str, Item | None]) -> dict[str, str]:
    """A path for each digest."""
    return {item.content: path for path, item in items.items() if item and item.kind == "file"}


@contextmanager
def open_path(folder: Path, path: str) -> Iterator[BinaryIO]:
    with (
        safe_paths.open_root(folder.resolve()) as root,
        _parent(root, path, write=False) as (parent, name),
        safe_paths.open_file(parent, name) as file,
    ):
        yield file


def pieces(file: BinaryIO) -> Iterator[bytes]:
    """At least one."""
    yield file.read(PIECE)
    yield from iter(lambda: file.read(PIECE), b"")


def apply(folder: Path, changed: Changes, open_content: Opener) -> None:
    """Nothing changes until every new file is written and checked."""
    prefix = f".incoming-{secrets.token_hex(8)}-"
    drafts: dict[str, str] = {}
    with safe_paths.open_root(folder) as root:
        try:
            for path, item in changed.items():
                if item and item.kind == "file":
                    drafts[path] = f"{prefix}{len(drafts)}"
                    _write(root, drafts[path], path, item, open_content)
            for path in sorted(changed):
                _put(root, path, changed[path], drafts.get(path, ""))
            for path, item in changed.items():
                if item and item.kind == "folder":
                    with _parent(root, path) as (parent, name):
                        safe_paths.set_mode(parent, name, item.mode)
        finally:
            for draft in drafts.values():
                safe_paths.delete(root, draft)


def _write(root: int, draft: str, path: str, item: Item, open_content: Opener) -> None:
    file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=root)
    with os.fdopen(file, "wb") as target, open_content(item.content) as source:
        if blobs.copy(source, target, item.size) != item.content:
            raise Refusal(f"{safe_paths.shown(path)} changed while it was being copied; try again.")
        os.fchmod(file, item.mode)


def _put(root: int, path: str, item: Item | None, draft: str) -> None:
    if item is None:
        # Its folder may have gone before it, or be a file now.
        with suppress(FileNotFoundError, NotADirectoryError), _parent(root, path) as (parent, name):
            safe_paths.delete(parent, name)
        return
    with _parent(root, path) as (parent, name):
        with suppress(FileNotFoundError):
            is_folder = stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode)
            if is_folder and item.kind == "folder":
                return
            if is_folder or item.kind != "file":
                safe_paths.delete(parent, name)
        if item.kind == "folder":
            os.mkdir(name, 0o700, dir_fd=parent)
        elif item.kind == "link":
            os.symlink(item.content, name, dir_fd=parent)
        else:
            os.replace(draft, name, src_dir_fd=root, dst_dir_fd=parent)


@contextmanager
def _parent(root: int, path: str, write: bool = True) -> Iterator[tuple[int, str]]:
    *folders, name = safe_paths.parts(safe_paths.shown(path))
    with safe_paths.enter(root, folders, write) as parent:
        yield parent, name


def in_batches(
    files: Iterable[tuple[str, AbstractContextManager[BinaryIO]]],
) -> Iterator[list[tuple[str, bytes]]]:
    """The files' pieces, each with its file's name, so that many small files make one message."""
    batch, size = [], 0
    for name, opening in files:
        with opening as file:
            for piece in pieces(file):
                batch.append((name, piece))
                if (size := size + len(name) + len(piece)) >= PIECE:
                    yield batch
                    batch, size = [], 0
    if batch:
        yield batch
