"""How far the reading of an attached file has got. Its card asks while that goes on."""

from flask import Blueprint

from mayirun.chat.files import ReadingProgress
from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service, macros, own_chat

routes = Blueprint("reading", __name__, url_prefix="/c/<id:chat_id>")


@routes.app_template_global()
def reading_progress(chat_id: str, message: int) -> ReadingProgress | None:
    return chat_service().files.being_read.get((chat_id, message))


@routes.get("/messages/<number:message>/reading")
@signed_in
def progress(chat_id: str, message: int) -> str:
    own_chat(chat_id).repo.message(message)  # Refuses another person's.
    return str(macros("attachment.html").progress(reading_progress(chat_id, message)))
