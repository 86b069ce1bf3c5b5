"""Routes for exporting and importing a chat. Their logic is imported on first use, to keep the start quick."""

import io
import re

from flask import Blueprint, Response, g, request, send_file

from mayirun.errors import NotFound, Refusal
from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service, own_chat
from mayirun.web.routes.files import confined, upload_size

routes = Blueprint("exports", __name__)

MEDIA_TYPES = {
    "html": "text/html",
    "md": "text/markdown",
    "json": "application/json",
    "ipynb": "application/x-ipynb+json",
}


@routes.get("/c/<id:chat_id>/export/<kind>")
@signed_in
def export(chat_id: str, kind: str) -> Response:
    from mayirun.export import json_export, markdown, notebook
    from mayirun.web.render import report

    chat = own_chat(chat_id)
    title = chat_service().files.secrets.masker(g.user).mask(chat.repo.info().title)
    name = "-".join(re.findall(r"\w+", title))[:60] or "chat"
    if kind == "html":
        data = report.as_report(chat, chat_service().files)
    elif kind == "md":
        data = markdown.as_markdown(chat, chat_service().files)
    elif kind == "json":
        data = json_export.as_json(chat, chat_service().files)
    elif kind == "ipynb":
        data = notebook.as_notebook(chat, chat_service())
    else:
        raise NotFound("A chat can be exported as html, md, json or ipynb.")
    return confined(send_file(io.BytesIO(data), MEDIA_TYPES[kind], True, f"{name}.{kind}", conditional=False))


@routes.post("/import")
@signed_in
def import_chat() -> Response:
    from mayirun.export import json_import, json_reader

    json_reader.check_size(upload_size())
    try:
        data = request.get_data(cache=False)
    except OSError:
        raise Refusal("The file did not arrive whole; import it again.") from None
    return Response(f"/c/{json_import.import_chat(chat_service(), g.user, data).id}", mimetype="text/plain")
