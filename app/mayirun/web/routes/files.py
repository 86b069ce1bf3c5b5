"""Routes for a chat's files. Code wrote them, so a browser may show them but never run them."""

import mimetypes
import os
from collections import ChainMap
from pathlib import PurePosixPath
from typing import BinaryIO, cast

from flask import Blueprint, Response, abort, g, request, send_file

from mayirun.attached_files import ReadOptions
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import NotFound, Refusal
from mayirun.messages import RECORD_SUFFIXES, Call, Change
from mayirun.web.auth.access import signed_in
from mayirun.web.context import accepted, chat_service, own_chat

routes = Blueprint("files", __name__, url_prefix="/c/<id:chat_id>")

FILE_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
IMAGES = {"image/png", "image/jpeg", "image/gif", "image/webp", "image/svg+xml"}
SOUNDS = {f".{suffix}": kind for kind, suffix in RECORD_SUFFIXES.items() if kind.startswith("audio/")}
VIEWABLE = {*IMAGES, *SOUNDS.values(), "text/html"}
_TYPES = ChainMap({".webp": "image/webp"}, SOUNDS, mimetypes.types_map)
STALL_SECONDS = 20
FORM_BYTES = 100_000  # for all but the files
MAX_OPTION = 40  # characters


def media_type(name: str) -> str:
    suffix = PurePosixPath(name).suffix.lower()
    return _TYPES.get(suffix, "application/octet-stream")


def is_image(name: str) -> bool:
    return media_type(name) in IMAGES


def from_folder(chat: OpenChat, path: str) -> Response:
    folder = chat_service().files.folder(chat.repo.info())
    if folder is None:
        raise NotFound("This chat has no files.")
    return serve(folder.open(path), path)


def change_of(call: Call, index: int) -> Change:
    if not call.result or index >= len(call.result.changes):
        raise NotFound("That run wrote no such file.")
    return call.result.changes[index]


def from_snapshot(chat: OpenChat, change: Change) -> Response:
    """A file as one run left it, whatever has happened to it since."""
    return serve(chat_service().files.snapshots(chat).open_blob(change.digest), change.path, lasting=True)


def upload_size() -> int:
    """The body of an upload is the file itself, so its size is known before it is read."""
    if (size := request.content_length) is None:
        abort(411, "An upload needs a Content-Length header.")
    request.max_content_length = size + 1
    # No run can start during an upload, so one that has stalled must end.
    if connection := request.environ.get("gunicorn.socket"):
        connection.settimeout(STALL_SECONDS)
    return size


def allow_form_upload(files: int) -> None:
    """Before a form is read that may hold so many files of the largest size."""
    size = upload_size()
    chat_service().files.check_size((size - FORM_BYTES) // files)
    chat_service().files.quota.check(g.user, size)


def read_options() -> ReadOptions:
    texts = {name: request.form.get(name, "") for name in ("encoding", "separator", "decimal", "date_order")}
    if any(len(text) > MAX_OPTION for text in texts.values()):
        raise Refusal("That is not a valid choice; pick one from the list.")
    header = request.form.get("header_row", "").strip()
    if header and not (header.isascii() and header.isdigit() and len(header) < 7):
        raise Refusal("The header row must be a row's number, 0 for no header, or empty.")
    header_row = (int(header) or -1) if header else 0
    return ReadOptions(header_row=header_row, **texts)


def confined(response: Response, lasting: bool = False) -> Response:
    response.headers["Content-Security-Policy"] = FILE_POLICY
    response.headers["Cache-Control"] = "private, max-age=86400" if lasting else "no-store"
    response.headers.remove("Expires")
    return response


def serve(file: BinaryIO, name: str, lasting: bool = False) -> Response:
    kind = media_type(name)
    printable = "".join(c if c.isprintable() else "_" for c in PurePosixPath(name).name)
    download = kind not in VIEWABLE or "download" in request.args
    response = send_file(
        file, kind if kind in VIEWABLE else "application/octet-stream", download, printable, conditional=False
    )
    response.content_length = os.fstat(file.fileno()).st_size
    return confined(response, lasting)


@routes.post("/files")
@signed_in
def attach(chat_id: str) -> Response:
    size = upload_size()
    chat_service().files.attach(
        own_chat(chat_id), request.args.get("name", ""), cast(BinaryIO, request.stream), size
    )
    chat_service().files.prepare(g.user)
    return accepted()


@routes.post("/messages/<number:message>/table")
@signed_in
def reread(chat_id: str, message: int) -> Response:
    chat_service().files.reread(own_chat(chat_id), message, read_options())
    return accepted()


@routes.post("/messages/<number:message>/remove")
@signed_in
def remove(chat_id: str, message: int) -> Response:
    chat_service().files.remove(own_chat(chat_id), message)
    return accepted()


@routes.get("/files/<path:path>")
@signed_in
def current(chat_id: str, path: str) -> Response:
    return from_folder(own_chat(chat_id), path)


@routes.get("/calls/<id:call>/changes/<number:index>")
@signed_in
def as_written(chat_id: str, call: str, index: int) -> Response:
    return from_snapshot(own_chat(chat_id), change_of(own_chat(chat_id).repo.call(call), index))
