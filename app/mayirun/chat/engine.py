"""What a person can do in a chat. The web app and the terminal both come through here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mayirun.chat import branches, briefing, runs, states
from mayirun.chat.files import Files
from mayirun.chat.gate import MAX_CODE, Gate, hidden_characters
from mayirun.chat.models import Models
from mayirun.chat.options import MAX_NAME, checked
from mayirun.chat.room import Feed, Room, new_id
from mayirun.chat.steps import Running
from mayirun.chat.turns import CALL_ID_LENGTH, Turns
from mayirun.errors import Conflict, Forbidden, Refusal
from mayirun.library.shelves import Shelves
from mayirun.messages import Call, Form, Language, Note, Result, Role, Text

MAX_MESSAGE = 100_000  # characters
MAX_REASON = 2_000
MAX_INPUT = 10_000
TITLE_LENGTH = 60
WIND_DOWN_SECONDS = 10


@dataclass(frozen=True)
class Engine:
    feed: Feed
    models: Models
    gate: Gate
    files: Files
    turns: Turns
    shelves: Shelves

    # Talking

    def send(self, room: Room, text: str, model: str = "", instead_of: int = 0) -> None:
        """In place of one of the person's earlier messages, it starts a branch."""
        text = checked(text, "message", MAX_MESSAGE, "shorten it, or attach the text as a file").strip("\n")
        if not text.strip():
            raise Refusal("Type a message first.")
        stock = briefing.inventory(self.shelves, room.owner)
        with room.change():
            room.create()
        with self._idle(room):
            if room.offered():  # Writing on is an answer to the card too.
                self.turns.end(room, "stopped")
            self.files.check_variables(room)
            notices = self._branch_beside(room, instead_of, "user") if instead_of else []
            if _is_untitled(room):
                room.update(title=_title(text))
            if notes := [*notices, *briefing.news(room.history(), stock, text)]:
                room.append("app", *notes)
            room.append("user", Text(text))
            room.touch_list()
            self._begin(room, model)

    def regenerate(self, room: Room, message: int, model: str = "") -> None:
        with self._idle(room):
            if room.offered():
                self.turns.end(room, "stopped")
            if notes := self._branch_beside(room, message, "assistant"):
                room.append("app", *notes)
            self.files.check_variables(room)
            self._begin(room, model, again=True)

    def switch(self, room: Room, message: int) -> None:
        with self._idle(room):
            if room.offered():
                self.turns.end(room, "stopped")
            branches.switch(room, message)
            # The last turn's notice, and its Retry, belong to the branch that was left.
            room.store.add_turn(room.id, quiet=True)
            room.move("done")

    def _branch_beside(self, room: Room, number: int, role: Role) -> list[Note]:
        message = room.message(number)
        if message.role != role:
            raise Refusal("Only your own messages can be edited, and only replies can be regenerated.")
        return branches.go_to(room, branches.fork_of(room, message).parent)

    def retry(self, room: Room, model: str = "") -> None:
        with self._idle(room):
            turn = room.turn()
            if not (turn and states.can_retry(turn)):
                raise Conflict("There is nothing to retry; send a message.")
            last = room.history()[-1]
            answered = turn.state == "failed" and any(call.complete for call in last.calls)
            came_to_nothing = (
                last.role == "assistant" and not answered and not any(c.policy for c in last.calls)
            )
            if came_to_nothing or any(note.kind == "too_long" for note in last.notes):
                # It stays in the store, on a branch of its own.
                room.update(head=last.parent)
                room.touch_all()
            self.files.check_variables(room)
            self._begin(room, model)

    def stop(self, room: Room) -> None:
        with room.change():
            if room.step:
                room.step.end("stopped")
            elif room.offered() and _is_unrun_offer(room):
                self.turns.end(room, "stopped")
            elif states.is_active(room.turn()):
                self.turns.halt(room, "stopped")

    def _begin(self, room: Room, model: str, again: bool = False) -> None:
        if model:
            room.update(model=checked(model, "model's name", MAX_NAME, "pick one from the list"))
        room.store.add_turn(room.id, quiet=False)
        self.turns.advance(room, again)

    @contextmanager
    def _idle(self, room: Room) -> Iterator[None]:
        """A change that needs the model and the runtimes to be at rest."""
        with room.change():
            room.chat()
            _check_idle(room)
            if states.is_busy(room.turn()):
                self.turns.end(room, "failed", room.unsaved_failure)
            yield

    # Answering a card

    def approve(
        self,
        room: Room,
        call_id: str,
        fingerprint: str,
        *,
        edited: str | None = None,
        standing: bool = False,
        by: int = 0,
    ) -> None:
        """`by` is the approver, if that is not the person whose chat it is."""
        with room.change():
            call = self.gate.offered(room, call_id)
            self.gate.check(room, call, fingerprint)
            if standing:
                if not self.gate.policy(room.chat()).sealed:
                    raise Refusal("Runs are approved in advance only in a sandbox with the network off.")
                if self.gate.needs_owner(room.chat(), call):
                    raise Forbidden("The owner approves each of these runs.")
                room.update(standing_approval=True)
            if edited is not None and (code := _code(edited)) != call.code.rstrip():
                room.settle(call, "edited", Result())
                seen = self.gate.tools_named(room.chat(), call)
                call = replace(
                    call, id=new_id(CALL_ID_LENGTH), code=code, form="edit", complete=True, package=""
                )
                room.add_call(call)
                # An editor shows neither hidden characters nor saved tools, so such code gets a card first.
                unseen = [tool for tool in self.gate.tools_named(room.chat(), call) if tool not in seen]
                hiding = next(hidden_characters(code), None) is not None
                if unseen or hiding or self.gate.needs_owner(room.chat(), call):
                    return
            self.turns.start_run(room, call, by or room.owner)

    def cancel(self, room: Room, call_id: str, reason: str = "", by_owner: bool = False) -> None:
        reason = checked(reason, "reason", MAX_REASON, "shorten it").strip()
        with room.change():
            call = self.gate.offered(room, call_id)
            declined = (f"The owner of this mayirun declined it{': ' + reason if reason else '.'}",)
            room.settle(call, "cancelled", Result(notes=declined) if by_owner else Result(reason=reason))
            if not room.waiting() and _is_unrun_offer(room):
                room.move("done")
            else:
                self.turns.advance(room)

    def just_show(self, room: Room, call_id: str) -> None:
        with room.change():
            call = self.gate.offered(room, call_id)
            if call.form != "example":
                raise Conflict("The model asked for this code to run; approve or cancel it.")
            room.settle(call, "shown", Result())
            self.turns.advance(room)

    def answer_input(self, room: Room, call_id: str, text: str) -> None:
        text = checked(text, "answer", MAX_INPUT, "shorten it")
        step = room.step
        if not (isinstance(step, Running) and step.call.id == call_id and step.control.answer(text)):
            raise Conflict("The code is no longer waiting for input.")

    # Opening a card

    def offer(
        self, room: Room, language: Language, code: str, form: Form = "button", quiet: bool = False
    ) -> None:
        code = _code(code)
        with self._idle(room):
            offered = room.offered()
            if offered and offered.form == form and (offered.language, offered.code) == (language, code):
                return
            if not offered:
                room.store.add_turn(room.id, quiet)
            turn = room.turn()
            assert turn
            room.add_call(Call(new_id(CALL_ID_LENGTH), room.append("app"), turn.id, 0, language, code, form))
            self.turns.advance(room)

    def offer_alone(self, room: Room, title: str, code: str) -> None:
        """A new chat that holds one JavaScript card, on which no model comments."""
        with room.change():
            room.create()
            room.update(title=title)
            room.touch_list()
            self.offer(room, "javascript", code, quiet=True)

    def offer_again(self, room: Room, call_id: str, *, with_network: bool = False) -> None:
        call = room.call(call_id)
        if not call.complete or call.state == "unreadable":
            raise Refusal("This code is not whole, so it cannot run; ask the model for it again.")
        with room.lock:
            if with_network:
                _check_idle(room)
                self.set_network(room, True)
            # Where the model has never been asked, as in a tool's own chat, it is not asked now.
            self.offer(room, call.language, call.code, quiet=not room.chat().model)

    def offer_replay(self, room: Room) -> None:
        """One card that holds every Python step that succeeded, to bring their variables back."""
        branch = set(room.store.branch(room.chat()))
        steps = [
            call.code
            for call in room.store.approved_calls(room.chat().id)
            if call.language == "python"
            and call.message in branch
            and call.state == "finished"
            and not (call.result and call.result.undone)
            and room.message(call.message).calls[0].form != "replay"
        ]
        if not steps:
            raise Refusal("No earlier Python step succeeded, so there is nothing to run again.")
        self.offer(
            room,
            "python",
            "\n\n".join(f"# Step {n}\n{code}" for n, code in enumerate(steps, 1)),
            "replay",
            quiet=True,
        )

    # The chat itself

    def set_network(self, room: Room, on: bool) -> None:
        with room.lock:
            if isinstance(room.step, Running) or room.files_busy:
                raise Conflict("The network cannot be switched during a run; wait for it, or press Stop.")
            with room.change():
                if room.create().network == on:
                    return
                room.update(network=on, standing_approval=False)
                room.note(Note(f"The network is now {'on' if on else 'off'} for this chat's code."))
                room.touch_list()
            # A sandbox is built with or without the network.
            self.files.retire_worker(room)
            self.files.check_variables(room)

    def delete(self, room: Room) -> None:
        with room.lock:
            step = room.step
            self.stop(room)
        if step:
            step.over.wait(WIND_DOWN_SECONDS)
        with self._idle(room):
            if room.files_busy:
                raise Conflict("A file is still being attached; delete the chat when that is done.")
            chat = room.chat()
            room.store.delete_chat(chat.id)
            room.touch_all()
            room.touch_list()
        self.files.delete(chat)

    # Start and end of the process

    def recover(self) -> None:
        """After a crash, what was under way is marked as interrupted. Nothing starts again by itself."""
        for chat in self.feed.store.chats_with_active_turn():
            room = self.feed.room(chat.owner, chat.id)
            for call in room.calls_of_turn():
                if call.state == "running" and call.result:
                    room.store.settle_call(
                        call.id, "running", runs.with_changes(room, self.files, call.result)
                    )
            with room.change():
                if states.is_busy(room.turn()):
                    self.turns.halt(room, "interrupted")
                else:
                    self.files.check_variables(room)

    def close(self) -> None:
        steps = []
        for room in self.feed.rooms():
            with room.lock:
                if room.step:
                    room.step.end("interrupted")
                    steps.append(room.step)
        for step in steps:
            step.over.wait(WIND_DOWN_SECONDS)


def _check_idle(room: Room) -> None:
    if room.step:
        raise Conflict("This chat is still working on the last request; wait for it, or press Stop.")


def _code(code: str) -> str:
    code = checked(code, "code", MAX_CODE, "run it in parts").lstrip("\n").rstrip()
    if not code:
        raise Refusal("There is no code left; type some, or press Cancel.")
    return code


def _is_unrun_offer(room: Room) -> bool:
    """Whether the turn holds only cards that the person opened and never ran: nothing for the model to answer."""
    return all(room.message(call.message).role == "app" and not call.policy for call in room.calls_of_turn())


def _is_untitled(room: Room) -> bool:
    """A file's name stands in as the title until the first message."""
    title = room.chat().title
    return not title or any(file.name == title for file in room.store.files(room.id).values())


def _title(text: str) -> str:
    words = " ".join(text[: TITLE_LENGTH * 10].split())
    return words if len(words) <= TITLE_LENGTH else words[: TITLE_LENGTH - 1].rstrip() + "…"
