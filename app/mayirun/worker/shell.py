"""Runs code in one lasting namespace and shows its last expression.

The code runs as it is written. Whatever is done to help it along is said in `notes`.
"""

from __future__ import annotations

import ast
import builtins
import dis
import linecache
import sys
import types
from contextlib import suppress
from itertools import count
from typing import Any

from . import auto_imports, display, fonts, hints, magics, missing_modules
from .attachments import Attachments
from .own_modules import OwnModules
from .plots import Plots
from .tracebacks import RUN_PREFIX

CO_COROUTINE = 0x80  # Importing `inspect` for this would slow every start.


class Shell:
    def __init__(self, publisher: display.DisplayPublisher, folder: str) -> None:
        self._publisher = publisher
        self._loop: Any = None
        # A real main module, so that pickle and dataclasses find what the code defines.
        sys.modules["__main__"] = main = types.ModuleType("__main__")
        self._namespace = vars(main)
        self.plots = Plots(publisher, folder)
        self.notes: list[str] = []  # Of the latest run.
        self.hint = ""
        # For the server to give if the result is `nan`: only it sees all that was printed.
        self.nan_hint = ""
        self._tree = ast.Module([], [])
        self.attachments = Attachments(self._namespace, folder, self.notes.append)
        self._modules = OwnModules(self._namespace, folder, self.notes.append)
        display.install(self.display)
        fonts.install(self.notes.append)
        # Not in the main module, or libraries would try to read that file.
        vars(builtins).update({magics.HELPER: magics.run_line, "__file__": f"{folder}/main.py"})

    def values(self) -> dict[str, Any]:
        """The variables, and the state of the attached tables."""
        names = [name for name in self._namespace if isinstance(name, str) and _is_variable(name)]
        return {name: self._namespace[name] for name in names} | self.attachments.state()

    def replace_values(self, values: dict[str, Any]) -> None:
        for name in filter(_is_variable, self.values()):
            del self._namespace[name]
        self._namespace.update({name: value for name, value in values.items() if _is_variable(name)})
        self.attachments.adopt(values)

    def execute(self, code: str, local_imports: bool, check_imports: bool) -> Any:
        """Returns the value of the last expression."""
        self.notes.clear()
        self.hint = self.nan_hint = ""
        self._tree = ast.Module([], [])
        # A restored function brings along the source of the run that defined it.
        filename = next(name for n in count(1) if (name := f"{RUN_PREFIX}{n}>") not in linecache.cache)
        code = code.replace("\r\n", "\n")
        linecache.cache[filename] = (len(code), None, [f"{line}\n" for line in code.split("\n")], filename)
        module = magics.parse(code, filename)
        self._tree = ast.Module(list(module.body), [])
        if check_imports:
            missing_modules.check(module, code)
        self.attachments.before_run(self._tree)
        if local_imports:
            self._modules.reload_changed()
        if imported := auto_imports.import_missing(module, self._namespace):
            self.notes.append(f"Imported for the code: {'; '.join(imported)}.")
        parts: list[tuple[Any, str]] = [(module, "exec")]
        if module.body and isinstance(last := module.body[-1], ast.Expr):
            module.body.pop()
            parts.append((ast.Expression(last.value), "eval"))
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        programs = [compile(tree, filename, mode, flags, dont_inherit=True) for tree, mode in parts]
        if "df" in programs[0].co_names and _assigns_df(programs[0]):
            self.attachments.disown_df()
        if "asyncio" in sys.modules:  # An earlier run may have closed or unset the current loop.
            sys.modules["asyncio"].set_event_loop(self._open_loop())
        value = None
        for program in programs:
            value = eval(program, self._namespace)
            if program.co_flags & CO_COROUTINE:
                value = self._await(value)
        self.attachments.after_run(self._tree)
        return value

    def show_result(self, value: Any) -> None:
        if value is not None and not self.plots.stands_for_chart(value):
            self._show(value, "value")
        elif self._publisher.is_blank() and not self.plots.any_open():
            # The code did not ask for this, so it must not fail the run.
            with suppress(Exception, SystemExit):
                if name := _computed_last(self._tree):
                    if text := display.assignment(name, self._namespace[name]):
                        self._publisher.send(text, kind="value")
                elif note := hints.on_no_output(self._tree):
                    self.notes.append(note)

    def update_hint(self, error: BaseException | None) -> None:
        with suppress(Exception, SystemExit):  # The code's own objects can raise anything.
            if error is None:
                self.hint = hints.on_success(self._tree, self._namespace) or self.attachments.hint
                self.nan_hint = hints.on_gaps(self._tree, self._namespace)
            else:
                self.hint = hints.on_failure(error, self._tree, self._namespace, self.attachments.variables())

    def display(self, *values: Any, **_: Any) -> None:
        for value in values:
            self._show(value, "display")

    def _show(self, value: Any, kind: str) -> None:
        if display.is_a(value, "matplotlib.figure", "Figure"):
            self.plots.show(value)
        else:
            self._publisher.show(value, kind)

    def _open_loop(self) -> Any:
        import asyncio

        if self._loop is None or self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        return self._loop

    def _await(self, coroutine: Any) -> Any:
        import asyncio

        try:
            return self._open_loop().run_until_complete(coroutine)
        except KeyboardInterrupt:
            # Otherwise the stopped code would carry on during the next `await`.
            tasks = asyncio.all_tasks(self._loop)
            for task in tasks:
                task.cancel()
            with suppress(Exception):
                self._loop.run_until_complete(asyncio.wait(tasks))
            raise


def _is_variable(name: str) -> bool:
    return name.isidentifier() and not (name.startswith("__") and name.endswith("__"))


def _computed_last(tree: ast.Module) -> str:
    """The name that the last statement assigns, unless its value can be read off the code."""
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Assign):
        target = last.targets[0]
        if not any(isinstance(node, (ast.Name, ast.BinOp, ast.Call)) for node in ast.walk(last.value)):
            return ""
    elif isinstance(last, ast.AugAssign):
        target = last.target
    else:
        return ""
    return target.id if isinstance(target, ast.Name) and not target.id.startswith("_") else ""


def _assigns_df(program: types.CodeType) -> bool:
    return any(step.opname == "STORE_NAME" and step.argval == "df" for step in dis.get_instructions(program))
