"""Finds all the packages that code lacks before any of it runs."""

from __future__ import annotations

import ast
import importlib.util
import re
import sys

from . import magics

# Code with any of these may bring a module along before it imports it.
_MAKES_MODULES = r"sys\.path|extract|unpack|subprocess|os\.system|pip3? +install|(?m:^\s*!)"


def check(tree: ast.Module, code: str) -> None:
    """Only imports that are sure to be reached count, and none that the code may itself make possible."""
    missing: list[str] = []
    for statement in tree.body:
        for module in _imported(statement):
            may_be_made = re.search(rf"{_MAKES_MODULES}|\b{module}(\.py|/|['\"])", code)
            if not (module in sys.modules or may_be_made or importlib.util.find_spec(module)):
                missing.append(module)
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == magics.HELPER:
            missing += magics.to_install(ast.literal_eval(call.args[0]))
    if names := list(dict.fromkeys(missing)):
        message = f"No module named {', '.join(map(repr, names))}, so none of the code ran."
        raise magics.NotInstalled(message, name=" ".join(names))


def _imported(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name.partition(".")[0] for alias in statement.names]
    if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        return [statement.module.partition(".")[0]]
    return []
