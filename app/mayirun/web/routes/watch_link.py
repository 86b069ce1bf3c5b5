"""Routes for watching a shared chat. A watcher gets the branch in view and its pictures, and no other file."""

from flask import Blueprint, Response, render_template

from mayirun.chat.updates import read_state
from mayirun.errors import NotFound
from mayirun.messages import Call
from mayirun.web.auth.access import watcher
from mayirun.web.context import chat_service, services, watched_chat
from mayirun.web.render.page_updater import PageUpdater
from mayirun.web.routes import files, outputs

routes = Blueprint("watching", __name__, url_prefix="/w/<secret:secret>")

NOT_SHOWN = "Only the conversation and its pictures are shared; ask its author for this."


def _check(is_shown: bool) -> None:
    if not is_shown:
        raise NotFound(NOT_SHOWN)


def _branch() -> list[int]:
    chat = watched_chat()
    return chat.repo.branch()


def _call(call: str) -> Call:
    found = watched_chat().repo.call(call)
    _check(found.message in _branch())
    return found


@routes.get("")
@watcher
def page(secret: str) -> str:
    stored = read_state(watched_chat())
    regions = PageUpdater(watched_chat(), secret).whole(stored)
    author = services().guests.people.person(stored.info.owner) if secret == stored.info.id else None
    return render_template(
        "watch.html",
        author=author,
        chat=stored.info,
        url=f"/w/{secret}",
        revision=stored.revision,
        regions=regions,
    )


@routes.get("/earlier/<number:message>")
@watcher
def earlier(secret: str, message: int) -> str:
    _check(message in _branch())
    return PageUpdater(watched_chat(), secret).up_to(message)


@routes.get("/files/<path:path>")
@watcher
def attached(secret: str, path: str) -> Response:
    chat, branch = watched_chat(), set(_branch())
    names = {file.name for message, file in chat.repo.files().items() if message in branch}
    _check(path in names and files.is_image(path))
    return files.from_folder(chat, path)


@routes.get("/calls/<id:call>/changes/<number:index>")
@watcher
def written(secret: str, call: str, index: int) -> Response:
    change = files.change_of(_call(call), index)
    _check(files.is_image(change.path))
    return files.from_snapshot(watched_chat(), change)


@routes.get("/calls/<id:call>/record/<name>")
@watcher
def output(secret: str, call: str, name: str) -> Response:
    """Of a grid, a watcher gets no more than the start and end that are in the page."""
    _check(not name.endswith((".csv", ".txt")))
    return outputs.from_record(chat_service().files.record(watched_chat(), _call(call).id), name)
