"""What runs on each node, as a Ray actor: a `LocalExecutor`, and the calls by which one server uses it."""

import hashlib
import itertools
import logging
import os
import platform
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from mayirun.cluster.node_disk import NodeDisk
from mayirun.cluster.node_job import NodeJob
from mayirun.cluster.orders import Message, NodeReport, NodeSettings, Order, Reply
from mayirun.errors import BUG, Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Limits, OwnerPaths
from mayirun.execution.run_control import Stopped
from mayirun.messages import Language
from mayirun.workspace import safe_paths

log = logging.getLogger(__name__)

SWEEP_SECONDS = 60


@cache
def version() -> str:
    """Of the code itself, since a checkout's version number says little, and of what packages are built for."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(path for path in package.rglob("*") if path.suffix in (".py", ".js")):
        if path.relative_to(package).parts[0] != "static":
            digest.update(path.read_bytes())
    return f"mayirun {digest.hexdigest()[:12]} on {sys.platform} {platform.machine()}"


def token_files() -> tuple[Path, ...]:
    given = os.environ.get("RAY_AUTH_TOKEN_PATH")
    return Path.home() / ".ray", *([Path(given).absolute()] if given else [])


class NodeService:
    """Its calls come on many threads, in no certain order."""

    def __init__(self) -> None:
        self._jobs: dict[str, NodeJob] = {}
        self._abandoned: set[str] = set()  # Before their start had arrived.
        self._lock, self._numbers = threading.Lock(), itertools.count(1)
        self._executor: LocalExecutor | None = None

    def version(self) -> str:
        return version()

    def open(self, settings: NodeSettings) -> tuple[str, set[str]]:
        """Proves the node fit for work. Returns its sandbox's name and its Python's modules."""
        try:
            self._disk = disk = NodeDisk()
        except OSError as error:
            raise Refusal(f"Its cache cannot be made ({error}). Set MAYIRUN_CACHE_DIR there.") from None
        site = settings.owner_site and disk.path(settings.owner_site)
        executor = LocalExecutor(
            settings.limits,
            sandbox=settings.sandbox,
            python=settings.python,
            private=(disk.root.parent, *token_files()),
            owner=OwnerPaths(site, site) if site else None,
        )
        if not executor.sandbox.confined:
            raise Refusal(f"It has no sandbox. {executor.sandbox.detail}")
        if problem := executor.problem("python"):
            raise Refusal(problem)
        self._executor, self._swept = executor, time.monotonic()
        return executor.sandbox.name, executor.modules(disk.root / "nothing")

    @property
    def _local(self) -> LocalExecutor:
        assert self._executor
        return self._executor

    def report(self) -> NodeReport:
        if not self._executor:
            return NodeReport()
        with self._lock:
            workers = {}
            for folder, copy in self._disk.copies().items():
                if worker := self._local.worker_id(copy.path):
                    workers[str(folder)] = worker, self._local.variables_held(copy.path)
            return NodeReport(next(self._numbers), self._local.status().nodes[0].usage, workers)

    def tick(self) -> NodeReport:
        if time.monotonic() - self._swept > SWEEP_SECONDS:
            self._swept = time.monotonic()
            with suppress(OSError, Refusal):
                self._disk.drop_unused(self._local.limits.worker_idle)
        return self.report()

    def problem(self, language: Language) -> str:
        return self._local.problem(language)

    def start(self, name: str, order: Order) -> list[Message]:
        self._use(order.limits)
        with self._lock:
            if name in self._abandoned:
                return []
            job = self._jobs[name] = NodeJob(name, order, self._local, self._disk)
        threading.Thread(target=self._do, args=(job,), name="job", daemon=True).start()
        return self.collect(name, None, False)

    def collect(self, name: str, reply: Reply | None, stopped: bool) -> list[Message]:
        job = self._jobs[name]
        if stopped:
            job.control.stop()
        messages = job.outbox.collect(reply)
        if messages and messages[-1][0] == "end":
            self._jobs.pop(name, None)
        return messages

    def stop(self, name: str) -> None:
        if job := self._jobs.get(name):
            job.control.stop()

    def answer(self, name: str, text: str) -> None:
        if job := self._jobs.get(name):
            job.control.answer(text)

    def abandon(self, name: str) -> None:
        with self._lock:
            if not (job := self._jobs.pop(name, None)):
                self._abandoned.add(name)
                return
        job.control.stop()
        job.outbox.abandon()

    def prepare(self, parent: Path, site: Path, limits: Limits) -> str:
        """Returns the name of a new folder, whose worker is importing the usual libraries."""
        self._use(limits)
        self._local.prepare(self._disk.path(parent), self._disk.path(site))
        return self._local.new_folder(self._disk.path(parent), self._disk.path(site)).name

    def retire(self, folder: Path) -> None:
        copy = self._disk.copy_of(folder)
        self._local.retire(copy.path)
        with copy.lock:
            self._local.retire(copy.path)  # A job may have come in between.
            if not copy.is_shared:
                copy.empty()
                copy.used = 0

    def close(self) -> None:
        for name in list(self._jobs):
            self.abandon(name)
        self._local.close()
        self._disk.close()

    def _use(self, limits: Limits) -> None:
        """The Settings page changes them while the server runs."""
        vars(self._local.limits).update(vars(limits))

    def _do(self, job: NodeJob) -> None:
        try:
            ending = Reply(job.run())
        except (Refusal, Stopped) as refusal:
            ending = Reply(error=refusal)
        except OSError as error:
            ending = Reply(error=Refusal(f"The node cannot use its disk: {safe_paths.cause(error)}"))
        except Exception:  # The edge of a thread.
            log.exception("A job failed")
            ending = Reply(error=Refusal(BUG))
        job.outbox.send("end", ending, self.report())
