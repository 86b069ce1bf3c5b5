"""How many threads the engine gets."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

MOST_WRITING = 8  # Writing is bound by memory, and more do not help.
QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # A container sees cores that it may not keep busy.
        quota, period = map(int, QUOTA.read_text().split())
        allowed = min(allowed, max(1, quota // period))
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def choose(wanted: int, cores: int) -> tuple[int, int]:
    """Threads for reading a prompt, and for writing."""
    return (wanted, wanted) if wanted else (cores, min(cores, MOST_WRITING))
