"""`mayirun ask`: one turn in the terminal, through the chat's own service, in a data folder that is thrown away."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from mayirun.cli.model_download import get_ready
from mayirun.cli.terminal import Terminal, describe, opened, scratch_folder, visible
from mayirun.errors import Refusal
from mayirun.settings import Settings
from mayirun.store.owner import OWNER
from mayirun.wiring import wire


def answer(settings: Settings, question: str, files: Sequence[Path], yes: bool) -> None:
    with (
        scratch_folder() as scratch,
        wire(replace(settings, data_dir=scratch), os.environ, settings.data_dir) as services,
    ):
        get_ready(services.servers, yes)
        service = services.chat_service
        chat = service.registry.open(OWNER)
        service.files.prepare(OWNER)
        for path in files:
            with opened(path) as content:
                describe(service.files.attach(chat, path.name, content, path.stat().st_size))
        stored = Terminal(service, chat, yes).follow(lambda: service.send(chat, question))
        last = chat.history()[-1]
        if last.role == "assistant" and last.text and not last.calls:
            click.echo(visible(last.text))
        if stored.turn and stored.turn.notice:
            raise Refusal(stored.turn.notice)
