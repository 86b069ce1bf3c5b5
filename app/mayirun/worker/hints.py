"""Hints on the mistakes that small models make most, worked out from the code and its variables after a run.

Nothing here runs any of the code again. A hint says what to write, since a small model cannot infer that.
"""

from __future__ import annotations

import ast
import difflib
import re
from collections.abc import Iterable, Iterator
from typing import Any

from .display import is_a
from .relations import is_relation

MAX_LISTED = 12
MAX_ROWS = 1_000_000  # of a column that is searched for a value

_DATES = "Start with `from datetime import date, datetime, timedelta` and write date(...) and timedelta(...)."
_BY_MESSAGE = {
    r"type object 'datetime\.\w+' has no attribute '(date|datetime|timedelta)'|descriptor 'date' for": _DATES,
    r"module 'datetime' has no attribute": _DATES,
    r"truth value of a Series is ambiguous|Cannot perform '(r?and_|r?or_)'": (
        "Put each condition in parentheses and join them with & or |, as in (a > 1) & (b < 2)."
    ),
    r"\.str accessor with string values, not datetime|Invalid comparison between dtype=datetime": (
        "That column holds dates. Compare its .dt.year or .dt.month with a number, or the column with 'YYYY-MM-DD'."
    ),
    r"\.str accessor with string values, not (floating|integer)": "That column holds numbers already; use it as it is.",
    r"'int' object is not iterable|object of type 'int' has no len": "For a number's digits, use str(number).",
    r"unsupported operand type\(s\) for \^": "A power is written **, not ^.",
    # Models learnt pandas 1.
    r"'(DataFrame|Series)' object has no attribute 'append'": "Join them with pd.concat([first, second]).",
    r"fillna\(\) got an unexpected keyword argument 'method'": "Write .ffill() or .bfill() instead.",
    r"StringMethods\.r?split\(\) takes": "Give the limit by name: write n=1, not 1.",
    r"Cannot perform reduction '\w+' with string|dtype 'str' does not support operation": (
        "Select only the columns of numbers first, or pass numeric_only=True."
    ),
}


def on_failure(error: BaseException, tree: ast.Module, namespace: dict[str, Any], tables: list[str]) -> str:
    message = str(error)[:2000]
    if "truth value of a Series" in message and (rewritten := _without_chain(tree)):
        return rewritten
    if usual := next((hint for pattern, hint in _BY_MESSAGE.items() if re.search(pattern, message)), ""):
        return usual
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    relation = next((name for name in names if is_relation(namespace.get(name))), "")
    if relation and isinstance(error, (AttributeError, TypeError)):
        return (
            f"`{relation}` is a DuckDB relation, without pandas' methods. Start with `import duckdb`, and write "
            f'duckdb.sql("SELECT ... FROM {relation}").df().'
        )
    frames = _frames(tree, namespace)
    if isinstance(error, KeyError) and frames and message in ("0", "-1"):
        return f"Print the Series whole, or take a value by its position with .iloc[{message}]."
    if isinstance(error, KeyError) or "'DataFrame' object has no attribute" in message:
        name = (re.findall(r"'(?:Column not found: )?([^']+)'", message) or [""])[-1]
        if name and frames and all(name not in frame.columns for frame in frames.values()):
            variable = next((v for v in frames if v in tables), next(iter(frames)))
            return f"There is no column {name!r}. The columns of `{variable}` are {_listed(frames[variable], name)}."
    if isinstance(error, ValueError) and "NaN" in message and (gaps := on_gaps(tree, namespace)):
        return gaps
    unknown_frame = isinstance(error, NameError) and re.search(r"'(df|data)\w*'", message)
    unread = (
        isinstance(error, (FileNotFoundError, UnicodeDecodeError)) or type(error).__name__ == "ParserError"
    )
    if tables and (unknown_frame or (unread and "read_" in ast.dump(tree))):
        return f"The attached data is already loaded: use {', '.join(f'`{t}`' for t in tables[:MAX_LISTED])}."
    if "'module' object is not callable" in message and "'datetime'" in ast.dump(tree):
        return _DATES
    return ""


