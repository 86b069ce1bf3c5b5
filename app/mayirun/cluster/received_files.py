"""What a node has sent during one job, kept until it is put in its place."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from mayirun.cluster.file_sync import PIECE


class ReceivedFiles:
    """They lie one after another in a file with no name, so that a crash leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self._file = cast(BinaryIO, tempfile.SpooledTemporaryFile(PIECE, dir=str(folder)))  # noqa: SIM115
        self._starts: dict[str, int] = {}
        self._error: OSError | None = None

    def __contains__(self, name: str) -> bool:
        return name in self._starts

    def add(self, pieces: list[tuple[str, bytes]]) -> None:
        """A full disk is reported to whoever reads."""
        try:
            for name, piece in pieces if not self._error else ():
                self._starts.setdefault(name, self._file.seek(0, os.SEEK_END))
                self._file.write(piece)
        except OSError as error:
            self._error = error

    def check(self) -> None:
        if self._error:
            raise self._error

    def open(self, name: str) -> BinaryIO:
        """At its start. The reader must know its size."""
        self._file.seek(self._starts[name])
        return self._file

    @contextmanager
    def take(self, name: str) -> Iterator[BinaryIO]:
        """The only one that is there, which is then forgotten."""
        try:
            self.check()
            yield self.open(name)
        finally:
            self._starts, self._error = {}, None
            self._file.seek(0)
            self._file.truncate()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()
