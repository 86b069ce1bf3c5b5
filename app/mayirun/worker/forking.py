"""Lets `multiprocessing` work in a sandbox, and with functions that were defined in a run.

Its locks are named semaphores in /dev/shm. Landlock cannot give a worker a /dev/shm of its own, and the
machine's holds other programs' data, so there the locks are unnamed ones in memory that forks share.
"""

from __future__ import annotations

import os
import sys
from types import SimpleNamespace
from typing import Any

from .import_hooks import after_import

SEMAPHORE_SIZE = 128  # bytes; more than any C library's `sem_t`


def install() -> None:
    if sys.platform != "linux":
        return
    after_import("multiprocessing.context", _prefer_fork)
    after_import("multiprocessing.synchronize", _use_unnamed_semaphores)
    after_import("multiprocessing.heap", lambda heap: setattr(heap.Arena, "_dir_candidates", []))


def _prefer_fork(context: Any) -> None:
    # The other methods import the main module anew, and a run's code is in no file.
    default, fork = context._default_context, context._concrete_contexts["fork"]
    default._default_context = fork
    context._concrete_contexts.update(spawn=fork, forkserver=fork)
    # Each run may choose one, as if it were a program of its own.
    choose = type(default).set_start_method
    type(default).set_start_method = lambda self, method, force=False: choose(self, method, force=True)


def _use_unnamed_semaphores(synchronize: Any) -> None:
    try:
        os.close(os.open("/dev/shm", os.O_RDONLY))
        return
    except OSError:
        pass
    import ctypes
    import mmap

    named = synchronize._multiprocessing.SemLock
    libc = ctypes.CDLL(None)
    kept = []  # For good, since freeing a lock would close it as if it had a name.

    def unnamed(kind: int, value: int, maxvalue: int, name: str, unlink: bool) -> Any:
        if not unlink:  # It is meant for a process that is not a fork.
            return named(kind, value, maxvalue, name, unlink)
        memory = mmap.mmap(-1, SEMAPHORE_SIZE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        if libc.sem_init(ctypes.c_void_p(address), 1, value) != 0:
            raise ValueError(f"a semaphore cannot start at {value}")
        kept.append((memory, named._rebuild(address, kind, maxvalue, None)))
        return kept[-1][1]

    synchronize._multiprocessing = SimpleNamespace(SemLock=unnamed)
