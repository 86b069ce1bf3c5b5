"""The threads that a run starts: which to wait for, and how to end them when it is stopped."""

from __future__ import annotations

import functools
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

END_TIMEOUT = 0.3  # seconds
_POOL_LIBRARIES = ("concurrent", "multiprocessing", "joblib", "tqdm")

# Each such thread with its executor, if it has one. Held weakly, as its threads end when nothing holds it.
_pool_threads: weakref.WeakKeyDictionary[threading.Thread, weakref.ref[ThreadPoolExecutor] | None]
_pool_threads = weakref.WeakKeyDictionary()


def install() -> None:
    """Track from now on which threads libraries make for their pools."""
    thread_class: Any = threading.Thread
    executor_class: Any = ThreadPoolExecutor
    init, submit, submitting = thread_class.__init__, executor_class.submit, threading.local()

    @functools.wraps(init)
    def tracked_init(thread: Any, group: None = None, target: Any = None, *rest: Any, **options: Any) -> None:
        init(thread, group, target, *rest, **options)
        if str(getattr(target or type(thread), "__module__", "")).partition(".")[0] in _POOL_LIBRARIES:
            _pool_threads[thread] = getattr(submitting, "executor", None)

    @functools.wraps(submit)
    def tracked_submit(executor: ThreadPoolExecutor, /, *arguments: Any, **options: Any) -> Any:
        submitting.executor = weakref.ref(executor)  # An executor makes its threads as it is given work.
        try:
            return submit(executor, *arguments, **options)
        finally:
            submitting.executor = None

    thread_class.__init__, executor_class.submit = tracked_init, tracked_submit


def is_pool_thread(thread: threading.Thread) -> bool:
    """Whether it belongs to a library's pool or monitor, and so waits for work without end."""
    return thread in _pool_threads


def end(threads: set[threading.Thread]) -> None:
    """A thread that is blocked ends when it next runs Python code."""
    for thread in threads:
        # An executor's thread survives any exception and takes the next task.
        if (reference := _pool_threads.get(thread)) and (executor := reference()):
            executor.shutdown(wait=False, cancel_futures=True)
        with suppress(ImportError):
            import ctypes

            ident = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(SystemExit))
    deadline = time.monotonic() + END_TIMEOUT
    while time.monotonic() < deadline and any(thread.is_alive() for thread in threads):
        time.sleep(0.005)
