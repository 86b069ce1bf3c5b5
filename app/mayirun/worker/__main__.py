"""Starts a Python worker: `python __main__.py CLOUDPICKLE SITE... [--preload]`."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec

PACKAGE = "_mayirun_worker"


class OwnCloudpickle:
    """Finds mayirun's copy, for a `--python` that has none."""

    def __init__(self, folder: str) -> None:
        self._file = f"{folder}/__init__.py"

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        return importlib.util.spec_from_file_location(name, self._file) if name == "cloudpickle" else None


if __name__ == "__main__":
    # Off the path, so that the names of these modules do not hide any that code imports.
    folder = sys.path.pop(0)
    spec = importlib.util.spec_from_file_location(PACKAGE, f"{folder}/__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    sys.meta_path.append(OwnCloudpickle(sys.argv[1]))
    sites = [argument for argument in sys.argv[2:] if argument != "--preload"]
    importlib.import_module(f"{PACKAGE}.loop").main(sites, preload="--preload" in sys.argv)
