"""Moves a turn along: reply, wait, run, reply.

Each reply and each run has a thread of its own, which ends by calling `advance`. What comes next is worked
out from the store alone, so a waiting card needs no thread and survives a restart.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from mayirun.chat import runs, screening, slips, states
from mayirun.chat.asking import Asker
from mayirun.chat.files import Files
from mayirun.chat.gate import Gate
from mayirun.chat.reply import Reply
from mayirun.chat.room import Room, new_id
from mayirun.chat.steps import Ending, Running, Step, Writing
from mayirun.errors import Refusal
from mayirun.library.shelves import Shelves
from mayirun.messages import Call, Note, Part, Result, Text, TurnState
from mayirun.runtimes.pool import Runtimes
from mayirun.settings import Settings
from mayirun.store.search import Search
from mayirun.workspace import descent

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Step)

CALL_ID_LENGTH = 9  # Mistral's chat templates accept no other.
BROKE_OFF = "The reply broke off here."
NOTICES = {"stopped": "Stopped.", "interrupted": "This was interrupted when mayirun stopped."}


class Turns:
    def __init__(
        self,
        settings: Settings,
        asker: Asker,
        runtimes: Runtimes,
        gate: Gate,
        files: Files,
        shelves: Shelves,
        search: Search,
    ) -> None:
        self._settings, self.asker, self._search = settings, asker, search
        self._runtimes, self._gate, self._files, self._shelves = runtimes, gate, files, shelves
        # What a step had made when the disk refused it. Being here also keeps the room, and so its notice.
        self._unsaved: dict[Room, Callable[[], None]] = {}

    # Inside `room.change()`

    def advance(self, room: Room, again: bool = False) -> None:
        turn = room.turn()
        assert turn
        if waiting := room.waiting():
            room.move("awaiting")
            if self._gate.is_covered(room, waiting[0]) and not room.files_busy:
                self.start_run(room, waiting[0], room.owner, standing=True)
        elif turn.quiet:
            room.move("done")
        else:
            self._gate.check_welcome(room.owner)
            room.move("queued")
            self._start(room, Writing(again), self._write)

    def start_run(self, room: Room, call: Call, approver: int, standing: bool = False) -> None:
        policy = self._gate.claim(room, call, approver, standing)
        room.move("running")
        if call.language == "python":
            self._files.check_variables(room)
        self._start(room, Running(call, policy.revision), self._run)

    def end(self, room: Room, state: TurnState, notice: str = "") -> None:
        """End the turn early, leaving no call without a result."""
        if save := self._unsaved.get(room):
            save()
            room.afterwards(lambda: self._forget_unsaved(room))
        for call in room.calls_of_turn():
            if call.state == "running":
                note = "The run was cut short and will not start again by itself."
                room.settle(call, "interrupted", runs.noted(call.result or Result(), note))
            elif call.state == "waiting":
                room.settle(
                    call, "cancelled" if state == "stopped" else "skipped", Result(notes=_not_run(state))
                )
        room.move(state, notice)

    def halt(self, room: Room, ending: Ending) -> None:
        self.end(room, ending, NOTICES[ending])

    def _start(self, room: Room, step: S, work: Callable[[Room, S], None]) -> None:
        def guarded() -> None:
            try:
                work(room, step)
            except Refusal as refusal:
                self._fail(room, step, str(refusal))
            except OSError as error:
                self._fail(room, step, f"The data folder cannot be used: {descent.cause(error)}")
            except Exception:
                log.exception("A turn failed")
                self._fail(
                    room, step, "mayirun hit a bug; retry, and report the error in its terminal if it recurs."
                )
            finally:
                with room.lock:
                    if room.step is step:
                        room.step = None
                    step.over.set()
            with suppress(Refusal):  # The end of the next step tries again.
                if not room.step:
                    self._save_unsaved()
                    self._search.catch_up()

        def begin() -> None:
            room.step = step
            threading.Thread(target=guarded, name=type(step).__name__, daemon=True).start()

        room.afterwards(begin)

    def _fail(self, room: Room, step: Step, notice: str) -> None:
        with room.lock:
            if room.step is not step:
                return
            room.step = None
            try:
                with room.change():
                    if not states.is_busy(room.turn()):
                        return
                    if step.ending:
                        self.halt(room, step.ending)
                    else:
                        self.end(room, "failed", notice)
            except Refusal as refusal:
                log.error("A turn failed, and that could not be saved: %s", refusal)
                room.unsaved_failure = str(refusal)
                self._unsaved.setdefault(room, lambda: None)
                room.redraw()

    @contextmanager
    def _saving(self, room: Room, step: Step, rescue: Callable[[], None]) -> Iterator[None]:
        """A step's last change. If it is refused, `rescue` stores what matters when the turn can be ended."""
        with room.lock:
            try:
                with room.change():
                    yield
            except Exception as error:
                room.step = step  # The change was undone, so the step is still the one to end the turn.
                if isinstance(error, Refusal):
                    self._unsaved[room] = rescue
                raise

    def _save_unsaved(self) -> None:
        """Other chats' too, since a run that seems to go on counts against its owner's limit."""
        for room in list(self._unsaved):
            with room.change():
                if not room.find_chat():
                    self._forget_unsaved(room)
                elif room in self._unsaved and not room.step:
                    self.end(room, "failed", room.unsaved_failure)

    def _forget_unsaved(self, room: Room) -> None:
        self._unsaved.pop(room, None)

    # On a step's thread

    def _write(self, room: Room, step: Writing) -> None:
        self._files.finish_reading(room)
        asked = self.asker.ask(room, step)

        def rescue() -> None:
            if asked.reply:
                self._keep(room, asked.reply, "" if asked.reply.finish else BROKE_OFF)

        with self._saving(room, step, rescue):
            if asked.reply is None:
                room.step = None
                self.halt(room, step.ending or "stopped")
            elif asked.failure:
                self._keep(room, asked.reply, BROKE_OFF)
            else:
                self._count(room, asked.reply, asked.tokens)
                self._conclude(room, asked.reply, asked.may_be_empty)
                self.asker.answered(room)
        if asked.failure:
            raise asked.failure

    def _count(self, room: Room, reply: Reply, estimated: int) -> None:
        if reply.step.speed:
            room.update(speed=reply.step.speed)
        if reply.finish and reply.finish.prompt_tokens:
            room.update(window_used=reply.finish.prompt_tokens + reply.finish.completion_tokens)
        else:
            room.update(window_used=estimated + reply.size // 3)

    def _keep(self, room: Room, reply: Reply, remark: str = "") -> list[Call]:
        """Store a reply as it stands, with its calls."""
        message, turn = reply.step.message, room.turn()
        if not (message and turn):
            return []
        room.store.save_parts(message, (*_checked_parts(room, reply), *([Note(remark)] if remark else [])))
        room.touch(message)
        calls = [
            Call(
                new_id(CALL_ID_LENGTH),
                message,
                turn.id,
                position,
                p.language,
                p.code,
                p.form,
                complete=p.complete,
            )
            for position, p in enumerate(reply.proposals)
        ]
        for call in calls:
            room.add_call(call)
        return calls

    def _conclude(self, room: Room, reply: Reply, may_be_empty: bool) -> None:
        earlier = room.calls_of_turn()
        ending = reply.step.ending
        calls = self._keep(room, reply, f"The reply was {ending} here." if ending else "")
        room.step = None
        if ending:
            self.halt(room, ending)
        elif calls:
            proposed = list(zip(calls, reply.proposals, strict=True))
            if notice := screening.screen(room, proposed, earlier, self._settings):
                self.end(room, "done", notice)
            else:
                self.advance(room)
        elif reply.notes or reply.step.draft().text.strip() or may_be_empty:
            room.move("done", "The model did not finish its reply." if reply.notes else "")
        else:
            room.move("failed", "The model gave an empty reply; retry, or pick another model.")

    def _run(self, room: Room, step: Running) -> None:
        call = step.call
        outcome, result = runs.run(room, step, self._runtimes, self._files, self._shelves)
        with suppress(Refusal):
            self._files.quota.measure(room.owner)

        def settle() -> None:
            interrupted = step.ending == "interrupted" and outcome.state == "stopped"
            room.settle(call, "interrupted" if interrupted else outcome.state, result)
            if outcome.worker:
                room.update(worker=outcome.worker)
                self._files.check_variables(room)

        with self._saving(room, step, settle):
            room.step = None
            settle()
            if step.ending:
                self.halt(room, step.ending)
                return
            package = outcome.missing_package
            if package and all(
                other.package != package or other.state == "edited" for other in room.calls_of_turn()
            ):
                room.add_call(replace(call, id=new_id(CALL_ID_LENGTH), form="install", package=package))
            self.advance(room)


def _checked_parts(room: Room, reply: Reply) -> list[Part]:
    """An answer to a run, with the figures that it miscopied."""
    if reply.proposals or not room.chat().folder:
        return list(reply.parts())
    recent = room.stored().messages
    return [
        replace(part, slips=slips.find(part.text, recent)) if isinstance(part, Text) else part
        for part in reply.parts()
    ]


def _not_run(state: TurnState) -> tuple[str, ...]:
    return () if state == "stopped" else ("Not run: the turn ended first.",)
