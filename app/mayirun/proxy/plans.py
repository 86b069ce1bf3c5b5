"""The ways of putting a request to a model server, and which to try when it refuses one."""

import re
from dataclasses import dataclass, replace
from typing import Any

from mayirun.models.protocol import ModelError, ModelMissing, Request, ToolsUnsupported, WindowExceeded
from mayirun.proxy import prompt
from mayirun.proxy.completions_request import ApiMessage, ClientRequest
from mayirun.proxy.schemas import calls_schema

_ABOUT_TOOLS = re.compile(r"tool|function|template|schema|unmarshal", re.IGNORECASE)
_ABOUT_FORMAT = re.compile(r"format|schema|grammar|json", re.IGNORECASE)
_ABOUT_ROLES = re.compile(r"system (role|message|prompt)|alternate|role.*system", re.IGNORECASE)


@dataclass(frozen=True)
class RequestPlan:
    native: bool = False  # The tools go in the request's `tools`, not in the prompt.
    constrained: bool = False  # A schema limits what the model can write.
    system: bool = True  # The template has a system role.


def in_prompt(ask: ClientRequest) -> RequestPlan:
    # The client's own schema would leave the model no way to write a call, so ours must take its place.
    return RequestPlan(
        constrained=bool(ask.tools) and (ask.must_call or prompt.answer_schema(ask) is not None)
    )


def after_refusal(plan: RequestPlan, ask: ClientRequest, error: ModelError) -> RequestPlan | None:
    """A plan that asks less of the server, if its words suggest that this would help."""
    if isinstance(error, WindowExceeded | ModelMissing) or error.status not in (0, 400, 422, 500, 501):
        return None
    said = error.server_message
    if plan.native:
        refused = (
            isinstance(error, ToolsUnsupported) or _ABOUT_TOOLS.search(said) or _ABOUT_ROLES.search(said)
        )
        return in_prompt(ask) if refused else None
    if plan.system and _ABOUT_ROLES.search(said):
        return replace(plan, system=False)
    if plan.constrained and said and (error.status in (400, 422) or _ABOUT_FORMAT.search(said)):
        return replace(plan, constrained=False)
    return None


def request_for(ask: ClientRequest, plan: RequestPlan, messages: list[ApiMessage]) -> Request:
    options = dict(ask.options)
    if plan.native:
        tools = [{"type": "function", "function": t.declaration() | t.extras} for t in ask.tools.values()]
        return Request(ask.model, prompt.with_native_calls(messages), tools, options | _choice(ask))
    if plan.constrained:
        schema = calls_schema(
            [*ask.tools.values()], ask.parallel, None if ask.must_call else prompt.answer_schema(ask)
        )
        options["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
    elif in_prompt(ask).constrained:
        options.pop("response_format", None)
    instructions = prompt.instructions(ask, constrained=plan.constrained) if ask.tools else ""
    return Request(ask.model, prompt.as_text(messages, instructions, system=plan.system), (), options)


def _choice(ask: ClientRequest) -> dict[str, Any]:
    choice: dict[str, Any] = {} if ask.parallel else {"parallel_tool_calls": False}
    if ask.must_call:
        # A named tool is the only one sent, so this means the same, and more servers understand it.
        choice["tool_choice"] = "required"
    return choice
