"""Content that the app keeps by its SHA-256, out of the code's reach. It travels through one scratch file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ..channel import HostError
from ..sql import Request

__all__ = ["HostError", "connect", "digest_of", "open_blob", "put", "write"]

_request: Request
_transfer: Path


def connect(request: Request, transfer: Path) -> None:
    global _request, _transfer
    _request, _transfer = request, transfer


def digest_of(chunks: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def write(chunks: Sequence[Any]) -> None:
    _transfer.unlink(missing_ok=True)
    with _transfer.open("wb") as file:
        file.writelines(chunks)


def put(chunks: Sequence[Any], digest: str) -> None:
    if not _request("has_blob", {"digest": digest}):
        try:
            write(chunks)
            _request("put_blob", {})
        finally:
            _transfer.unlink(missing_ok=True)


@contextmanager
def open_blob(digest: str) -> Iterator[BinaryIO]:
    _request("get_blob", {"digest": digest})
    with _transfer.open("rb") as file:
        _transfer.unlink()  # Loading it may call for the next.
        yield file
