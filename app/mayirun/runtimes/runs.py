"""One run from start to outcome: the tables that it needs, its code, and what its ending means."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.messages import Output, Table
from mayirun.runtimes import hints
from mayirun.runtimes.control import Control
from mayirun.runtimes.descriptions import read_descriptions
from mayirun.runtimes.exchange import Audience, Ending, Exchange, State
from mayirun.runtimes.guard import disk_note, memory_note
from mayirun.runtimes.jobs import Job, Limits, Outcome, Place, Progress, TableSource
from mayirun.runtimes.protocol import Message, Violation
from mayirun.runtimes.reporter import Reporter
from mayirun.runtimes.seats import Seat, Stopped
from mayirun.runtimes.starter import Starter
from mayirun.runtimes.transcript import MAX_DISPLAYS, Transcript
from mayirun.runtimes.tree import Tree
from mayirun.runtimes.worker import Worker

MAX_CODE = 1_000_000  # characters
MIN_LOAD_TIME = 60.0  # seconds; a short `run_timeout` should not make files unreadable

# Why a file could not be read, so that it is not tried again before every run while it is unchanged.
Unreadable = dict[tuple[Path, TableSource], tuple[tuple[int, ...], str]]


class Run:
    def __init__(
        self, job: Job, control: Control, report: Callable[[Progress], None], starter: Starter, limits: Limits
    ) -> None:
        self._job, self._control, self._starter, self._limits = job, control, starter, limits
        self._transcript = Transcript(job.record, limits.output_limit)
        self._reporter = Reporter(self._transcript, report)
        self._started = time.monotonic()
        self._worker_id = ""

    def check(self) -> None:
        if self._control.stopped:
            raise Stopped
        if len(self._job.code) > MAX_CODE:
            raise Refusal(f"Code may have {MAX_CODE:,} characters. Put data in a file instead.")

    def python(self, seat: Seat, unreadable: Unreadable) -> Outcome:
        self._load_tables(seat, unreadable)
        worker, tree = self._ready(seat)
        self._worker_id, worker.has_run_code = worker.id, True
        ending = self._exchange(worker, tree, keep=True)
        if not worker.alive:
            self._transcript.note("The Python worker is gone, and its variables with it. Files are kept.")
        elif ending.left_running or ending.done.get("threads") is True:
            self._transcript.note("Threads or processes that the code left running are paused between runs.")
        return self._conclude(ending)

    def javascript(self, worker: Worker) -> Outcome:
        if not (tree := worker.await_ready(self._control)) or self._control.stopped:
            raise Stopped
        return self._conclude(self._exchange(worker, tree, keep=False))

    def load(self, seat: Seat, source: TableSource) -> tuple[Table, ...]:
        worker, tree = self._ready(seat)
        worker.loaded = {other for other in worker.loaded if other.file != source.file}
        aside = Transcript(None, 0)
        audience = Audience(self._control, aside, Reporter(aside, lambda _: None))
        limits = replace(self._limits, run_timeout=max(self._limits.run_timeout, MIN_LOAD_TIME))
        request = {"type": "load", **asdict(source), "files": self._files()}
        ending = Exchange(worker, tree, limits, audience, keep=True).run(request)
        if worker.has_run_code and not worker.alive:
            self._transcript.note(f"Python restarted while reading {source.file}, so its variables are gone.")
        if ending.state == "stopped":
            raise Stopped
        if ending.state != "finished":
            raise Refusal(" ".join([_text(ending.done, "error")[:1000], *aside.notes]).strip())
        try:
            tables = read_descriptions(ending.done)
        except Violation as violation:
            raise Refusal(f"The worker sent {violation}.") from None
        worker.loaded.add(source)
        return tables

    def outcome(self, state: State, note: str = "") -> Outcome:
        if note:
            self._transcript.note(note)
        log_size = self._transcript.close()
        self._reporter.flush()
        outputs, notes = self._transcript.outputs(), tuple(self._transcript.notes)
        return Outcome(state, outputs, time.monotonic() - self._started, notes, self._worker_id, log_size)

    def _ready(self, seat: Seat) -> tuple[Worker, Tree]:
        place = self._job.place
        if (old := seat.worker) and (old.place != place or not old.alive):
            if old.has_run_code and old.place.network != place.network:
                switch = "on" if place.network else "off"
                self._transcript.note(
                    f"Python restarted with the network {switch}, so its variables are gone."
                )
            seat.vacate()
        worker = seat.worker = seat.worker or self._starter.start_python(place)
        if not (tree := worker.await_ready(self._control)) or self._control.stopped:
            raise Stopped
        return worker, tree

    def _load_tables(self, seat: Seat, unreadable: Unreadable) -> None:
        """Goes round again after a failure, since that may have cost the worker its other tables."""
        wanted = list({source.file: source for source in self._job.tables}.values())
        while True:
            loaded = self._ready(seat)[0].loaded
            if not (source := next((source for source in wanted if source not in loaded), None)):
                return
            key, version = (self._job.place.folder, source), _version(self._job.place, source)
            failed_version, reason = unreadable.get(key, (None, ""))
            if failed_version != version:
                try:
                    self.load(seat, source)
                    continue
                except Refusal as refusal:
                    reason = str(refusal)
                    unreadable[key] = (version, reason)
            wanted.remove(source)
            self._transcript.note(f"{source.file} is not loaded as `{source.variable}`: {reason}")

    def _files(self) -> list[str]:
        return [source.file for source in self._job.tables]

    def _exchange(self, worker: Worker, tree: Tree, *, keep: bool) -> Ending:
        audience = Audience(self._control, self._transcript, self._reporter, self._job.serve)
        request: dict[str, object] = {"type": "run", "code": self._job.code, "files": self._files()}
        request["local_imports"] = self._job.local_imports
        return Exchange(worker, tree, self._limits, audience, keep=keep).run(request)

    def _conclude(self, ending: Ending) -> Outcome:
        done, failed = ending.done, ending.state == "failed"
        if error := _text(done, "error"):
            self._transcript.add(Output("error", error))
        for note in hints.worker_notes(done):
            self._transcript.note(note)
        if lacked := {"memory": memory_note, "disk": disk_note}.get(_text(done, "lacked")):
            self._transcript.note(lacked(self._limits))
        outcome = self.outcome(ending.state)
        cut_off = self._job.language == "javascript" or self._starter.choice().status.confined
        offline = cut_off and not self._job.place.network
        saved = done["saved"][: 4 * MAX_DISPLAYS] if isinstance(done.get("saved"), list) else []
        return replace(
            outcome,
            missing_package=hints.package_for(_text(done, "missing")) if failed else "",
            wanted_network=offline and hints.lacked_network(outcome.outputs, failed=failed),
            shown_files=tuple(name for name in saved if _is_inside(name)),
        )


def _text(message: Message, name: str) -> str:
    return value if isinstance(value := message.get(name), str) else ""


def _is_inside(name: object) -> bool:
    return isinstance(name, str) and len(name) < 1024 and not {"", ".."} & set(name.split("/"))


def _version(place: Place, source: TableSource) -> tuple[int, ...]:
    with suppress(OSError, ValueError):
        found = (place.folder / source.file).lstat()
        # An install may have brought the library that the file needs.
        return found.st_ino, found.st_size, found.st_ctime_ns, place.site.stat().st_mtime_ns
    return ()
