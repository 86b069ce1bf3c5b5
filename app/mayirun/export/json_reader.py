"""An exported chat, from bytes that anyone may have written to records that the app can rely on. No I/O."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from mayirun.chat import options
from mayirun.chat.files import MAX_ATTACHMENTS
from mayirun.errors import Refusal, TooLarge
from mayirun.export import json_export
from mayirun.export.files import IMAGE_TYPES
from mayirun.export.shapes import checked, listed, mapping, misfit, record
from mayirun.messages import Call, ChatInfo, File, Message, Note, Part, Result, Text, Thinking, new_id
from mayirun.settings import MB
from mayirun.workspace import safe_paths
from mayirun.workspace.folder import MAX_DEPTH, MAX_NAME_BYTES

MAX_IN_MESSAGE = 200  # parts, calls or slips
POLICY = "imported"  # What the file says a run was allowed to touch cannot be known to be true.
_PARTS: dict[str, type[Part]] = {"text": Text, "thinking": Thinking, "note": Note}
_IMAGE_NAME = re.compile(rf"image-[0-9]{{1,6}}\.({'|'.join(IMAGE_TYPES)})")


@dataclass(frozen=True)
class ImportedChat:
    info: ChatInfo
    messages: list[Message]
    files: dict[str, bytes]
    images: dict[str, dict[str, bytes]]  # By call, then by name.
    left_out: list[str]


def check_size(size: int) -> None:
    if size > json_export.MAX_BYTES:
        raise TooLarge(
            f"The file is over the limit of {json_export.MAX_BYTES // MB} MB for a chat; choose a JSON export."
        )


def read(data: bytes) -> ImportedChat:
    top = _parsed(data)
    left_out = list(checked(tuple[str, ...], top.get("left_out", []), "left_out"))
    imported = ImportedChat(_info(top.get("chat")), [], _files(top.get("files", {})), {}, left_out)
    digests = {hashlib.sha256(content).hexdigest() for content in imported.files.values()}
    ids: set[int | None] = set()
    for value, where in listed(top.get("messages"), "messages", json_export.MAX_MESSAGES):
        message = _message(value, where, imported, digests)
        if message.id in ids:
            raise misfit(f"{where}.id", "different from every other")
        if message.parent is not None and message.parent not in ids:
            raise misfit(f"{where}.parent", "the id of an earlier message, or null")
        ids.add(message.id)
        imported.messages.append(message)
    if imported.info.head not in (ids or {None}):
        raise misfit("chat.head", "the id of a message")
    if sum(1 for message in imported.messages if message.file) > MAX_ATTACHMENTS:
        raise misfit("messages", f"a list with at most {MAX_ATTACHMENTS} attachments")
    return imported


def _parsed(data: bytes) -> dict[str, Any]:
    check_size(len(data))
    if json_export.marks(data) > json_export.MAX_MARKS:
        raise TooLarge(
            f"The file has over {json_export.MAX_MARKS:,} commas and brackets; choose a JSON export."
        )
    try:
        top = json.loads(data)
    except UnicodeDecodeError:
        raise Refusal("The file is not Unicode text; choose a chat that was exported as JSON.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(
            f"The file is not valid JSON ({error}); choose a chat that was exported as JSON."
        ) from None
    version = top.get(json_export.KEY) if isinstance(top, dict) else None
    if type(version) is not int or version < 1:
        raise Refusal("The file is not a mayirun chat; choose a chat that was exported as JSON.")
    if version > json_export.VERSION:
        raise Refusal("The chat was exported by a newer mayirun; upgrade to import it.")
    return mapping(top, "the file")


def _info(value: Any) -> ChatInfo:
    known = {name: item for name, item in mapping(value, "chat").items() if name in json_export.CHAT_FIELDS}
    info = record(ChatInfo, known, "chat", id="", owner=0)
    if len(info.instructions) > options.MAX_INSTRUCTIONS:
        raise misfit("chat.instructions", f"at most {options.MAX_INSTRUCTIONS:,} characters")
    if not 0 <= (info.temperature or 0) <= options.MAX_TEMPERATURE:
        raise misfit("chat.temperature", f"from 0 to {options.MAX_TEMPERATURE}")
    if info.window_choice and not options.MIN_WINDOW <= info.window_choice <= options.MAX_WINDOW:
        raise misfit("chat.window_choice", f"0, or from {options.MIN_WINDOW} to {options.MAX_WINDOW:,}")
    if len(info.model) > options.MAX_NAME:
        raise misfit("chat.model", f"at most {options.MAX_NAME} characters")
    title = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", info.title).split())
    return replace(info, title=title[: options.MAX_NAME] or "Imported chat")


def _files(value: Any) -> dict[str, bytes]:
    if len(mapping(value, "files")) > json_export.MAX_FILES:
        raise misfit("files", f"at most {json_export.MAX_FILES:,} files")
    for path in value:
        _check_path(path, f"the name {path[:60]!r} in files", MAX_DEPTH + 1)
    return {path: _decoded(content, f"files[{path[:60]!r}]") for path, content in value.items()}


def _check_path(path: str, where: str, depth: int) -> None:
    try:
        names = safe_paths.parts(path)
    except FileNotFoundError:
        names = []
    fits = all(len(name.encode(errors="replace")) <= MAX_NAME_BYTES for name in names)
    if not (0 < len(names) <= depth and fits and safe_paths.shown("/".join(names)) == path):
        raise misfit(where, "a name inside the chat's folder")


def _decoded(value: Any, where: str) -> bytes:
    try:
        return base64.b64decode(value, validate=True)
    except (ValueError, TypeError):
        raise misfit(where, "base64") from None


def _message(value: Any, where: str, imported: ImportedChat, digests: set[str]) -> Message:
    fields = mapping(value, where)
    parts = tuple(_part(*item) for item in listed(fields.get("parts"), f"{where}.parts", MAX_IN_MESSAGE))
    calls: list[Call] = []
    for item, place in listed(fields.get("calls", []), f"{where}.calls", MAX_IN_MESSAGE):
        call = _call(item, place, imported, digests)
        if call.form == "install" and all(other.position != call.position for other in calls):
            raise misfit(place, "after the call that it installs a package for")
        calls.append(call)
    attached = fields.get("file")
    file = None if attached is None else _attachment(attached, f"{where}.file", imported)
    message = record(Message, fields, where, parts=parts, calls=tuple(calls), file=file)
    if len(message.slips) > MAX_IN_MESSAGE or any(len(text) > 100 for slip in message.slips for text in slip):
        raise misfit(f"the slips of {where}", f"at most {MAX_IN_MESSAGE} pairs of figures")
    return message


def _part(value: Any, where: str) -> Part:
    name = mapping(value, where).get("type")
    if not (isinstance(name, str) and name in _PARTS):
        raise misfit(f"{where}.type", f"one of {', '.join(_PARTS)}")
    part: Part = record(_PARTS[name], value, where)
    return part


def _call(value: Any, where: str, imported: ImportedChat, digests: set[str]) -> Call:
    stated = mapping(value, where).get("result")
    result = record(
        Result, {} if stated is None else stated, f"{where}.result", **json_export.LOCAL_TO_RESULT
    )
    images = {}
    for name, content in mapping(value.get("images", {}), f"{where}.images").items():
        if not _IMAGE_NAME.fullmatch(name):
            raise misfit(f"each name in {where}.images", "like image-1.png")
        images[name] = _decoded(content, f"{where}.images")
    result = replace(
        result,
        outputs=tuple(each if each.image in images else replace(each, image="") for each in result.outputs),
        # Only the newest version of a file comes along.
        changes=tuple(
            each if each.digest in digests else replace(each, digest="") for each in result.changes
        ),
    )
    call = record(Call, value, where, id=new_id(), message=0, turn=0, policy="", result=result)
    if call.state not in json_export.RAN:
        return json_export.settled(call)
    imported.images[call.id] = {each.image: images[each.image] for each in result.outputs if each.image}
    return replace(call, policy=POLICY)


def _attachment(value: Any, where: str, imported: ImportedChat) -> File:
    file = record(File, value, where)
    _check_path(file.name, f"{where}.name", 1)
    names = (
        [file.variable, *(table.variable for table in file.tables)] if file.variable or file.tables else []
    )
    if not all(name.isidentifier() and not name.startswith("_") for name in names):
        raise misfit(f"each variable in {where}", "a Python name")
    if file.variable and file.name not in imported.files:
        return replace(
            file, tables=(), problem="The file did not come with the imported chat; attach it again."
        )
    return (
        file if file.tables or not file.variable else replace(file, problem=file.problem or "It holds none.")
    )
