"""The one line that stands for a piece of code: on a folded card, and as the title of a chat that began with it."""

import re

MAX_LENGTH = 60  # characters
_PREAMBLE = re.compile(r"import\s|from\s+\S+\s+import\s|#|//|/?\*|[%!]|['\"]use strict")


def telling_line(code: str) -> str:
    """The first that is no import, comment or magic, if there is one."""
    lines = [line for line in map(str.strip, code.splitlines()) if line]
    line = next((line for line in lines if not _PREAMBLE.match(line)), lines[0] if lines else "")
    return line if len(line) <= MAX_LENGTH else line[: MAX_LENGTH - 1].rstrip() + "…"
