"""Every branch of a chat, as JSON."""

import base64
import json
from dataclasses import asdict, replace
from typing import Any

from pydantic import BaseModel

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import TooLarge
from mayirun.export import json_format
from mayirun.export.files import ExportFiles
from mayirun.export.json_format import (
    MAX_DATA,
    MAX_FILES,
    JsonCall,
    JsonChat,
    JsonFile,
    JsonMessage,
    JsonResult,
)
from mayirun.messages import GRID, Call, Message, Note, Output, Passage, Result


def settled(call: Call) -> Call:
    if call.state in ("waiting", "running"):
        note = Note(f"Not run: it was still {call.state} when the chat was exported.")
        return replace(call, state="skipped", result=Result(notes=(note,)))
    return call


def as_json(chat: OpenChat, files: ChatFiles) -> bytes:
    export_files = ExportFiles(chat, files, MAX_DATA)
    with chat.lock:
        info, stored = export_files.masked((chat.repo.info(), chat.repo.messages()))
    # Where not all fits, images come first, then attachments.
    messages = [_message(message, export_files) for message in stored]
    paths = export_files.paths([message.file.name for message in stored if message.file], MAX_FILES)
    contents = {path: _encoded(data) for path in paths if (data := export_files.file(path)) is not None}
    document = {
        json_format.KEY: json_format.VERSION,
        "chat": _fields(JsonChat, info),
        "left_out": export_files.left_out,
        "messages": messages,
        "files": contents,
    }
    data = json.dumps(document, ensure_ascii=False, indent=1, default=asdict).encode(errors="replace")
    too_many = len(stored) > json_format.MAX_LIST or json_format.marks(data) > json_format.MAX_MARKS
    if too_many or len(data) > json_format.MAX_BYTES:
        raise TooLarge(
            "This chat is too long to be imported again; use `mayirun backup`, or export Markdown."
        )
    return data


def _message(message: Message, export_files: ExportFiles) -> dict[str, Any]:
    return _fields(JsonMessage, message) | {
        "parts": [_with_first_kind(asdict(part)) for part in message.parts if not isinstance(part, Passage)],
        "passages": message.passages,
        "note_kinds": [note.kind for note in message.notes],
        "file": message.file and _fields(JsonFile, message.file),
        "calls": [_call(settled(call), export_files) for call in message.calls],
    }


def _with_first_kind(record: dict[str, Any]) -> dict[str, Any]:
    kind = json_format.FIRST_KINDS.get(record.get("kind", ""))
    return record | {"kind": kind} if kind else record


def _call(call: Call, export_files: ExportFiles) -> dict[str, Any]:
    result = call.result or Result()
    images = {
        output.image: export_files.record(call, output.image) for output in result.outputs if output.image
    }
    exported = _fields(JsonResult, result) | {
        "outputs": [_output(call, output, export_files) for output in result.outputs],
        "notes": [note.text for note in result.notes],
        "note_kinds": [note.kind for note in result.notes],
    }
    encoded = {name: _encoded(data) for name, data in images.items() if data}
    form = json_format.FIRST_FORMS.get(call.form, call.form)
    as_code = {"language": "javascript", "code": call.as_javascript} if call.is_mcp else {}
    return _fields(JsonCall, call) | as_code | {"form": form, "result": exported, "images": encoded}


def _output(call: Call, output: Output, export_files: ExportFiles) -> dict[str, Any]:
    exported = {"kind": output.kind, "text": output.text, "html": output.html, "image": output.image}
    if markdown := output.data.get("text/markdown"):
        exported["markdown"] = markdown
    if output.file_type not in ("", GRID) and (content := export_files.record(call, output.file)):
        exported |= {"file_type": output.file_type, "content": _encoded(content)}
    return _with_first_kind(exported)


def _fields(model: type[BaseModel], record: object) -> dict[str, Any]:
    return {name: getattr(record, name, None) for name in model.model_fields}


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
