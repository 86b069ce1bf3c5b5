"""The processes under one supervisor: measuring, freezing and ending them."""

import os
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from mayirun.execution.supervisor import descendants

NICENESS = 10  # More would stall a run for as long as a model on the CPU is busy.
TIMEOUT = 3.0  # seconds for processes to stop or die
DEAD = frozenset({psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD})
# A process that waits for the disk, or in vfork, obeys a pending stop before it runs more of its own code.
NOT_RUNNING = DEAD | {psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_DISK_SLEEP}


class ProcessTree:
    def __init__(self, supervisor: int, depth: int) -> None:
        """To be made before any code has run, when the only processes are the sandbox's and the worker."""
        self._supervisor = supervisor
        self._known: dict[int, psutil.Process] = {}
        self._lowered: set[int] = set()
        self._chain = [psutil.Process(supervisor)]
        for _ in range(depth):
            below = descendants(self._chain[-1].pid)
            child = next((p for p in map(psutil.Process, below) if p.ppid() == self._chain[-1].pid), None)
            if child is None:
                raise psutil.NoSuchProcess(supervisor)
            self._chain.append(child)
        self._worker = self._chain[-1]
        self.members()

    def members(self) -> set[int]:
        found = {}
        for pid in descendants(self._supervisor):
            with suppress(psutil.Error):
                found[pid] = self._known.get(pid) or psutil.Process(pid)
        # Orphans leave the tree on macOS, and everywhere if the supervisor is killed.
        found |= {pid: seen for pid, seen in self._known.items() if pid not in found and seen.is_running()}
        self._known = found
        return set(found)

    def known(self) -> set[int]:
        """The members as last seen, which is exact while the tree is frozen."""
        return set(self._known)

    def live_pids(self, pids: Iterable[int]) -> set[int]:
        return {pid for pid in pids if self._state(pid) not in DEAD}

    def has_more_processes_than(self, limit: int) -> bool:
        """Counts the worker and what it has started, as last seen."""
        allowed = limit + len(self._chain) - 2
        return len(self._known) > allowed and len(self.live_pids(self._known)) > allowed

    def worker_alive(self) -> bool:
        try:
            return self._worker.status() not in DEAD
        except psutil.Error:
            return False

    def lower_priority(self) -> None:
        """Let the server and the model go first. Processes that are started later inherit this."""
        self._lowered &= self._known.keys()
        for pid in self._known.keys() - self._lowered:
            try:
                os.setpriority(os.PRIO_PROCESS, pid, max(NICENESS, os.getpriority(os.PRIO_PROCESS, pid)))
                # Where Linux shares the CPU between sessions first, only a session's own niceness counts.
                Path(f"/proc/{pid}/autogroup").write_text(str(NICENESS))
            except BlockingIOError:  # It takes ten such changes a second.
                continue
            except OSError:
                pass
            self._lowered.add(pid)

    def interrupt(self) -> None:
        # Not SIGINT, which `os.system` ignores while it waits and which libraries take over.
        _signal([self._worker.pid], signal.SIGUSR2)

    def freeze(self) -> bool:
        """Stop every process. False if they would not hold still."""
        deadline, pause = time.monotonic() + TIMEOUT, 0.00002
        stopped: set[int] = set()
        members = self.known()
        while True:
            running = {pid for pid in members if pid not in stopped or self._state(pid) not in NOT_RUNNING}
            _signal(running, signal.SIGSTOP)
            stopped |= running
            if not running and (members := self.members()) <= stopped:
                return True
            if time.monotonic() > deadline:
                return False
            if running:
                time.sleep(pause)
                pause = min(pause * 2, 0.005)

    def frozen(self) -> bool:
        return all(self._state(pid) in NOT_RUNNING for pid in self.members())

    def thaw(self, *, only_worker: bool = False) -> None:
        _signal([p.pid for p in self._chain[1:]] if only_worker else self._known, signal.SIGCONT)

    def kill_except(self, kept: set[int]) -> bool:
        """End all other processes. False if some would not die."""
        deadline = time.monotonic() + TIMEOUT
        killed: set[int] = set()
        while True:
            targets = self.members() - kept
            if targets <= killed and not self.live_pids(targets):
                return True
            if time.monotonic() > deadline:
                return False
            _signal(targets, signal.SIGKILL)
            killed |= targets
            time.sleep(0.001)

    def kill_known(self) -> None:
        """For those that the supervisor could not reach."""
        for process in self._known.values():
            with suppress(psutil.Error):
                process.kill()

    def uses_more_memory_than(self, limit: int) -> bool:
        resident = 0
        for process in self._known.values():
            with suppress(psutil.Error):
                resident += process.memory_info().rss
        # Forks share pages, which the cheap figure counts once for each.
        return resident > limit and sum(map(_proportional_memory, self._known.values())) > limit

    def unlinked_bytes(self) -> int:
        """The size of files that are open but have no name, and so are in no folder."""
        sizes = {}
        for pid in self._known if sys.platform == "linux" else ():
            with suppress(OSError):
                for descriptor in Path(f"/proc/{pid}/fd").iterdir():
                    with suppress(OSError):
                        if (found := descriptor.stat()).st_nlink == 0:
                            sizes[found.st_dev, found.st_ino] = found.st_blocks * 512
        return sum(sizes.values())

    def _state(self, pid: int) -> str:
        try:
            return self._known[pid].status()
        except (KeyError, psutil.Error):
            return psutil.STATUS_DEAD


def _proportional_memory(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        with suppress(psutil.AccessDenied, AttributeError):
            return process.memory_full_info().pss
        return process.memory_info().rss
    return 0


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
