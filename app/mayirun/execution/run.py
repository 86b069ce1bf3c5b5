"""One run from start to outcome: the tables that it needs, its code, and what its ending means."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.execution import empty_results, failure_causes
from mayirun.execution.jobs import Job, Limits, Outcome, RunEnvironment, TableSource
from mayirun.execution.limits import disk_note, memory_note
from mayirun.execution.output import MAX_DISPLAYS, OutputBuffer
from mayirun.execution.pool import WorkerSlot
from mayirun.execution.progress import ProgressReporter
from mayirun.execution.protocol import ProtocolViolation, WorkerMessage
from mayirun.execution.run_control import RunControl, Stopped
from mayirun.execution.starter import WorkerStarter
from mayirun.execution.worker_connection import WorkerConnection
from mayirun.execution.worker_task import TaskResult, WorkerTask
from mayirun.messages import Output, Table

MAX_NOTES, MAX_NOTE = 6, 600  # from the worker, and characters in each
MIN_LOAD_TIME = 60.0  # seconds; a short `run_timeout` should not make files unreadable

# Why a file could not be read, so that it is not tried again before every run while it is unchanged.
FailedLoads = dict[tuple[Path, TableSource], tuple[tuple[int, ...], str]]


class Run:
    def __init__(
        self,
        job: Job,
        control: RunControl,
        reporter: ProgressReporter,
        starter: WorkerStarter,
        limits: Limits,
    ) -> None:
        self._job, self._control, self._starter, self._limits = job, control, starter, limits
        self._reporter, self._output = reporter, reporter.output
        self._files = [source.file for source in job.tables]

    def python(self, slot: WorkerSlot, failed_loads: FailedLoads) -> Outcome:
        self._load_tables(slot, failed_loads)
        worker = self._ready_worker(slot)
        worker.loaded = {source for source in worker.loaded if source.file in self._files}
        self._reporter.worker_id, worker.has_run_code = worker.id, True
        result = self._run_code(worker, keep=True)
        if not worker.alive:
            self._output.note("The Python worker is gone, and its variables with it. Files are kept.")
            if failure_causes.lacked_shared_memory(self._output.outputs()):
                self._output.note(failure_causes.SHARED_MEMORY)
        elif result.left_running or result.done.get("threads") is True:
            self._output.note("Threads or processes that the code left running are paused between runs.")
        return self._outcome(result)

    def javascript(self) -> Outcome:
        with closing(self._starter.start_javascript(self._job.run_env)) as worker:
            worker.await_ready(self._control)
            self._control.raise_if_stopped()
            return self._outcome(self._run_code(worker, keep=False))

    def load(self, slot: WorkerSlot, source: TableSource) -> tuple[Table, ...]:
        # Imported here because it needs pydantic, which running code does not.
        from mayirun.execution.table_descriptions import read_descriptions

        worker = self._ready_worker(slot)
        worker.loaded = {other for other in worker.loaded if other.file != source.file}
        load_output = OutputBuffer(None, 0)
        limits = replace(self._limits, run_timeout=max(self._limits.run_timeout, MIN_LOAD_TIME))
        options = asdict(source.options) | {"guessed": source.guessed}
        request = {"type": "load", "file": source.file, "variable": source.variable, "options": options}
        request["files"] = self._files
        result = WorkerTask(worker, limits, self._control, ProgressReporter(load_output)).run(request)
        if worker.has_run_code and not worker.alive:
            self._output.note(f"Python restarted while reading {source.file}, so its variables are gone.")
        if result.state == "stopped":
            raise Stopped
        if result.state != "finished":
            notes = (note.text for note in load_output.notes)
            raise Refusal(" ".join([_text(result.done, "error")[:1000], *notes]).strip())
        try:
            tables = read_descriptions(result.done)
        except ProtocolViolation as violation:
            raise Refusal(f"The worker sent {violation}.") from None
        worker.loaded.add(source)
        return tables

    def _ready_worker(self, slot: WorkerSlot) -> WorkerConnection:
        run_env = self._job.run_env
        if (old := slot.worker) and (old.run_env != run_env or not old.alive):
            if old.has_run_code and old.run_env.network != run_env.network:
                switch = "on" if run_env.network else "off"
                self._output.note(f"Python restarted with the network {switch}, so its variables are gone.")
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
                    self.load(slot, source)
                    continue
                except Refusal as refusal:
                    reason = str(refusal)
                    failed_loads[key] = (version, reason)
            wanted.remove(source)
            self._output.note(f"{source.file} is not loaded as `{source.variable}`: {reason}")

    def _run_code(self, worker: WorkerConnection, *, keep: bool) -> TaskResult:
        job = self._job
        request = {"type": "run", "code": job.code, "files": self._files, "local_imports": job.local_imports}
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
        if lacked := {"memory": memory_note, "disk": disk_note}.get(_text(done, "lacked")):
            self._output.note(lacked(self._limits))
        # Stop also ends a query, and the code may fail on that before the interrupt reaches it.
        outcome = self._reporter.finish("stopped" if failed and self._control.stopped else result.state)
        isolated = self._job.language == "javascript" or self._starter.sandbox().confined
        offline = isolated and not self._job.run_env.network
        saved = done["saved"][: 4 * MAX_DISPLAYS] if isinstance(done.get("saved"), list) else []
        return replace(
            outcome,
            missing_package=failure_causes.package_for(_text(done, "missing")) if failed else "",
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
        found = (run_env.folder / source.file).lstat()
        # An install may have brought the library that the file needs.
        return found.st_ino, found.st_size, found.st_ctime_ns, run_env.site.stat().st_mtime_ns
    return ()
