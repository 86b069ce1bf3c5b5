"""What a run has shown: a bounded head and tail in memory, and the full log on disk.

Text is kept as a terminal would leave it, without escape sequences and with only the last state of a
line that `\\r` rewrites. Images and tables stay even when the text around them is left out.
"""

import codecs
import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from mayirun.errors import Refusal
from mayirun.execution.record_files import RecordFiles
from mayirun.masking import Masker
from mayirun.messages import GRID, MARKUP, Note, NoteKind, Output, image_type

Stream = Literal["stdout", "stderr"]

HEAD = TAIL = 8000  # characters
ENTRY_COST = 40  # What each change of stream counts for, which bounds the number of outputs.
MAX_DISPLAYS = 40
MAX_MARKUP = 1_000_000  # characters in one run
MAX_PENDING_LOG = 256 * 1024

_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]{0,32}[ -/]?[@-~]|\][^\x07\x1b\n]{0,200}(?:\x07|\x1b\\)|[()][0-B]|[78=>M])"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,32}[ -/]?|\][^\x07\x1b\n]{0,200}\x1b?|[()])?\Z")


class _Decoder:
    """Bytes to plain text, the same wherever the chunks are split."""

    def __init__(self, masker: Masker) -> None:
        self._utf8, self._masker = codecs.getincrementaldecoder("utf-8")("replace"), masker
        self._pending = self._held = ""  # The start of an escape sequence, and perhaps of a secret.

    def decode(self, data: bytes, *, final: bool = False) -> str:
        text = self._held + self._without_escapes(data, final)
        text, self._held = (self._masker.mask(text), "") if final else self._masker.split(text)
        return text

    def _without_escapes(self, data: bytes, final: bool) -> str:
        text, self._pending = self._pending + self._utf8.decode(data, final), ""
        if "\x1b" not in text:
            return text
        if not final and (unfinished := _UNFINISHED.search(text, max(0, len(text) - 210))):
            text, self._pending = text[: unfinished.start()], unfinished[0]
        return _ESCAPE.sub("", text)


class _Log:
    """Held in memory until it is needed, so that most runs write no file."""

    def __init__(self, path: Path, limit_mb: int, note: Callable[[str], None]) -> None:
        self._path, self._limit_mb, self._note = path, limit_mb, note
        self._pending = bytearray()
        self._file: BinaryIO | None = None
        self._remaining = limit_mb * 1024 * 1024
        self._ended = False

    def write(self, text: str) -> None:
        if self._ended:
            return
        data = text.encode()
        if len(data) > self._remaining:
            note = f"The log keeps only the first {self._limit_mb:,} MB of the output (`output_limit`)."
            self._note(note)
            data = f"{data[: self._remaining].decode(errors='ignore')}\n[{note}]\n".encode()
            self._ended = True
        self._remaining -= len(data)
        self._pending += data
        if len(self._pending) > MAX_PENDING_LOG:
            self._flush()

    def close(self, *, keep: bool) -> int:
        if keep and self._pending:
            self._flush()
        if self._file:
            with suppress(OSError):
                self._file.close()
                if keep:
                    return self._path.stat().st_size
                self._path.unlink()
        return 0

    def _flush(self) -> None:
        try:
            if not self._file:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._path.open("wb")
            self._file.write(self._pending)
            self._file.flush()
        except OSError as error:
            self._note(f"The full log could not be saved: {error.strerror}.")
            self._ended = True
        self._pending.clear()


