"""Putting a folder back as a manifest describes it, in place, touching only what differs.

Nothing changes until every blob needed is known to be intact and the disk has space. A restore that
is interrupted is finished by running it again.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Collection

from mayirun.errors import Refusal
from mayirun.workspace import blobs, safe_paths
from mayirun.workspace.manifest import Item, Manifest, StatCache, file_mode, item_without_content, stamp


class Restorer:
    """Recursion follows the manifest, whose depth is limited, and never the folder's own nesting."""

    def __init__(self, manifest: Manifest, store: blobs.Blobs, cache: StatCache, keep: Collection[str]):
        self._manifest = manifest
        self._blobs = store
        self._cache = cache
        self._keep = set(keep)
        self._children: dict[str, dict[str, Item]] = defaultdict(dict)
        for path, item in manifest.items():
            name = path.rpartition("/")[2]
            self._children[path.removesuffix(name)][name] = item
        self._unchanged: set[str] = set()
        self._freed = 0

    def run(self, root: int) -> None:
        self._compare(root, "")
        self._verify(root)
        self._clear(root, "")
        self._fill(root, "")

    def _names(self, folder: int, prefix: str) -> list[str]:
        wanted = self._children[prefix]
        names = os.listdir(folder)
        return [
            name for name in names if prefix or name in wanted or safe_paths.shown(name) not in self._keep
        ]

    def _compare(self, folder: int, prefix: str) -> None:
        """Find what is right already, and how much disk the rest will give back."""
        for name in self._names(folder, prefix):
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            item = self._children[prefix].get(name)
            if item and self._matches(folder, name, status, item):
                self._unchanged.add(prefix + name)
                if item.kind == "folder":
                    with safe_paths.enter(folder, [name]) as inner:
                        self._compare(inner, f"{prefix}{name}/")
            elif stat.S_ISDIR(status.st_mode):
                with safe_paths.enter(folder, [name]) as inner:
                    self._freed += sum(_own_disk(found.status) for found in safe_paths.walk(inner))
            else:
                self._freed += _own_disk(status)

    def _matches(self, folder: int, name: str, status: os.stat_result, item: Item) -> bool:
        if stat.S_ISDIR(status.st_mode):
            return item.kind == "folder"
        if not stat.S_ISREG(status.st_mode):
            return item_without_content(folder, name, status) == item
        if (item.kind, item.mode, item.size) != ("file", file_mode(status), status.st_size):
            return False
        if known := self._cache.get(stamp(status)):
            return known == item.content
        with safe_paths.open_file(folder, name) as file:
            return blobs.digest_of(file, item.size) == item.content

    def _verify(self, root: int) -> None:
        needed = 0
        for path, item in self._manifest.items():
            if item.kind == "file" and path not in self._unchanged:
                disk = self._blobs.disk_if_intact(item.content)
                if disk is None:
                    raise Refusal(
                        f"Nothing was undone: the saved copy of {safe_paths.shown(path)} is missing or damaged."
                    )
                needed += disk
        space = os.fstatvfs(root)
        short = needed - self._freed - space.f_bavail * space.f_frsize
        if short > 0:
            raise Refusal(f"Nothing was undone: the disk is full. Free {short:,} bytes and try again.")

    def _clear(self, folder: int, prefix: str) -> None:
        for name in self._names(folder, prefix):
            if prefix + name not in self._unchanged:
                safe_paths.delete(folder, name)
            elif self._manifest[prefix + name].kind == "folder":
                with safe_paths.enter(folder, [name], write=True) as inner:
                    self._clear(inner, f"{prefix}{name}/")

    def _fill(self, folder: int, prefix: str) -> None:
        for name, item in self._children[prefix].items():
            if prefix + name not in self._unchanged:
                self._create(folder, name, item)
            if item.kind == "folder":
                with safe_paths.enter(folder, [name], write=True) as inner:
                    self._fill(inner, f"{prefix}{name}/")
                safe_paths.set_mode(folder, name, item.mode)

    def _create(self, folder: int, name: str, item: Item) -> None:
        """Sockets and FIFOs hold no data and mean nothing without their process, so they are not remade."""
        if item.kind == "folder":
            os.mkdir(name, 0o700, dir_fd=folder)
        elif item.kind == "link":
            os.symlink(item.content, name, dir_fd=folder)
        elif item.kind == "file":
            file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with os.fdopen(file, "wb") as target, self._blobs.open(item.content) as source:
                blobs.copy(source, target, item.size)
                os.fchmod(file, item.mode)


def _own_disk(status: os.stat_result) -> int:
    return status.st_blocks * 512 if status.st_nlink == 1 else 0
