"""The limits on memory, processes and disk, checked from outside while code runs."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mayirun.execution.jobs import Limits
from mayirun.execution.process_tree import ProcessTree

MB = 1024 * 1024
INTERVAL = 0.1  # seconds between checks
SMALLEST_FILE = 4096  # What an empty file counts for, which bounds the number of files too.
MEMORY_PER_WORKER = 512 * MB  # One that has pandas loaded takes about a quarter of this.


def workers_allowed(limits: Limits) -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return limits.max_workers or min(max(4, memory // MEMORY_PER_WORKER), 64)


@dataclass(frozen=True)
class LimitExceeded:
    note: str
    fatal: bool = False  # Interrupting the code would not free what it holds.


def memory_note(limits: Limits) -> str:
    return f"The code needed more than the {limits.memory_limit:,} MB of memory allowed (`memory_limit`)."


def disk_note(limits: Limits) -> str:
    return (
        f"The chat's files and temporary files passed the {limits.disk_limit:,} MB allowed (`disk_limit`). "
        "Delete some to make room."
    )


class LimitChecker:
    def __init__(self, limits: Limits, tree: ProcessTree, folders: tuple[Path, ...]) -> None:
        self._limits, self._tree, self._folders = limits, tree, folders
        # A folder that is over the limit already may stay so, or no run could clear it.
        self._max_bytes = max(limits.disk_limit * MB, _measure(folders)[0] + MB // 16)
        self.due = self._disk_due = time.monotonic() + INTERVAL

    def check(self) -> LimitExceeded | None:
        """The periodic check. A folder that is slow to measure is measured less often."""
        self._tree.members()
        self._tree.lower_priority()
        started = time.monotonic()
        self.due = started + INTERVAL
        if (exceeded := self._check_tree()) or started < self._disk_due:
            return exceeded
        exceeded = self._check_disk(self._tree.unlinked_bytes())
        self._disk_due = started + 5 * (time.monotonic() - started)
        return exceeded

    def check_frozen(self) -> LimitExceeded | None:
        """The last check, which catches a run that was over before the first periodic one."""
        return self._check_tree() or self._check_disk(0)

    def _check_tree(self) -> LimitExceeded | None:
        limits = self._limits
        if self._tree.has_more_processes_than(limits.process_limit):
            return LimitExceeded(
                f"The code started more than the {limits.process_limit:,} processes allowed "
                "(`process_limit`)."
            )
        if self._tree.uses_more_memory_than(limits.memory_limit * MB):
            return LimitExceeded(memory_note(limits), fatal=True)
        return None

    def _check_disk(self, unlinked: int) -> LimitExceeded | None:
        size, complete = _measure(self._folders)
        if size + unlinked > self._max_bytes:
            return LimitExceeded(disk_note(self._limits))
        if not complete:
            return LimitExceeded(
                "A folder is unreadable or nested too deeply to be measured against `disk_limit`. "
                "Delete it or make it readable."
            )
        return None


def _measure(roots: Iterable[Path]) -> tuple[int, bool]:
    """Bytes under the roots, links not followed, and whether every folder could be read."""
    total, complete = 0, True
    folders = [str(root) for root in roots]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    try:
                        found = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    # A sparse file counts in full, since snapshots and downloads will fill it in.
                    total += max(found.st_size, found.st_blocks * 512, SMALLEST_FILE)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            complete = False
    return total, complete
