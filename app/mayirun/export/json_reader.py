"""An exported chat, from bytes that anyone may have written to records that the app can rely on. No I/O."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any, get_args

from pydantic import ValidationError

from mayirun.attached_files import File
from mayirun.chat import options
from mayirun.chat.files import MAX_ATTACHMENTS
from mayirun.errors import Refusal, TooLarge
from mayirun.execution.load_task import READER_MODULES
from mayirun.export import json_format
from mayirun.export.json_export import settled
from mayirun.export.json_format import (
    MAX_IN_MESSAGE,
    MAX_LIST,
    JsonCall,
    JsonChat,
    JsonDocument,
    JsonMessage,
    JsonResult,
)
from mayirun.messages import IMPORTED_POLICY, RECORD_SUFFIXES, TOOL_NAMES, Call, Message, RunState, new_id
from mayirun.settings import MB
from mayirun.store import codec, format_3_migration
from mayirun.workspace import safe_paths
from mayirun.workspace.folder import MAX_DEPTH, MAX_NAME_BYTES

_IMAGE_NAME = re.compile(r"image-[0-9]{1,6}\.(png|jpg|gif|webp)")


@dataclass(frozen=True)
class ImportedChat:
    chat: JsonChat
    messages: list[Message]
    files: dict[str, bytes]
    records: dict[str, dict[str, bytes]]  # The files of runs' outputs. By call, then by name.
    left_out: list[str]


def invalid(where: str, expected: str) -> Refusal:
    return Refusal(f"Nothing was imported: {where} must be {expected}; export the chat again.")


def check_size(size: int) -> None:
    if size > json_format.MAX_BYTES:
        raise TooLarge(
            f"The file is over the limit of {json_format.MAX_BYTES // MB} MB for a chat; choose a JSON export."
        )


def read(data: bytes) -> ImportedChat:
    document = _parsed(data)
    for path in document.files:
        _check_path(path, f"the name {path[:60]!r} in files", MAX_DEPTH + 1)
    title = " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", document.chat.title).split())
    document.chat.title = title[: options.MAX_NAME] or "Imported chat"
    imported = ImportedChat(document.chat, [], document.files, {}, document.left_out)
    digests = {hashlib.sha256(content).hexdigest() for content in document.files.values()}
    ids: set[int | None] = set()
    for at, message in enumerate(document.messages):
        if message.id in ids:
            raise invalid(f"messages.{at}.id", "different from every other")
        if message.parent is not None and message.parent not in ids:
            raise invalid(f"messages.{at}.parent", "the id of an earlier message, or null")
        ids.add(message.id)
        imported.messages.append(_message(message, f"messages.{at}", imported, digests))
    if document.chat.head not in (ids or {None}):
        raise invalid("chat.head", "the id of a message")
    if sum(1 for message in document.messages if message.file) > MAX_ATTACHMENTS:
        raise invalid("messages", f"a list with at most {MAX_ATTACHMENTS} attachments")
    return imported


def _parsed(data: bytes) -> JsonDocument:
    check_size(len(data))
    if json_format.marks(data) > json_format.MAX_MARKS:
        raise TooLarge(
            f"The file has over {json_format.MAX_MARKS:,} commas and brackets; choose a JSON export."
        )
    try:
        top = json.loads(data, object_hook=_bounded)
    except UnicodeDecodeError:
        raise Refusal("The file is not Unicode text; choose a chat that was exported as JSON.") from None
    except (ValueError, RecursionError) as error:
        raise Refusal(
            f"The file is not valid JSON ({error}); choose a chat that was exported as JSON."
        ) from None
    version = top.get(json_format.KEY) if isinstance(top, dict) else None
    if type(version) is not int or version < 1:
        raise Refusal("The file is not a mayirun chat; choose a chat that was exported as JSON.")
    if version > json_format.VERSION:
        raise Refusal("The chat was exported by a newer mayirun; upgrade to import it.")
    # Only from JSON text will pydantic build records without also converting between strings and numbers.
    data = json.dumps(top, ensure_ascii=False).encode(errors="replace")
    del top
    try:
        return JsonDocument.model_validate_json(data)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = ".".join(str(step)[:60] for step in fault["loc"]) or "the file"
        raise Refusal(
            f"Nothing was imported: {where} is wrong ({fault['msg'][:200]}); export the chat again."
        ) from None


def _bounded(members: dict[str, Any]) -> dict[str, Any]:
    if len(members) > MAX_LIST:
        raise invalid("each object", f"one of at most {MAX_LIST:,} members")
    for name, value in members.items():
        if isinstance(value, int | float) and abs(value) > 2**53:
            raise invalid(ascii(name[:60]), "a number of at most 15 digits")
    return members


def _check_path(path: str, where: str, depth: int) -> None:
    try:
        names = safe_paths.parts(path)
    except FileNotFoundError:
        names = []
    fits = all(len(name.encode(errors="replace")) <= MAX_NAME_BYTES for name in names)
    if not (0 < len(names) <= depth and fits and safe_paths.shown("/".join(names)) == path):
        raise invalid(where, "a name inside the chat's folder")


def _message(given: JsonMessage, where: str, imported: ImportedChat, digests: set[str]) -> Message:
    calls: list[Call] = []
    for at, call in enumerate(given.calls):
        if call.form == "install" and all(other.position != call.position for other in calls):
            raise invalid(f"{where}.calls.{at}", "after the call that it installs a package for")
        if call.form == "inner":
            raise invalid(f"{where}.calls.{at}.form", "one that an export writes")
        if not all(map(_IMAGE_NAME.fullmatch, call.images)):
            raise invalid(f"each name in {where}.calls.{at}.images", "like image-1.png")
        calls.append(_call(call, imported, digests))
    parts = [format_3_migration.part(part.model_dump()) for part in given.parts]
    for note, kind in zip((part for part in parts if part["type"] == "note"), given.note_kinds, strict=False):
        note["kind"] = kind
    file = given.file and _attachment(codec.build(File, given.file.model_dump()), f"{where}.file", imported)
    message = codec.build(Message, dict(given, parts=[*parts, *given.passages], calls=calls, file=file))
    if len(message.slips) > MAX_IN_MESSAGE:
        raise invalid(f"the slips of {where}", f"at most {MAX_IN_MESSAGE} pairs of figures")
    return message


def _call(given: JsonCall, imported: ImportedChat, digests: set[str]) -> Call:
    stated = given.result or JsonResult()
    for output in stated.outputs:
        output.image = output.image if output.image in given.images else ""
    # Only the newest version of a file comes along.
    stated.changes = [each if each.digest in digests else replace(each, digest="") for each in stated.changes]
    result = format_3_migration.result(stated.model_dump())
    files = {each.image: given.images[each.image] for each in stated.outputs if each.image}
    for number, (output, stored) in enumerate(zip(stated.outputs, result["outputs"], strict=True)):
        if output.markdown:
            stored["data"]["text/markdown"] = output.markdown
        if output.content and (suffix := RECORD_SUFFIXES.get(output.file_type)):
            files[name := f"output-{number}.{suffix}"] = output.content
            stored["data"][output.file_type] = name
    for note, kind in zip(result["notes"], stated.note_kinds, strict=False):
        note["kind"] = kind
    values = dict(given, tool=TOOL_NAMES[given.language], arguments={"code": given.code}, result=result)
    call = codec.build(Call, values | {"id": new_id(), "message": 0, "turn": 0})
    if call.state not in get_args(RunState):
        return settled(call)
    imported.records[call.id] = files
    return replace(call, approved=True, policy=IMPORTED_POLICY)


def _attachment(file: File, where: str, imported: ImportedChat) -> File:
    _check_path(file.name, f"{where}.name", 1)
    names = (
        [file.variable, *(table.variable for table in file.tables)]
        if file.variable or file.has_variables
        else []
    )
    if not all(name.isidentifier() and not name.startswith("_") for name in names):
        raise invalid(f"each variable in {where}", "a Python name")
    if file.missing_module not in ("", *READER_MODULES):
        raise invalid(f"{where}.missing_module", "a library that reads attachments")
    if file.variable and file.name not in imported.files:
        problem = "The file did not come with the imported chat; attach it again."
        return replace(file, tables=(), document=None, problem=problem, missing_module="")
    return file
