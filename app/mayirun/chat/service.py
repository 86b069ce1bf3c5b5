"""What a person can do in a chat. The web app and the terminal both come through here."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mayirun.chat import answer_check, branches, project_files, replay, runs, states, undo
from mayirun.chat.checkpoints import Checkpoints
from mayirun.chat.files import ChatFiles
from mayirun.chat.gate import MAX_CODE, Gate
from mayirun.chat.mcp_calls import typed_arguments
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.options import MAX_NAME, checked
from mayirun.chat.recipe_calls import ChatRecipes
from mayirun.chat.registry import ChatRegistry
from mayirun.chat.steps import RunStep
from mayirun.chat.turns import TurnRunner
from mayirun.chat.variables import ChatVariables
from mayirun.errors import Conflict, NotFound, Refusal
from mayirun.execution.failure_causes import packages_for
from mayirun.messages import TOOL_NAMES, Call, Form, Language, Note, Result, Role, Text, new_id
from mayirun.prompting import inventory
from mayirun.prompting.wording import say
from mayirun.store.owner import OWNER
from mayirun.userdata.user_data import UserData

MAX_MESSAGE = 100_000  # characters
MAX_REASON = 2_000
MAX_INPUT = 10_000
TITLE_LENGTH = 60
STOP_SECONDS = 10


@dataclass(frozen=True)
class ChatService:
    registry: ChatRegistry
    gate: Gate
    files: ChatFiles
    turns: TurnRunner
    user_data: UserData
    checkpoints: Checkpoints
    variables: ChatVariables
    recipes: ChatRecipes

    # Talking

    def send(self, chat: OpenChat, text: str, model: str = "", instead_of: int = 0) -> None:
        """In place of one of the person's earlier messages, it starts a branch."""
        text = checked(text, "message", MAX_MESSAGE, "shorten it, or attach the text as a file").strip("\n")
        if not text.strip():
            raise Refusal("Type a message first.")
        saved = self._inventory(chat)
        with chat.change():
            chat.repo.create()
        with (
            self._beside(chat, instead_of, "user")
            if instead_of
            else self._idle(chat, close_card=True) as said
        ):
            if not instead_of:  # Or what it adds would stand between the message and its alternatives.
                project_files.update(chat, self.files)
            notices = [*said, *self.variables.take_losses(chat)]
            saved = self._inventory(chat) if instead_of else saved
            if _is_untitled(chat):
                chat.repo.update(title=_title(self.files.secrets.masker(chat.owner).mask(text)))
            secrets = self.files.secrets.named_in(chat.owner, [text])
            notices += [Note(say("context", "secret", name=name)) for name in secrets]
            if notes := [*notices, *inventory.notes_for(chat.history(), saved, text)]:
                chat.repo.append("app", *notes)
            chat.repo.append("user", Text(text))
            chat.update_sidebar()
            self._begin(chat, model)

    def _inventory(self, chat: OpenChat) -> str:
        return inventory.inventory(self.user_data, chat.owner, self.recipes.of_chat(chat).values())

    def regenerate(self, chat: OpenChat, message: int, model: str = "") -> None:
        with self._beside(chat, message, "assistant") as said:
            if notes := [*said, *self.variables.take_losses(chat)]:
                chat.repo.append("app", *notes)
            self._begin(chat, model, again=True)

    def check_answer(self, chat: OpenChat, message: int, model: str = "") -> None:
        with self._idle(chat):
            last = chat.repo.message(message)
            if chat.repo.info().head != message or last.role != "assistant" or last.calls:
                raise Conflict("Only the latest answer can be checked; ask the question again.")
            self.variables.announce_losses(chat)
            chat.repo.append("user", *answer_check.REQUEST)
            self._begin(chat, model)

    def switch(self, chat: OpenChat, message: int) -> None:
        """To the newest reply below a message."""
        with self._on_branch(chat, chat.repo.newest_below(chat.repo.message(message).id)) as said:
            if chat.repo.offered():
                chat.set_state("done")  # Its cards wait on their branch.
            for viewer in chat.viewers:
                viewer.since = message  # The arrows that were just used stay on the page.
            if said and chat.history()[-1].notes != tuple(said):
                chat.repo.append("app", *said)
            branches.take_up(chat)

    def _beside(self, chat: OpenChat, number: int, role: Role) -> AbstractContextManager[list[Note]]:
        message = chat.repo.message(number)
        if message.role != role:
            raise Refusal("Only your own messages can be edited, and only replies can be regenerated.")
        return self._on_branch(chat, branches.fork_of(chat, message).parent, close_card=True)

    @contextmanager
    def _on_branch(self, chat: OpenChat, head: int | None, close_card: bool = False) -> Iterator[list[Note]]:
        """A change that starts at `head`, with everything as it was there. Yields what must be said of that."""
        with ExitStack() as held:
            with self.files.between_runs(chat, alone=True):
                _check_idle(chat)
                held.push(lambda failed, *_: self._stay(chat) if failed else None)
                said = self.checkpoints.restore(chat, head)
                chat.lock.acquire()  # Before the files are free, so that no run starts in between.
                held.callback(chat.lock.release)
            with self._idle(chat, close_card):
                chat.repo.update(head=head, window_start=0, restoring=False)
                yield [Note(" ".join(said), "branch")] if said else []

    def _stay(self, chat: OpenChat) -> None:
        with suppress(Refusal), self.files.between_runs(chat, alone=True):
            self.checkpoints.restore_and_end(chat, chat.repo.info().head)

    def retry(self, chat: OpenChat, model: str = "") -> None:
        with self._idle(chat):
            turn = chat.repo.turn()
            if not (turn and states.can_retry(turn)):
                raise Conflict("There is nothing to retry; send a message.")
            last = chat.history()[-1]
            answered = turn.state == "failed" and any(call.complete for call in last.calls)
            came_to_nothing = (
                last.role == "assistant" and not answered and not any(c.approved for c in last.calls)
            )
            if came_to_nothing or any(note.kind == "too_long" for note in last.notes):
                # It stays in the store, on a branch of its own.
                chat.repo.update(head=last.parent)
            self._begin(chat, model)

    def stop(self, chat: OpenChat) -> None:
        with chat.change():
            if chat.step:
                chat.step.end("stopped")
            elif chat.repo.offered() and _is_unrun_offer(chat):
                self.turns.end(chat, "stopped")
            elif states.is_active(chat.repo.turn()):
                self.turns.halt(chat, "stopped")

    def _begin(self, chat: OpenChat, model: str, again: bool = False) -> None:
        if model:
            chat.repo.update(model=checked(model, "model's name", MAX_NAME, "pick one from the list"))
        chat.repo.add_turn(quiet=False)
        self.turns.advance(chat, again)

    @contextmanager
    def _idle(self, chat: OpenChat, close_card: bool = False) -> Iterator[list[Note]]:
        """A change that needs the model and the worker to be at rest. It has nothing to say."""
        with chat.change():
            chat.repo.info()
            _check_idle(chat)
            if states.is_busy(chat.repo.turn()):
                self.turns.end(chat, "failed", chat.unsaved_failure)
            if close_card and chat.repo.offered():  # Going on with the chat is an answer to the card too.
                self.turns.end(chat, "stopped")
            yield []

    # Answering a card

    def approve(
        self,
        chat: OpenChat,
        call_id: str,
        fingerprint: str,
        *,
        edited: str | None = None,
        standing: bool = False,
        by: int = 0,
    ) -> None:
        """`by` is the approver, if that is not the person whose chat it is."""
        with chat.change():
            call = _offered(chat, call_id)
            decision = self.gate.decide(chat.repo.info(), call)
            decision.check_approval(fingerprint, standing)
            if standing:
                chat.repo.update(standing_approval=True)
            if edited is not None and (arguments := _edited(call, edited)) is not None:
                chat.repo.save_result(call, "edited", Result())
                form: Form = "inner" if call.form == "inner" else "edit"
                call = replace(call, id=new_id(), arguments=arguments, form=form, complete=True, package="")
                chat.repo.add_call(call)
                if not self.gate.covers_edit(chat.repo.info(), decision, call):
                    return
            self.turns.start_run(chat, call, by or chat.owner)

    def cancel(self, chat: OpenChat, call_id: str, reason: str = "", by_owner: bool = False) -> None:
        reason = checked(reason, "reason", MAX_REASON, "shorten it").strip()
        with chat.change():
            call = _offered(chat, call_id)
            declined = (Note(f"The owner of this mayirun declined it{': ' + reason if reason else '.'}"),)
            chat.repo.save_result(
                call, "cancelled", Result(notes=declined) if by_owner else Result(reason=reason)
            )
            self.gate.log_refusal(call, OWNER if by_owner else chat.owner)
            if isinstance(chat.step, RunStep):  # It is an inner call, for which that run is waiting.
                chat.after_commit(partial(setattr, chat.step, "inner_answer", (call, None)))
            elif not chat.repo.waiting() and _is_unrun_offer(chat):
                chat.set_state("done")
            else:
                self.turns.advance(chat)

    def just_show(self, chat: OpenChat, call_id: str) -> None:
        with chat.change():
            call = _offered(chat, call_id)
            if call.form != "example":
                raise Conflict("The model asked for this code to run; approve or cancel it.")
            chat.repo.save_result(call, "shown", Result())
            self.turns.advance(chat)

    def answer_input(self, chat: OpenChat, call_id: str, text: str) -> None:
        text = checked(text, "answer", MAX_INPUT, "shorten it")
        step = chat.step
        if not (isinstance(step, RunStep) and step.call.id == call_id and step.control.answer(text)):
            raise Conflict("The code is no longer waiting for input.")

    # Opening a card

    def offer(
        self,
        chat: OpenChat,
        language: Language,
        code: str,
        form: Form = "button",
        quiet: bool = False,
        package: str = "",
    ) -> None:
        self._offer(chat, TOOL_NAMES[language], {"code": _code(code)}, form, quiet, package)

    def _offer(
        self, chat: OpenChat, tool: str, arguments: dict[str, Any], form: Form, quiet: bool, package: str = ""
    ) -> None:
        with self._idle(chat):
            offered = chat.repo.offered()
            if offered and (offered.form, offered.tool, offered.arguments) == (form, tool, arguments):
                return
            project_files.update(chat, self.files)
            turn = offered.turn if offered else chat.repo.add_turn(quiet)
            chat.repo.add_call(
                Call(new_id(), chat.repo.append("app"), turn, 0, tool, arguments, form, package=package)
            )
            self.turns.advance(chat)

    def offer_alone(self, chat: OpenChat, title: str, code: str) -> None:
        """A new chat that holds one JavaScript card, on which no model comments."""
        with chat.change():
            chat.repo.create()
            chat.repo.update(title=title)
            chat.update_sidebar()
            self.offer(chat, "javascript", code, quiet=True)

    def offer_again(self, chat: OpenChat, call_id: str, *, with_network: bool = False) -> None:
        call = chat.repo.call(call_id)
        if not call.complete or call.state == "unreadable":
            raise Refusal("This code is not whole, so it cannot run; ask the model for it again.")
        with chat.lock:
            if with_network:
                _check_idle(chat)
                self.set_network(chat, True)
            # Where the model was never asked, as in a cell or a tool's own chat, it is not asked now.
            form: Form = call.form if call.form in ("cell", "recipe") else "button"
            arguments = call.arguments if call.is_mcp else {"code": _code(call.code)}
            self._offer(
                chat, call.tool, arguments, form, quiet=form != "button" or not chat.repo.info().model
            )

    def offer_reader(self, chat: OpenChat, message: int) -> None:
        """A card that installs what an attached file needs. The file is read as its run starts."""
        if not ((file := chat.repo.message(message).file) and file.missing_module):
            raise Conflict("That file needs no library; reload the page.")
        package = packages_for(file.missing_module, self.files.modules(chat.owner))
        self.offer(chat, "python", f"import {file.missing_module}", "cell", quiet=True, package=package)

    def offer_replay(self, chat: OpenChat) -> None:
        """One card that holds every earlier Python step, to bring their variables back."""
        code = replay.script(chat.history(), [call.id for call in chat.repo.calls_that_ran()])
        self.offer(chat, "python", code, "replay", quiet=True)

    # The chat itself

    def set_network(self, chat: OpenChat, on: bool) -> None:
        with chat.lock:
            if isinstance(chat.step, RunStep) or chat.files_busy:
                raise Conflict("The network cannot be switched during a run; wait for it, or press Stop.")
            with chat.change():
                if chat.repo.create().network == on:
                    return
                chat.repo.update(network=on, standing_approval=False)
                chat.repo.append(
                    "app", Note(f"The network is now {'on' if on else 'off'} for this chat's code.")
                )
                chat.update_sidebar()
            # A sandbox is built with or without the network.
            self.files.retire_worker(chat)
            chat.registry.notify(chat)

    def delete(self, chat: OpenChat) -> None:
        with chat.lock:
            if step := chat.step:
                step.end("stopped")
        if step:
            step.over.wait(STOP_SECONDS)
        with chat.lock:
            _check_idle(chat)
            if chat.files_busy:
                raise Conflict("A file is still being attached; delete the chat when that is done.")
            self.files.delete(chat.repo.info())  # First, since a full disk has no room for the rest.
            with self._idle(chat, close_card=True):
                chat.repo.delete()
                chat.update_sidebar()
        self.files.quota.measure(chat.owner)

    def stop_everything_of(self, person: int) -> None:
        """Their replies, runs, cards and workers end now."""
        chats = [chat for chat in self.registry.with_active_turn() if chat.owner == person]
        steps = [step for chat in chats if (step := chat.step)]
        for chat in chats:
            self.stop(chat)
        for step in steps:
            step.over.wait(STOP_SECONDS)
        # A run that ended just then may have left a card behind.
        for chat in chats:
            with suppress(NotFound):
                self.stop(chat)
        self.files.retire_workers(person)

    # Start and end of the process

    def recover(self) -> None:
        """After a crash, what was under way is marked as interrupted. Nothing starts again by itself."""
        for chat in self.registry.with_active_turn():
            for call in chat.repo.calls_of_turn():
                if call.state == "running" and call.result:
                    result = runs.noted(call.result, "Variables are as they were before this run.")
                    chat.repo.save_result(call, "running", runs.with_changes(chat, self.files, result))
            with chat.change():
                if states.is_busy(chat.repo.turn()):
                    self.turns.halt(chat, "interrupted")
        for info in self.registry.chat_list.restoring():
            chat = self.registry.open(info.owner, info.id)
            notes = undo.finish(chat, self.checkpoints)
            with chat.change():
                chat.repo.append("app", *notes)

    def close(self) -> None:
        self.turns.closing.set()
        steps = []
        for chat in self.registry.chats():
            with chat.lock:
                if chat.step:
                    chat.step.end("interrupted")
                    steps.append(chat.step)
        for step in steps:
            step.over.wait(STOP_SECONDS)


