"""File contents kept under their SHA-256. A blob is written whole and never changed."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mayirun.errors import NotFound

DIGEST = re.compile(r"[0-9a-f]{64}")
_CHUNK = 1 << 20


def _chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    # Stops at `size`, so that code which keeps appending cannot hold the reader.
    while size > 0 and (chunk := file.read(min(size, _CHUNK))):
        size -= len(chunk)
        yield chunk


def digest_of(file: BinaryIO, size: int) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(file, size):
        digest.update(chunk)
    return digest.hexdigest()


def copy(source: BinaryIO, target: BinaryIO, size: int) -> str:
    """Copy up to `size` bytes and give their digest. Runs of zeros become holes and take no disk."""
    digest = hashlib.sha256()
    for chunk in _chunks(source, size):
        digest.update(chunk)
        if chunk == bytes(len(chunk)):
            target.seek(len(chunk), os.SEEK_CUR)
        else:
            target.write(chunk)
    target.truncate()
    return digest.hexdigest()


class Blobs:
    """Callers hold the store's lock while they add."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, file: BinaryIO, size: int) -> str:
        temporary = self.folder / "draft"
        try:
            with temporary.open("wb") as target:
                digest = copy(file, target, size)
            # Replacing an equal blob also mends one that a crash left damaged.
            temporary.replace(self.folder / digest)
        finally:
            temporary.unlink(missing_ok=True)
        return digest

    def open(self, digest: str) -> BinaryIO:
        if DIGEST.fullmatch(digest):
            try:
                return (self.folder / digest).open("rb")
            except FileNotFoundError:
                pass
        raise NotFound("This version of the file is no longer kept. Run the code again to make it.")

    def disk_if_intact(self, digest: str) -> int | None:
        """The disk that a copy would take, or None if the blob is missing or damaged."""
        try:
            with self.open(digest) as file:
                status = os.fstat(file.fileno())
                return status.st_blocks * 512 if digest_of(file, status.st_size) == digest else None
        except NotFound:
            return None
