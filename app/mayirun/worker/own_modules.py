"""Reloads a module of the chat's folder once its file has changed: before a run, and at each `import`."""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import machinery
from typing import Any

from .tracebacks import is_called_by_the_code


def version_of(path: str) -> tuple[int, int]:
    found = os.stat(path)  # noqa: PTH116
    return found.st_size, found.st_mtime_ns


class OwnModules:
    def __init__(self, namespace: dict[str, Any], folder: str, note: Callable[[str], None]) -> None:
        self._namespace, self._folder, self._note = namespace, folder, note
        self._loaded: dict[str, tuple[str, tuple[int, int]]] = {}  # module -> its file, and the version read
        self._import = builtins.__import__
        sys.path_hooks.insert(0, self._finder)

    def reload_changed(self) -> None:
        for name, (path, version) in list(self._loaded.items()):
            changed = False
            with suppress(OSError):
                changed = name in sys.modules and version_of(path) != version
            if changed:
                self._note(f"{os.path.relpath(path, self._folder)} had changed, so it was imported again.")
                self._reload(sys.modules[name])

    def _reload(self, module: Any) -> None:
        """Also renews what `from module import name` took."""
        before = dict(vars(module))
        try:
            importlib.reload(module)
        except Exception as error:  # This run may be the one that repairs the file.
            sys.modules.pop(module.__name__, None)
            self._note(f"That failed ({type(error).__name__}), so earlier imports of it are out of date.")
            return
        others = [vars(sys.modules[name]) for name in self._loaded if name in sys.modules]
        for names in (self._namespace, *others):
            for name, old in before.items():
                if not name.startswith("__") and name in names and names[name] is old:
                    names[name] = vars(module).get(name, old)

    def _finder(self, path: str) -> machinery.FileFinder:
        if not f"{os.path.realpath(path)}/".startswith(f"{self._folder}/"):
            raise ImportError
        loaders: Any = (
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (self._loader, machinery.SOURCE_SUFFIXES),
        )
        return machinery.FileFinder(path, *loaders)

    def _loader(self, name: str, path: str) -> machinery.SourceFileLoader:
        self._loaded[name] = path, version_of(path)
        vars(builtins)["__import__"] = self._import_fresh  # Only now, since it slows every import a little.
        return machinery.SourceFileLoader(name, path)

    def _import_fresh(self, *arguments: Any, **options: Any) -> Any:
        if is_called_by_the_code():
            self.reload_changed()
        return self._import(*arguments, **options)
