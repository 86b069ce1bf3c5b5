"""Supervises one piece of work in a worker, from the request to the last message.

However it ends, the worker is afterwards either frozen or dead, so nothing acts between runs. Work that
is cut short is interrupted first, which keeps the variables, and the processes that it started are ended.
"""

import itertools
import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from mayirun.errors import Refusal
from mayirun.execution import protocol
from mayirun.execution.jobs import Limits, State
from mayirun.execution.limits import LimitChecker, LimitExceeded
from mayirun.execution.progress import ProgressReporter
from mayirun.execution.protocol import ProtocolViolation, WorkerMessage, expect
from mayirun.execution.run_control import RunControl
from mayirun.execution.worker_connection import WorkerConnection, WorkerExited
from mayirun.masking import MASK
from mayirun.messages import Output

log = logging.getLogger(__name__)

GRACE = 2.0  # seconds between the first interrupt and the kill
INTERRUPT_EVERY = 0.5
INPUT_TIMEOUT = 30 * 60.0  # seconds of waiting for answers in one run
MAX_PROMPT = 2000
CALL_TOOL = "call_tool"  # The request that may wait for a person.

_numbers = itertools.count(1)


@dataclass(frozen=True)
class TaskResult:
    state: State
    done: WorkerMessage  # The worker's last message; empty if it sent none.
    left_running: bool = False  # Processes that the work started are still there, frozen.


@dataclass(frozen=True)
class _InputRequest:
    id: int
    prompt: str
    secret: bool
    since: float


