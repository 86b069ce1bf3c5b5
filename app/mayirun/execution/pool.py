"""Which folder has which Python worker, who is using it, and when it retires.

A slot's worker is touched only by the thread that holds the slot. Others may only kill its process,
which the holder then notices. Folders with the same parent are one person's.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution.jobs import Limits
from mayirun.execution.limits import workers_allowed
from mayirun.execution.run_control import RunControl
from mayirun.execution.worker_connection import WorkerConnection

WAIT_TIMEOUT = 60.0  # seconds to wait for a busy slot
UNANSWERED = 30.0  # seconds after which a run that waits for input gives way, if every slot is held
SWEEP_EVERY = 1.0
CLOSING = "The app is shutting down."


@dataclass
class WorkerSlot:
    worker: WorkerConnection | None = None
    held: bool = False
    control: RunControl | None = None  # Of the run that holds it.
    spare: bool = False  # It is not counted, and does not retire.
    last_used: float = field(default_factory=time.monotonic)

    def close_worker(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


class WorkerPool:
    def __init__(self, limits: Limits) -> None:
        self._limits, self.max_workers = limits, workers_allowed(limits)
        self.queued = 0
        self._changed = threading.Condition()
        self._slots: dict[Path, WorkerSlot] = {}
        self._closed = threading.Event()
        self._sweeper: threading.Thread | None = None

    @contextmanager
    def hold(self, folder: Path, control: RunControl) -> Iterator[WorkerSlot]:
        deadline = time.monotonic() + WAIT_TIMEOUT
        with self._changed:
            while not (slot := self._take(folder)):
                control.raise_if_stopped()
                if time.monotonic() > deadline:
                    raise Refusal(
                        f"No Python worker became free; {self.max_workers} may run at once "
                        f"(`max_workers`), and {self._limits.person_workers} for one person (`person_workers`). "
                        "Try again when another run has ended."
                    )
                self._evict_unanswered()
                self.queued += 1
                self._changed.wait(0.05)
                self.queued -= 1
            slot.control = control
        try:
            self._trim()
            yield slot
        finally:
            self.release(folder, slot)

    def reserve_spare(self, folder: Path) -> WorkerSlot:
        """A held slot, for the caller to fill and release."""
        with self._changed:
            return self._add(folder, WorkerSlot(held=True, spare=True))

    def adopt_spare(self, folder: Path) -> None:
        with self._changed:
            if slot := self._slots.get(folder):
                slot.spare, slot.last_used = False, time.monotonic()
        self._trim()

    def release(self, folder: Path, slot: WorkerSlot) -> None:
        with self._changed:
            if self._slots.get(folder) is slot and slot.worker and slot.worker.alive:
                slot.held, slot.last_used = False, time.monotonic()
                self._changed.notify_all()
                return
        slot.close_worker()
        with self._changed:
            if self._slots.get(folder) is slot:
                del self._slots[folder]
            slot.held = False
            self._changed.notify_all()

    def worker(self, folder: Path) -> WorkerConnection | None:
        with self._changed:
            return slot.worker if (slot := self._slots.get(folder)) else None

    def folders(self) -> list[Path]:
        with self._changed:
            return list(self._slots)

    def retire(self, folder: Path) -> None:
        """Returns once the worker's processes are gone."""
        with self._changed:
            if not (slot := self._slots.pop(folder, None)):
                return
            deadline = time.monotonic() + WAIT_TIMEOUT
            while slot.held and time.monotonic() < deadline:
                if worker := slot.worker:
                    worker.process.kill()
                self._changed.wait(0.05)
            self._changed.notify_all()
        if not slot.held:
            slot.close_worker()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
        for folder in self.folders():
            self.retire(folder)
        if self._sweeper:
            self._sweeper.join()

    def _take(self, folder: Path) -> WorkerSlot | None:
        if self._closed.is_set():
            raise Refusal(CLOSING)
        slot = self._slots.get(folder)
        busy = Counter(path.parent for path, other in self._slots.items() if other.held and not other.spare)
        full = busy.total() >= self.max_workers or busy[folder.parent] >= self._limits.person_workers
        if full or (slot and slot.held):
            return None
        slot = slot or self._add(folder, WorkerSlot())
        slot.held = True
        return slot

    def _evict_unanswered(self) -> None:
        runs = [
            slot.control for slot in self._slots.values() if slot.held and slot.control and not slot.spare
        ]
        is_freeing_one = any(run.evicted and run.seconds_unanswered for run in runs)
        if len(runs) >= self.max_workers and not is_freeing_one:
            longest = max(runs, key=lambda run: run.seconds_unanswered)
            if longest.seconds_unanswered > UNANSWERED:
                longest.evict()

    def _add(self, folder: Path, slot: WorkerSlot) -> WorkerSlot:
        if not self._sweeper:
            self._sweeper = threading.Thread(target=self._sweep, name="worker-sweeper", daemon=True)
            self._sweeper.start()
        self._slots[folder] = slot
        return slot

    def _trim(self) -> None:
        """Whoever has the most workers gives up the one that they used longest ago."""
        retiring = []
        with self._changed:
            counted = {folder: slot for folder, slot in self._slots.items() if not slot.spare}
            counts = Counter(folder.parent for folder in counted)
            idle = {folder: slot.last_used for folder, slot in counted.items() if not slot.held}
            while idle:
                folder = min(idle, key=lambda folder: (-counts[folder.parent], idle[folder]))
                if (
                    counts.total() <= self.max_workers
                    and counts[folder.parent] <= self._limits.person_workers
                ):
                    break
                counts[folder.parent] -= 1
                del idle[folder]
                retiring.append(self._slots.pop(folder))
        for slot in retiring:
            slot.close_worker()

    def _sweep(self) -> None:
        while not self._closed.wait(min(SWEEP_EVERY, max(self._limits.worker_idle / 2, 0.05))):
            with self._changed:
                due = [folder for folder, slot in self._slots.items() if self._should_retire(slot)]
                retiring = [self._slots.pop(folder) for folder in due]
            for slot in retiring:
                slot.close_worker()

    def _should_retire(self, slot: WorkerSlot) -> bool:
        if slot.held or not (worker := slot.worker):
            return False
        expired = not slot.spare and time.monotonic() - slot.last_used > self._limits.worker_idle
        # Something woke a worker that should be frozen, and it now runs code that nobody is watching.
        awake = worker.has_run_code and worker.tree is not None and not worker.tree.frozen()
        return expired or awake or not worker.alive
