"""A chat's folder as the server sees it: list, read, add and delete files.

Paths in and out are spelled by `safe_paths.shown`, so they are always one line of valid Unicode.
"""

import heapq
import itertools
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from mayirun.errors import NotFound, Refusal, TooLarge
from mayirun.workspace import safe_paths

MAX_DEPTH = 64
MAX_NAME_BYTES = 255
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Entry:
    path: str
    size: int


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def entries(self, limit: int = 500) -> tuple[list[Entry], int]:
        """Up to `limit` regular files sorted by path, and how many there are in all.

        The shallowest are chosen, so that a large subfolder cannot push attachments off the list.
        Files more than MAX_DEPTH folders down are only counted.
        """
        total = 0

        def files() -> Iterator[tuple[int, str, int]]:
            nonlocal total
            for found in self._walk():
                if stat.S_ISREG(found.status.st_mode):
                    total += 1
                    if len(found.folders) <= MAX_DEPTH:
                        yield len(found.folders), found.path, found.status.st_size

        chosen = heapq.nsmallest(max(limit, 1), files())[:limit]
        entries = [Entry(safe_paths.shown(path), size) for _, path, size in chosen]
        return sorted(entries, key=lambda entry: (entry.path.casefold(), entry.path)), total

    def size(self) -> int:
        """Bytes of disk in use: whole blocks, nothing for holes, and hard-linked files once."""
        total = 0
        linked: set[int] = set()
        for found in self._walk():
            if found.status.st_ino not in linked:
                total += found.status.st_blocks * 512
                if found.status.st_nlink > 1:
                    linked.add(found.status.st_ino)
        return total

    def open(self, path: str) -> BinaryIO:
        try:
            *folders, name = _parts(path)
            with safe_paths.open_root(self.root) as root, safe_paths.enter(root, folders) as parent:
                return safe_paths.open_file(parent, name)
        except OSError:
            raise _missing(path) from None

    def save(self, name: str, stream: BinaryIO, limit: int, least: int = 0) -> Entry:
        """Store a stream of `least` to `limit` bytes under a free name. The file appears whole or not at all."""
        name = _plain_name(name)
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            with safe_paths.open_root(self.root) as root:
                file, temporary = _open_temporary(root)
                try:
                    size = _receive(name, stream, file, limit)
                    if size < least:
                        raise Refusal("The file did not arrive whole; attach it again.")
                    return Entry(safe_paths.shown(_give_free_name(root, file, temporary, name)), size)
                finally:
                    os.close(file)
                    if temporary:
                        safe_paths.delete(root, temporary)
        except OSError as error:
            raise Refusal(f"{name} was not saved: {safe_paths.cause(error)}") from error

    def remove(self, path: str) -> None:
        """Delete a file, a link (never its target) or a whole subfolder."""
        found = False
        try:
            *folders, name = _parts(path)
            with (
                safe_paths.open_root(self.root) as root,
                safe_paths.enter(root, folders, write=True) as parent,
            ):
                os.stat(name, dir_fd=parent, follow_symlinks=False)
                found = True
                safe_paths.delete(parent, name)
        except OSError as error:
            if not found:
                raise _missing(path) from None
            raise Refusal(f"The file was not deleted: {safe_paths.cause(error)}") from error

    def _walk(self) -> Iterator[safe_paths.WalkEntry]:
        try:
            with safe_paths.open_root(self.root) as root:
                yield from safe_paths.walk(root)
        except FileNotFoundError:
            return
        except OSError as error:
            raise Refusal(f"This chat's folder cannot be listed: {safe_paths.cause(error)}") from error


class LinkingFolder(Folder):
    """Also has the files of another folder, where it has none of that name itself."""

    def __init__(self, root: Path, linked: Folder) -> None:
        super().__init__(root)
        self._linked = linked

    def entries(self, limit: int = 500) -> tuple[list[Entry], int]:
        own, total = super().entries(limit)
        names = {entry.path for entry in own}
        linked = [entry for entry in self._linked.entries(limit)[0] if entry.path not in names]
        return [*linked, *own], total + len(linked)

    def open(self, path: str) -> BinaryIO:
        try:
            return super().open(path)
        except NotFound:
            return self._linked.open(path)


def remove_tree(root: Path) -> None:
    """Delete a chat's folder, whatever was left in it. One that is already gone is no error."""
    try:
        with suppress(FileNotFoundError):
            parent = os.open(root.parent, os.O_RDONLY | os.O_DIRECTORY)
            try:
                safe_paths.delete(parent, root.name)
            finally:
                os.close(parent)
    except OSError as error:
        raise Refusal(f"This chat's folder was not fully deleted: {safe_paths.cause(error)}") from error


def _parts(path: str) -> list[str]:
    names = safe_paths.parts(path)
    if len(names) > MAX_DEPTH + 1:
        raise FileNotFoundError
    return names


def _missing(path: str) -> NotFound:
    return NotFound(f"There is no file {path[:200]!r} in this chat's folder.")


def _plain_name(name: str) -> str:
    name = re.split(r"[/\\]", name)[-1]
    name = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "_", name)
    if name.strip() in ("", ".", ".."):
        raise Refusal("The file has no name. Give it one and attach it again.")
    return name


def _candidates(name: str) -> Iterator[str]:
    """The name, then its numbered forms, each shortened to fit the file system."""
    split = re.fullmatch(r"(.+?)((?:\.tar)?\.[^.\s]{1,16})", name)
    stem, suffix = split.groups() if split else (name, "")
    for number in itertools.count(1):
        end = (f" ({number}){suffix}" if number > 1 else suffix).encode()
        yield os.fsdecode(stem.encode()[: MAX_NAME_BYTES - len(end)].decode(errors="ignore").encode() + end)


def _open_temporary(root: int) -> tuple[int, str]:
    """A file to fill, and its name. Where it can have none, neither code nor a snapshot sees it early."""
    if hasattr(os, "O_TMPFILE"):
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o644, dir_fd=root), ""
    temporary = f".upload-{secrets.token_hex(8)}"
    return os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=root), temporary


def _receive(name: str, stream: BinaryIO, file: int, limit: int) -> int:
    size = 0
    with os.fdopen(file, "wb", closefd=False) as target:
        while chunk := _read(name, stream, min(_CHUNK, max(limit - size, 0) + 1)):
            size += len(chunk)
            if size > limit:
                raise TooLarge(f"{name} is over the limit of {limit:,} bytes. Attach a smaller file.")
            target.write(chunk)
    os.fsync(file)
    return size


def _read(name: str, stream: BinaryIO, size: int) -> bytes:
    try:
        return stream.read(size)
    except Refusal:
        raise
    except Exception as error:  # Each web server has its own error for a client that went away.
        raise Refusal(f"{name} was not saved: the upload broke off. Attach it again.") from error


def _give_free_name(root: int, file: int, temporary: str, name: str) -> str:
    candidates = _candidates(name)
    while True:
        candidate = next(candidates)
        with suppress(FileExistsError):
            if temporary:
                # Claim the name and rename over it, since not every file system has hard links.
                os.close(os.open(candidate, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=root))
                os.replace(temporary, candidate, src_dir_fd=root, dst_dir_fd=root)
            else:
                os.link(f"/proc/self/fd/{file}", candidate, dst_dir_fd=root)
            return candidate
