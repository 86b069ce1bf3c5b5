"""The notebook habits that models have: `!command`, `%pip install` and `%matplotlib inline`.

Only a line at which Python reports a syntax error is rewritten, so valid code always means what it says.
"""

from __future__ import annotations

import ast
import os
import re
import sys

HELPER = "__notebook__"
MAX_LINES = 100

_LINE = re.compile(r"(\s*)([!%].*|pip3? +install .*)")
_INSTALL = re.compile(r"[!%]?\s*(?:python3? -m )?pip3? +install +(.*)")
_HARMLESS = re.compile(r"%(?:matplotlib|config|load_ext|autoreload)\b")


class NotInstalled(ImportError):
    """Code needs packages, which only the person can have installed. Its `name` lists them."""


def parse(code: str, filename: str) -> ast.Module:
    lines = code.split("\n")
    for _ in range(MAX_LINES):
        try:
            return ast.parse("\n".join(lines), filename)
        except SyntaxError as error:
            index = (error.lineno or 0) - 1
            if not (0 <= index < len(lines) and (match := _LINE.fullmatch(lines[index]))):
                raise
            lines[index] = f"{match[1]}{HELPER}({match[2].strip()!r})"
    return ast.parse("\n".join(lines), filename)


def run_line(line: str) -> None:
    if _INSTALL.fullmatch(line):
        if names := to_install(line):
            message = f"{', '.join(names)} is not installed; code cannot install it."
            raise NotInstalled(message, name=" ".join(names))
    elif line.startswith("!"):
        sys.stdout.flush()
        if status := os.waitstatus_to_exitcode(os.system(line[1:])):
            print(f"The command exited with status {status}.", file=sys.stderr)
    elif not _HARMLESS.match(line):
        raise RuntimeError(f"{line.split()[0]} is an IPython command. Write plain Python instead.")


def to_install(line: str) -> list[str]:
    return missing_packages(install[1]) if (install := _INSTALL.fullmatch(line)) else []


def missing_packages(arguments: str) -> list[str]:
    """Those that are named after `pip install` and are not installed."""
    from importlib import metadata, util

    missing = []
    for word in arguments.partition("#")[0].split():
        if name := re.match(r"""["']?([A-Za-z0-9][\w.-]*)(?:[\[<>=!~"']|$)""", word):
            try:
                metadata.version(name[1])
            except metadata.PackageNotFoundError:
                if not (name[1].isidentifier() and util.find_spec(name[1])):
                    missing.append(name[1])
    return missing