def _check_idle(chat: OpenChat) -> None:
    if chat.step:
        raise Conflict("This chat is still working on the last request; wait for it, or press Stop.")


def _offered(chat: OpenChat, call_id: str) -> Call:
    call = chat.repo.call(call_id)
    if call.state != "waiting":
        raise Conflict("This card has already been answered.")
    if call != chat.repo.offered():
        raise Conflict("Another card comes first; answer that one.")
    return call


def _edited(call: Call, text: str) -> dict[str, Any] | None:
    """The arguments that the editor's text stands for, unless they are the call's own."""
    if call.is_mcp:
        arguments = typed_arguments(_code(text))
        return (
            arguments if replace(call, arguments=arguments).code != call.code or not call.complete else None
        )
    return {"code": code} if (code := _code(text)) != call.code.rstrip() else None


def _code(code: str) -> str:
    code = checked(code, "code", MAX_CODE, "run it in parts").lstrip("\n").rstrip()
    if not code:
        raise Refusal("There is no code left; type some, or press Cancel.")
    return code


def _is_unrun_offer(chat: OpenChat) -> bool:
    """Whether the turn holds only cards that the person opened and never ran: nothing for the model to answer."""
    return all(
        chat.repo.message(call.message).role == "app" and not call.approved
        for call in chat.repo.calls_of_turn()
    )


def _is_untitled(chat: OpenChat) -> bool:
    """A file's name stands in as the title until the first message."""
    title = chat.repo.info().title
    return not title or any(file.name == title for file in chat.repo.files().values())


def _title(text: str) -> str:
    words = " ".join(text[: TITLE_LENGTH * 10].split())
    return words if len(words) <= TITLE_LENGTH else words[: TITLE_LENGTH - 1].rstrip() + "…"
