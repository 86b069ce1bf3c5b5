"""Runs code on this machine. `interface.py` says what each method is for."""

import errno
import logging
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution import spare_folders
from mayirun.execution.active_work import ActiveWork
from mayirun.execution.installer import Installation
from mayirun.execution.interface import NodeStatus, Status, Usage
from mayirun.execution.interpreters import find_deno
from mayirun.execution.jobs import (
    Job,
    Limits,
    Outcome,
    OwnerPaths,
    Progress,
    Reading,
    RunEnvironment,
    TableSource,
)
from mayirun.execution.output import OutputBuffer
from mayirun.execution.pool import CLOSING, WorkerPool, WorkerSlot
from mayirun.execution.progress import ProgressReporter
from mayirun.execution.run import FailedLoads, Run
from mayirun.execution.run_control import RunControl, Stopped
from mayirun.execution.sandboxes.choice import Sandbox
from mayirun.execution.starter import WorkerStarter
from mayirun.messages import Language

log = logging.getLogger(__name__)

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
MAX_CODE = 1_000_000  # characters
SPARE_SECONDS = 60  # A spare is kept this long against other people's claims: each takes a second of CPU.


class LocalExecutor:
    def __init__(
        self,
        limits: Limits,
        *,
        sandbox: str = "auto",
        python: Path | None = None,
        private: tuple[Path, ...] = (),
        owner: OwnerPaths | None = None,
    ) -> None:
        """`private` names folders, such as the app's data, to hide even if they lie among libraries."""
        self.limits, self.owner = limits, owner
        self._starter = WorkerStarter(limits, sandbox, python, private, owner)
        self._pool = WorkerPool(limits)
        self._failed_loads: FailedLoads = {}
        self._lock = threading.Lock()
        self._active = ActiveWork()
        self._spare: tuple[spare_folders.SpareFolder, Path] | None = None  # with its site
        self._spare_since = 0.0
        self._installing = threading.Lock()
        self._compiled = False

    @property
    def sandbox(self) -> Sandbox:
        return self._starter.sandbox()

    @property
    def owners_sandbox(self) -> Sandbox:
        return self.sandbox

    def problem(self, language: Language) -> str:
        try:
            (self._starter.python if language == "python" else find_deno)()
            self._starter.confine()
        except Refusal as refusal:
            return str(refusal)
        return ""

    def modules(self, site: Path) -> set[str]:
        try:
            return self._starter.modules(site)
        except Refusal:
            return set()

    def prepare(self, parent: Path, site: Path) -> None:
        with self._lock:
            is_young = time.monotonic() - self._spare_since < SPARE_SECONDS
            is_another_persons = self._spare is not None and self._spare[0].path.parent != parent
            if self._active.closed or self._spare_for(parent, site) or (is_young and is_another_persons):
                return
            self._spare_since = time.monotonic()
            try:
                spare_folders.remove_stale(parent)
                folder = spare_folders.SpareFolder(parent)
            except OSError as error:
                log.warning("No spare worker can be prepared in %s: %s", parent, error)
                return
            replaced, self._spare = self._spare, (folder, site)
            slot = self._pool.reserve_spare(folder.path)
        _in_background(self._start_spare, slot, RunEnvironment(folder.path, site))
        if replaced:
            self._discard(replaced[0])

    def new_folder(self, parent: Path, site: Path) -> Path:
        with self._lock:
            if not (spare := self._spare_for(parent, site)):
                return spare_folders.make_folder(parent)
            self._spare = None
        spare.claim()
        self._pool.adopt_spare(spare.path)
        return spare.path

    def await_node(
        self, run_env: RunEnvironment, control: RunControl, report: Callable[[Progress], None]
    ) -> Outcome | None:
        return None

    def run(self, job: Job, control: RunControl, report: Callable[[Progress], None]) -> Outcome:
        reporter = ProgressReporter(OutputBuffer(job.record, self.limits.output_limit, job.masker), report)
        run = Run(job, control, reporter, self._starter, self.limits)

        def work() -> Outcome:
            control.raise_if_stopped()
            if len(job.code) > MAX_CODE:
                raise Refusal(f"Code may have {MAX_CODE:,} characters. Put data in a file instead.")
            if job.language == "javascript":
                return run.javascript()
            self._compile_once()
            with self._pool.hold(job.run_env.folder, control) as slot:
                waited = time.monotonic() - reporter.started
                return replace(run.python(slot, self._failed_loads), waited=waited)

        return self._attempt(work, reporter, control)

    def install(
        self,
        package: str,
        run_env: RunEnvironment,
        record: Path,
        control: RunControl,
        report: Callable[[Progress], None],
        into: Path | None = None,
    ) -> Outcome:
        """`into` takes the new files in place of the person's own packages."""
        reporter = ProgressReporter(OutputBuffer(record, self.limits.output_limit), report)

        def work() -> Outcome:
            with control.holding(self._installing):
                python, sites = self._starter.python(), self._starter.sites(run_env.site)
                target = replace(run_env, site=into or run_env.site)
                return Installation(target, control, reporter).install(package, python, sites)

        return self._attempt(work, reporter, control)

    def read_file(
        self,
        run_env: RunEnvironment,
        source: TableSource,
        tables: tuple[TableSource, ...],
        progress: Callable[[float], None] = lambda _: None,
    ) -> Reading:
        control, reporter = RunControl(), ProgressReporter(OutputBuffer(None, 0))
        job = Job("python", "", run_env, record=run_env.folder, tables=(*tables, source))  # Records nothing.
        self._failed_loads.pop((run_env.folder, source), None)
        try:
            with self._active.tracked(control), self._pool.hold(run_env.folder, control) as slot:
                self._compile_once()
                return Run(job, control, reporter, self._starter, self.limits).load(slot, source, progress)
        except Stopped:
            raise Refusal(CLOSING) from None
        except OSError as error:
            raise Refusal(_system_refused(error)) from error

    def worker_id(self, folder: Path) -> str:
        worker = self._pool.worker(folder)
        return worker.id if worker and worker.alive else ""

    def variables_held(self, folder: Path) -> str:
        worker = self._pool.worker(folder)
        return worker.variables if worker and worker.alive else ""

    def retire(self, folder: Path) -> None:
        self._pool.retire(folder)
        for key in list(self._failed_loads):
            if key[0] == folder:
                self._failed_loads.pop(key, None)

    def retire_all(self, parent: Path) -> None:
        with self._lock:
            if spare := self._spare if self._spare and self._spare[0].path.parent == parent else None:
                self._spare = None
        if spare:
            self._discard(spare[0])
        for folder in self._pool.folders():
            if folder.parent == parent:
                self.retire(folder)

    def status(self) -> Status:
        pool = self._pool
        usage = Usage(
            len(pool.folders()), pool.max_workers, max(len(self._active) - pool.queued, 0), pool.queued
        )
        return Status((NodeStatus("local", "ready", usage=usage),))

    def survey(self) -> Status:
        return self.status()

    def close(self) -> None:
        self._active.close()
        with self._lock:
            spare, self._spare = self._spare, None
        self._pool.close()
        if spare:
            self._discard(spare[0])

    def _attempt(
        self, work: Callable[[], Outcome], reporter: ProgressReporter, control: RunControl
    ) -> Outcome:
        try:
            with self._active.tracked(control):
                return work()
        except Stopped:
            return reporter.finish("stopped")
        except Refusal as refusal:
            return reporter.finish("failed", str(refusal))
        except OSError as error:
            if error.errno not in DISK_FULL:
                log.exception("A run could not be carried out")
            return reporter.finish("failed", _system_refused(error))

    def _spare_for(self, parent: Path, site: Path) -> spare_folders.SpareFolder | None:
        if self._spare and (self._spare[0].path.parent, self._spare[1]) == (parent, site):
            return self._spare[0]
        return None

    def _start_spare(self, slot: WorkerSlot, run_env: RunEnvironment) -> None:
        # Whatever goes wrong here goes wrong again in the first run, which can tell the person.
        try:
            with suppress(Refusal, OSError, Stopped), self._active.tracked(control := RunControl()):
                self._compile_once()
                slot.worker = worker = self._starter.start_python(run_env, preload=True)
                worker.await_ready(control)
                self._starter.remember_fonts(worker)
        finally:
            self._pool.release(run_env.folder, slot)

    def _discard(self, spare: spare_folders.SpareFolder) -> None:
        self._pool.retire(spare.path)
        spare.remove()

    def _compile_once(self) -> None:
        with self._lock:
            first, self._compiled = not self._compiled, True
        if first and self._starter.python().lacks_bytecode():
            _in_background(self._compile_libraries)

    def _compile_libraries(self) -> None:
        with (
            suppress(Refusal, OSError, Stopped),
            self._active.tracked(control := RunControl()),
            tempfile.TemporaryDirectory(prefix="mayirun-") as empty,
            closing(self._starter.start_compiler(Path(empty))) as worker,
        ):
            worker.await_ready(control)


def _in_background(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name="worker-preparer", daemon=True).start()


def _system_refused(error: OSError) -> str:
    if error.errno in DISK_FULL:
        return "The disk is full, so no worker can start. Free some space and try again."
    return f"The system refused something that this needs ({error}). `mayirun doctor` checks the set-up."
