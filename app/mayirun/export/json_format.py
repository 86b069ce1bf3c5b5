"""The JSON form of a chat, which docs/export.md describes. Every release must read what any wrote, so it only grows.

It leaves out whatever has a meaning only in the data folder that made it, such as approvals and snapshots.
"""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from mayirun.attached_files import Contents, Document, ReadOptions
from mayirun.chat import options
from mayirun.messages import CallState, Change, Effect, Form, Language, NoteKind, OutputKind, Passage, Role
from mayirun.settings import MAX_INSTRUCTIONS, MB

KEY, VERSION = "mayirun_chat", 1
MAX_BYTES = 50 * MB
MAX_DATA = 25 * MB  # of images and files, before base64
MAX_FILES = 1_000
MAX_LIST = 20_000  # messages, or items in any other list
MAX_IN_MESSAGE = 200  # parts, calls or slips
MAX_TEXT = 2_000_000  # characters
MAX_MARKS = 1_000_000
# The first readers refuse these kinds, so each is written as the nearest that they know.
FIRST_KINDS = {
    "undo": "plain",
    "imported": "plain",
    "unseen_image": "plain",
    "invented_output": "plain",
    "variables_missing": "plain",
    "branch_restart": "branch",
    "password": "input",
}
FIRST_FORMS = {"cell": "button", "recipe": "button", "host": "button"}

T = TypeVar("T")
# Without fail_fast, each wrong item costs a kilobyte for its error.
Items = Annotated[list[T], Field(fail_fast=True, max_length=MAX_LIST)]
FewItems = Annotated[list[T], Field(fail_fast=True, max_length=MAX_IN_MESSAGE)]
Figure = Annotated[str, Field(max_length=100)]


def marks(data: bytes) -> int:
    """An upper bound on the values in a JSON text. Each can take a hundred bytes once it is parsed."""
    return sum(map(data.count, (b",", b"[", b"{")))


class _Strict(BaseModel):
    model_config = ConfigDict(
        strict=True, allow_inf_nan=False, str_max_length=MAX_TEXT, val_json_bytes="base64"
    )


class JsonOutput(_Strict):
    kind: OutputKind
    text: str
    html: str = ""
    image: str = ""
    markdown: str = ""
    file_type: str = ""
    content: bytes = b""


class JsonResult(_Strict):
    outputs: Items[JsonOutput] = []
    notes: Items[str] = []
    note_kinds: Items[NoteKind] = []
    reason: str = ""
    seconds: float = 0
    changes: Items[Change] = []
    effects: Items[Effect] = []
    shown_files: Items[str] = []
    undone: bool = False


class JsonCall(_Strict):
    position: int
    language: Language
    code: str
    form: Form
    state: CallState = "waiting"
    complete: bool = True
    package: str = ""
    result: JsonResult | None = None
    images: dict[str, bytes] = {}


class JsonColumn(_Strict):
    name: str
    type: str
    missing: int = 0
    values: Items[str] = []


class JsonTable(_Strict):
    variable: str
    rows: int
    columns: Items[JsonColumn]
    sample: Items[Items[str]]
    sheet: str = ""
    encoding: str = ""
    separator: str = ""
    decimal: str = ""
    notes: Items[str] = []
    doubts: Items[str] = []
    is_relation: bool = False
    date_order: Literal["dmy", "mdy", ""] = ""
    unsure: Items[Literal["decimal", "date_order"]] = []


class JsonFile(_Strict):
    name: str
    size: int
    variable: str = ""
    options: ReadOptions = ReadOptions()
    tables: Items[JsonTable] = []
    document: Document | None = None
    contents: Contents | None = None
    problem: str = ""
    missing_module: str = ""


class JsonPart(_Strict):
    type: Literal["text", "thinking", "note"]
    text: str
    slips: FewItems[tuple[Figure, Figure]] = []
    kind: NoteKind = "plain"


class JsonMessage(_Strict):
    id: int
    parent: int | None
    role: Role
    parts: FewItems[JsonPart]
    note_kinds: FewItems[NoteKind] = []
    passages: Items[Passage] = []  # Not among the parts, where the first readers would refuse them.
    calls: FewItems[JsonCall] = []
    file: JsonFile | None = None
    model: str = ""
    created: float = 0


class JsonChat(_Strict):
    title: str = ""
    model: str = Field(default="", max_length=options.MAX_NAME)
    head: int | None = None
    instructions: str = Field(default="", max_length=MAX_INSTRUCTIONS)
    temperature: float | None = Field(default=None, ge=0, le=options.MAX_TEMPERATURE)
    window_choice: Annotated[int, Field(ge=options.MIN_WINDOW, le=options.MAX_WINDOW)] | Literal[0] = 0
    thinking: bool | None = None


class JsonDocument(_Strict):
    chat: JsonChat
    left_out: Items[str] = []
    messages: Items[JsonMessage]
    files: dict[str, bytes] = Field(default={}, max_length=MAX_FILES)
