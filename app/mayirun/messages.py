"""What a chat is made of: frozen records that every package may share.

The store keeps these as JSON under their field names. A new field needs a default, and renaming or
removing one needs a migration.
"""

import json
import secrets
import string
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal

from mayirun.attached_files import File
from mayirun.recipe_records import Recipe

Language = Literal["python", "javascript"]
OutputKind = Literal["stdout", "stderr", "input", "password", "value", "display", "error", "omitted"]
NoteKind = Literal[
    "plain",
    # In a message.
    "variables_lost",  # All of them. Also in a result, for a loss that came before its run.
    "variables_missing",  # Some of them, likewise.
    "inventory",  # The saved tools and tables, for the model.
    "guide",  # How to make tools, for the model.
    "too_long",
    "unseen_image",
    "invented_output",
    "undo",
    "imported",
    "branch",  # What could not be put back as this branch had it.
    "branch_files",  # Only in older data: the files are another branch's.
    "branch_restart",  # Only in older data: this branch's variables are gone.
    # In a call's result.
    "hint",  # How to correct the code.
    "sent_back",  # It was plainly faulty, so the person was not asked.
    "repeated",
]

TOOL_NAMES: dict[Language, str] = {"python": "code_interpreter", "javascript": "run_js"}
# What an export says that a run was allowed to touch cannot be known to be true.
IMPORTED_POLICY = "imported"
IMAGE_TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
}
MARKUP = ("text/html", "text/markdown")
SVG, GRID = "image/svg+xml", "application/vnd.mayirun.grid+csv"
PLOTLY, VEGA_LITE = "application/vnd.plotly.v1+json", "application/vnd.vegalite.v6+json"
# HTML that has styles or pictures, and HTML that has script.
STYLED, PAGE = "application/vnd.mayirun.styled+html", "application/vnd.mayirun.page+html"
RECORD_SUFFIXES = {
    SVG: "svg",
    STYLED: "html",
    PAGE: "html",
    GRID: "csv",
    PLOTLY: "json",
    VEGA_LITE: "json",
    "audio/wav": "wav",
    "audio/mpeg": "mp3",
    "audio/ogg": "ogg",
}


def image_type(name: str) -> str:
    """Empty unless the file is an image that models and browsers both take."""
    return IMAGE_TYPES.get(PurePosixPath(name).suffix.lower()[1:], "")


def new_id(length: int = 9) -> str:
    """Mistral's chat templates accept no other length for the id of a call."""
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


@dataclass(frozen=True)
class Text:
    text: str
    slips: tuple[tuple[str, str], ...] = ()  # Figures that it miscopied, each with what the run printed.
    type: Literal["text"] = "text"


@dataclass(frozen=True)
class Thinking:
    text: str
    type: Literal["thinking"] = "thinking"


@dataclass(frozen=True)
class Output:
    """One thing that a run showed, as a MIME bundle.

    text/plain is always there, and is enough for the model. text/html is untrusted: sanitise it before showing it.
    The value of an image, and of any type in RECORD_SUFFIXES, is the name of a file in the run's record folder.
    """

    kind: OutputKind
    data: dict[str, str]

    @classmethod
    def plain(cls, kind: OutputKind, text: str) -> "Output":
        return cls(kind, {"text/plain": text})

    def with_text(self, text: str) -> "Output":
        return Output(self.kind, self.data | {"text/plain": text})

    @property
    def text(self) -> str:
        return self.data["text/plain"]

    @property
    def html(self) -> str:
        return self.data.get("text/html", "")

    @property
    def image(self) -> str:
        return next((name for kind, name in self.data.items() if kind in IMAGE_TYPES.values()), "")

    @property
    def file_type(self) -> str:
        """Of its file besides any image. It has at most one."""
        return next((kind for kind in self.data if kind in RECORD_SUFFIXES), "")

    @property
    def file(self) -> str:
        return self.data.get(self.file_type, "")

    def __hash__(self) -> int:
        return hash((self.kind, *self.data.values()))


@dataclass(frozen=True)
class Change:
    """What a run did to one file of the chat's folder."""

    path: str
    kind: Literal["created", "changed", "deleted"]
    size: int = 0
    digest: str = ""  # Names the content after the run; empty for a deleted file, a link or a folder.
    diff: str = ""  # Unified diff, for text only.


@dataclass(frozen=True)
class Effect:
    """What a run did to a variable, a database table or a saved tool, in words."""

    text: str
    kind: Literal["loss", "change", "new"] = "change"