class OutputBuffer:
    def __init__(self, record: Path | None, output_limit: int, masker: Masker | None = None) -> None:
        """Without a record folder there is no log, and images are refused."""
        self.masker = masker = masker or Masker()
        self.notes: list[Note] = []
        self.version = 0  # Grows with every change.
        self._files = RecordFiles(record, masker)
        self._log = _Log(record / "log.txt", output_limit, self.note) if record else None
        self._decoders: dict[Stream, _Decoder] = {"stdout": _Decoder(masker), "stderr": _Decoder(masker)}
        self._after_cr: set[Stream] = set()  # Streams whose last character was `\r`.
        self._head: list[Output] = []
        self._kept_displays: list[Output] = []
        self._tail: deque[Output] = deque()  # Holds everything until there is too much.
        self._size = self._omitted = self._displays = self._markup = 0
        self._overflowed = False

    def write(self, stream: Stream, data: bytes, *, final: bool = False) -> None:
        if not (text := self._decoders[stream].decode(data, final=final)):
            return
        if self._log:
            self._log.write(text)
        if stream in self._after_cr:
            text = "\r" + text
        (self._after_cr.add if text.endswith("\r") else self._after_cr.discard)(stream)
        earlier = ""
        if self._tail and self._tail[-1].kind == stream:
            earlier = self._tail.pop().text
            self._size -= len(earlier) + ENTRY_COST
        joined = earlier + text
        if "\r" in text:
            joined = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in joined.split("\n"))
        if joined:
            self._append(Output.plain(stream, joined))

    def add(self, output: Output) -> None:
        output = output.with_text(self.masker.mask(_ESCAPE.sub("", output.text)))
        if self._log:
            self._log.write(output.text + "\n")
        self._append(output)

    def add_display(self, output: Output, file: Path) -> bool:
        """From a worker, whose image is base64. False, with a note, if it could not be shown."""
        markup = {kind: self.masker.mask(output.data[kind]) for kind in MARKUP if output.data.get(kind)}
        image = output.data.get("image/*")
        if not (markup or image or output.file_type):
            self.add(Output.plain(output.kind, output.text))
            return True
        self._displays += 1
        self._markup += sum(map(len, markup.values()))
        if self._markup > MAX_MARKUP:
            markup = {}
        shown = dict(markup)
        try:
            if self._displays > MAX_DISPLAYS:
                shown = {}
                raise Refusal(f"Only the first {MAX_DISPLAYS} charts, images and tables of a run are shown.")
            if image:
                name = self._files.save_image(self._displays, image)
                shown[image_type(name)] = name
            if output.file_type:
                shown[output.file_type] = self._files.save_file(self._displays, output.file_type, file)
            if not shown:
                raise Refusal(
                    f"HTML beyond {MAX_MARKUP:,} characters in a run is not shown. Write it to a file."
                )
        except Refusal as refusal:
            self.note(str(refusal))
        # The text of a picture or a sound would only claim that it was shown.
        if shown or any(kind in output.data for kind in (*MARKUP, GRID)):
            self.add(Output(output.kind, {"text/plain": output.text} | shown))
        return bool(shown)

    def note(self, sentence: str, kind: NoteKind = "plain") -> None:
        if (note := Note(self.masker.mask(sentence), kind)) not in self.notes:
            self.notes.append(note)

    def outputs(self) -> tuple[Output, ...]:
        gap = [Output.plain("omitted", f"[{self._omitted:,} characters omitted]")] if self._omitted else []
        return (*self._head, *gap, *self._kept_displays, *self._tail)

    def close(self) -> int:
        """Returns the size of the log, or 0 if `outputs` holds everything."""
        for stream in self._decoders:
            self.write(stream, b"", final=True)
        return self._log.close(keep=self._omitted > 0) if self._log else 0

    def _append(self, output: Output) -> None:
        self.version += 1
        self._tail.append(output)
        self._size += len(output.text) + ENTRY_COST
        if not self._overflowed and self._size > HEAD + TAIL:
            self._overflowed = True
            self._head = self._take(HEAD)
        if self._overflowed and self._size > TAIL:
            for dropped in self._take(self._size - TAIL):
                if len(dropped.data) > 1:
                    caption = dropped.text.partition("\n")[0][:80]
                    self._kept_displays.append(dropped.with_text(caption))
                    self._omitted -= len(caption)
                self._omitted += len(dropped.text)

    def _take(self, amount: int) -> list[Output]:
        """Remove about `amount` from the front of the tail, cutting at a line end if one is near."""
        taken: list[Output] = []
        while amount > 0 and self._tail:
            first = self._tail.popleft()
            cut = first.text.find("\n", amount - 1, amount + 200) + 1 or amount
            if cut < len(first.text):
                self._tail.appendleft(Output.plain(first.kind, first.text[cut:]))
                self._size -= cut
                return [*taken, first.with_text(first.text[:cut])]
            taken.append(first)
            amount -= len(first.text) + ENTRY_COST
            self._size -= len(first.text) + ENTRY_COST
        return taken