class WorkerTask:
    def __init__(
        self,
        worker: WorkerConnection,
        limits: Limits,
        control: RunControl,
        reporter: ProgressReporter,
        serve: Callable[[str, dict[str, Any]], Any] | None = None,
        *,
        keep: bool = True,
    ) -> None:
        """With `keep` false the worker is used once, so it is killed where it would be interrupted."""
        assert worker.tree, "The worker must be ready."
        self._worker, self._tree, self._limits, self._keep = worker, worker.tree, limits, keep
        self._control, self._reporter, self._output, self._serve = control, reporter, reporter.output, serve
        self._number = next(_numbers)
        self._limit_checker = LimitChecker(
            limits, self._tree, (worker.run_env.folder, worker.process.scratch)
        )
        self._existing_pids = self._tree.known()
        self._deadline = time.monotonic() + limits.run_timeout
        self._input_time_left = INPUT_TIMEOUT
        self._input: _InputRequest | None = None
        self._abort_state: State | None = None  # Set when the work is cut short.
        self._interrupt_at = self._kill_at = math.inf
        self._done: WorkerMessage = {}

    def run(self, request: WorkerMessage) -> TaskResult:
        left_running = False
        try:
            self._tree.thaw(only_worker=request["type"] != "run")
            self._worker.send({**request, "run": self._number})
            self._handle_messages()
            left_running = self._freeze_or_close()
        except ProtocolViolation as violation:
            self._fail(f"The worker was ended because it sent {violation}.")
        except WorkerExited:
            self._report_exit()
        except BaseException:
            self._worker.close()
            raise
        finally:
            self._control.set_awaiting_input(False)
        state = self._abort_state or ("finished" if self._done.get("ok") is True else "failed")
        return TaskResult(state, self._done, left_running)

    def _handle_messages(self) -> None:
        with self._control.wakeup() as wakeup:
            while not self._done and time.monotonic() < self._kill_at:
                wake = min(self._reporter.due, self._limit_checker.due, self._interrupt_at, self._kill_at)
                wake = wake if self._abort_state or self._input else min(wake, self._deadline)
                for message in self._worker.receive(wake, wakeup, self._output.write):
                    self._handle(message)
                self._reporter.tick()
                if not self._done:
                    self._supervise(time.monotonic())

    def _supervise(self, now: float) -> None:
        if self._control.stopped:
            self._abort("stopped")
        elif self._input:
            self._check_input(self._input, now)
        elif now >= self._deadline:
            seconds = self._limits.run_timeout
            self._abort("timed_out", f"The run passed its time limit of {seconds:g} s (`run_timeout`).")
        if now >= self._limit_checker.due:
            self._enforce(self._limit_checker.check())
        if now >= self._interrupt_at:
            self._interrupt_at = now + INTERRUPT_EVERY
            self._tree.interrupt()
            self._tree.kill_except(self._existing_pids)

    def _enforce(self, exceeded: LimitExceeded | None) -> None:
        if exceeded:
            self._output.note(exceeded.note)
            self._abort("failed")
            if exceeded.fatal:
                self._kill_at = 0

    def _abort(self, state: State, note: str = "") -> None:
        if self._abort_state:
            return
        self._abort_state = state
        if note:
            self._output.note(note)
        self._interrupt_at = time.monotonic()
        self._kill_at = self._interrupt_at + GRACE if self._keep else 0
        if pending := self._input:
            asked = f" ({pending.prompt.strip()})" if pending.prompt.strip() else ""
            self._output.note(f"The code was waiting for input{asked} and got no answer.")
            self._end_input()

    def _freeze_or_close(self) -> bool:
        """Leave the worker frozen or dead. True if it has new processes."""
        if self._input:
            self._end_input()
        frozen = self._tree.freeze()
        self._worker.read_output(self._output.write)
        if self._done and not self._abort_state:
            self._enforce(self._limit_checker.check_frozen())
        if self._abort_state:
            frozen = frozen and self._tree.kill_except(self._existing_pids)
        if not (self._keep and self._done and frozen and self._kill_at):
            if self._keep and self._kill_at:
                self._output.note("The code would not stop, so its worker was killed.")
            self._worker.close()
            return False
        return bool(self._tree.live_pids(self._tree.known() - self._existing_pids))

    def _fail(self, note: str) -> None:
        self._abort_state = self._abort_state or "failed"
        self._output.note(note)
        self._worker.close()

    def _report_exit(self) -> None:
        status = self._worker.process.status(timeout=0.5)
        self._worker.read_output(self._output.write)
        if status is None:
            self._fail("The worker was ended because the code closed its channel to the app.")
        elif status == 0:
            self._abort_state = self._abort_state or "finished"
            self._worker.close()
        elif (number := -status if status < 0 else status - 128) in set(signal.Signals):
            self._fail(f"The process was ended by {signal.Signals(number).name}.")
        else:
            self._fail(f"The process exited with status {status}.")

    def _handle(self, message: WorkerMessage) -> None:
        if self._done or expect(message, "run", int) != self._number:
            raise ProtocolViolation("a message that belongs to no current run")
        match message.get("type"):
            case "done":
                self._done = message
            case "sync":
                self._reply(expect(message, "id", int))
            case "display":
                self._reply(expect(message, "id", int), value=self._display(message))
            case "input":
                self._start_input(message)
            case "request":
                self._answer_request(message)
            case _:
                raise ProtocolViolation("a message of an unknown type")

    def _reply(self, number: int, **fields: Any) -> None:
        self._worker.send({"type": "reply", "id": number, **fields})

    def _display(self, message: WorkerMessage) -> bool:
        data = expect(message, "data", dict)
        for media_type in ("text/plain", *data):
            expect(data, media_type, str)
        output = Output("value" if message.get("kind") == "value" else "display", data)
        thread = expect(message, "thread", int, 0)
        return self._output.add_display(output, self._worker.process.scratch / f"display-{thread}")

    def _start_input(self, message: WorkerMessage) -> None:
        if self._input:
            raise ProtocolViolation("a second question before the first was answered")
        if self._abort_state:
            return  # The next interrupt ends the wait.
        prompt = self._output.masker.mask(expect(message, "prompt", str))[-MAX_PROMPT:]
        secret = expect(message, "secret", bool, False)
        self._input = _InputRequest(expect(message, "id", int), prompt, secret, time.monotonic())
        # The clock stands still while a person types, so the code must too.
        if not self._tree.freeze():
            raise ProtocolViolation("a question while its processes would not pause")
        self._control.set_awaiting_input(True)
        self._reporter.ask(prompt, secret=secret)

    def _check_input(self, pending: _InputRequest, now: float) -> None:
        waited = now - pending.since
        if (answer := self._control.take_answer()) is not None:
            self._deadline += waited
            self._input_time_left -= waited
            answer = protocol.encodable(answer)
            if pending.secret:
                self._output.masker.add_typed(answer)
                self._output.add(Output.plain("password", pending.prompt + MASK))
            else:
                self._output.add(Output.plain("input", pending.prompt + answer))
            self._end_input()
            self._reply(pending.id, value=answer)
        elif self._control.evicted:
            self._abort(
                "timed_out", "Its input went unanswered, and another run needed its place (`max_workers`)."
            )
        elif waited > self._input_time_left:
            self._abort("timed_out", f"A run waits at most {INPUT_TIMEOUT / 60:g} minutes for input.")

    def _end_input(self) -> None:
        self._input = None
        self._control.set_awaiting_input(False)
        self._tree.thaw()
        self._reporter.ask(None)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """No limit is checked meanwhile, so the code stands still, and its clock with it."""
        began = time.monotonic()
        try:
            if not self._tree.freeze():
                raise Refusal("The code's processes would not pause for the call.")
            self._worker.read_output(self._output.write)
            self._reporter.ask(None)  # Shows what it has printed so far.
            yield
        finally:
            self._deadline += time.monotonic() - began
            self._tree.thaw()

    def _answer_request(self, message: WorkerMessage) -> None:
        number, name = expect(message, "id", int), expect(message, "name", str)
        arguments = expect(message, "arguments", dict)
        try:
            if self._serve is None or self._abort_state:
                raise Refusal(f"`{name[:100]}` is not available in this run.")
            self._reporter.tick()  # Output that came with the request does not wait for a slow answer.
            with self._paused() if name == CALL_TOOL else nullcontext():
                value = self._serve(name, arguments)
            if len(protocol.encode({"value": value})) > protocol.MAX_BYTES:
                raise Refusal(f"The answer is larger than {protocol.MAX_BYTES >> 20} MB. Ask for less.")
        except Refusal as refusal:
            self._reply(number, error=str(refusal))
        except Exception:
            log.exception("A worker's request %r failed", name[:100])
            self._reply(number, error="The app could not answer this request. Its log has the details.")
        else:
            self._reply(number, value=value)
