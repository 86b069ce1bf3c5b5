"""Runs code on a cluster. A folder stays with one node, which has its worker, for as long as that node lasts."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mayirun import metrics
from mayirun.cluster.file_sync import FolderIndex, Listing
from mayirun.cluster.nodes import Node, Nodes
from mayirun.cluster.orders import InstallWork, Order, ReadWork, RunWork, Work
from mayirun.cluster.ray_connection import Unreachable
from mayirun.cluster.remote_job import POLL_SECONDS, STOP_SECONDS, RemoteJob
from mayirun.errors import Refusal, TooLarge
from mayirun.execution import installer, spare_folders
from mayirun.execution.active_work import ActiveWork
from mayirun.execution.executor import SPARE_SECONDS
from mayirun.execution.interface import NoNode, Status
from mayirun.execution.jobs import (
    Job,
    Limits,
    Outcome,
    OwnerPaths,
    Progress,
    Reading,
    RunEnvironment,
    State,
    TableSource,
)
from mayirun.execution.pool import CLOSING
from mayirun.execution.run_control import RunControl, Stopped
from mayirun.execution.sandboxes.choice import Sandbox
from mayirun.messages import Language, Note
from mayirun.workspace import safe_paths

LONG_WAIT, SHORT_WAIT = 30 * 60, 30  # seconds for a node, with and without someone who can stop it
QUIET_WAIT = 1  # seconds before a card says that it waits
MAX_SHARED = 4096  # folders whose listings are kept
WAITING = "No node of the cluster is ready. This run starts when one is, unless you stop it."
NO_NODE = "No node of the cluster is ready. The Settings page and `mayirun doctor` say why; try again later."
LOST = (
    "The node that ran this was lost. The run will not start again by itself, and the chat's files and variables "
    "are as they were before it."
)


@dataclass
class _Placement:
    index: FolderIndex
    node: Node | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)  # Held by the job that uses the folder.
    last_used: float = field(default_factory=time.monotonic)


class ClusterExecutor:
    sandbox = owners_sandbox = Sandbox("cluster", "Each node proves its own before it gets work.", None)

    def __init__(self, nodes: Nodes, limits: Limits, owner: OwnerPaths | None) -> None:
        self.nodes, self.limits, self.owner = nodes, limits, owner
        self._lock, self._active = threading.Lock(), ActiveWork()
        self._placements: dict[Path, _Placement] = {}
        self._shared_index = lru_cache(MAX_SHARED)(FolderIndex)  # Of packages and projects' files.
        self._waiting: set[RunControl] = set()
        self._spare: tuple[Path, Path] | None = None  # Its folder and site.
        self._spare_since = 0.0
        self._preparing, self._installing = threading.Lock(), threading.Lock()

    def problem(self, language: Language) -> str:
        try:
            return str(self._pick_node(RunControl()).call("problem", language).result(SHORT_WAIT))
        except (NoNode, Unreachable, TimeoutError):
            return NO_NODE

    def modules(self, site: Path) -> set[str]:
        nodes = self.nodes.ready()
        found = set.intersection(*(node.modules for node in nodes)) if nodes else set()
        for folder in self._sites(site):
            with suppress(OSError):
                found.update(os.listdir(folder))  # noqa: PTH208
        return found

    def prepare(self, parent: Path, site: Path) -> None:
        if spare := self._spare:
            is_young = time.monotonic() - self._spare_since < SPARE_SECONDS
            if is_young or (spare[0].parent == parent and self._node_of(spare[0])):
                return
        if self._preparing.acquire(blocking=False):
            threading.Thread(target=self._prepare, args=(parent, site), daemon=True).start()

    def new_folder(self, parent: Path, site: Path) -> Path:
        with self._lock:
            if not self._spare or (self._spare[0].parent, self._spare[1]) != (parent, site):
                return spare_folders.make_folder(parent)
            folder, self._spare = self._spare[0], None
        parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700)
        return folder

    def await_node(
        self, run_env: RunEnvironment, control: RunControl, report: Callable[[Progress], None]
    ) -> Outcome | None:
        began = time.monotonic()

        def check_wait() -> None:
            if (waited := time.monotonic() - began) > LONG_WAIT:
                raise NoNode(NO_NODE)
            if waited > QUIET_WAIT and control not in self._waiting:
                self._waiting.add(control)
                report(Progress(waiting=WAITING))

        try:
            with self._placed(run_env.folder, control, check_wait):
                metrics.queue_seconds.labels("node").observe(time.monotonic() - began)
        except Stopped:
            return Outcome("stopped", (), 0)
        except Refusal as refusal:
            return Outcome("failed", (), 0, (Note(str(refusal)),))
        finally:
            if control in self._waiting:
                self._waiting.remove(control)
                report(Progress())
        return None

    def run(self, job: Job, control: RunControl, report: Callable[[Progress], None]) -> Outcome:
        wanted = job.variables.wanted if job.variables else None
        work = RunWork(replace(job, serve=None, variables=None), job.serve is not None, wanted)
        return self._outcome(work, job, control, report)

    def install(
        self,
        package: str,
        run_env: RunEnvironment,
        record: Path,
        control: RunControl,
        report: Callable[[Progress], None],
    ) -> Outcome:
        """On a node, whose Python it must suit, into an empty folder that then joins the person's packages."""
        run_env.site.mkdir(parents=True, exist_ok=True)
        with (
            suppress(Stopped),
            control.holding(self._installing),
            installer.work_folder(run_env.site.parent) as work,
        ):
            job = Job("python", "", RunEnvironment(work / "staged", run_env.site), record)
            outcome = self._outcome(InstallWork(package), job, control, report)
            self.retire(job.run_env.folder)
            if outcome.state == "finished":
                installer.move_in(job.run_env.folder, run_env.site)
            return outcome
        return Outcome("stopped", (), 0)

    def read_file(
        self,
        run_env: RunEnvironment,
        source: TableSource,
        tables: tuple[TableSource, ...],
        progress: Callable[[float], None] = lambda _: None,
    ) -> Reading:
        job = Job("python", "", run_env, record=run_env.folder)  # Records nothing.
        try:
            reading: Reading = self._carry_out(ReadWork(source, tables), job, RunControl(), progress)
        except Stopped:
            raise Refusal(CLOSING) from None
        except NoNode:
            raise NoNode(f"{source.file} cannot be read yet. {NO_NODE}") from None
        except Unreachable:
            raise NoNode(f"The node that was reading {source.file} was lost; try again.") from None
        return reading

    def worker_id(self, folder: Path) -> str:
        return self._worker(folder)[0]

    def variables_held(self, folder: Path) -> str:
        return self._worker(folder)[1]

    def retire(self, folder: Path) -> None:
        self._retire([folder], STOP_SECONDS)

    def retire_all(self, parent: Path) -> None:
        self._retire([folder for folder in list(self._placements) if folder.parent == parent], STOP_SECONDS)

    def status(self) -> Status:
        return Status(self.nodes.statuses(), len(self._waiting), self.nodes.problem)

    def survey(self) -> Status:
        while not self.nodes.is_settled:
            time.sleep(POLL_SECONDS)
        return replace(self.status(), nodes=self.nodes.statuses_of_all_servers())

    def close(self) -> None:
        self._active.close()
        self.nodes.close()

    def _outcome(
        self, work: Work, job: Job, control: RunControl, report: Callable[[Progress], None]
    ) -> Outcome:
        began, shown = time.monotonic(), Progress()

        def remember(progress: Progress) -> None:
            nonlocal shown
            report(shown := progress)

        def ended(state: State, *notes: str) -> Outcome:
            return Outcome(state, shown.outputs, time.monotonic() - began, tuple(map(Note, notes)))

        try:
            outcome: Outcome = self._carry_out(work, job, control, remember)
        except Stopped:
            return ended("stopped")
        except Unreachable:
            return ended("interrupted", LOST)
        except Refusal as refusal:
            return ended("failed", str(refusal))
        return outcome

    def _carry_out(self, work: Work, job: Job, control: RunControl, report: Callable[[Any], None]) -> Any:
        env = job.run_env
        env = replace(
            env, project_files=env.project_files and env.project_files.resolve()
        )  # As links have it.
        with self._placed(env.folder, control) as (placement, node):
            listings = self._listings(env, placement.index)
            order = Order(work, env, {folder: each.version for folder, each in listings.items()}, self.limits)
            control.raise_if_stopped()
            try:
                return RemoteJob(job, listings, control, report).carry_out(node, order)
            except Unreachable:
                placement.node = None
                raise

    @contextmanager
    def _placed(
        self, folder: Path, control: RunControl, check_wait: Callable[[], None] | None = None
    ) -> Iterator[tuple[_Placement, Node]]:
        if folder not in self._placements:
            self._retire_idle()
        with self._lock:
            placement = self._placements.setdefault(folder, _Placement(FolderIndex(folder)))
            placement.last_used = time.monotonic()
        with self._active.tracked(control), control.holding(placement.lock):
            if not placement.node or placement.node.state != "ready":
                placement.node = self._pick_node(control, check_wait)
            try:
                yield placement, placement.node
            finally:
                placement.last_used = time.monotonic()

    def _pick_node(self, control: RunControl, check_wait: Callable[[], None] | None = None) -> Node:
        """`check_wait` raises when it has been long enough. Without it, only a node being checked is waited for."""
        deadline = time.monotonic() + SHORT_WAIT
        while not (node := self.nodes.place()):
            control.raise_if_stopped()
            if check_wait:
                check_wait()
            elif time.monotonic() > deadline or (self.nodes.is_settled and not self.nodes.ready()):
                raise NoNode(NO_NODE)
            time.sleep(POLL_SECONDS)
        return node

    def _retire_idle(self) -> None:
        oldest, placements = time.monotonic() - self.limits.worker_idle, list(self._placements.items())
        self._retire(
            [folder for folder, one in placements if one.last_used < oldest and not one.lock.locked()]
        )

    def _listings(self, env: RunEnvironment, index: FolderIndex) -> dict[Path, Listing]:
        listings = {}
        try:
            for folder in filter(None, (*self._sites(env.site), env.project_files, env.folder)):
                folder.mkdir(parents=True, exist_ok=True)
                if folder != env.folder:
                    listings[folder] = self._shared_index(folder).scan_if_touched()
            return listings | {env.folder: index.scan()}
        except TooLarge as refusal:
            raise Refusal(
                f"{refusal} Start a new chat, or clear this one's folder without --cluster."
            ) from None
        except OSError as error:
            raise Refusal(f"The data folder cannot be used: {safe_paths.cause(error)}") from error

    def _sites(self, own: Path) -> set[Path]:
        return {own, self.owner.site if self.owner else own}

    def _node_of(self, folder: Path) -> Node | None:
        node = placement.node if (placement := self._placements.get(folder)) else None
        return node if node and node.state == "ready" else None

    def _worker(self, folder: Path) -> tuple[str, str]:
        node = self._node_of(folder)
        return (node and node.report.workers.get(str(folder))) or ("", "")

    def _retire(self, folders: list[Path], patience: float = 0) -> None:
        nodes = {folder: self._node_of(folder) for folder in folders}
        with self._lock:
            for folder in folders:
                self._placements.pop(folder, None)
        wait([node.call("retire", folder) for folder, node in nodes.items() if node], patience)

    def _prepare(self, parent: Path, site: Path) -> None:
        # Whatever goes wrong here goes wrong again in the first run, which can tell the person.
        try:
            with (
                suppress(Refusal, Stopped, Unreachable, TimeoutError),
                self._active.tracked(control := RunControl()),
            ):
                node = self._pick_node(control)
                folder = parent / node.call("prepare", parent, site, self.limits).result(STOP_SECONDS)
                with self._lock:
                    self._placements[folder] = _Placement(FolderIndex(folder), node)
                    replaced, self._spare, self._spare_since = self._spare, (folder, site), time.monotonic()
                self._retire([replaced[0]] if replaced else [])
        finally:
            self._preparing.release()