@dataclass(frozen=True)
class TableChange:
    """The digests of a database table's image before and after a run; empty where it did not exist."""

    name: str
    before: str
    after: str


@dataclass(frozen=True)
class ToolChange:
    """A saved tool's versions before and after a run; 0 where it did not exist."""

    name: str
    before: int
    after: int


@dataclass(frozen=True)
class Variable:
    """A Python variable as a worker has saved it. Every field comes from that worker, so it is untrusted."""

    name: str
    type: str
    digest: str  # Differs once its value does.
    shape: tuple[int, ...] = ()
    unit: str = ""  # Of the first dimension.
    preview: str = ""
    columns: dict[str, str] = field(default_factory=dict, hash=False)  # A digest of each, in a table.
    volatile: bool = False  # Its digest may differ although it was only read.
    plain: bool = False  # It is data, which can come along when the network is switched on.
    group: str = ""  # The blob that holds it, and the variables with which it shares objects.
    parts: tuple[str, ...] = ()  # The blobs that this one refers to.
    problem: str = ""  # Why it could not be saved.

    @property
    def is_shown(self) -> bool:
        """The others hold the worker's own state."""
        return self.name.isidentifier()


def blobs_of(variables: Iterable[Variable]) -> set[str]:
    return {digest for each in variables if each.group for digest in (each.group, *each.parts)}


@dataclass(frozen=True)
class SavedVariables:
    variables: tuple[Variable, ...] = ()
    sealed: bool = False  # They were saved in a sandbox without the network.
    worker: str = ""  # The one that holds those which could not be saved.
    id: str = ""  # Of their snapshot.


@dataclass(frozen=True)
class Note:
    """Something that the app has to say, to the person and the model alike."""

    text: str
    kind: NoteKind = "plain"
    type: Literal["note"] = "note"


@dataclass(frozen=True)
class Passage:
    """A piece of an attached document that the model was given with a request."""

    file: str
    text: str
    place: str = ""  # Such as "page 15".
    whole: bool = False  # All the rest of its document was given too.
    type: Literal["passage"] = "passage"

    @property
    def source(self) -> str:
        return f"{self.file}, {self.place}" if self.place else self.file


@dataclass(frozen=True)
class Result:
    """How a call ended. Every call gets one, whether or not it ran."""

    outputs: tuple[Output, ...] = ()
    notes: tuple[Note, ...] = ()
    reason: str = ""  # The person's own words, on Cancel.
    seconds: float = 0
    log_size: int = 0
    changes: tuple[Change, ...] = ()
    shown_files: tuple[str, ...] = ()
    snapshot: str = ""  # The folder before the run, if the run changed it.
    after: str = ""  # And the folder after it.
    head: int = 0  # The newest message when the run began. Undo keeps the files attached after it.
    effects: tuple[Effect, ...] = ()
    variables_before: str = ""  # A snapshot, like the next two.
    variables: str = ""
    table_images: str = ""
    tables: tuple[TableChange, ...] = ()
    tools: tuple[ToolChange, ...] = ()
    lasting: tuple[str, ...] = ()  # A sentence for each thing that Undo cannot take back.
    # The messages that undid and redid it. A branch with an odd number lacks it.
    undo_notes: tuple[int, ...] = ()
    undone: bool = False  # On the last of its branches to be in view.
    reverted: bool = False  # It is not in effect now: it is undone, or on another branch.
    follows: str | None = None  # The run that Redo must bring back first. Known once it has been undone.
    wanted_network: bool = False

    @property
    def has_effects(self) -> bool:
        return bool(self.snapshot or self.changes or self.effects)

    @property
    def told_effects(self) -> list[str]:
        """For the model, the terminal and exports, where the code itself shows which variables are new."""
        return [effect.text for effect in self.effects if effect.kind != "new"]

    @property
    def cause(self) -> str:
        """Why it failed, in one line."""
        errors = [
            output.text.strip().rpartition("\n")[2] for output in self.outputs if output.kind == "error"
        ]
        return next(iter([*errors, *(note.text for note in self.notes)]), "")

    def has_note(self, kind: NoteKind) -> bool:
        return any(note.kind == kind for note in self.notes)


RunState = Literal["finished", "failed", "timed_out", "stopped", "interrupted"]
CallState = Literal["waiting", "running", "cancelled", "edited", "shown", "skipped", "unreadable"] | RunState

