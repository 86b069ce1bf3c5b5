"""The JSON form of a chat, which docs/export.md describes. Every release must read what any wrote, so it only grows.

It leaves out whatever has a meaning only in the data folder that made it, such as approvals and snapshots.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from mayirun.chat import options
from mayirun.messages import CallState, Change, File, Form, Language, NoteKind, OutputKind, Part, Role
from mayirun.settings import MB

KEY, VERSION = "mayirun_chat", 1
MAX_BYTES = 50 * MB
MAX_DATA = 25 * MB  # of images and files, before base64
MAX_FILES = 1_000
MAX_LIST = 20_000  # messages, or items in any other list
MAX_IN_MESSAGE = 200  # parts, calls or slips
MAX_TEXT = 2_000_000  # characters
MAX_MARKS = 1_000_000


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


class JsonResult(_Strict):
    outputs: list[JsonOutput] = Field(default=[], fail_fast=True)
    notes: list[str] = []
    note_kinds: list[NoteKind] = []
    reason: str = ""
    seconds: float = 0
    changes: list[Change] = Field(default=[], fail_fast=True)
    shown_files: list[str] = []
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


class JsonMessage(_Strict):
    id: int
    parent: int | None
    role: Role
    parts: list[Annotated[Part, Field(discriminator="type")]] = Field(max_length=MAX_IN_MESSAGE)
    calls: list[JsonCall] = Field(default=[], max_length=MAX_IN_MESSAGE, fail_fast=True)
    file: File | None = None
    model: str = ""
    created: float = 0


class JsonChat(_Strict):
    title: str = ""
    model: str = Field(default="", max_length=options.MAX_NAME)
    head: int | None = None
    instructions: str = Field(default="", max_length=options.MAX_INSTRUCTIONS)
    temperature: float | None = Field(default=None, ge=0, le=options.MAX_TEMPERATURE)
    window_choice: Annotated[int, Field(ge=options.MIN_WINDOW, le=options.MAX_WINDOW)] | Literal[0] = 0


class JsonDocument(_Strict):
    chat: JsonChat
    left_out: list[str] = []
    messages: list[JsonMessage] = Field(fail_fast=True)
    files: dict[str, bytes] = Field(default={}, max_length=MAX_FILES)
