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


def in_prompt(client_request: ClientRequest) -> RequestPlan:
    # The client's own schema would leave the model no way to write a call, so ours must take its place.
    return RequestPlan(
        constrained=bool(client_request.tools)
        and (client_request.must_call or prompt.answer_schema(client_request) is not None)
    )


def after_refusal(plan: RequestPlan, client_request: ClientRequest, error: ModelError) -> RequestPlan | None:
    """A plan that asks less of the server, if its words suggest that this would help."""
    if isinstance(error, WindowExceeded | ModelMissing) or error.status not in (0, 400, 422, 500, 501):
        return None
    said = error.server_message
    if plan.native:
        refused = (
            isinstance(error, ToolsUnsupported) or _ABOUT_TOOLS.search(said) or _ABOUT_ROLES.search(said)
        )
        return in_prompt(client_request) if refused else None
    if plan.system and _ABOUT_ROLES.search(said):
        return replace(plan, system=False)
    if plan.constrained and said and (error.status in (400, 422) or _ABOUT_FORMAT.search(said)):
        return replace(plan, constrained=False)
    return None


def request_for(client_request: ClientRequest, plan: RequestPlan, messages: list[ApiMessage]) -> Request:
    options = dict(client_request.options)
    if plan.native:
        tools = [
            {"type": "function", "function": t.declaration() | t.extras}
            for t in client_request.tools.values()
        ]
        return Request(
            client_request.model, prompt.with_native_calls(messages), tools, options | _choice(client_request)
        )
    if plan.constrained:
        schema = calls_schema(
            [*client_request.tools.values()],
            client_request.parallel,
            None if client_request.must_call else prompt.answer_schema(client_request),
        )
        options["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
    elif in_prompt(client_request).constrained:
        options.pop("response_format", None)
    instructions = (
        prompt.instructions(client_request, constrained=plan.constrained) if client_request.tools else ""
    )
    return Request(
        client_request.model, prompt.as_text(messages, instructions, system=plan.system), (), options
    )


def _choice(client_request: ClientRequest) -> dict[str, Any]:
    choice: dict[str, Any] = {} if client_request.parallel else {"parallel_tool_calls": False}
    if client_request.must_call:
        # A named tool is the only one sent, so this means the same, and more servers understand it.
        choice["tool_choice"] = "required"
    return choice
