"""Whether a recipe gives its chat's results from a clean start. It runs in a chat of its own, through the gate.

Pressing Save approves that run as pressing Run approves a cell. What it wrote to the database is taken back.
"""

from contextlib import ExitStack, suppress
from typing import BinaryIO

from mayirun.chat import undo
from mayirun.chat.mcp_calls import GET_TOOL
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.chat.steps import RunStep
from mayirun.errors import NotFound, Refusal
from mayirun.messages import Call, Result, Tool
from mayirun.recipes.draft import Draft
from mayirun.recipes.results import Results, compare
from mayirun.recipes.run import offer_recipe
from mayirun.userdata.recipe_inputs import inputs_of

MAX_DIFFERENCES = 5
NEEDS_CARD = (
    "It was not checked: its run needs a card, since the owner must approve it, it uses a secret, it holds hidden "
    "characters, or what it may touch has changed."
)
_FAILED = "It does not reproduce the chat's results from a clean start."


def check(
    service: ChatService, source: OpenChat, draft: Draft, tool: Tool, shown_policy: str
) -> tuple[bool, str]:
    """Whether it does, and that in words."""
    if GET_TOOL in tool.code:
        return False, "It was not checked, since it calls MCP tools, whose work cannot be taken back."
    chat = service.registry.open(source.owner)
    try:
        with ExitStack() as opened:
            shared = {file.name for file in source.repo.files().values() if file.from_project}
            uploads = {
                each.name: (each.file, opened.enter_context(_as_attached(service, source, each.file)))
                for each in inputs_of(tool)
                if each.file not in shared
            }
            with chat.change():
                chat.repo.create()
                chat.repo.update(project=source.repo.info().project)
            offer_recipe(service, chat, tool, uploads, {})
        if not (call := _run(service, chat, shown_policy)):
            return False, NEEDS_CARD
        return _verdict(Results(service.files, source, draft.kept), Results(service.files, chat, [call]))
    except Refusal as refusal:
        return False, f"It could not be checked. {refusal}"
    finally:
        with suppress(NotFound):
            _take_back(service, chat)
            service.delete(chat)


def _as_attached(service: ChatService, chat: OpenChat, name: str) -> BinaryIO:
    """Before any run changed it."""
    snapshots, folder = service.files.snapshots(chat), service.files.folder(chat.repo.info())
    attached = max(message for message, file in chat.repo.files().items() if file.name == name)
    for result in (call.result for call in chat.repo.calls_that_ran() if call.result):
        if result.head >= attached and any(change.path == name for change in result.changes):
            earlier = {
                change.path: change.digest for change in snapshots.changes(result.after, result.snapshot)
            }
            return snapshots.open_blob(earlier[name])
    assert folder
    return folder.open(name)


def _run(service: ChatService, chat: OpenChat, shown_policy: str) -> Call | None:
    with chat.change():
        call = chat.repo.offered()
        if not (call and service.gate.covers_cell(chat.repo.info(), shown_policy, call)):
            return None
        service.turns.start_run(chat, call, chat.owner)
    step = chat.step
    while isinstance(step, RunStep) and not step.over.wait(0.1):
        if step.progress.prompt is not None or chat.repo.offered():
            service.stop(chat)
            step.over.wait()
            raise Refusal("It asks for input; make that value a parameter.")
    return chat.repo.call(call.id)


def _take_back(service: ChatService, chat: OpenChat) -> None:
    for call in chat.repo.calls_that_ran():
        with suppress(Refusal):
            if (
                call.result
                and call.result.tables
                and (warnings := undo.undo_run(chat, service.checkpoints, call.id))
            ):
                undo.undo_run(chat, service.checkpoints, call.id, accepted=warnings)


def _verdict(chat: Results, recipe: Results) -> tuple[bool, str]:
    (call,) = recipe.calls
    result = call.result or Result()
    if call.state != "finished":
        cause = result.cause[:300] or call.state
        return (
            False,
            f"{_FAILED} It ended with: {cause}"
            + " A recipe starts without the network." * result.wanted_network,
        )
    differences, uncompared = compare(chat, recipe)
    if differences:
        return False, " ".join([_FAILED, *differences[:MAX_DIFFERENCES]])
    names = ", ".join(uncompared[:MAX_DIFFERENCES])
    but = names and f" It wrote {names} too, but such a file differs with every saving, and was not compared."
    return True, f"It reproduced the chat's results from a clean start.{but}"