def on_success(tree: ast.Module, namespace: dict[str, Any]) -> str:
    """A filter that can match nothing gives 0 without an error, and the model would report that 0."""
    frames = _frames(tree, namespace)
    for variable, name, wanted in _equalities(tree):
        if variable not in frames or not is_a(column := frames[variable].get(name), "pandas", "Series"):
            continue
        if column.dtype.kind == "M":
            if not re.search(r"\d+\D+\d+\D+\d|\d{8}|\d.*\d{4}", str(wanted)):
                return f"{name!r} holds whole dates, so == {wanted!r} misses rows. Compare its .dt.year or .dt.month."
        elif column.dtype.kind == "O" and isinstance(wanted, str) and len(column) <= MAX_ROWS:
            values = [value for value in column.unique() if isinstance(value, str)]
            if not values or wanted in values:
                continue
            for other, cells in frames[variable].items():
                if cells.dtype.kind == "O" and (cells == wanted).any():
                    return f"{wanted!r} is in the column {other!r}, not in {name!r}."
            # A value that is simply absent is an answer, not a mistake.
            if close := _closest(wanted, values, 0.75):
                return f"No row has {wanted!r} in {name!r}. It is spelled {close[0]!r} there."
    return ""


def on_gaps(tree: ast.Module, namespace: dict[str, Any]) -> str:
    """The columns that the code names and that have missing values: the usual cause of a `nan`."""
    texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    # The widest first: the others were mostly cut from it, and must lose the same rows.
    for variable, frame in sorted(_frames(tree, namespace).items(), key=lambda item: -item[1].shape[1]):
        named = [name for name in frame.columns if name in texts] if len(frame) <= MAX_ROWS else []
        if gaps := [name for name in named[:MAX_LISTED] if frame[name].hasnans]:
            return f"First leave out the rows with gaps: `{variable} = {variable}.dropna(subset={gaps})`."
    return ""


def on_no_output(tree: ast.Module) -> str:
    if tree.body and isinstance(last := tree.body[-1], ast.FunctionDef):
        return f"{last.name}() was defined but not called."
    return ""


def _without_chain(tree: ast.Module) -> str:
    """pandas cannot evaluate `a < column < b`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare) and len(node.ops) == 2:
            pairs = zip([node.left, *node.comparators], node.ops, node.comparators)
            halves = [f"({ast.unparse(ast.Compare(left, [op], [right]))})" for left, op, right in pairs]
            return f"Replace `{ast.unparse(node)}` with `{' & '.join(halves)}`."
    return ""


def _frames(tree: ast.Module, namespace: dict[str, Any]) -> dict[str, Any]:
    names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {name: namespace[name] for name in names if is_a(namespace.get(name), "pandas", "DataFrame")}


def _equalities(tree: ast.Module) -> Iterator[tuple[str, str, object]]:
    """Each `variable['column'] == constant`."""
    for node in ast.walk(tree):
        if not (isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq)):
            continue
        left, right = node.left, node.comparators[0]
        if isinstance(left, ast.Subscript) and isinstance(right, ast.Constant):
            frame, key = left.value, left.slice
            if isinstance(frame, ast.Name) and isinstance(key, ast.Constant) and isinstance(key.value, str):
                yield frame.id, key.value, right.value


def _closest(wanted: str, names: Iterable[str], cutoff: float) -> list[str]:
    folded = {name.casefold(): name for name in list(names)[:2000] if len(name) < 100}
    return [folded[name] for name in difflib.get_close_matches(wanted.casefold(), folded, MAX_LISTED, cutoff)]


def _listed(frame: Any, wanted: str) -> str:
    names = _closest(wanted, map(str, frame.columns), 0)
    return ", ".join(map(repr, names)) + (" and more" if len(frame.columns) > len(names) else "")
