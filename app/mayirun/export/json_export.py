"""A chat as JSON. The format is described in docs/export.md, and every release must read what any wrote."""

import base64
import json
from dataclasses import asdict, replace
from typing import Any, get_args

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import TooLarge
from mayirun.export.files import ExportFiles
from mayirun.messages import Call, Message, Result, RunState
from mayirun.settings import MB
from mayirun.store import codec

KEY, VERSION = "mayirun_chat", 1
MAX_BYTES = 50 * MB
MAX_DATA = 25 * MB  # of images and files, before base64
MAX_FILES = 1_000
MAX_MESSAGES = 20_000
MAX_MARKS = 1_000_000
RAN = get_args(RunState)
CHAT_FIELDS = ("title", "model", "head", "instructions", "temperature", "window_choice")
# These have a meaning only in the data folder that made them.
LOCAL_TO_CALL = ("id", "message", "turn", "policy")
LOCAL_TO_RESULT = {"snapshot": "", "after": "", "head": 0, "log_size": 0, "wanted_network": False}


def marks(data: bytes) -> int:
    """An upper bound on the values in a JSON text. Each can take a hundred bytes once it is parsed."""
    return sum(map(data.count, (b",", b"[", b"{")))


def settled(call: Call) -> Call:
    if call.state in ("waiting", "running"):
        note = f"Not run: it was still {call.state} when the chat was exported."
        return replace(call, state="skipped", result=Result(notes=(note,)))
    return call


def as_json(chat: OpenChat, files: ChatFiles) -> bytes:
    with chat.lock:
        info, nodes = chat.repo.info(), chat.repo.messages()
    export_files = ExportFiles(chat, files, MAX_DATA)
    # Where not all fits, images come first, then attachments.
    messages = [_message(node, export_files) for node in nodes]
    paths = export_files.paths([node.file.name for node in nodes if node.file], MAX_FILES)
    contents = {path: _encoded(data) for path in paths if (data := export_files.file(path)) is not None}
    document = {
        KEY: VERSION,
        "chat": {name: getattr(info, name) for name in CHAT_FIELDS},
        "left_out": export_files.left_out,
        "messages": messages,
        "files": contents,
    }
    data = json.dumps(document, ensure_ascii=False, indent=1).encode(errors="replace")
    if len(data) > MAX_BYTES or len(nodes) > MAX_MESSAGES or marks(data) > MAX_MARKS:
        raise TooLarge(
            "This chat is too long to be imported again; use `mayirun backup`, or export Markdown."
        )
    return data


def _message(message: Message, export_files: ExportFiles) -> dict[str, Any]:
    return {
        "id": message.id,
        "parent": message.parent,
        "role": message.role,
        "model": message.model,
        "created": message.created,
        "parts": json.loads(codec.dump_parts(message.parts)),
        "calls": [_call(settled(call), export_files) for call in message.calls],
        "file": message.file and asdict(message.file),
    }


def _call(call: Call, export_files: ExportFiles) -> dict[str, Any]:
    result = call.result or Result()
    images = {output.image: export_files.image(call, output) for output in result.outputs if output.image}
    return {name: value for name, value in asdict(call).items() if name not in LOCAL_TO_CALL} | {
        "result": {name: value for name, value in asdict(result).items() if name not in LOCAL_TO_RESULT},
        "images": {name: _encoded(data) for name, data in images.items() if data},
    }


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
