"""A project's files in one of its chats: an attachment for each, and a link to it in the chat's folder.

The sandbox lets code read what the links lead to, and not write it. The server itself follows none.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mayirun.attached_files import File
from mayirun.chat.files import ChatFiles, drop_attachment, free_variable
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Refusal
from mayirun.messages import Note
from mayirun.workspace import safe_paths


def update(chat: OpenChat, files: ChatFiles) -> None:
    """Inside `chat.change()`. Brings the attachments in line with the project. A file of the chat's own wins."""
    wanted, attached = files.projects.files(chat.repo.info().project), chat.repo.files()
    for message, file in attached.items():
        if not file.from_project:
            continue
        if file.name not in wanted:
            note = Note(
                f"{file.name} was a project's file. It has left this chat, as may tables made from it."
            )
            drop_attachment(chat, message, file, note)
            _link(files.run_env(chat).folder / file.name, None)
        elif wanted[file.name].reading != file.reading:
            chat.repo.save_file(message, _named(wanted[file.name], file.variable))
            text = f"{file.name} was changed in the project. What earlier runs made from it still holds the old data."
            chat.repo.append("app", Note(text))
    in_view = set(chat.repo.branch()) if wanted else set()
    names = {file.name for message, file in attached.items() if message in in_view or not file.from_project}
    variables = {file.name: file.variable for file in attached.values()}  # Another branch may have it.
    for file in (file for file in wanted.values() if file.name not in names):
        if _link(files.run_env(chat).folder / file.name, _stored(chat, files, file)):
            variable = variables.get(file.name) or free_variable(chat, file.name)
            chat.repo.save_file(chat.repo.append("app"), _named(file, variable))


def restore_links(chat: OpenChat, files: ChatFiles) -> None:
    """Before a run. Code or Undo may have removed one, and a data folder may have moved."""
    current = files.projects.files(chat.repo.info().project)
    for file in (file for file in chat.repo.files().values() if file.from_project):
        is_current = file.name in current and current[file.name].reading == file.reading
        _link(files.run_env(chat).folder / file.name, _stored(chat, files, file) if is_current else None)


def _stored(chat: OpenChat, files: ChatFiles, file: File) -> Path | None:
    folder = files.project_folder(chat.repo.info())
    return folder and folder.resolve() / file.name


def _link(path: Path, target: Path | None) -> bool:
    """False if a file of the chat's own is in its place."""
    try:
        if path.is_symlink() and path.readlink() != target:
            path.unlink()
        if target:
            with suppress(FileExistsError):
                path.symlink_to(target)
    except OSError as error:
        raise Refusal(f"The project's files cannot be linked: {safe_paths.cause(error)}") from error
    return path.is_symlink()


def _named(file: File, variable: str) -> File:
    tables = tuple(
        replace(table, variable=variable + table.variable.removeprefix(file.variable))
        for table in file.tables
    )
    return replace(file, variable=variable, tables=tables, from_project=True)
