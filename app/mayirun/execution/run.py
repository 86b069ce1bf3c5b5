"""One run from start to outcome: the tables that it needs, its code, and what its ending means."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from mayirun.attached_files import Table
from mayirun.errors import Refusal
from mayirun.execution import empty_results, failure_causes
from mayirun.execution.interpreters import named_libraries
from mayirun.execution.jobs import Job, Limits, Outcome, Reading, RunEnvironment, TableSource
from mayirun.execution.limits import disk_note, memory_note
from mayirun.execution.load_task import RELATION_SUFFIXES, SLOWEST_READ, LoadTask, OutOfMemory
from mayirun.execution.output import MAX_DISPLAYS
from mayirun.execution.pool import WorkerSlot
from mayirun.execution.progress import ProgressReporter
from mayirun.execution.protocol import WorkerMessage
from mayirun.execution.run_control import RunControl
from mayirun.execution.starter import WorkerStarter
from mayirun.execution.variable_tasks import VariableTasks
from mayirun.execution.worker_connection import WorkerConnection
from mayirun.execution.worker_task import TaskResult, WorkerTask
from mayirun.messages import Output, SavedVariables

MAX_NOTES, MAX_NOTE = 6, 600  # from the worker, and characters in each
GRID_SHARE = 1 / 3  # of a run's time

# Why a file could not be read, so that it is not tried again before every run while it is unchanged.
FailedLoads = dict[tuple[Path, TableSource], tuple[tuple[int, ...], str]]

_large_loads = threading.Semaphore(os.cpu_count() or 1)


class Run:
    def __init__(
        self,
        job: Job,
        control: RunControl,
        reporter: ProgressReporter,
        starter: WorkerStarter,
        limits: Limits,
    ) -> None:
        limits = replace(limits, disk_limit=job.run_env.disk_limit or limits.disk_limit)
        self._job, self._control, self._starter, self._limits = job, control, starter, limits
        self._reporter, self._output = reporter, reporter.output
        self._files = [source.file for source in job.tables]
        self._tasks = VariableTasks(job, job.variables, limits) if job.variables else None
        self._wanted = job.variables.wanted if job.variables else SavedVariables()

    def python(self, slot: WorkerSlot, failed_loads: FailedLoads) -> Outcome:
        worker = self._prepared_worker(slot, failed_loads)
        if self._tasks and worker.loaded != worker.saved_tables:
            self._tasks.save(worker, "")
            if not worker.alive:
                worker = self._prepared_worker(slot, failed_loads)
        before = worker.variables
        self._reporter.worker_id, worker.has_run_code = worker.id, True
        result = self._run_code(worker, keep=True)
        used_unsaved = self._tasks.save(worker, self._job.code) if self._tasks and worker.alive else ()
        if not worker.alive:
            fate = (
                "Variables are as they were before this run" if self._tasks else "Its variables are gone too"
            )
            self._output.note(f"The Python worker is gone. {fate}. Files are kept.")
            if failure_causes.lacked_shared_memory(self._output.outputs()):
                self._output.note(failure_causes.SHARED_MEMORY)
        elif result.left_running or result.done.get("threads") is True:
            self._output.note("Threads or processes that the code left running are paused between runs.")
        after = worker.variables if worker.alive else before
        return replace(
            self._outcome(result), variables_before=before, variables=after, used_unsaved=used_unsaved
        )

    def javascript(self) -> Outcome:
        with closing(self._starter.start_javascript(self._job.run_env)) as worker:
            worker.await_ready(self._control)
            self._control.raise_if_stopped()
            return self._outcome(self._run_code(worker, keep=False))

    def load(
        self, slot: WorkerSlot, source: TableSource, progress: Callable[[float], None] = lambda _: None
    ) -> Reading:
        """A worker can only estimate what fits in memory, so one that is killed for it is followed by another."""
        try:
            return self._load_once(slot, source, progress)
        except OutOfMemory:
            if source.as_relation or not source.file.lower().endswith(RELATION_SUFFIXES):
                raise
        return self._load_once(slot, replace(source, as_relation=True), progress)

    def _load_once(self, slot: WorkerSlot, source: TableSource, progress: Callable[[float], None]) -> Reading:
        worker = self._ready_worker(slot)
        worker.loaded = {other for other in worker.loaded if other.file != source.file}
        with self._in_turn(source):
            reading = LoadTask(source, self._limits, progress).run(worker, self._control, self._files)
        worker.loaded.add(source)
        return reading

    @contextmanager
    def _in_turn(self, source: TableSource) -> Iterator[None]:
        """A class loads its project's table at the same moment. All at once, every load could run out of time."""
        env = self._job.run_env
        if not env.project_files or _file_version(env, source)[1:2] < (SLOWEST_READ,):
            yield
            return
        with self._control.holding(_large_loads):
            yield

    def _prepared_worker(self, slot: WorkerSlot, failed_loads: FailedLoads) -> WorkerConnection:
        self._load_tables(slot, failed_loads)
        worker = self._ready_worker(slot)
        worker.loaded = {source for source in worker.loaded if source.file in self._files}
        return worker

    def _ready_worker(self, slot: WorkerSlot) -> WorkerConnection:
        """With the variables that the run starts from."""
        worker = self._started_worker(slot, self._job.run_env)
        if not self._tasks or worker.variables == self._wanted.id:
            return worker
        if self._wanted.sealed and self._job.run_env.network:
            lost = self._carry_plain_data(slot, self._tasks)
        else:
            lost = self._tasks.restore(worker, self._control, self._wanted)
        if lost is None:
            self._wanted = SavedVariables()
            self._output.note("The variables of earlier runs could not be brought back.", "variables_lost")
        elif lost:
            names = ", ".join(f"`{name}`" for name in lost)
            self._output.note(f"These variables could not be brought back: {names}.", "variables_missing")
        return self._started_worker(slot, self._job.run_env)

    def _carry_plain_data(self, slot: WorkerSlot, tasks: VariableTasks) -> tuple[str, ...] | None:
        """Loading what was saved can run code, so that happens without the network, as the saving did."""
        offline = self._started_worker(slot, replace(self._job.run_env, network=False))
        if tasks.restore(offline, self._control, self._wanted) is None:
            return None
        plain = tasks.export_plain(offline, self._control)
        return tasks.restore(
            self._started_worker(slot, self._job.run_env), self._control, self._wanted, plain
        )

    def _started_worker(self, slot: WorkerSlot, run_env: RunEnvironment) -> WorkerConnection:
        if (old := slot.worker) and (old.run_env != run_env or not old.alive):
            slot.close_worker()
        worker = slot.worker = slot.worker or self._starter.start_python(run_env)
        worker.await_ready(self._control)
        self._control.raise_if_stopped()
        return worker

    def _load_tables(self, slot: WorkerSlot, failed_loads: FailedLoads) -> None:
        """Goes round again after a failure, since that may have cost the worker its other tables."""
        wanted = list({source.file: source for source in self._job.tables}.values())
        while True:
            loaded = self._ready_worker(slot).loaded
            if not (source := next((source for source in wanted if source not in loaded), None)):
                return
            key, version = (self._job.run_env.folder, source), _file_version(self._job.run_env, source)
            failed_version, reason = failed_loads.get(key, (None, ""))
            if failed_version != version:
                try:
                    self._note_if_changed(source, self.load(slot, source).tables)
                    continue
                except Refusal as refusal:
                    reason = str(refusal)
                    failed_loads[key] = (version, reason)
            wanted.remove(source)
            self._output.note(f"{source.file} is not loaded as `{source.variable}`: {reason}")

    def _note_if_changed(self, source: TableSource, tables: tuple[Table, ...]) -> None:
        """The model was told of the file as it was attached."""
        if not source.as_relation and any(table.is_relation for table in tables):
            self._output.note(f"`{source.variable}` no longer fits in memory, and is now a DuckDB relation.")
        if source.guessed and _file_version(self._job.run_env, source)[1:2] != (source.guessed["size"],):
            sizes = ", ".join(f"`{table.variable}` has {table.rows:,} rows" for table in tables[:5])
            self._output.note(
                f"{source.file} has changed since it was attached, and was read again: {sizes}."
            )

    def _run_code(self, worker: WorkerConnection, *, keep: bool) -> TaskResult:
        job = self._job
        request = {"type": "run", "code": job.code, "files": self._files, "local_imports": job.local_imports}
        request |= {"check_imports": bool(job.variables), "memory_limit": self._limits.memory_limit}
        request |= {"secrets": job.secrets, "grid_seconds": self._limits.run_timeout * GRID_SHARE * job.grids}
        return WorkerTask(worker, self._limits, self._control, self._reporter, job.serve, keep=keep).run(
            request
        )

    def _outcome(self, result: TaskResult) -> Outcome:
        done, failed = result.done, result.state == "failed"
        if error := _text(done, "error"):
            self._output.add(Output.plain("error", error))
        for note in worker_notes(done):
            self._output.note(note)
        if hint := _hint(result, self._output.outputs()):
            self._output.note(f"Hint: {hint}", "hint")
        missing = _text(done, "missing") if failed else ""
        modules = self._starter.modules(self._job.run_env.site) if missing else set()
        # Only now: told of them from the start, a small model answers everything with code.
        if missing and (libraries := named_libraries(modules)):
            self._output.note(f"Installed already: {', '.join(libraries)}.")
        if lacked := {"memory": memory_note, "disk": disk_note}.get(_text(done, "lacked")):
            self._output.note(lacked(self._limits))
        # Stop also ends a query, and the code may fail on that before the interrupt reaches it.
        outcome = self._reporter.finish("stopped" if failed and self._control.stopped else result.state)
        isolated = self._job.language == "javascript" or self._starter.sandbox().confined
        offline = isolated and not self._job.run_env.network
        saved = done["saved"][: 4 * MAX_DISPLAYS] if isinstance(done.get("saved"), list) else []
        return replace(
            outcome,
            missing_package=failure_causes.packages_for(missing, modules),
            wanted_network=offline and failure_causes.needed_network(outcome.outputs, failed=failed),
            shown_files=tuple(name for name in saved if _is_inside(name)),
        )


def _hint(result: TaskResult, outputs: Sequence[Output]) -> str:
    if (hint := _printable(result.done.get("hint"))) or result.state != "finished":
        return hint
    return empty_results.hint(outputs, _printable(result.done.get("nan_hint")))


def _text(message: WorkerMessage, name: str) -> str:
    return value if isinstance(value := message.get(name), str) else ""


def worker_notes(done: WorkerMessage) -> list[str]:
    """What the worker did for the code. Like all that it says, this is untrusted."""
    notes = done["notes"][:MAX_NOTES] if isinstance(done.get("notes"), list) else []
    return list(filter(None, map(_printable, notes)))


def _printable(note: object) -> str:
    return "".join(filter(str.isprintable, note[:MAX_NOTE])) if isinstance(note, str) else ""


def _is_inside(name: object) -> bool:
    return isinstance(name, str) and len(name) < 1024 and not {"", ".."} & set(name.split("/"))


def _file_version(run_env: RunEnvironment, source: TableSource) -> tuple[int, ...]:
    with suppress(OSError, ValueError):
        found = run_env.status(source.file)
        # An install may have brought the library that the file needs.
        return found.st_ino, found.st_size, found.st_ctime_ns, run_env.site.stat().st_mtime_ns
    return ()
