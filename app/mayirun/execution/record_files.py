"""Keeps the images and other files of a run's outputs in its record folder."""

import base64
import codecs
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution.limits import MB
from mayirun.masking import Masker
from mayirun.messages import GRID, RECORD_SUFFIXES

MAX_IMAGE = 5 * MB
MAX_FILE = 25 * MB  # but for a grid
MAX_IN_RUN = 256 * MB

_IMAGE_TYPES = {
    "png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "jpg": re.compile(rb"\xff\xd8\xff"),
    "gif": re.compile(rb"GIF8[79]a"),
    "webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}


class RecordFiles:
    """Each method returns the file's name, or raises a Refusal."""

    def __init__(self, folder: Path | None, masker: Masker) -> None:
        self._folder, self._masker, self._space = folder, masker, MAX_IN_RUN

    def save_image(self, number: int, encoded: str) -> str:
        try:
            data = base64.b64decode(encoded, validate=True)
        except ValueError:
            data = b""
        suffix = next((suffix for suffix, magic in _IMAGE_TYPES.items() if magic.match(data)), None)
        if suffix is None or len(data) > MAX_IMAGE:
            raise Refusal(
                f"An image was not shown: it must be PNG, JPEG, GIF or WebP, up to {MAX_IMAGE >> 20} MB."
            )
        return self._save(f"image-{number}.{suffix}", [data])

    def save_file(self, number: int, media_type: str, source: Path) -> str:
        """`source` lies directly in a worker's scratch folder, so it may be a link or a pipe."""
        try:
            descriptor = os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError as error:
            raise Refusal(f"An output could not be read: {error.strerror}.") from None
        try:
            found = os.fstat(descriptor)
            most = self._space if media_type == GRID else min(self._space, MAX_FILE)
            if not stat.S_ISREG(found.st_mode) or found.st_size > most:
                raise Refusal(
                    f"An output is not shown in full: a figure, page or sound may have {MAX_FILE >> 20} MB, and "
                    f"all of a run's {MAX_IN_RUN >> 20} MB. Write it to a file."
                )
            self._space -= found.st_size
            chunks = (os.read(descriptor, min(MB, left)) for left in range(found.st_size, 0, -MB))
            is_text = not media_type.startswith("audio/")
            name = f"output-{number}.{RECORD_SUFFIXES[media_type]}"
            return self._save(name, self._masked(chunks) if is_text else chunks)
        finally:
            os.close(descriptor)

    def _masked(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        decoder, held = codecs.getincrementaldecoder("utf-8")("surrogateescape"), ""
        for chunk in chunks:
            ready, held = self._masker.split(held + decoder.decode(chunk))
            yield ready.encode(errors="surrogateescape")
        yield self._masker.mask(held + decoder.decode(b"", True)).encode(errors="surrogateescape")

    def _save(self, name: str, chunks: Iterable[bytes]) -> str:
        if self._folder is None:
            raise Refusal("Nothing can be shown now.")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with (self._folder / name).open("wb") as file:
                file.writelines(chunks)
        except OSError as error:
            raise Refusal(f"An output could not be saved: {error.strerror}.") from None
        return name
