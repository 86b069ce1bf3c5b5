"""Carrying out a call of an MCP tool: the model's own, or one that running code makes.

Each of the latter is an inner call, with a card and an approval of its own. The run is frozen meanwhile, and the model
is not shown the result.
"""

import json
import time
from dataclasses import dataclass, replace
from typing import Any

from mayirun.chat.files import ChatFiles
from mayirun.chat.gate import MAX_CODE, Gate
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.steps import RunStep
from mayirun.errors import NotFound, Refusal, TooLarge
from mayirun.execution.jobs import Outcome
from mayirun.execution.output import OutputBuffer
from mayirun.execution.worker_task import CALL_TOOL, INPUT_TIMEOUT
from mayirun.mcp_client.servers import McpServers
from mayirun.mcp_client.tools import Content, McpResult, McpTool
from mayirun.messages import Call, Note, Output, Result, new_id
from mayirun.settings import Settings
from mayirun.store.owner import OWNER

MAX_INNER_CALLS = 100  # of one run
MAX_KEPT = 2000  # characters of an inner call's result, on its card
MAX_RETURNED = 4_000_000  # characters, to the code
POLL_SECONDS = 0.02
GET_TOOL = "getTool"
LASTING = "What its MCP calls did outside the sandbox cannot be taken back."


def checked_arguments(arguments: object) -> dict[str, Any]:
    """As they can be stored, shown and sent."""
    if not isinstance(arguments, dict):
        raise Refusal('The arguments must be one object, such as {"path": "notes.txt"}.')
    try:
        text = json.dumps(arguments, ensure_ascii=False, allow_nan=False, indent=2)
    except (ValueError, TypeError, RecursionError):
        raise Refusal("The arguments must be plain JSON, without NaN or deep nesting.") from None
    if len(text) > MAX_CODE:
        raise TooLarge(f"The arguments are over the limit of {MAX_CODE:,} characters; send less.")
    return dict(json.loads(text.encode(errors="replace")))


def typed_arguments(text: str) -> dict[str, Any]:
    try:
        return checked_arguments(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The arguments are not valid JSON ({error}); correct them.") from None


@dataclass(frozen=True)
class McpCaller:
    servers: McpServers
    gate: Gate
    files: ChatFiles
    settings: Settings

    def run(self, chat: OpenChat, step: RunStep) -> tuple[Outcome, Result]:
        assert step.policy.mcp_tool
        began, answer = time.monotonic(), self._call(step.policy.mcp_tool, step.call, step)
        result = self._result(chat, step.call, answer, began)
        return Outcome(answer.state, result.outputs, result.seconds), result

    def stand_in(self, chat: OpenChat, name: object) -> str:
        """The source of a JavaScript function that calls this tool, if there is such a tool."""
        if not isinstance(name, str) or name not in self.servers.tools(chat.owner):
            return ""
        return f'async (given = {{}}) => __request__("{CALL_TOOL}", {{name: {json.dumps(name)}, arguments: given}})'

    def call_from_code(self, chat: OpenChat, step: RunStep, name: object, arguments: object) -> str:
        call, tool = self._approved(
            chat, step, self._ask(chat, step, str(name)[:100], checked_arguments(arguments))
        )
        began, answer = time.monotonic(), self._call(tool, call, step)
        text = self.files.secrets.masker(chat.owner).mask(answer.text)
        more = f"\n[The code got all {len(text):,} characters.]" * (len(text) > MAX_KEPT)
        shown = (Content(text[:MAX_KEPT] + more), *(each for each in answer.contents if each.image))
        with chat.change():
            chat.repo.save_result(
                call, answer.state, self._result(chat, call, replace(answer, contents=shown), began)
            )
        if answer.state != "finished":
            raise Refusal(answer.problem or f"{call.tool} failed: {answer.text[:MAX_KEPT]}")
        if len(answer.text) > MAX_RETURNED:
            raise TooLarge(
                f"The result of {call.tool} is over the limit of {MAX_RETURNED:,} characters; ask for less."
            )
        return answer.text

    def _ask(self, chat: OpenChat, step: RunStep, name: str, arguments: dict[str, Any]) -> Call:
        if name not in (tools := self.servers.tools(chat.owner)):
            known = f"There are: {', '.join(list(tools)[:20])}." if tools else "None is connected for you."
            raise NotFound(f"There is no MCP tool called {name}. {known}")
        call = Call(new_id(), step.call.message, step.call.turn, step.call.position, name, arguments, "inner")
        if self.files.secrets.masker(chat.owner).is_in(call.code.encode()):
            raise Refusal(
                "The arguments hold a secret, which a card must not show. Give it to the server in Settings."
            )
        if (count := step.inner_count + 1) > MAX_INNER_CALLS:
            raise TooLarge(f"One run may make {MAX_INNER_CALLS} MCP calls.")
        self.files.quota.check(chat.owner, len(call.code))
        with chat.change():
            step.inner_count, step.inner_answer = count, None
            chat.repo.add_call(call)
            if self.gate.decide(chat.repo.info(), call).always_allowed:
                step.inner_answer = call, self.gate.claim(chat, call, OWNER, standing=True)
        return call

    def _approved(self, chat: OpenChat, step: RunStep, asked: Call) -> tuple[Call, McpTool]:
        """Waits as a run waits for input. The call that is approved may be an edit of the one that was asked."""
        deadline, control = time.monotonic() + INPUT_TIMEOUT, step.control
        control.set_awaiting_input(True)
        while not (step.inner_answer or control.stopped or control.evicted or time.monotonic() > deadline):
            time.sleep(POLL_SECONDS)
        control.set_awaiting_input(False)
        with chat.change():
            if not step.inner_answer and (waiting := chat.repo.offered()):
                chat.repo.save_result(
                    waiting, "skipped", Result(notes=(Note("Not run: the code stopped waiting."),))
                )
            call, policy = step.inner_answer or (asked, None)
        if not (policy and policy.mcp_tool):
            reason = (chat.repo.call(call.id).result or Result()).reason
            raise Refusal(f"The call of {call.tool} was not approved{(reason and f': {reason}') or '.'}")
        return call, policy.mcp_tool

    def _call(self, tool: McpTool, call: Call, step: RunStep) -> McpResult:
        return self.servers.call(
            tool, call.arguments, self.settings.run_timeout, lambda: step.control.stopped
        )

    def _result(self, chat: OpenChat, call: Call, answer: McpResult, began: float) -> Result:
        record = self.files.record(chat, call.id)
        output = OutputBuffer(record, self.settings.output_limit, self.files.secrets.masker(chat.owner))
        for content in (content for content in answer.contents if content.text):
            if content.image:
                output.add_display(
                    Output("display", {"text/plain": content.text, "image/*": content.image}), record
                )
            else:
                output.add(Output.plain("error" if answer.state == "failed" else "display", content.text))
        if answer.problem:
            output.note(answer.problem)
        elif not answer.text:
            output.add(Output.plain("display", "[The tool's result is empty.]"))
        size = output.close()
        return Result(output.outputs(), tuple(output.notes), seconds=time.monotonic() - began, log_size=size)
