"""What is plainly wrong with Python code, found by reading it. Nothing here runs any of it."""

import ast
import warnings
from collections.abc import Sequence

from mayirun.attached_files import Table
from mayirun.prompting.wording import say
from mayirun.worker import magics

MAX_READ = 10_000  # characters; longer code goes to the person unread
NOTEBOOK_COMMAND = magics.HELPER  # In parsed code, a line such as `!ls` is a call of this.
_FILENAME = "proposed-code"


def find(code: str, tables: Sequence[Table]) -> str:
    """A hint for the model, or nothing."""
    if len(code) > MAX_READ:
        return ""
    # Such as a bad escape, which is for the run to report.
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        tree = magics.parse(code, _FILENAME)
    except SyntaxError as error:
        line = (error.text or "").strip()[:200]
        return say("fault", "syntax", number=error.lineno or 1, line=line, problem=error.msg)
    except (ValueError, RecursionError, MemoryError):
        return ""
    invented = next((table for table in tables if _invents(tree, table)), None)
    return say("fault", "invented", variable=invented.variable, rows=invented.rows) if invented else ""


def parsed(code: str) -> ast.Module | None:
    warnings.filterwarnings("ignore", module=_FILENAME)
    try:
        return magics.parse(code, _FILENAME)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def assigned_names(code: str) -> set[str]:
    """The variables, functions and modules that running it may leave behind."""
    nodes = list(ast.walk(tree)) if (tree := parsed(code)) else []
    return {
        *(node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)),
        *(node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)),
        *(node.asname or node.name for node in nodes if isinstance(node, ast.alias)),
    }


def _invents(tree: ast.Module, table: Table) -> bool:
    """Whether it types in lists under the table's column names, and never uses the table."""
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    if ({node.id for node in names} - assigned) & {table.variable, "df"}:
        return False
    if any(isinstance(node, ast.Attribute) and node.attr in ("concat", "merge") for node in ast.walk(tree)):
        return False
    typed = {
        key.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Dict)
        for key, value in zip(node.keys, node.values, strict=True)
        if isinstance(key, ast.Constant) and isinstance(value, ast.List) and value.elts
        if all(isinstance(cell, ast.Constant) for cell in value.elts)
    }
    replaces = bool(assigned & {table.variable, "df"})
    return replaces and len(typed & {column.name for column in table.columns}) > 1
