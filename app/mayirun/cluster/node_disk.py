"""A node's disk, which is only a cache: contents by their hash, and copies of the server's folders."""

import fcntl
import itertools
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path

import platformdirs

from mayirun.cluster import file_sync
from mayirun.cluster.file_sync import Changes, FolderIndex, Listing
from mayirun.errors import Refusal
from mayirun.execution.limits import MB
from mayirun.workspace.blobs import Blobs, digest_of
from mayirun.workspace.folder import remove_tree
from mayirun.workspace.manifest import Manifest

KEEP_SECONDS, KEEP_SECONDS_WHEN_FULL = 24 * 3600, 600
NEARLY_FULL = 10 << 30  # bytes free

Fetch = Callable[[list[str]], Iterable[tuple[str, bytes]]]  # From digests to the pieces of each.


class NodeDisk:
    def __init__(self) -> None:
        cache = os.environ.get("MAYIRUN_CACHE_DIR") or platformdirs.user_cache_path("mayirun")
        self.root, self._root_lock = _claim_folder(Path(cache).resolve() / "node")
        self.contents = Blobs(self.root / "contents")
        self.contents.folder.mkdir()
        self._copies: dict[Path, FolderCopy] = {}
        self._lock = threading.Lock()

    def path(self, on_server: Path) -> Path:
        """The same on every node, as a rule, so that a path in a variable still holds after a move."""
        return self.root / "folders" / os.path.normpath(on_server).lstrip("/")

    def copy_of(self, folder: Path) -> "FolderCopy":
        with self._lock:
            copy = self._copies[folder] = self._copies.get(folder) or FolderCopy(self, folder)
            copy.used = time.time()
            return copy

    def copies(self) -> dict[Path, "FolderCopy"]:
        return self._copies.copy()

    def obtain(self, digests: Iterable[str], fetch: Fetch) -> None:
        missing = []
        for digest in digests:
            try:
                os.utime(self.contents.folder / digest)
            except FileNotFoundError:
                missing.append(digest)
        for digest, pieces in itertools.groupby(fetch(missing) if missing else (), itemgetter(0)):
            with tempfile.NamedTemporaryFile(dir=self.root) as draft:
                draft.writelines(piece for _, piece in pieces)
                size = draft.tell()
                draft.seek(0)
                if digest_of(draft, size) != digest:  # type: ignore[arg-type]
                    raise Refusal("A file changed while it was being sent to the node; try again.")
                with suppress(FileExistsError):
                    os.link(draft.name, self.contents.folder / digest)

    def drop_unused(self, worker_idle: float) -> None:
        """A folder is not removed while a worker may still have it mounted."""
        is_full = shutil.disk_usage(self.root).free < NEARLY_FULL
        oldest = time.time() - (KEEP_SECONDS_WHEN_FULL if is_full else KEEP_SECONDS)
        for content in self.contents.folder.iterdir():
            if content.stat().st_mtime < oldest:
                content.unlink()
        for folder, copy in self.copies().items():
            with self._lock:
                if copy.used < time.time() - max(KEEP_SECONDS, 2 * worker_idle) and not copy.lock.locked():
                    del self._copies[folder]
                    remove_tree(copy.path)

    def close(self) -> None:
        remove_tree(self.root)
        os.close(self._root_lock)


class FolderCopy:
    """Its methods are for whoever holds its lock."""

    def __init__(self, disk: NodeDisk, on_server: Path) -> None:
        self._disk, self.path = disk, disk.path(on_server)
        self._index, self.lock = FolderIndex(self.path), threading.Lock()
        self._prefix = str(disk.path(Path("/")))
        self._listing: Listing | None = None  # With links as the server has them. None if it is not known.
        self.used = 0.0
        self.is_shared = False  # Other folders' workers read it.

    def update(
        self, version: str, get_items: Callable[[], Manifest], fetch: Fetch, folders: Collection[Path]
    ) -> None:
        """Links into `folders` come to lead into their copies."""
        self.used = time.time()
        if (old := self._listing) and old.version == version:
            return
        if old is None:
            self.empty()
        self._listing, items = None, get_items()
        changed = file_sync.changes(old.items if old else {}, items)
        self._disk.obtain(file_sync.contents(changed), fetch)
        for path, item in changed.items():
            if item and item.kind == "link" and any(map(Path(item.content).is_relative_to, folders)):
                changed[path] = item._replace(content=self._prefix + item.content)
        file_sync.apply(self.path, changed, self._disk.contents.open)
        os.utime(self.path)  # Workers take this as the sign to look for new packages.
        self._listing = Listing(items, version)

    @contextmanager
    def changed_by_code(
        self, disk_limit: int, deliver: Callable[[Changes, dict[str, str]], None]
    ) -> Iterator[None]:
        """Afterwards, `deliver` gets what has changed, and the paths of the contents that the server lacks."""
        old, self._listing = self._listing, None
        assert old
        yield
        # The limit is only watched, so a run can pass it, and by far with files that are all holes.
        items = self._index.scan(sum(item.size for item in old.items.values()) + 2 * disk_limit * MB).items
        for path, item in items.items():
            if item.kind == "link" and item.content.startswith(f"{self._prefix}/"):
                items[path] = item._replace(content=item.content.removeprefix(self._prefix))
        self._listing = Listing.of(items)
        if changed := file_sync.changes(old.items, items):
            known = file_sync.contents(old.items)
            deliver(changed, {d: path for d, path in file_sync.contents(changed).items() if d not in known})

    def empty(self) -> None:
        """The folder itself stays, since a worker may have it mounted."""
        self._listing = None
        self.path.mkdir(parents=True, exist_ok=True)
        file_sync.apply(self.path, dict.fromkeys(os.listdir(self.path)), self._disk.contents.open)  # noqa: PTH208


def _claim_folder(parent: Path) -> tuple[Path, int]:
    """The first numbered folder that no other server is using. What those that ended have left is removed."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    claimed = None
    for number in itertools.count():
        if claimed and not (parent / f"{number}.lock").exists():
            break
        lock = os.open(parent / f"{number}.lock", os.O_CREAT | os.O_RDWR, 0o600)
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(parent / str(number))
            if not claimed:
                claimed = parent / str(number), lock
                continue
        os.close(lock)
    assert claimed
    claimed[0].mkdir()
    return claimed