# How the model wrote a call ("example" is a plain python fence, "markup" any other dialect in its text),
# or which of the person's actions opened it. An MCP host makes a "host" call, and running code an "inner" one.
Form = Literal[
    "native",
    "fence",
    "example",
    "tag",
    "markup",
    "edit",
    "install",
    "button",
    "replay",
    "cell",
    "recipe",
    "host",
    "inner",
]


class ToolUse:
    """A tool that runs code, or else an MCP server's tool, whose arguments stand in for code."""

    tool: str
    arguments: dict[str, Any]

    @property
    def is_mcp(self) -> bool:
        return self.tool not in TOOL_NAMES.values()

    @property
    def language(self) -> Language | Literal["json"]:
        return "json" if self.is_mcp else "python" if self.tool == TOOL_NAMES["python"] else "javascript"

    @property
    def code(self) -> str:
        return (
            json.dumps(self.arguments, ensure_ascii=False, indent=2)
            if self.is_mcp
            else str(self.arguments["code"])
        )

    @property
    def as_javascript(self) -> str:
        """An MCP call as code that makes it, for exports."""
        return f"await getTool({json.dumps(self.tool)})({self.code})"


@dataclass(frozen=True)
class Call(ToolUse):
    """A request to use a tool. Only `state`, `approved`, `policy` and `result` ever change."""

    id: str
    message: int
    turn: int
    position: int  # Within its message. An edit or install shares the position of the call it follows.
    tool: str
    arguments: dict[str, Any] = field(hash=False)
    form: Form
    state: CallState = "waiting"
    complete: bool = True  # False when the reply ended in the middle of it.
    package: str = ""  # To install before the code runs; several have spaces between them.
    approved: bool = False
    policy: str = ""  # For display: what it was allowed to touch.
    result: Result | None = None


Part = Text | Thinking | Note | Passage
Role = Literal["user", "assistant", "app"]


@dataclass(frozen=True)
class Message:
    """A reply's calls come after its parts, because generation halts at them."""

    id: int
    parent: int | None
    role: Role
    parts: tuple[Part, ...] = ()
    calls: tuple[Call, ...] = ()
    file: File | None = None
    model: str = ""
    created: float = 0
    inner_calls: tuple[Call, ...] = ()  # Of MCP tools, by the code of its calls. Each has its run's position.

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def slips(self) -> tuple[tuple[str, str], ...]:
        return tuple(slip for part in self.parts if isinstance(part, Text) for slip in part.slips)

    @property
    def thinking(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Thinking))

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(part for part in self.parts if isinstance(part, Note))

    @property
    def passages(self) -> tuple[Passage, ...]:
        return tuple(part for part in self.parts if isinstance(part, Passage))


@dataclass(frozen=True)
class Tool:
    """One version of a saved JavaScript function, or of a recipe in Python. One without code marks a deletion."""

    name: str
    description: str
    code: str
    version: int = field(default=0, compare=False)
    saved: float = field(default=0, compare=False)
    recipe: Recipe | None = None


TurnState = Literal["queued", "streaming", "awaiting", "running", "done", "stopped", "failed", "interrupted"]


@dataclass(frozen=True)
class Turn:
    """Everything between a request by the person and control coming back to them."""

    id: int
    state: TurnState
    quiet: bool = False  # The model is not asked to comment on its runs.
    notice: str = ""  # Why it ended early.


@dataclass(frozen=True)
class ChatInfo:
    id: str
    owner: int
    title: str = ""
    model: str = ""
    head: int | None = None  # The newest message of the branch in view.
    folder: str = ""  # Empty until a file or a run needs one.
    variables: str = ""  # The snapshot of the Python variables that the model knows of.
    network: bool = False
    standing_approval: bool = False
    window: int = 0  # Tokens, as of the last reply.
    window_used: int = 0
    window_start: int = 0  # The first message that the model saw, if earlier ones were left out.
    speed: float = 0  # Tokens per second in the last reply.
    instructions: str = ""
    temperature: float | None = None
    window_choice: int = 0  # Tokens; 0 leaves it to the settings.
    thinking: bool | None = None  # None leaves it to the model's profile.
    shared: str = ""  # The secret of the link at which others may watch.
    restoring: bool = False  # Its files, tables and tools are being put back, or that was cut off.
    pinned: bool = False
    project: str = ""
    owner_reads: bool = (
        False  # A guest began it in a project whose chats the owner can read, and it has not left.
    )
