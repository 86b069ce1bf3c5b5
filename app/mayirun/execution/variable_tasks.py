"""Has a worker save its variables and bring them back. Both happen only as part of an approved run."""

import os
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from mayirun.errors import Refusal
from mayirun.execution.jobs import Job, Limits, VariableStore
from mayirun.execution.output import OutputBuffer
from mayirun.execution.progress import ProgressReporter
from mayirun.execution.run_control import RunControl, Stopped
from mayirun.execution.worker_connection import WorkerConnection
from mayirun.execution.worker_task import WorkerTask
from mayirun.messages import SavedVariables, new_id
from mayirun.workspace.folder import Folder

SAVE_SECONDS = 20  # What is not saved by then stays in the worker alone.
TASK_SECONDS = 120  # For a restore, or a save that overruns.
MAX_NAMES = 100
TRANSFER = "transfer"  # The file in a worker's scratch folder through which blobs travel.
MAX_DESCRIPTION = 8 << 20  # bytes, of all variables together


class VariableTasks:
    def __init__(self, job: Job, store: VariableStore, limits: Limits) -> None:
        self._job, self._store = job, store
        # The file through which a variable travels lies among the worker's temporary files.
        self._limits = replace(limits, run_timeout=TASK_SECONDS, disk_limit=3 * limits.disk_limit)

    def save(self, worker: WorkerConnection, code: str) -> tuple[str, ...]:
        """Stop does not cut it short. Returns the variables that `code` used and that cannot be saved."""
        files = [source.file for source in self._job.tables]
        done = self._ask(worker, RunControl(), type="save", code=code, files=files, seconds=SAVE_SECONDS)
        saved = done and self._commit(worker)
        worker.variables, worker.saved_tables = saved or f"unsaved {new_id()}", set(worker.loaded)
        return _names(done.get("used_unsaved"))

    def restore(
        self, worker: WorkerConnection, control: RunControl, wanted: SavedVariables, plain: str | None = None
    ) -> tuple[str, ...] | None:
        """Returns the variables that did not come back, or None if the worker had to be ended."""
        worker.has_run_code = True
        done = self._ask(
            worker,
            control,
            type="restore" if plain is None else "import_plain",
            plain=plain,
            variables=[asdict(variable) for variable in wanted.variables],
            local_imports=self._job.local_imports,
        )
        if not done:
            worker.close()
            return None
        readings = done["readings"] if isinstance(done.get("readings"), list) else []
        worker.loaded = {source for source in self._job.tables if source.reading_id in readings}
        worker.variables, worker.saved_tables = wanted.id, None
        return _names(done.get("lost"))

    def export_plain(self, worker: WorkerConnection, control: RunControl) -> str:
        return str(self._ask(worker, control, type="export_plain").get("plain", ""))[:100]

    def _commit(self, worker: WorkerConnection) -> str:
        try:
            with Folder(worker.process.scratch).open(TRANSFER) as file:
                return self._store.commit(file.read(MAX_DESCRIPTION), worker.id)
        except Refusal:
            return ""

    def _serve(self, scratch: Folder, name: str, arguments: dict[str, Any]) -> bool:
        digest = str(arguments.get("digest"))
        if name == "put_blob":
            with scratch.open(TRANSFER) as file:
                self._store.add_blob(file)
        elif name == "get_blob":
            with suppress(Refusal):
                scratch.remove(TRANSFER)
            with self._store.open_blob(digest) as file:
                scratch.save(TRANSFER, file, os.fstat(file.fileno()).st_size)
        return self._store.has_blob(digest)

    def _ask(self, worker: WorkerConnection, control: RunControl, **request: Any) -> dict[str, Any]:
        """The worker's answer; empty if it failed."""
        serve = partial(self._serve, Folder(worker.process.scratch))
        silent = ProgressReporter(OutputBuffer(None, 0))
        result = WorkerTask(worker, self._limits, control, silent, serve).run(
            request | {"memory_limit": self._limits.memory_limit}
        )
        if result.state == "stopped":
            worker.close()  # It may hold half of what it should.
            raise Stopped
        return result.done if result.state == "finished" else {}


def _names(given: object) -> tuple[str, ...]:
    names = given[:MAX_NAMES] if isinstance(given, list) else []
    return tuple(name[:100] for name in names if isinstance(name, str) and name.isidentifier())
