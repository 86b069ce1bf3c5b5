"""Unified diffs of bounded size, made in time linear in what is read.

difflib takes cubic time on text that code could write on purpose. Here the two versions are brought
back in step at the nearest shared line, which gives a correct diff though not always the shortest.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO

MAX_READ_BYTES = 2_000_000
MAX_LINES = 200
MAX_LINE_CHARS = 400
MAX_CHARS = 16_000
CUT = "[Diff cut here: there may be more changes than are shown.]\n"

_CONTEXT = 3
_BINARY = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]|\A%PDF-")
_SNIFF_BYTES = 8000

_Edit = tuple[int, int, int, int]  # Old lines [a, b) became new lines [c, d).


def is_text(file: BinaryIO) -> bool:
    start = file.read(_SNIFF_BYTES)
    file.seek(0)
    return not _BINARY.search(start)


def unified(path: str, before: BinaryIO | None, after: BinaryIO | None) -> str:
    """The diff between two versions of a text file, where None stands for no file."""
    max_bytes = MAX_READ_BYTES if before and after else 4 * MAX_CHARS
    (old, old_cut), (new, new_cut) = _lines(before, max_bytes), _lines(after, max_bytes)
    edits = list(_edits(old, new))
    if before and after and (old_cut or new_cut) and edits:
        # Where reading stopped, the sides differ only because they stopped at different lines.
        a, b, c, d = edits[-1]
        if (b, d) == (len(old), len(new)) and (a == b or c == d) and old_cut and new_cut:
            edits.pop()
    if not (edits or old_cut or new_cut):
        return ""
    out = [
        f"--- {'a/' + path if before else '/dev/null'}\n",
        f"+++ {'b/' + path if after else '/dev/null'}\n",
    ]
    size = 0
    for line in _hunks(old, new, edits):
        size += len(line)
        if len(out) >= MAX_LINES or size > MAX_CHARS:
            return "".join(out) + CUT
        out.append(line)
    return "".join(out) + (CUT if old_cut or new_cut else "")


def _lines(file: BinaryIO | None, max_bytes: int) -> tuple[list[bytes], bool]:
    if file is None:
        return [], False
    lines = file.read(max_bytes).splitlines(keepends=True)
    cut = bool(file.read(1))
    return lines[:-1] if cut and len(lines) > 1 else lines, cut


def _edits(old: list[bytes], new: list[bytes]) -> Iterator[_Edit]:
    a = c = changed = 0
    while changed <= MAX_LINES:
        while a < len(old) and c < len(new) and old[a] == new[c]:
            a, c = a + 1, c + 1
        if a == len(old) and c == len(new):
            return
        b, d = _next_common_line(old, new, a, c)
        yield a, b, c, d
        changed += b - a + d - c
        a, c = b, d


def _next_common_line(old: list[bytes], new: list[bytes], a: int, c: int) -> tuple[int, int]:
    """The nearest line that both versions share. Blank lines are too common to count."""
    in_old: dict[bytes, int] = {}
    in_new: dict[bytes, int] = {}
    for step in range(min(10 * MAX_LINES, max(len(old) - a, len(new) - c))):
        for lines, at, seen in ((old, a + step, in_old), (new, c + step, in_new)):
            if at < len(lines) and (line := lines[at]).strip():
                seen.setdefault(line, at)
                if line in in_old and line in in_new:
                    return in_old[line], in_new[line]
    return len(old), len(new)


def _hunks(old: list[bytes], new: list[bytes], edits: list[_Edit]) -> Iterator[str]:
    groups: list[list[_Edit]] = []
    for edit in edits:
        if not groups or edit[0] - groups[-1][-1][1] > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(edit)
    for group in groups:
        (first, _, new_first, _), (_, last, _, new_last) = group[0], group[-1]
        lead, tail = min(_CONTEXT, first), min(_CONTEXT, len(old) - last)
        yield f"@@ -{_span(first - lead, last + tail)} +{_span(new_first - lead, new_last + tail)} @@\n"
        at = first - lead
        for a, b, c, d in group:
            for mark, lines in ((" ", old[at:a]), ("-", old[a:b]), ("+", new[c:d])):
                yield from (_line(mark, line) for line in lines)
            at = b
        yield from (_line(" ", line) for line in old[last : last + tail])


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _line(mark: str, line: bytes) -> str:
    text = line.rstrip(b"\r\n").decode("utf-8", "backslashreplace")
    if len(text) > MAX_LINE_CHARS:
        return f"{mark}{text[:MAX_LINE_CHARS]} [line cut]\n"
    return f"{mark}{text}\n" + ("" if line.endswith((b"\n", b"\r")) else "\\ No newline at end of file\n")
