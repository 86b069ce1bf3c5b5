"""Which folder has which Python worker, who is using it, and when it retires.

A seat's worker is touched only by the thread that holds the seat. Others may only kill its process,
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
from mayirun.runtimes.control import Control
from mayirun.runtimes.jobs import Limits
from mayirun.runtimes.worker import Worker

PATIENCE = 60.0  # seconds to wait for a busy seat
UNANSWERED = 30.0  # seconds after which a run that waits for input gives way, if every seat is held
SWEEP_EVERY = 1.0
CLOSING = "The app is shutting down."


class Stopped(Exception):
    """The run was stopped before its code began."""


@dataclass
class Seat:
    worker: Worker | None = None
    held: bool = False
    control: Control | None = None  # Of the run that holds it.
    spare: bool = False  # It is not counted, and does not retire.
    used: float = field(default_factory=time.monotonic)

    def vacate(self) -> None:
        if self.worker:
            self.worker.close()
        self.worker = None


class Seats:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._changed = threading.Condition()
        self._seats: dict[Path, Seat] = {}
        self._closed = threading.Event()
        self._sweeper: threading.Thread | None = None

    @contextmanager
    def hold(self, folder: Path, control: Control) -> Iterator[Seat]:
        deadline = time.monotonic() + PATIENCE
        with self._changed:
            while not (seat := self._take(folder)):
                if control.stopped:
                    raise Stopped
                if time.monotonic() > deadline:
                    raise Refusal(
                        f"No Python worker became free; {self._limits.max_workers} may run at once "
                        f"(`max_workers`), and {self._limits.person_workers} for one person (`person_workers`). "
                        "Try again when another run has ended."
                    )
                self._make_way()
                self._changed.wait(0.05)
            seat.control = control
        try:
            self._trim()
            yield seat
        finally:
            self.release(folder, seat)

    def reserve_spare(self, folder: Path) -> Seat:
        """A held seat, for the caller to fill and release."""
        with self._changed:
            return self._add(folder, Seat(held=True, spare=True))

    def adopt_spare(self, folder: Path) -> None:
        with self._changed:
            if seat := self._seats.get(folder):
                seat.spare, seat.used = False, time.monotonic()
        self._trim()

    def release(self, folder: Path, seat: Seat) -> None:
        with self._changed:
            if self._seats.get(folder) is seat and seat.worker and seat.worker.alive:
                seat.held, seat.used = False, time.monotonic()
                self._changed.notify_all()
                return
        seat.vacate()
        with self._changed:
            if self._seats.get(folder) is seat:
                del self._seats[folder]
            seat.held = False
            self._changed.notify_all()

    def worker(self, folder: Path) -> Worker | None:
        with self._changed:
            return seat.worker if (seat := self._seats.get(folder)) else None

    def folders(self) -> list[Path]:
        with self._changed:
            return list(self._seats)

    def retire(self, folder: Path) -> None:
        """Returns once the worker's processes are gone."""
        with self._changed:
            if not (seat := self._seats.pop(folder, None)):
                return
            deadline = time.monotonic() + PATIENCE
            while seat.held and time.monotonic() < deadline:
                if worker := seat.worker:
                    worker.process.kill()
                self._changed.wait(0.05)
            self._changed.notify_all()
        if not seat.held:
            seat.vacate()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            folders = list(self._seats)
        for folder in folders:
            self.retire(folder)
        if self._sweeper:
            self._sweeper.join()

    def _take(self, folder: Path) -> Seat | None:
        if self._closed.is_set():
            raise Refusal(CLOSING)
        seat = self._seats.get(folder)
        busy = Counter(path.parent for path, other in self._seats.items() if other.held and not other.spare)
        full = busy.total() >= self._limits.max_workers or busy[folder.parent] >= self._limits.person_workers
        if full or (seat and seat.held):
            return None
        seat = seat or self._add(folder, Seat())
        seat.held = True
        return seat

    def _make_way(self) -> None:
        runs = [
            seat.control for seat in self._seats.values() if seat.held and seat.control and not seat.spare
        ]
        if len(runs) >= self._limits.max_workers and not any(run.evicted and run.unanswered for run in runs):
            longest = max(runs, key=lambda run: run.unanswered)
            if longest.unanswered > UNANSWERED:
                longest.evict()

    def _add(self, folder: Path, seat: Seat) -> Seat:
        if not self._sweeper:
            self._sweeper = threading.Thread(target=self._sweep, name="worker-sweeper", daemon=True)
            self._sweeper.start()
        self._seats[folder] = seat
        return seat

    def _trim(self) -> None:
        """Whoever has the most workers gives up the one that they used longest ago."""
        leaving = []
        with self._changed:
            counted = {folder: seat for folder, seat in self._seats.items() if not seat.spare}
            shares = Counter(folder.parent for folder in counted)
            idle = {folder: seat.used for folder, seat in counted.items() if not seat.held}
            while idle:
                folder = min(idle, key=lambda folder: (-shares[folder.parent], idle[folder]))
                if (
                    shares.total() <= self._limits.max_workers
                    and shares[folder.parent] <= self._limits.person_workers
                ):
                    break
                shares[folder.parent] -= 1
                del idle[folder]
                leaving.append(self._seats.pop(folder))
        for seat in leaving:
            seat.vacate()

    def _sweep(self) -> None:
        while not self._closed.wait(min(SWEEP_EVERY, max(self._limits.worker_idle / 2, 0.05))):
            with self._changed:
                due = [folder for folder, seat in self._seats.items() if self._should_retire(seat)]
                leaving = [self._seats.pop(folder) for folder in due]
            for seat in leaving:
                seat.vacate()

    def _should_retire(self, seat: Seat) -> bool:
        if seat.held or not (worker := seat.worker):
            return False
        expired = not seat.spare and time.monotonic() - seat.used > self._limits.worker_idle
        # Something woke a worker that should be frozen, and it now runs code that nobody is watching.
        awake = worker.has_run_code and worker.tree is not None and not worker.tree.frozen()
        return expired or awake or not worker.alive
