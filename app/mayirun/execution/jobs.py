"""What goes into a run and what comes out of it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol

from mayirun.attached_files import Contents, Document, ReadOptions, Table
from mayirun.masking import Masker
from mayirun.messages import Language, Note, Output, SavedVariables

State = Literal["finished", "failed", "timed_out", "stopped", "interrupted"]


@dataclass
class Limits:
    """Each field has the name of the setting that it comes from, so that messages can name it."""

    run_timeout: float = 60  # seconds
    memory_limit: int = 2048  # MB for a worker and all that it starts
    process_limit: int = 128
    output_limit: int = 50  # MB kept of one run's log
    disk_limit: int = 8192  # MB in a chat's folder
    max_workers: int = 4  # 0 goes by the machine's memory
    person_workers: int = 4  # of those whose folders have the same parent
    worker_idle: float = 1800  # seconds


@dataclass(frozen=True)
class OwnerPaths:
    """What sets the owner's runs apart from those of guests."""

    folders: Path  # The parent of the owner's chats' folders.
    site: Path  # Their packages, which everyone's runs can import.
    readable: tuple[Path, ...] = ()  # What their runs alone may read in place.


@dataclass(frozen=True)
class RunEnvironment:
    """Where code runs. A folder has at most one Python worker."""

    folder: Path
    site: Path  # The user's installed packages; read-only to code.
    network: bool = False
    disk_limit: int | None = field(default=None, compare=False)  # MB, where it is below the setting.
    project_files: Path | None = None  # Read-only to code. The folder has links to them.

    def status(self, file: str) -> os.stat_result:
        """Without following a link, which code may have pointed anywhere."""
        is_linked = (self.folder / file).is_symlink()
        return (((is_linked and self.project_files) or self.folder) / file).lstat()


@dataclass(frozen=True)
class TableSource:
    """An attached file whose tables or text are ready as variables whenever Python runs."""

    file: str
    variable: str  # A workbook with several sheets gives `variable_sheet` for each.
    options: ReadOptions = field(default_factory=ReadOptions)
    guessed: dict[str, Any] = field(default_factory=dict, compare=False)  # As in `File.guessed`.
    reading: str = ""  # As in `File.reading`.
    as_relation: bool = field(default=False, compare=False)  # Whether or not it would fit in memory.

    @property
    def reading_id(self) -> str:
        return f"{self.file}/{self.reading}"


@dataclass(frozen=True)
class Reading:
    """What a worker found in an attached file: tables, a document or a container's contents."""

    tables: tuple[Table, ...] = ()
    document: Document | None = None
    pages: tuple[str, ...] = ()  # The document's text.
    contents: Contents | None = None


class VariableStore(Protocol):
    """Keeps a chat's variables outside its worker. What it is given is untrusted."""

    wanted: SavedVariables  # What the run starts with.

    def has_blob(self, digest: str) -> bool: ...

    def add_blob(self, file: BinaryIO) -> None: ...

    def open_blob(self, digest: str) -> BinaryIO: ...

    def commit(self, description: bytes, worker: str) -> str:
        """Returns the snapshot of what the worker has saved; empty if there can be none."""


@dataclass(frozen=True)
class Job:
    language: Language
    code: str
    run_env: RunEnvironment
    record: Path  # A folder that code cannot see, for the full log and the images; made when needed.
    tables: tuple[TableSource, ...] = ()
    # Answers a worker's request, (name, JSON arguments) -> JSON. A Refusal is raised inside the code.
    serve: Callable[[str, dict[str, Any]], Any] | None = None
    local_imports: bool = True  # Whether Python files in the folder can be imported.
    # Without it, variables last as long as the worker, and a missing module is found only where it is imported.
    variables: VariableStore | None = None
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # In its environment while it runs.
    masker: Masker = field(default_factory=Masker)
    grids: bool = True  # Whether all the rows of a DataFrame that is shown are recorded.


@dataclass(frozen=True)
class Progress:
    """All that a run has shown so far, bounded in size."""

    outputs: tuple[Output, ...] = ()
    prompt: str | None = None  # Set while the code waits in `input()`.
    secret: bool = False  # The prompt asks for a password.
    waiting: str = ""  # What the run waits for, if it cannot begin.


@dataclass(frozen=True)
class Outcome:
    state: State
    outputs: tuple[Output, ...]
    seconds: float
    notes: tuple[Note, ...] = ()  # Such as that a limit was hit, or that input was awaited.
    worker: str = ""  # The id of the Python worker that ran it, whether or not it is still alive.
    log_size: int = 0  # Bytes in `record / "log.txt"`; 0 when `outputs` holds everything.
    missing_package: str = ""  # The names to install, with spaces between, when the run failed on an import.
    variables_before: str = ""  # Their snapshot when the code began, with the attached tables loaded.
    variables: str | None = None  # And when it had ended. None if no Python code began.
    used_unsaved: tuple[str, ...] = ()  # Variables that the code used, and that are in no snapshot.
    wanted_network: bool = False
    shown_files: tuple[str, ...] = ()  # Saved figures that are among `outputs` too.
    waited: float = 0  # Seconds, for a free worker.
