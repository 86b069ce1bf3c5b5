"""Has a worker read one attached file, and words what went wrong for the person who attached it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any

from mayirun.errors import Refusal
from mayirun.execution.failure_causes import package_for
from mayirun.execution.jobs import Limits, Reading, TableSource
from mayirun.execution.limits import MB, memory_note
from mayirun.execution.output import OutputBuffer
from mayirun.execution.progress import ProgressReporter
from mayirun.execution.protocol import ProtocolViolation
from mayirun.execution.run_control import RunControl, Stopped
from mayirun.execution.worker_connection import WorkerConnection
from mayirun.execution.worker_task import TaskResult, WorkerTask

MIN_SECONDS = 60  # A short `run_timeout` should not make files unreadable.
SLOWEST_READ = 5 * MB  # bytes a second; a large file gets that much longer
MAX_TEXT = 6_000_000  # characters; the worker refuses a document well before this
RELATION_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
# The person is offered an install of these, so no worker or imported chat may name another.
READER_MODULES = ("pandas", "pypdfium2", "docx", "pptx", "bs4", "lxml", "pyarrow", "duckdb")


class OutOfMemory(Refusal):
    pass


class MissingLibrary(Refusal):
    def __init__(self, module: str) -> None:
        super().__init__(
            f"Reading it needs the library {package_for(module)}. Run `pip install 'mayirun[analysis]'`, or start "
            "mayirun with `./scripts/run`; the file is then read by itself."
        )
        self.module = module

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return MissingLibrary, (self.module,)


class LoadTask:
    def __init__(self, source: TableSource, limits: Limits, progress: Callable[[float], None]) -> None:
        self._source, self._limits, self._progress = source, limits, progress
        self._output, self._text = OutputBuffer(None, 0), ""

    def run(self, worker: WorkerConnection, control: RunControl, files: list[str]) -> Reading:
        # Imported here because it needs pydantic, which running code does not.
        from mayirun.execution.table_descriptions import read_reading

        source, seconds = self._source, max(self._limits.run_timeout, MIN_SECONDS)
        with suppress(OSError, ValueError):
            seconds += worker.run_env.status(source.file).st_size // SLOWEST_READ
        limits = replace(self._limits, run_timeout=seconds)
        request = {
            "type": "load",
            "file": source.file,
            "variable": source.variable,
            "options": asdict(source.options) | {"guessed": source.guessed},
            "reading": source.reading_id,
            "as_relation": source.as_relation,
            "files": files,
            "memory_limit": limits.memory_limit,
        }
        result = WorkerTask(worker, limits, control, ProgressReporter(self._output), self._serve).run(request)
        if result.state != "finished":
            raise self._failure(result, limits)
        try:
            return read_reading(result.done, self._text)
        except ProtocolViolation as violation:
            raise Refusal(f"The worker sent {violation}.") from None

    def _serve(self, name: str, arguments: dict[str, Any]) -> None:
        share, text = arguments.get("share"), arguments.get("text")
        if name == "progress" and isinstance(share, int | float):
            self._progress(min(max(share, 0), 1))
        elif name == "text" and isinstance(text, str) and len(self._text) + len(text) <= MAX_TEXT:
            self._text += text
        else:
            raise Refusal("That is no part of reading a file.")

    def _failure(self, result: TaskResult, limits: Limits) -> Exception:
        notes = [note.text for note in self._output.notes]
        if result.state == "stopped":
            return Stopped()
        if result.state == "timed_out":
            return Refusal(
                f"Reading it took over {limits.run_timeout:g} s. Attach a part of it, or raise run_timeout."
            )
        if memory_note(limits) in notes or result.done.get("lacked") == "memory":
            return OutOfMemory(
                f"Reading it needs more than the {limits.memory_limit:,} MB of memory allowed. "
                "Attach a part of it, or raise memory_limit."
            )
        if (module := result.done.get("missing")) in READER_MODULES:
            return MissingLibrary(str(module))
        error = result.done.get("error")
        return Refusal(" ".join([error[:1000] if isinstance(error, str) else "", *notes]).strip())
