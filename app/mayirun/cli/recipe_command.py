"""`mayirun recipe`: one run, through the gate, in a data folder that is thrown away.

That folder has the owner's packages, database and secrets, and takes no lock, so a server may be running.
"""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import click

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.undo import undo_run
from mayirun.cli.terminal import Terminal, opened, scratch_folder, tell, visible
from mayirun.errors import NotFound, Refusal
from mayirun.messages import Call, Message, Output, Result, Tool
from mayirun.recipes.results import printed
from mayirun.recipes.run import offer_recipe
from mayirun.settings import Settings
from mayirun.store.data_dir import DataDir
from mayirun.store.database import Database
from mayirun.store.migrations import is_outdated
from mayirun.store.owner import OWNER
from mayirun.store.tools import ToolStore
from mayirun.userdata import recipe_inputs
from mayirun.userdata.tools import ToolLibrary
from mayirun.wiring import wire
from mayirun.workspace import safe_paths
from mayirun.workspace.folder import Folder
from mayirun.workspace.snapshots import MAX_ITEMS


class _RecipeTerminal(Terminal):
    """Shows results only at the end, and code only where it asks: cron mails whatever is printed."""

    shows_approved_code = False

    def report(self, message: Message) -> None:
        pass

    def print_output(self, call: Call, outputs: Sequence[Output], final: bool) -> None:
        pass


def run_recipe(
    settings: Settings, name: str, files: Sequence[str], values: Sequence[str], out: Path, yes: bool
) -> None:
    tool = _saved(data := DataDir(settings.data_dir), name)
    paths = _paths(tool, files)
    if malformed := [value for value in values if "=" not in value]:
        raise Refusal(f"Write --set {malformed[0]}=VALUE.")
    given = dict(value.split("=", 1) for value in values)
    with ExitStack() as stack:
        uploads = {key: (path.name, stack.enter_context(opened(path))) for key, path in paths.items()}
        _share_owners_data(data, scratch := DataDir(stack.enter_context(scratch_folder())))
        services = stack.enter_context(wire(replace(settings, data_dir=scratch.root), os.environ, data.root))
        service = services.chat_service
        chat = service.registry.open(OWNER)

        def start() -> None:
            offer_recipe(service, chat, tool, uploads, given)
            for file in chat.repo.files().values():
                for doubt in (doubt for table in file.tables for doubt in table.doubts):
                    tell(f"{file.name}: {doubt}")

        _RecipeTerminal(service, chat, yes).follow(start)
        if not (ran := chat.repo.calls_that_ran()):
            raise Refusal("The recipe was not approved, so nothing was run.")
        _print(ran[-1], service.files.record(chat, ran[-1].id))
        if ran[-1].state != "finished":
            if (result := ran[-1].result) and result.tables:
                for warning in undo_run(chat, service.checkpoints, ran[-1].id):
                    tell(f"What it wrote to the database stays. {warning}")
            raise Refusal(f"The recipe did not finish, so nothing was written to {out}.")
        _write(_results(service.files, chat, ran[-1]), out, list(paths.values()))


def _saved(data: DataDir, name: str) -> Tool:
    recipes = {}
    with ExitStack() as stack:
        if data.database.is_file():
            if is_outdated(data.database):
                stack.enter_context(data.locked())
            database = stack.enter_context(closing(Database(data.database)))
            recipes = ToolLibrary(ToolStore(database), lambda _: None).recipes(OWNER)
    if name not in recipes:
        fix = (
            f"Its recipes are: {', '.join(recipes)}."
            if recipes
            else "Save one from a chat, or check --data-dir."
        )
        raise NotFound(f"There is no recipe called {name} in {data.root}. {fix}")
    return recipes[name]


def _paths(tool: Tool, files: Sequence[str]) -> dict[str, Path]:
    """Each is a path, or INPUT=PATH."""
    names, named, unnamed = {each.name for each in recipe_inputs.inputs_of(tool)}, {}, []
    for text in files:
        name, equals, path = text.partition("=")
        if equals and name in names:
            named[name] = Path(path).expanduser()
        else:
            unnamed.append(Path(text))
    return recipe_inputs.assigned(tool, named, unnamed)


def _share_owners_data(real: DataDir, scratch: DataDir) -> None:
    scratch.home(OWNER).mkdir(parents=True)
    real.site(OWNER).mkdir(parents=True, exist_ok=True)
    for place in (DataDir.site, DataDir.user_database, DataDir.secrets):
        place(scratch, OWNER).symlink_to(place(real, OWNER).resolve())


def _print(call: Call, record: Path) -> None:
    result = call.result or Result()
    click.echo(visible(printed(result, record)), nl=False)
    for output in (output for output in result.outputs if output.kind in ("stderr", "error")):
        tell(output.text.rstrip("\n"))
    for note in (note for note in result.notes if note.kind != "hint"):
        tell(note.text)


def _results(files: ChatFiles, chat: OpenChat, call: Call) -> dict[str, tuple[Folder, str]]:
    """By their names in the output folder: what the code wrote, and the charts and tables that it showed."""
    result, folder = call.result or Result(), Folder(files.run_env(chat).folder)
    untouched = {file.name for file in chat.repo.files().values()} - {
        change.path for change in result.changes
    }
    written = [entry.path for entry in folder.entries(MAX_ITEMS)[0] if entry.path not in untouched]
    shown = [name for output in result.outputs if (name := output.image or output.file)]
    record = Folder(files.record(chat, call.id))
    return {
        f"output-{number}{PurePosixPath(name).suffix}": (record, name) for number, name in enumerate(shown, 1)
    } | {path: (folder, path) for path in written}


def _write(results: Mapping[str, tuple[Folder, str]], out: Path, inputs: Sequence[Path]) -> None:
    targets = {out.joinpath(*safe_paths.parts(name)): source for name, source in results.items()}
    if clash := {target.resolve() for target in targets} & {path.resolve() for path in inputs}:
        raise Refusal(f"The recipe's results would replace its input {min(clash)}; choose another --out.")
    try:
        out.mkdir(parents=True, exist_ok=True)
        for target, (folder, path) in targets.items():
            with folder.open(path) as content:
                _replace(target, content)
    except OSError as error:
        raise Refusal(
            f"The results cannot be written to {out} ({error.strerror}); choose another --out."
        ) from None


def _replace(target: Path, content: BinaryIO) -> None:
    """Last month's file stays whole until this one is."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".writing-{os.getpid()}")
    try:
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
