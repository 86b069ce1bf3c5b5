"""Starts a Python worker: `python __main__.py SITE [--preload]`."""

import importlib
import importlib.util
import sys

PACKAGE = "_mayirun_worker"

if __name__ == "__main__":
    # Off the path, so that the names of these modules do not hide any that code imports.
    folder = sys.path.pop(0)
    spec = importlib.util.spec_from_file_location(PACKAGE, f"{folder}/__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.loop").main(sys.argv[1], preload="--preload" in sys.argv[2:])
