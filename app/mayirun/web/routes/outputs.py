"""Routes for what a run showed and for previews, which have the same kinds of output."""

import tempfile
from contextlib import ExitStack
from decimal import Decimal, InvalidOperation
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, cast
from urllib.parse import quote

from flask import Blueprint, Response, request, send_file

from mayirun.chat import previews
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import NotFound
from mayirun.userdata.csv_export import write_csv
from mayirun.userdata.database import Rows
from mayirun.web import grids
from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service, macros, own_chat, services
from mayirun.web.render.sanitising import without_script
from mayirun.web.routes import files
from mayirun.workspace.folder import Folder

routes = Blueprint("outputs", __name__, url_prefix="/c/<id:chat_id>")

ROWS_AT_ONCE = 5000


def from_record(record: Path, name: str) -> Response:
    file = Folder(record).open(name)
    if name.endswith(".csv"):
        file.close()
        return _grid(record / name)
    if "still" in request.args:
        with file:
            still = without_script(file.read().decode(errors="replace"))
        return files.confined(Response(still, mimetype="text/plain"), lasting=True)
    return files.serve(file, name, lasting=name != "log.txt")


def _grid(path: Path) -> Response:
    sort, page = (request.args.get(name, default, type=int) for name, default in (("sort", 0), ("page", 1)))
    view = grids.View(request.args.get("filter", "").strip(), sort, page)
    if "download" not in request.args:
        return Response(macros("grid.html").page(request.path, grids.read_page(path, view)))
    with ExitStack() as stack:
        file = cast(BinaryIO, stack.enter_context(tempfile.TemporaryFile()))
        with grids.all_rows(path, view) as (grid, rows):
            typed = (list(map(_typed, row, grid.is_number)) for row in rows)
            parts = chain([[]], iter(lambda: list(islice(typed, ROWS_AT_ONCE)), []))
            write_csv((Rows(grid.columns, part, True) for part in parts), file)
        file.seek(0)
        response = send_file(file, "text/csv", as_attachment=True, download_name="table.csv")
        stack.pop_all()
    return files.confined(response)


def _typed(text: str, is_number: bool) -> Decimal | str | None:
    try:
        return Decimal(text) if is_number and text else text or None
    except InvalidOperation:
        return text


@routes.get("/calls/<id:call>/record/<name>")
@signed_in
def record(chat_id: str, call: str, name: str) -> Response:
    chat = own_chat(chat_id)
    return from_record(chat_service().files.record(chat, chat.repo.call(call).id), name)


@routes.get("/preview/<path:path>")
@signed_in
def preview(chat_id: str, path: str) -> str:
    chat = own_chat(chat_id)
    if not (folder := chat_service().files.folder(chat.repo.info())):
        raise NotFound("This chat has no files.")
    return _preview(chat, folder.open(path), path, f"/c/{chat_id}/files/{quote(path)}")


@routes.get("/calls/<id:call>/changes/<number:index>/preview")
@signed_in
def preview_as_written(chat_id: str, call: str, index: int) -> str:
    chat = own_chat(chat_id)
    change = files.change_of(chat.repo.call(call), index)
    content = chat_service().files.snapshots(chat).open_blob(change.digest)
    return _preview(chat, content, change.path, request.path.removesuffix("/preview"))


def _preview(chat: OpenChat, content: BinaryIO, name: str, address: str) -> str:
    masker = chat_service().files.secrets.masker(chat.owner)
    with content:
        made = (
            None
            if files.is_image(name)
            else previews.make(services().data, services().executor, masker, chat, content, name)
        )
    return str(macros("files.html").preview(name, address, made, f"/c/{chat.id}"))


@routes.get("/previews/<id:preview>/<name>")
@signed_in
def preview_output(chat_id: str, preview: str, name: str) -> Response:
    return from_record(previews.records(services().data, own_chat(chat_id)) / preview, name)
