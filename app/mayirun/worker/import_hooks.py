"""Adapts a library when code first imports it, so that a worker need not import it to be ready for it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec
from typing import Any


def after_import(name: str, patch: Callable[[Any], None]) -> None:
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Hook(name, patch))


class _Hook:
    """A finder that lets the others find the module, and then stands in for its loader for one call."""

    def __init__(self, name: str, patch: Callable[[Any], None]) -> None:
        self._name, self._patch = name, patch
        self._searching = False
        self._loader: Any = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader in (None, self):
            return None
        self._loader, spec.loader = spec.loader, self
        return spec

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        with suppress(AttributeError):  # An unfamiliar version still imports, unadapted.
            self._patch(module)
