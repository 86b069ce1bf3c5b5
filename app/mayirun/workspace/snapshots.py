"""Records of a chat's folder, variables and database tables, for showing what a run changed and for undoing it.

The store holds `blobs/`, `manifests/` (named by digest, dated by their latest use) and a stat cache.
A manifest is written after its blobs and dropped before them, so every snapshot that exists is whole.
The cache describes the folder's newest snapshot.
"""

import fcntl
import hashlib
import json
import os
import shutil
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from mayirun.errors import NotFound, Refusal, TooLarge
from mayirun.messages import Change
from mayirun.workspace import diffs, manifest, safe_paths
from mayirun.workspace.blobs import DIGEST, Blobs
from mayirun.workspace.folder import MAX_DEPTH
from mayirun.workspace.manifest import Item, Manifest, StatCache
from mayirun.workspace.restore import Restorer

MAX_BYTES = 4_000_000_000
MAX_ITEMS = 50_000
MAX_PATH_CHARS = 1024
MAX_DIFFS = 20
SPARE_BYTES = 50 << 20  # of disk that variables and tables leave to the runs themselves
NO_DIFF = f"[Diff left out: only the first {MAX_DIFFS} text files of a run get one.]\n"


class Snapshots:
    def __init__(self, folder: Path, store: Path) -> None:
        self._folder = folder
        self._store = store
        self._blobs = Blobs(store / "blobs")
        self._manifests = store / "manifests"
        self._cache = store / "stat-cache.json"

    def take(self) -> str:
        """Record the folder and give the snapshot's id."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._locked(), safe_paths.open_root(self._folder) as root:
                try:
                    return self._take(root)
                except (OSError, Refusal):
                    self._drop_until(None)  # Half a snapshot must not hold on to a full disk.
                    raise
        except OSError as error:
            raise Refusal(f"The folder could not be recorded for undo: {safe_paths.cause(error)}") from error

    def changes(self, before: str, after: str) -> tuple[Change, ...]:
        """What differs, by path. A folder is listed only when its contents do not already imply it."""
        if before == after:
            return ()
        old, new = self._load(before), self._load(after)
        paths = sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))
        parents = {path.rpartition("/")[0] for path in paths}
        changes = []
        diffed = 0
        for path in paths:
            was, now = old.get(path), new.get(path)
            if path in parents and not (was and now):
                continue
            diff = self._diff(safe_paths.shown(path), was, now, wanted=diffed < MAX_DIFFS)
            diffed += bool(diff)
            kind: Literal["created", "changed", "deleted"]
            kind = "changed" if was and now else "created" if now else "deleted"
            size = (now or old[path]).size
            changes.append(Change(safe_paths.shown(path), kind, size, _digest(now), diff))
        return tuple(changes)

    def without_changes(self, before: str, after: str) -> str:
        """A snapshot of the folder as it is now, but for the changes between these two."""
        old, new, items = self._load(before), self._load(after), self._load(self.take())
        paths = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
        touched = {path for path in paths if items.get(path) != new.get(path)}
        items = {path: items[path] for path in items.keys() - paths} | {
            path: old[path] for path in old.keys() & paths
        }
        # What was added to a folder that is to go, or was in one that has gone, counts too.
        folders = {"", *(path for path, item in items.items() if item.kind == "folder")}
        if touched := touched | {path for path in items if path.rpartition("/")[0] not in folders}:
            raise Refusal(
                f"Nothing was undone: {safe_paths.shown(min(touched))} has been changed since that run."
            )
        with _explained(), self._locked():
            return self._write_manifest(items)

    def restore(self, snapshot: str, keep: Collection[str] = ()) -> None:
        """Put the folder back. Top-level names in `keep` that the snapshot lacks are left alone."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._locked(), safe_paths.open_root(self._folder) as root:
                Restorer(self._load(snapshot), self._blobs, self._read_cache(), keep).run(root)
        except OSError as error:
            raise Refusal(f"Undo did not finish: {safe_paths.cause(error)}") from error

    def has(self, snapshot: str) -> bool:
        return bool(DIGEST.fullmatch(snapshot)) and (self._manifests / snapshot).exists()

    def open_blob(self, digest: str) -> BinaryIO:
        return self._blobs.open(digest)

    def blob_size(self, digest: str) -> int:
        """0 if there is no such blob."""
        with suppress(NotFound), self._blobs.open(digest) as file:
            return file.seek(0, os.SEEK_END)
        return 0

    def add_blob(self, file: BinaryIO) -> str:
        """It lasts only until the next pruning, unless `keep` is given its digest."""
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        with _explained(), self._locked():
            if shutil.disk_usage(self._store).free < size + SPARE_BYTES:
                raise Refusal("the disk is nearly full")
            return self._blobs.add(file, size)

    def keep(self, digests: Collection[str], text: str = "") -> str:
        """A snapshot of blobs that are no folder's, with a text that says what they are."""
        items = {digest: Item("file", 0, self.blob_size(digest), digest) for digest in digests}
        if not all(item.size for item in items.values()):
            raise Refusal("It could not be recorded for undo: a part of it is gone.")
        with _explained(), self._locked():
            return self._write_manifest(items | {"": Item("special", content=text)})

    def text(self, snapshot: str) -> str:
        return self._load(snapshot).get("", Item("special")).content

    def size(self) -> int:
        with self._locked():
            return sum(_sizes(self._blobs.folder).values()) + sum(_sizes(self._manifests).values())

    def prune(self, limit: int, keep: Collection[str]) -> bool:
        """Drop the oldest snapshots, but none in `keep`, until the store fits `limit` bytes. True if it did not."""
        if not self._store.exists() or self.size() <= limit:
            return False
        with self._locked():
            self._drop_until(limit, keep)
        return True

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._store.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._blobs.folder.mkdir(exist_ok=True)
        self._manifests.mkdir(exist_ok=True)
        lock = os.open(self._store, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _take(self, root: int) -> str:
        known = self._read_cache()
        cache: StatCache = {}
        items: Manifest = {}
        unread: dict[str, os.stat_result] = {}
        # The whole folder is measured before any file is copied, so that a refusal is quick.
        for path, found in _walk_within_limits(root):
            status = found.status
            if not stat.S_ISREG(status.st_mode):
                with suppress(FileNotFoundError):
                    items[path] = manifest.item_without_content(found.parent, found.name, status)
            elif digest := known.get(stamp := manifest.stamp(status)):
                cache[stamp] = digest
                items[path] = Item("file", manifest.file_mode(status), status.st_size, digest)
            else:
                unread[path] = status
        for path, status in unread.items():
            with suppress(FileNotFoundError, NotADirectoryError):
                items[path] = self._record_file(root, path, status, cache)

        snapshot = self._write_manifest(items)
        if cache != known:
            self._write(self._cache, json.dumps(cache).encode())
        return snapshot

    def _write_manifest(self, items: Manifest) -> str:
        data = manifest.encode(items)
        snapshot = hashlib.sha256(data).hexdigest()
        file = self._manifests / snapshot
        if not file.exists() or file.stat().st_size != len(data):
            self._write(file, data)
        now = time.time_ns()  # Finer than the file system's own clock, so the order of snapshots is exact.
        os.utime(file, ns=(now, now))
        return snapshot

    def _record_file(self, root: int, path: str, status: os.stat_result, cache: StatCache) -> Item:
        *folders, name = path.split("/")
        with safe_paths.enter(root, folders) as parent, safe_paths.open_file(parent, name) as file:
            stable = manifest.stabilize_stamp(file, status)
            digest = self._blobs.add(file, status.st_size)
            if stable and manifest.stamp(os.fstat(file.fileno())) == manifest.stamp(status):
                cache[manifest.stamp(status)] = digest
            return Item("file", manifest.file_mode(status), file.tell(), digest)

    def _write(self, path: Path, data: bytes) -> None:
        temporary = self._store / "draft"
        try:
            temporary.write_bytes(data)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)

    def _read_cache(self) -> StatCache:
        try:
            return dict(json.loads(self._cache.read_bytes()))
        except (FileNotFoundError, ValueError):
            return {}

    def _load(self, snapshot: str) -> Manifest:
        if not self.has(snapshot):
            raise Refusal(
                "The folder as it was then is no longer kept: old records are dropped to save disk."
            )
        data = (self._manifests / snapshot).read_bytes()
        if hashlib.sha256(data).hexdigest() != snapshot:
            raise Refusal("The record of the folder as it was then is damaged, so it cannot be used.")
        return manifest.decode(data)

    def _diff(self, path: str, was: Item | None, now: Item | None, wanted: bool) -> str:
        if _digest(was) == _digest(now):
            return ""
        with ExitStack() as opened:
            before, after = (
                opened.enter_context(self._blobs.open(digest)) if digest else None
                for digest in (_digest(was), _digest(now))
            )
            if not all(diffs.is_text(file) for file in (before, after) if file):
                return ""
            return diffs.unified(path, before, after) if wanted else NO_DIFF

    def _drop_until(self, limit: int | None, keep: Collection[str] = ()) -> None:
        """Drop unused blobs, and old snapshots too while the store is over a given limit."""
        blob_sizes, manifest_sizes = _sizes(self._blobs.folder), _sizes(self._manifests)
        oldest_first = sorted(manifest_sizes, key=lambda name: (self._manifests / name).stat().st_mtime_ns)
        references = Counter(digest for snapshot in oldest_first for digest in self._digests(snapshot))
        total = sum(blob_sizes.get(digest, 0) for digest in references) + sum(manifest_sizes.values())
        if limit is not None:  # Where those that must stay fill it, small ones are not dropped for nothing.
            kept = set().union(*map(self._digests, keep))
            limit = max(limit, sum(blob_sizes.get(digest, 0) for digest in kept) + limit // 8)
        for snapshot in (snapshot for snapshot in oldest_first if snapshot not in keep):
            if limit is None or total <= limit:
                break
            digests = self._digests(snapshot)
            (self._manifests / snapshot).unlink()
            references.subtract(digests)
            total -= manifest_sizes[snapshot] + sum(
                blob_sizes.get(d, 0) for d in digests if not references[d]
            )
        unused = {digest for digest in blob_sizes if not references[digest]}
        if not unused.isdisjoint(self._read_cache().values()):
            self._cache.unlink()
        for digest in unused:
            (self._blobs.folder / digest).unlink(missing_ok=True)

    def _digests(self, snapshot: str) -> set[str]:
        try:
            return {item.content for item in self._load(snapshot).values() if item.kind == "file"}
        except Refusal:
            return set()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refusal(f"It could not be recorded for undo: {safe_paths.cause(error)}") from error


def _digest(item: Item | None) -> str:
    return item.content if item and item.kind == "file" else ""


def _sizes(folder: Path) -> dict[str, int]:
    with os.scandir(folder) as entries:
        return {entry.name: entry.stat().st_blocks * 512 for entry in entries}


def _walk_within_limits(root: int) -> Iterator[tuple[str, safe_paths.WalkEntry]]:
    size = 0
    with closing(safe_paths.walk(root)) as walk:
        for count, found in enumerate(walk, 1):
            size += found.status.st_size if stat.S_ISREG(found.status.st_mode) else 0
            if len(found.folders) > MAX_DEPTH:
                passed = f"folders nested more than {MAX_DEPTH} deep"
            elif len(path := found.path) > MAX_PATH_CHARS:
                passed = f"a path of more than {MAX_PATH_CHARS:,} characters"
            elif count > MAX_ITEMS:
                passed = f"more than {MAX_ITEMS:,} files and folders"
            elif size > MAX_BYTES:
                passed = f"more than {MAX_BYTES / 1e9:g} GB of files"
            else:
                yield path, found
                continue
            raise TooLarge(
                f"The folder cannot be recorded for undo: it has {passed}. Delete what is not needed."
            )
