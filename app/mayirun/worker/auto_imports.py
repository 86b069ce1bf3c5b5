"""Imports that models forget. A name is bound only if the code reads it and nothing else gives it a meaning."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

_MODULES = """
    calendar collections datetime decimal duckdb fractions itertools json math numpy os pandas random re statistics
"""
MODULES = {name: name for name in _MODULES.split()} | {
    "np": "numpy",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
}
_CALLABLES = {
    "collections": "Counter defaultdict",
    "datetime": "date datetime timedelta",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "math": "ceil comb cos exp factorial floor gcd log10 log2 radians sin sqrt tan",
    "statistics": "mean median stdev",
}
CALLABLES = {name: module for module, names in _CALLABLES.items() for name in names.split()}
_CLASS_METHODS = {"now", "today", "strptime", "fromisoformat", "fromtimestamp", "combine"}


def import_missing(tree: ast.Module, namespace: dict[str, Any]) -> list[str]:
    """Returns the import statements that it stood in for."""
    imported = []
    for statement in missing_imports(tree, namespace):
        with suppress(ImportError):  # The code then fails on the name, as it would have.
            exec(statement, namespace)
            imported.append(statement)
    return imported


def missing_imports(tree: ast.Module, known: Iterable[str]) -> list[str]:
    modules: set[str] = set()
    callables: set[str] = set()
    bound: set[str] = set()
    imported_at: dict[str, int] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            callables.add(node.func.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            of_class = node.value.id in ("date", "datetime") and node.attr in _CLASS_METHODS
            (callables if of_class else modules).add(node.value.id)
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.alias):
            if node.name == "*":
                return []
            imported_at.setdefault(node.asname or node.name.partition(".")[0], getattr(node, "lineno", 0))
        elif isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            bound.add(node.name)
    # An import does nothing for the lines above it, as where several runs are joined into one.
    early = {node.id for node in _names_run_in_order(tree) if node.lineno < imported_at.get(node.id, 0)}
    bound |= imported_at.keys() - early
    wanted = (callables & CALLABLES.keys()) | (modules & MODULES.keys())
    return [
        f"from {CALLABLES[name]} import {name}"
        if name in callables and name in CALLABLES
        else f"import {MODULES[name]}" + ("" if MODULES[name] == name else f" as {name}")
        for name in sorted(wanted - bound - set(known) - vars(builtins).keys())
    ]


def _names_run_in_order(tree: ast.Module) -> list[ast.Name]:
    statements = [node for node in tree.body if not isinstance(node, (ast.FunctionDef, ast.ClassDef))]
    return [node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)]
