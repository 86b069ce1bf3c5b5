"""What the server and a node tell each other. Every path is the server's.

These are pickled, since the two ends trust each other. What a worker says has been checked by then.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mayirun.execution.interface import Usage
from mayirun.execution.jobs import Job, Limits, RunEnvironment, TableSource
from mayirun.messages import SavedVariables

Message = tuple[Any, ...]  # From a node's job: its kind, then arguments. `RemoteJob._handle` lists them.


@dataclass(frozen=True)
class NodeSettings:
    limits: Limits
    sandbox: str
    python: Path | None
    owner_site: Path | None


@dataclass(frozen=True)
class NodeReport:
    number: int = 0  # A later report has a higher one.
    usage: Usage = field(default_factory=Usage)
    workers: dict[str, tuple[str, str]] = field(default_factory=dict)  # By folder: its id and its variables.


@dataclass(frozen=True)
class RunWork:
    job: Job  # Without the callbacks, which stay on the server.
    serves: bool
    variables: SavedVariables | None


@dataclass(frozen=True)
class InstallWork:
    package: str  # It goes into the order's folder.


@dataclass(frozen=True)
class ReadWork:
    source: TableSource
    others: tuple[TableSource, ...]


Work = RunWork | InstallWork | ReadWork


@dataclass(frozen=True)
class Order:
    work: Work
    run_env: RunEnvironment
    versions: dict[Path, str]  # Of every folder that the work can see.
    limits: Limits


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Exception | None = None
