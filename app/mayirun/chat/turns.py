"""Moves a turn along: reply, wait, run, reply.

Each reply and each run has a thread of its own, which ends by calling `advance`. What comes next is worked
out from the store alone, so a waiting card needs no thread and survives a restart.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from mayirun import metrics
from mayirun.chat import (
    answer_check,
    call_checks,
    figure_sources,
    invented_output,
    miscopied_numbers,
    runs,
    states,
)
from mayirun.chat.files import ChatFiles
from mayirun.chat.gate import Gate
from mayirun.chat.model_requests import ModelRequester
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.recipe_calls import ChatRecipes
from mayirun.chat.reply import Reply
from mayirun.chat.steps import Ending, ReplyStep, RunStep, Step
from mayirun.chat.updates import read_state
from mayirun.errors import BUG, Refusal
from mayirun.messages import Call, Note, Part, Result, Text, TurnState, new_id
from mayirun.models.protocol import ModelError
from mayirun.settings import Settings
from mayirun.store.owner import OWNER
from mayirun.store.search import Search
from mayirun.workspace import safe_paths

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Step)

SAVE_AGAIN_SECONDS = 1
BROKE_OFF = "The reply broke off here."
NODE_LOST = "This was interrupted when its node was lost."
NOTICES = {"stopped": "Stopped.", "interrupted": "This was interrupted when mayirun stopped."}


class TurnRunner:
    def __init__(
        self,
        settings: Settings,
        requester: ModelRequester,
        runner: runs.Runner,
        gate: Gate,
        files: ChatFiles,
        search: Search,
        recipes: ChatRecipes,
    ) -> None:
        self._settings, self._requester, self._search = settings, requester, search
        self._runner, self._gate, self._files, self._recipes = runner, gate, files, recipes
        # What a step had made when the disk refused it. Being here also keeps the chat open, and so its notice.
        self._unsaved: dict[OpenChat, Callable[[], None]] = {}
        self.closing = threading.Event()

    # Inside `chat.change()`

    def advance(self, chat: OpenChat, again: bool = False) -> None:
        turn = chat.repo.turn()
        assert turn
        if waiting := chat.repo.waiting():
            chat.set_state("awaiting")
            if self._gate.runs_unasked(chat.repo.info(), waiting[0]) and not chat.files_busy:
                self.start_run(chat, waiting[0], OWNER if waiting[0].is_mcp else chat.owner, standing=True)
        elif turn.quiet:
            chat.set_state("done")
        else:
            self._gate.check_active(chat.owner)
            chat.set_state("queued")
            self._runner.variables.announce_losses(chat)
            self._start(chat, ReplyStep(again, chat.viewers.wake), self._write)

    def start_run(self, chat: OpenChat, call: Call, approver: int, standing: bool = False) -> None:
        policy = self._gate.claim(chat, call, approver, standing)
        if isinstance(chat.step, RunStep):  # It is an inner call, for which that run is waiting.
            chat.after_commit(partial(setattr, chat.step, "inner_answer", (call, policy)))
            return
        chat.set_state("running")
        self._start(chat, RunStep(call, policy), self._run)

    def end(self, chat: OpenChat, state: TurnState, notice: str = "") -> None:
        """End the turn early, leaving no call without a result."""
        if save := self._unsaved.get(chat):
            save()
            chat.after_commit(lambda: self._forget_unsaved(chat))
        turn = chat.repo.turn()
        for call in (*chat.repo.calls_of_turn(), *chat.repo.open_inner_calls(turn.id if turn else 0)):
            if call.state == "running":
                note = "The run was cut short and will not start again by itself."
                chat.repo.save_result(call, "interrupted", runs.noted(call.result or Result(), note))
            elif call.state == "waiting" and state == "stopped":
                chat.repo.save_result(call, "cancelled", Result())
            elif call.state == "waiting":
                chat.repo.save_result(
                    call, "skipped", Result(notes=(Note("Not run: the turn ended first."),))
                )
        chat.set_state(state, notice)

    def halt(self, chat: OpenChat, ending: Ending) -> None:
        self.end(chat, ending, NOTICES[ending])

    def _start(self, chat: OpenChat, step: S, work: Callable[[OpenChat, S], None]) -> None:
        def guarded() -> None:
            try:
                work(chat, step)
            except Refusal as refusal:
                self._fail(chat, step, str(refusal))
            except OSError as error:
                self._fail(chat, step, f"The data folder cannot be used: {safe_paths.cause(error)}")
            except Exception:
                log.exception("A turn failed")
                metrics.errors.labels("bug").inc()
                self._fail(chat, step, BUG)
            finally:
                with chat.lock:
                    if chat.step is step:
                        chat.step = None
                    step.over.set()
            while chat in self._unsaved and not self.closing.wait(SAVE_AGAIN_SECONDS):
                with suppress(Refusal):
                    self._save_unsaved(chat)
            with suppress(Refusal):  # The end of the next step tries again.
                if not (chat.step or self.closing.is_set()):
                    self._search.index_pending()

        def begin() -> None:
            chat.step = step
            threading.Thread(target=guarded, name=type(step).__name__, daemon=True).start()

        chat.after_commit(begin)

    def _fail(self, chat: OpenChat, step: Step, notice: str) -> None:
        with chat.lock:
            if chat.step is not step:
                return
            chat.step = None
            try:
                with chat.change():
                    if not states.is_busy(chat.repo.turn()):
                        return
                    if step.ending:
                        self.halt(chat, step.ending)
                    else:
                        self.end(chat, "failed", notice)
            except Refusal as refusal:
                log.error("A turn failed, and that could not be saved: %s", refusal)
                chat.unsaved_failure = str(refusal)
                self._unsaved.setdefault(chat, lambda: None)
                chat.registry.notify(chat)

    @contextmanager
    def _saving(self, chat: OpenChat, step: Step, save_later: Callable[[], None]) -> Iterator[None]:
        """A step's last change. If it is refused, `save_later` stores what matters when the turn can be ended."""
        with chat.lock:
            try:
                with chat.change():
                    yield
            except Exception as error:
                chat.step = step  # The change was undone, so the step is still the one to end the turn.
                if isinstance(error, Refusal):
                    self._unsaved[chat] = save_later
                raise

    def _save_unsaved(self, chat: OpenChat) -> None:
        with chat.change():
            if not chat.repo.find_info():
                self._forget_unsaved(chat)
            elif chat in self._unsaved and not chat.step:
                self.end(chat, "failed", chat.unsaved_failure)

    def _forget_unsaved(self, chat: OpenChat) -> None:
        self._unsaved.pop(chat, None)

    # On a step's thread

    def _write(self, chat: OpenChat, step: ReplyStep) -> None:
        self._files.finish_reading(chat)
        with metrics.errors.labels("model").count_exceptions(ModelError):
            reply = self._requester.ask(chat, step)
        self._files.quota.add(chat.owner, reply.size if reply else 0)

        def save_later() -> None:
            if reply:
                self._save_reply(chat, reply, "" if reply.finish else BROKE_OFF)

        with self._saving(chat, step, save_later):
            if reply is None:
                chat.step = None
                self.halt(chat, step.ending or "stopped")
            elif reply.failure:
                self._save_reply(chat, reply, BROKE_OFF)
            else:
                self._save_usage(chat, reply)
                self._conclude(chat, reply)
        if reply and reply.failure:
            metrics.errors.labels("model").inc()
            raise reply.failure

    def _save_usage(self, chat: OpenChat, reply: Reply) -> None:
        if reply.step.speed:
            chat.repo.update(speed=reply.step.speed)
        if reply.finish and reply.finish.prompt_tokens:
            chat.repo.update(window_used=reply.finish.prompt_tokens + reply.finish.completion_tokens)
        else:
            chat.repo.update(window_used=reply.prompt_tokens + reply.size // 3)

    def _save_reply(self, chat: OpenChat, reply: Reply, remark: str = "") -> list[Call]:
        message, turn = reply.step.message, chat.repo.turn()
        if not (message and turn):
            return []
        chat.repo.save_parts(message, (*_checked_parts(chat, reply), *([Note(remark)] if remark else [])))
        calls = [
            replace(call, message=message, turn=turn.id, position=at) for at, call in enumerate(reply.calls)
        ]
        for call in calls:
            chat.repo.add_call(call)
        return calls

    def _conclude(self, chat: OpenChat, reply: Reply) -> None:
        earlier = chat.repo.calls_of_turn()
        ending = reply.step.ending
        calls = self._save_reply(chat, reply, f"The reply was {ending} here." if ending else "")
        chat.step = None
        if ending:
            self.halt(chat, ending)
        elif calls:
            calls = [self._recipes.expand(chat, call) for call in calls]
            if notice := call_checks.check_calls(chat, calls, earlier, self._settings):
                self.end(chat, "done", notice)
            else:
                self.advance(chat)
        elif reply.notes or reply.step.draft().text.strip() or reply.shows_examples:
            chat.set_state("done", "The model did not finish its reply." if reply.notes else "")
        else:
            chat.set_state("failed", "The model gave an empty reply; retry, or pick another model.")

    def _run(self, chat: OpenChat, step: RunStep) -> None:
        call = step.call
        outcome, result = self._runner.run(chat, step)
        metrics.run_seconds.labels("mcp" if call.is_mcp else call.language, outcome.state).observe(
            outcome.seconds
        )
        if outcome.worker:
            metrics.queue_seconds.labels("worker").observe(outcome.waited)
        with suppress(Refusal):
            self._files.quota.measure(chat.owner)

        def settle() -> None:
            interrupted = step.ending == "interrupted" and outcome.state == "stopped"
            chat.repo.save_result(call, "interrupted" if interrupted else outcome.state, result)
            if outcome.variables is not None:
                chat.repo.update(variables=outcome.variables)

        with self._saving(chat, step, settle):
            chat.step = None
            settle()
            if step.ending:
                self.halt(chat, step.ending)
                return
            if outcome.state == "interrupted":  # Or the model could repeat it under a standing approval.
                self.end(chat, "interrupted", NODE_LOST)
                return
            package = outcome.missing_package
            if package and all(
                other.package != package or other.state == "edited" for other in chat.repo.calls_of_turn()
            ):
                chat.repo.add_call(replace(call, id=new_id(), form="install", package=package))
            self.advance(chat)


def _checked_parts(chat: OpenChat, reply: Reply) -> list[Part]:
    """With the figures that it miscopied from a run, and a warning of what no run printed."""
    parts = list(reply.parts())
    text = "".join(part.text for part in parts if isinstance(part, Text))
    claims = invented_output.claims(text)
    if reply.calls and not claims:
        return parts
    recent = read_state(chat).messages
    slips = () if reply.calls else miscopied_numbers.find(text, recent)
    parts = [replace(part, slips=slips) if isinstance(part, Text) else part for part in parts]
    warnings = invented_output.notes(claims, recent)
    if text and not (warnings or slips or reply.calls):
        warnings = figure_sources.find(text, recent).warnings
    return [*parts, *warnings, *([] if reply.calls else answer_check.verdict(recent))]
