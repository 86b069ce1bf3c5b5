"""Starting a recipe: a new chat with its files attached, and one card. No model is asked."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import SEEK_END
from typing import BinaryIO

from mayirun.chat import project_files
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.errors import Refusal
from mayirun.messages import Tool
from mayirun.userdata import recipe_code, recipe_inputs

Upload = tuple[str, BinaryIO]  # A file's name, and its content.


def offer_recipe(
    service: ChatService,
    chat: OpenChat,
    tool: Tool,
    uploads: Mapping[str, Upload],
    values: Mapping[str, object],
) -> None:
    """The chat is new. If the files or the values do not fit, it is deleted."""
    with chat.change():
        chat.repo.create()
    with _deleted_on_failure(service, chat):
        recipe_code.with_values(tool.code, values)  # Refuses before a large file is read.
        attached = {}
        for wanted in (each for each in recipe_inputs.inputs_of(tool) if each.name in uploads):
            name, content = uploads[wanted.name]
            size = content.seek(0, SEEK_END)
            content.seek(0)
            file = service.files.attach(chat, name, content, size, wanted.options)
            if (options := recipe_inputs.options_for(wanted, file)) != file.options:
                service.files.reread(chat, message := max(chat.repo.files()), options)
                file = chat.repo.files()[message]
            attached[wanted.name] = file
        with chat.change():
            project_files.update(chat, service.files)
            code = recipe_inputs.script(tool, attached, values, list(chat.repo.files().values()))
            chat.repo.update(title=" · ".join([tool.name, *(file.name for file in attached.values())])[:200])
            chat.update_sidebar()
            service.offer(chat, "python", code, "recipe", quiet=True)


@contextmanager
def _deleted_on_failure(service: ChatService, chat: OpenChat) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(Refusal):
            service.delete(chat)
        raise
