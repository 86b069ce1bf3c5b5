"""One order on a node: update the folders, do the work, and send back all that it made."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mayirun.cluster import file_sync
from mayirun.cluster.file_sync import Changes
from mayirun.cluster.node_disk import FolderCopy, NodeDisk
from mayirun.cluster.orders import InstallWork, Order, ReadWork, RunWork
from mayirun.cluster.outbox import Outbox
from mayirun.errors import Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Outcome, Progress, Reading, RunEnvironment
from mayirun.execution.run_control import RunControl
from mayirun.messages import Note, SavedVariables, blobs_of
from mayirun.workspace import safe_paths
from mayirun.workspace.blobs import digest_of
from mayirun.workspace.folder import remove_tree

LOG = "log.txt"


class NodeJob:
    def __init__(self, name: str, order: Order, executor: LocalExecutor, disk: NodeDisk) -> None:
        self._order, self._executor, self._disk = order, executor, disk
        self.outbox = Outbox()
        self.control = _ReportingControl(partial(self.outbox.send, "input"))
        self._record = disk.root / "records" / name
        self._recorded: set[str] = set()  # The files that have been sent.

    def run(self) -> Outcome | Reading:
        env, disk = self._order.run_env, self._disk
        for folder in self._order.versions.keys() - {env.folder}:
            with self.control.holding((shared := disk.copy_of(folder)).lock):
                shared.is_shared = True
                self._update(shared, folder)
        project = env.project_files and disk.path(env.project_files)
        here = replace(env, folder=disk.path(env.folder), site=disk.path(env.site), project_files=project)
        with self.control.holding((copy := disk.copy_of(env.folder)).lock):
            self._update(copy, env.folder)
            if not isinstance(work := self._order.work, ReadWork):
                try:
                    return self._with_changes(copy, partial(self._work, work, here))
                finally:
                    remove_tree(self._record)
        # Without the lock: reading changes nothing, and runs may be waiting for a project's folder.
        return self._executor.read_file(here, work.source, work.others, partial(self.outbox.send, "progress"))

    def _work(self, work: RunWork | InstallWork, env: RunEnvironment) -> Outcome:
        if isinstance(work, InstallWork):
            return self._executor.install(
                work.package, env, self._record, self.control, self._report, into=env.folder
            )
        serve = partial(self.outbox.ask, "serve") if work.serves else None
        wanted = work.variables
        variables = _ServersVariables(wanted, self.outbox, self._disk, self._fetch) if wanted else None
        job = replace(work.job, run_env=env, record=self._record, serve=serve, variables=variables)
        return self._executor.run(job, self.control, self._report)

    def _with_changes(self, copy: FolderCopy, work: Callable[[], Outcome]) -> Outcome:
        def deliver(changed: Changes, new: dict[str, str]) -> None:
            files = ((digest, file_sync.open_path(copy.path, path)) for digest, path in new.items())
            self.outbox.send_pieces(file_sync.in_batches(files))
            self.outbox.send("changes", changed)

        outcome, limit = None, self._order.run_env.disk_limit or self._order.limits.disk_limit
        try:
            with copy.changed_by_code(limit, deliver):
                outcome = work()
                self._send_record(with_log=True)
        except (Refusal, OSError) as error:
            if outcome is None:
                raise
            return without_files(outcome, error)
        return outcome

    def _update(self, copy: FolderCopy, folder: Path) -> None:
        versions = self._order.versions
        copy.update(versions[folder], partial(self.outbox.ask, "items", folder), self._fetch, versions)

    def _fetch(self, digests: list[str]) -> Iterator[tuple[str, bytes]]:
        batch, is_last = self.outbox.ask("contents", digests)
        yield from batch
        while not is_last:
            batch, is_last = self.outbox.ask("more")
            yield from batch

    def _report(self, progress: Progress) -> None:
        with suppress(Refusal):  # The run is being stopped.
            self._send_record(with_log=False)  # The page asks for an image as soon as it hears of it.
        self.outbox.send("progress", progress)

    def _send_record(self, with_log: bool) -> None:
        with suppress(FileNotFoundError):
            names = {path.name for path in self._record.iterdir() if with_log or path.name != LOG}
            for name in names - self._recorded:
                self.outbox.send_pieces(file_sync.in_batches([(name, (self._record / name).open("rb"))]))
                self.outbox.send("record", name)
                self._recorded.add(name)


def without_files(outcome: Outcome, error: Refusal | OSError) -> Outcome:
    cause = f"The cause: {safe_paths.cause(error)}" if isinstance(error, OSError) else str(error)
    note = Note(f"Its changes to files could not be brought back from the node, and are not kept. {cause}")
    return replace(outcome, state="failed", notes=(*outcome.notes, note))


class _ReportingControl(RunControl):
    def __init__(self, tell: Callable[[bool], None]) -> None:
        super().__init__()
        self._tell, self._told = tell, False

    def set_awaiting_input(self, awaited: bool) -> None:
        super().set_awaiting_input(awaited)
        if awaited != self._told:
            self._told = awaited
            self._tell(awaited)


class _ServersVariables:
    """The `VariableStore` of a run on a node."""

    def __init__(
        self,
        wanted: SavedVariables,
        outbox: Outbox,
        disk: NodeDisk,
        fetch: Callable[[list[str]], Iterator[tuple[str, bytes]]],
    ) -> None:
        self.wanted, self._outbox, self._disk, self._fetch = wanted, outbox, disk, fetch
        # Only these may be read, since the node's contents are also other people's.
        self._on_server = blobs_of(wanted.variables)

    def has_blob(self, digest: str) -> bool:
        return digest in self._on_server

    def add_blob(self, file: BinaryIO) -> None:
        digest = digest_of(file, os.fstat(file.fileno()).st_size)
        file.seek(0)
        self._outbox.send_pieces([(digest, piece)] for piece in file_sync.pieces(file))
        self._outbox.ask("add_blob", digest)
        self._on_server.add(digest)

    def open_blob(self, digest: str) -> BinaryIO:
        if not self.has_blob(digest):
            raise Refusal("That is no part of this chat's variables.")
        self._disk.obtain([digest], self._fetch)
        return self._disk.contents.open(digest)

    def commit(self, description: bytes, worker: str) -> str:
        return str(self._outbox.ask("commit", description, worker))
