"""Moves a turn along: reply, wait, run, reply.

Each reply and each run has a thread of its own, which ends by calling `advance`. What comes next is worked
out from the store alone, so a waiting card needs no thread and survives a restart.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from mayirun.backends.protocol import Backend, Request, ToolsUnsupported, WindowExceeded
from mayirun.chat import prompt, runs, screening, states, window
from mayirun.chat.files import Files
from mayirun.chat.gate import Gate
from mayirun.chat.models import Models
from mayirun.chat.reply import Reply
from mayirun.chat.room import Room, new_id
from mayirun.chat.steps import Ending, Running, Step, Writing
from mayirun.errors import Refusal, TooLarge
from mayirun.library.shelves import Shelves
from mayirun.messages import Call, Note, Result, TurnState
from mayirun.runtimes.pool import Runtimes
from mayirun.settings import Settings

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Step)

CALL_ID_LENGTH = 9  # Mistral's chat templates accept no other.
MAX_ATTEMPTS = 4
NOTICES = {"stopped": "Stopped.", "interrupted": "This was interrupted when mayirun stopped."}


class Turns:
    def __init__(
        self,
        settings: Settings,
        backend: Backend,
        models: Models,
        runtimes: Runtimes,
        gate: Gate,
        files: Files,
        shelves: Shelves,
    ) -> None:
        self._settings, self._backend, self._models = settings, backend, models
        self._runtimes, self._gate, self._files, self._shelves = runtimes, gate, files, shelves

    # Inside `room.change()`

    def advance(self, room: Room) -> None:
        turn = room.turn()
        assert turn
        if waiting := room.waiting():
            room.move("awaiting")
            if self._gate.is_covered(room, waiting[0]) and not room.files_busy:
                self.start_run(room, waiting[0])
        elif turn.quiet:
            room.move("done")
        else:
            room.move("queued")
            self._start(room, Writing(), self._write)

    def start_run(self, room: Room, call: Call) -> None:
        policy = self._gate.claim(room, call)
        room.move("running")
        if call.language == "python":
            self._files.check_variables(room)
        self._start(room, Running(call, policy.revision), self._run)

    def end(self, room: Room, state: TurnState, notice: str = "") -> None:
        """End the turn early, leaving no call without a result."""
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
                self._fail(room, str(refusal))
            except OSError as error:
                self._fail(room, f"The data folder cannot be written ({error.strerror}); fix that and retry.")
            except Exception:
                log.exception("A turn failed")
                self._fail(
                    room, "mayirun hit a bug; retry, and report the error in its terminal if it recurs."
                )
            finally:
                with room.lock:
                    if room.step is step:
                        room.step = None
                    step.over.set()

        def begin() -> None:
            room.step = step
            threading.Thread(target=guarded, name=type(step).__name__, daemon=True).start()

        room.afterwards(begin)

    def _fail(self, room: Room, notice: str) -> None:
        try:
            with room.change():
                ending = room.step.ending if room.step else None
                room.step = None
                if not states.is_busy(room.turn()):
                    return
                if ending:
                    self.halt(room, ending)
                else:
                    self.end(room, "failed", notice)
        except Refusal as refusal:
            log.error("A turn failed, and that could not be saved: %s", refusal)
            room.unsaved_failure = str(refusal)
            room.redraw()

    # On a step's thread

    def _write(self, room: Room, step: Writing) -> None:
        for attempt in range(1, MAX_ATTEMPTS + 1):
            profile = self._models.profile(room.chat().model)
            try:
                fitted = window.fit(room.history(), profile)
            except TooLarge:
                self._models.forget_overflow(profile.model)
                with room.change():
                    if room.history()[-1].role == "user":
                        room.note(
                            Note("This message was left out: it does not fit the model's window.", "too_long")
                        )
                raise
            with room.change():
                room.update(
                    model=profile.model,
                    window=profile.window,
                    window_used=fitted.tokens,
                    window_start=fitted.start,
                )
                wants_examples = any(call.state == "shown" for call in room.calls_of_turn())
            reply = Reply(room, step, profile.model, profile.style == "fence" and not wants_examples)
            options = prompt.options(profile)
            request = Request(
                profile.model, fitted.messages, prompt.tools(profile), options, profile.window, room.id
            )
            try:
                reply.receive(self._backend, request, self._settings.model_timeout)
            except Refusal as error:
                may_retry = not step.message and attempt < MAX_ATTEMPTS
                if may_retry and isinstance(error, ToolsUnsupported) and profile.style == "native":
                    self._models.refused_tools(profile)
                elif may_retry and isinstance(error, WindowExceeded):
                    self._models.overflowed(profile, error.window)
                else:
                    with room.change():
                        self._keep(room, reply, "The reply broke off here.")
                    raise
            else:
                with room.change():
                    self._count(room, reply, fitted.tokens)
                    self._conclude(room, reply, may_be_empty=wants_examples)
                return

    def _count(self, room: Room, reply: Reply, estimated: int) -> None:
        if reply.finish and reply.finish.prompt_tokens:
            room.update(window_used=reply.finish.prompt_tokens + reply.finish.completion_tokens)
        else:
            room.update(window_used=estimated + reply.size // 3)

    def _keep(self, room: Room, reply: Reply, remark: str = "") -> list[Call]:
        """Store a reply as it stands, with its calls."""
        message, turn = reply.step.message, room.turn()
        if not (message and turn):
            return []
        room.store.save_parts(message, (*reply.parts(), *([Note(remark)] if remark else [])))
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
        with room.change():
            room.step = None
            interrupted = step.ending == "interrupted" and outcome.state == "stopped"
            room.settle(call, "interrupted" if interrupted else outcome.state, result)
            if outcome.worker:
                room.update(worker=outcome.worker)
                self._files.check_variables(room)
            if step.ending:
                self.halt(room, step.ending)
                return
            package = outcome.missing_package
            if package and all(
                other.package != package or other.state == "edited" for other in room.calls_of_turn()
            ):
                room.add_call(replace(call, id=new_id(CALL_ID_LENGTH), form="install", package=package))
            self.advance(room)


def _not_run(state: TurnState) -> tuple[str, ...]:
    return () if state == "stopped" else ("Not run: the turn ended first.",)
