"""DuckDB in a worker: kept within the run's limits, and its relations saved as the SQL that they stand for."""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from contextlib import closing, suppress
from typing import Any

from .display import is_a
from .import_hooks import after_import

TYPE_NAME = "DuckDBPyRelation"
MEMORY_PER_THREAD = 128  # MB, below which DuckDB cannot read a CSV

_folder, _memory_limit = "", 0


def is_relation(value: object) -> bool:
    return is_a(value, "duckdb", TYPE_NAME)


def install(folder: str) -> None:
    global _folder
    _folder = folder
    after_import("duckdb", _patch)


def limit_memory(megabytes: int) -> None:
    """The owner can change the limit while a worker lives."""
    global _memory_limit
    if megabytes != _memory_limit:
        _memory_limit = megabytes
        if "duckdb" in sys.modules:
            _configure(sys.modules["duckdb"])


def _patch(duckdb: Any) -> None:
    connect = duckdb.connect

    @functools.wraps(connect)
    def configured(*arguments: Any, **named: Any) -> Any:
        return _configure(connect(*arguments, **named))

    duckdb.connect = configured
    _configure(duckdb)


def _configure(connection: Any) -> Any:
    """Left alone, DuckDB would count on most of the machine's memory, and spill into the working folder."""
    settings: dict[str, object] = {
        "temp_directory": f"{tempfile.gettempdir()}/duckdb-{os.urandom(8).hex()}",
        "file_search_path": _folder,  # An attached table stays readable after `os.chdir`.
        "enable_progress_bar_print": False,
    }
    if share := _memory_limit // 2:  # The rest is for Python, and for the results that it takes.
        threads = max(1, min(os.cpu_count() or 1, share // MEMORY_PER_THREAD))
        settings.update(memory_limit=f"{share}MiB", threads=threads)
    for name, value in settings.items():
        with suppress(
            Exception
        ):  # Such as a database that has spilled already, or one that the code has closed.
            connection.execute(f"SET {name} = {literal(value)}")
    return connection


def literal(value: object) -> str:
    """As SQL."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)


def lasting_sql(relation: Any) -> str:
    """Raises if the relation reads something that only this worker has, such as a table in memory."""
    with closing(sys.modules["duckdb"].connect(config={"python_enable_replacements": False})) as fresh:
        fresh.sql(query := relation.sql_query())
    return str(query)
