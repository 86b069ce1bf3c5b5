"""Describes an exception: a short traceback through the code's own lines, and what was lacking."""

from __future__ import annotations

import errno
import importlib.util
import linecache
import re
import sys
import traceback
from contextlib import suppress
from itertools import groupby
from typing import Any

from .magics import NotInstalled, missing_packages

RUN_PREFIX = "<run "
MAX_FRAMES = 8
MAX_MESSAGE = 2000  # characters
MAX_CHAIN = 20
MAX_GROUP = 3


def is_called_by_the_code() -> bool:
    """Whether a run's own code, and not a library, called the function that asks."""
    return sys._getframe(2).f_code.co_filename.startswith(RUN_PREFIX)


def describe(error: BaseException, folder: str) -> dict[str, Any]:
    chain = _chain(error)
    text = _format(error, folder)
    if len(chain) > 1 and _summary(chain[-1]) not in text:
        text = f"{_format(chain[-1], folder)}\n\nThat led to:\n{text}"
    lacked = ""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        lacked = "memory"
    elif getattr(error, "errno", None) == errno.EFBIG:
        lacked = "disk"
    return {"ok": False, "error": text, "missing": _missing(chain), "lacked": lacked}


def _chain(error: BaseException) -> list[BaseException]:
    chain = [error]
    while len(chain) < MAX_CHAIN:
        last = chain[-1]
        cause = last.__cause__ or (None if last.__suppress_context__ else last.__context__)
        if cause is None or any(cause is seen for seen in chain):
            break
        chain.append(cause)
    return chain


def _format(error: BaseException, folder: str) -> str:
    frames = [
        (frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith((RUN_PREFIX, f"{folder}/"))
    ]
    entries = []
    for (filename, line, function), repeats in groupby(frames):
        entry = f'  File "{filename.removeprefix(f"{folder}/")}", line {line}'
        entry += "" if function == "<module>" else f", in {function}"
        entry += f"\n    {linecache.getline(filename, line or 0).strip()[:200]}"
        count = len(list(repeats))
        entries.append(entry + (f"\n  [repeated {count - 1} more times]" if count > 1 else ""))
    if len(entries) > MAX_FRAMES:
        half = MAX_FRAMES // 2
        entries[half:-half] = [f"  [{len(entries) - MAX_FRAMES} more calls]"]
    heading = ["Traceback (most recent call last):"] if entries else []
    is_group = any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__)
    members = getattr(error, "exceptions", ())[:MAX_GROUP] if is_group else ()
    return "\n".join([*heading, *entries, _summary(error), *(f"- {_summary(m)}" for m in members)])


def _summary(error: BaseException) -> str:
    # Given the traceback, newer Pythons add "Did you mean ...?".
    described = traceback.TracebackException(type(error), error, error.__traceback__, lookup_lines=False)
    text = re.sub(rf"^{re.escape(__package__ or '')}\.\w+\.", "", "".join(described.format_exception_only()))
    if len(text) > MAX_MESSAGE:
        half = MAX_MESSAGE // 2
        text = f"{text[:half]} [{len(text) - MAX_MESSAGE:,} characters omitted] {text[-half:]}"
    return text.rstrip()


def _missing(chain: list[BaseException]) -> str:
    """The missing modules that caused it, with spaces between. pandas wraps these in errors of its own."""
    for error in chain:
        if isinstance(error, NotInstalled):
            return error.name or ""
        if type(error).__name__ == "CalledProcessError":
            command = vars(error).get("cmd")
            line = " ".join(map(str, command)) if isinstance(command, (list, tuple)) else str(command)
            # Not with `-r`, `-e` or `-t`, which are followed by a path rather than a package.
            if install := re.search(r"\bpip3? +install +(?!.*(?<!\S)-[ret]\b)([^;&|]*)", line):
                return " ".join(missing_packages(install[1]))
        if isinstance(error, ImportError) and "Unable to find a usable engine" in str(error.msg):
            return "pyarrow"
        if isinstance(error, ModuleNotFoundError) and isinstance(error.name, str):
            top = error.name.partition(".")[0]
            with suppress(ImportError, ValueError):
                if top.isidentifier() and top not in sys.modules and not importlib.util.find_spec(top):
                    return top
    return ""
