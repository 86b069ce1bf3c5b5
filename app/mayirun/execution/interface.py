"""What the app asks of whatever runs its code: this machine, or a cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from mayirun.errors import Busy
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
from mayirun.execution.run_control import RunControl
from mayirun.execution.sandboxes.choice import Sandbox
from mayirun.messages import Language


class NoNode(Busy):
    """No machine could do the work, which says nothing about the work itself."""


@dataclass(frozen=True)
class Usage:
    """Of one machine."""

    workers: int = 0
    max_workers: int = 0
    running: int = 0
    queued: int = 0  # Runs that wait for a worker.

    @property
    def summary(self) -> str:
        return f"{self.workers} of {self.max_workers} workers, {self.running} running, {self.queued} queued"


@dataclass(frozen=True)
class NodeStatus:
    address: str
    state: Literal["ready", "checking", "refused"]
    detail: str = ""  # Its sandbox, or why it is refused.
    usage: Usage = Usage()


@dataclass(frozen=True)
class Status:
    nodes: tuple[NodeStatus, ...]
    queued: int = 0  # Runs that wait for a node.
    problem: str = ""  # Why there is none.


class Executor(Protocol):
    """Every method is thread-safe. `worker_id`, `variables_held`, `new_folder` and `status` never wait."""

    limits: Limits
    owner: OwnerPaths | None

    @property
    def sandbox(self) -> Sandbox: ...

    @property
    def owners_sandbox(self) -> Sandbox:
        """It differs where the owner's runs stay behind, to read their folders."""

    def problem(self, language: Language) -> str:
        """Why code in this language cannot run, and the fix; empty if it can."""

    def modules(self, site: Path) -> set[str]:
        """The packages that Python code could import."""

    def prepare(self, parent: Path, site: Path) -> None:
        """Have one worker import the usual libraries on a new folder, for `new_folder` to hand out."""

    def new_folder(self, parent: Path, site: Path) -> Path: ...

    def await_node(
        self, run_env: RunEnvironment, control: RunControl, report: Callable[[Progress], None]
    ) -> Outcome | None:
        """For a run that someone can see waiting, and stop. Gives an outcome if it is not to begin."""

    def run(self, job: Job, control: RunControl, report: Callable[[Progress], None]) -> Outcome: ...

    def install(
        self,
        package: str,
        run_env: RunEnvironment,
        record: Path,
        control: RunControl,
        report: Callable[[Progress], None],
    ) -> Outcome: ...

    def read_file(
        self,
        run_env: RunEnvironment,
        source: TableSource,
        tables: tuple[TableSource, ...],
        progress: Callable[[float], None] = ...,
    ) -> Reading:
        """Read one file afresh and bind its variables. `tables` are the chat's other sources."""

    def worker_id(self, folder: Path) -> str: ...

    def variables_held(self, folder: Path) -> str: ...

    def retire(self, folder: Path) -> None:
        """End the folder's Python worker, and with it any run that it is doing."""

    def retire_all(self, parent: Path) -> None: ...

    def status(self) -> Status: ...

    def survey(self) -> Status:
        """Waits until the nodes have been checked, and counts the work of other servers on them too."""

    def close(self) -> None:
        """Stop all work and end every worker."""
