"""What runs printed, drew and wrote, and how a recipe's results differ from a chat's."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import NotFound
from mayirun.messages import GRID, PLOTLY, Call, Result

MAX_QUOTED = 80  # characters
# Each saving of these gives other bytes, through a time or random ids.
_UNSTABLE = (".pdf", ".svg", ".html", ".htm", ".gz", ".ods", ".odt")
_PACKAGES = (".xlsx", ".xlsm", ".docx", ".pptx", ".zip", ".npz")


def printed(result: Result, record: Path) -> str:
    """All that a run showed as text, without errors and warnings."""
    errors = [output for output in result.outputs if output.kind in ("stderr", "error")]
    if result.log_size:
        apart = {line for output in errors for line in output.text.split("\n") if line.strip()}
        log = (record / "log.txt").read_text(encoding="utf-8", errors="replace")
        return "\n".join(line for line in log.split("\n") if line not in apart)
    shown = (output for output in result.outputs if output not in errors)
    return "".join(output.text + "\n" * (output.kind != "stdout") for output in shown)


@dataclass(frozen=True)
class Results:
    """Of some runs of one chat, in order."""

    files: ChatFiles
    chat: OpenChat
    calls: Sequence[Call]

    def _each(self) -> Iterator[tuple[Result, Path]]:
        return ((call.result, self.files.record(self.chat, call.id)) for call in self.calls if call.result)

    def lines(self) -> list[str]:
        """Spaces do not count."""
        text = "\n".join(printed(*each) for each in self._each())
        return [" ".join(words) for line in text.split("\n") if (words := line.split())]

    def figures(self) -> list[bytes]:
        names = [
            record / (output.image or output.file)
            for result, record in self._each()
            for output in result.outputs
            if output.image or output.file_type == PLOTLY
        ]
        return [name.read_bytes() for name in names if name.is_file()]

    def tables(self) -> list[bytes]:
        grids = [
            record / o.file for result, record in self._each() for o in result.outputs if o.file_type == GRID
        ]
        return [grid.read_bytes() for grid in grids if grid.is_file()]

    def written(self) -> dict[str, str]:
        """The digest of each file as it was left."""
        last = {change.path: change.digest for result, _ in self._each() for change in result.changes}
        return {path: digest for path, digest in last.items() if digest}

    def members(self, digest: str) -> object:
        """Of a zip, without the times that it holds. Nothing is unpacked."""
        with (
            suppress(NotFound, zipfile.BadZipFile, ValueError, OSError),
            self.files.snapshots(self.chat).open_blob(digest) as file,
            zipfile.ZipFile(file) as archive,
        ):
            return {
                each.filename: each.CRC for each in archive.infolist() if each.filename != "docProps/core.xml"
            }
        return digest


def compare(chat: Results, recipe: Results) -> tuple[list[str], list[str]]:
    """The differences, and the files whose content could not be compared."""
    differences, uncompared = [], []
    for was, now in zip_longest(chat.lines(), recipe.lines()):
        if was != now:
            differences.append(f"Where the chat printed {_quoted(was, now)}, it printed {_quoted(now, was)}.")
            break
    if chat.figures() != recipe.figures():
        differences.append("Its charts are not the same.")
    if not differences and any(was != now for was, now in zip(chat.tables(), recipe.tables(), strict=False)):
        differences.append("Its tables do not have the same rows.")
    made = recipe.written()
    for path, digest in chat.written().items():
        if path not in made:
            differences.append(f"It did not write {path}.")
        elif made[path] == digest:
            continue
        elif path.lower().endswith(_UNSTABLE):
            uncompared.append(path)
        elif not path.lower().endswith(_PACKAGES) or chat.members(digest) != recipe.members(made[path]):
            differences.append(f"Its {path} is not the same.")
    return differences, uncompared


def _quoted(line: str | None, other: str | None) -> str:
    """The part of a long line in which it first differs."""
    if line is None:
        return "nothing more"
    same = next((at for at, (a, b) in enumerate(zip_longest(line, other or "")) if a != b), 0)
    start = max(0, same - MAX_QUOTED // 2) if len(line) > MAX_QUOTED else 0
    return f"“{'…' * bool(start)}{line[start : start + MAX_QUOTED]}{'…' * (len(line) > start + MAX_QUOTED)}”"
