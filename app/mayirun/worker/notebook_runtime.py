"""What an exported notebook has in place of mayirun. It runs in the notebook's kernel, never in the server.

`export/notebook_bundle.py` packs it with the table reader, so that a messy file gives the same DataFrame.
"""

from __future__ import annotations

import ast
import builtins
import io
import json
import math
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import attachments, auto_imports, display, fonts, tracebacks
from .import_hooks import after_import
from .sql import decode_value, encode_value, make_sql

HOME = Path.cwd()


class NotebookRuntime:
    def __init__(self, namespace: dict[str, Any], bundle: bytes) -> None:
        self._namespace, self._bundle = namespace, zipfile.ZipFile(io.BytesIO(bundle))
        # A new folder each time, so that nothing is overwritten and every pass starts from the same files.
        self._folder = Path(tempfile.mkdtemp(prefix="chat-files-", dir=HOME)).resolve()
        os.chdir(self._folder)
        sys.path.append(str(self._folder))
        self._tables: dict[str, tuple[str, dict[str, Any]]] = {}
        self._attachments = attachments.Attachments(
            namespace, str(self._folder), lambda note: print(note, file=sys.stderr)
        )
        fonts.install(lambda note: None)  # matplotlib warns of what is missing.
        # `pd.read_csv` of a messy attachment is helped only when a cell calls it, which its file name shows.
        cells = sys._getframe(1).f_code.co_filename
        vars(tracebacks)["RUN_PREFIX"] = "<" if cells.startswith("<") else str(Path(cells).parent)
        namespace["get_ipython"]().ast_transformers.append(self)
        self._database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        # IPython's own `exit` would end the kernel.
        namespace.update(sql=make_sql(self._query), exit=sys.exit, quit=sys.exit, _chat=self)
        namespace["as_attached"] = self._attachments.as_attached
        vars(builtins)["__file__"] = str(self._folder / "main.py")
        self._at_start = dict(namespace)
        after_import("pandas", display.configure_pandas)

    def visit(self, cell: ast.Module) -> ast.Module:
        """IPython calls this before each cell. It imports what the code forgot to, as mayirun did."""
        auto_imports.import_missing(cell, self._namespace)
        return cell

    def put(self, path: str, member: str = "") -> None:
        """Write a file that this notebook holds, or else copy it from beside the notebook."""
        target = self._inside(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if member:
            target.write_bytes(self._bundle.read(member))
        elif (HOME / path).is_file():
            shutil.copyfile(HOME / path, target)
        else:
            raise FileNotFoundError(f"This notebook does not hold {path}; put it in {HOME} and run again.")

    def remove(self, path: str) -> None:
        if (target := self._inside(path)).is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)

    def read(self, path: str, variable: str, keep_df: bool = False, **options: Any) -> None:
        """Bind a file's tables or text to their names, and the chat's only table to `df`."""
        self._tables[path] = variable, dict(options)
        memory = 0 if options.pop("as_relation", False) else math.inf
        if not (outcome := self._attachments.load(path, variable, options, memory=memory))["ok"]:
            raise ValueError(outcome["error"])
        if not keep_df:
            self._attachments.bind_df(list(self._tables))

    def restart(self) -> None:
        """Forget the variables and read the tables again."""
        for name in set(self._namespace) - set(self._at_start):
            if not name.startswith("_"):
                del self._namespace[name]
        for path, (variable, options) in self._tables.items():
            if self._inside(path).exists():
                self.read(path, variable, **options)

    def answer(self, *lines: str) -> None:
        """Let `input()` give what was typed in the chat. Each line is a question and its answer."""
        left = list(lines)
        sys.stdin = io.StringIO("".join(f"{line}\n" for line in lines))

        def typed(prompt: object = "") -> str:
            if not (left and left[0].startswith(str(prompt))):
                return builtins.input(prompt)
            print(left[0])
            return left.pop(0)[len(str(prompt)) :]

        self._namespace["input"] = typed

    def table(self, member: str) -> None:
        """Make one table of the person's database."""
        table = json.loads(self._bundle.read(member))
        self._database.execute(table["create"])
        self._database.executemany(table["insert"], [list(map(decode_value, row)) for row in table["rows"]])

    def _query(self, _: str, request: dict[str, Any]) -> dict[str, Any]:
        query, given = request["query"], request["params"]
        values: Sequence[Any] | dict[str, Any]
        if isinstance(given, dict):
            values = {name.lstrip(":@$"): decode_value(value) for name, value in given.items()}
        else:
            values = list(map(decode_value, given))
        cursor, statements = self._database.cursor(), [""]
        for piece in query.split(";"):
            statements[-1] += f"{piece};"
            if sqlite3.complete_statement(statements[-1]):
                statements.append("")
        for statement in statements:
            # One of only comments would replace the last statement's rows with none.
            if re.sub(r"(?s)--[^\n]*|/\*.*?(?:\*/|\Z)|[\s;]", "", statement):
                cursor.execute(statement, values)
        rows = [list(map(encode_value, row)) for row in cursor]
        return {"columns": [column[0] for column in cursor.description or ()], "rows": rows}

    def _inside(self, path: str) -> Path:
        target = (self._folder / path).resolve()
        if self._folder not in target.parents:
            raise ValueError(f"{path} is outside the chat's folder.")
        return target
