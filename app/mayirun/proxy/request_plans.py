"""The ways of putting a request to a model server, and which to try when it refuses one."""

import re
from dataclasses import dataclass, replace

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
    inlined: bool = False  # Their schemas go without references.
    constrained: bool = False  # A schema limits what the model can write.
    system: bool = True  # The template has a system role.


def in_prompt(client_request: ClientRequest) -> RequestPlan:
    # The client's own schema would leave the model no way to write a call, so ours must take its place.
    needs_schema = client_request.must_call or client_request.answer_schema is not None
    return RequestPlan(constrained=bool(client_request.tools) and needs_schema)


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
    model, tools, options = (
        client_request.model,
        [*client_request.tools.values()],
        dict(client_request.options),
    )
    if plan.native:
        if not client_request.parallel:
            options["parallel_tool_calls"] = False
        if client_request.must_call:
            # A named tool is the only one sent, so this means the same, and more servers understand it.
            options["tool_choice"] = "required"
        declared = [{"type": "function", "function": tool.declaration(plan.inlined)} for tool in tools]
        return Request(model, prompt.with_native_calls(messages), declared, options)
    if plan.constrained:
        answer = None if client_request.must_call else client_request.answer_schema
        schema = {"name": "reply", "schema": calls_schema(tools, client_request.parallel, answer)}
        options["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif in_prompt(client_request).constrained:
        options.pop("response_format", None)
    instructions = prompt.instructions(client_request, constrained=plan.constrained) if tools else ""
    return Request(model, prompt.as_text(messages, instructions, system=plan.system), (), options)
