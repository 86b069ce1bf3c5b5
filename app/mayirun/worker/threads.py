"""The threads that a run starts: which to wait for, and how to end them when it is stopped."""

from __future__ import annotations

import threading
import time
from contextlib import suppress
from typing import Any

PATIENCE = 0.3  # seconds


def is_servant(thread: threading.Thread) -> bool:
    """Whether it belongs to a library's pool or monitor, and so waits for work without end."""
    owner = getattr(thread, "_target", None) or type(thread)
    module = str(getattr(owner, "__module__", ""))
    return module.partition(".")[0] in ("concurrent", "multiprocessing", "joblib", "tqdm")


def end(threads: set[threading.Thread]) -> None:
    """A thread that is blocked ends when it next runs Python code."""
    for thread in threads:
        _cancel_queued_work(thread)
        with suppress(ImportError):
            import ctypes

            ident = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and any(thread.is_alive() for thread in threads):
        time.sleep(0.005)


def _cancel_queued_work(thread: Any) -> None:
    # A pool's thread survives any exception and takes the next task. Its first argument refers to the pool.
    with suppress(AttributeError, IndexError, TypeError):
        if thread._target.__module__ == "concurrent.futures.thread":
            thread._args[0]().shutdown(wait=False, cancel_futures=True)
