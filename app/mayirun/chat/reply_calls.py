"""Which of the things that a model writes are calls of our tools, and each as a `Call` that is not yet stored."""

import json
from collections.abc import Container, Mapping
from dataclasses import replace
from types import MappingProxyType

from mayirun.chat.gate import MAX_CODE
from mayirun.chat.mcp_calls import checked_arguments
from mayirun.errors import Refusal
from mayirun.mcp_client.tools import McpTool
from mayirun.messages import TOOL_NAMES, Call, Form, Language, Note, Result, new_id
from mayirun.prompting.prompt import CODE_SCHEMA
from mayirun.toolcalls import events
from mayirun.toolcalls.literals import BadLiteral, read_json
from mayirun.toolcalls.scanner import Scanner

LANGUAGES: dict[str, Language] = {
    "code_interpreter": "python",
    "python": "python",
    "run_js": "javascript",
    "javascript": "javascript",
}
RUN_FENCES = {"run-python": "python", "run-js": "javascript"}
EXAMPLE_FENCES = dict.fromkeys(["python", "python3", "py"], "python") | dict.fromkeys(
    ["javascript", "js"], "javascript"
)
_NONE: Mapping[str, McpTool] = MappingProxyType({})


def scanner(examples_halt: bool, mcp_tools: Mapping[str, McpTool] = _NONE) -> Scanner:
    fences = RUN_FENCES | (EXAMPLE_FENCES if examples_halt else {})
    schemas = dict.fromkeys(LANGUAGES, CODE_SCHEMA) | {name: tool.schema for name, tool in mcp_tools.items()}
    return Scanner(schemas, fences=fences, tag=True, json_anywhere=True)


def from_native(name: str, arguments: str, mcp_tools: Container[str] = ()) -> Call:
    if not name:
        return _unreadable(
            arguments, "native", "The call could not be read; its arguments must be valid JSON."
        )
    values = _json(arguments)
    if name in mcp_tools:
        return _mcp_call(name, values if arguments.strip() else {}, "native", f"{name}({arguments})")
    return _read(name, values if isinstance(values, dict) else {}, "native", f"{name}({arguments})")


def from_text(
    event: events.Found | events.Incomplete | events.Malformed, mcp_tools: Container[str] = ()
) -> Call:
    if isinstance(event, events.Malformed):
        return _unreadable(event.raw, "markup", event.problem)
    kind, _, label = event.dialect.partition(":")
    form: Form = "tag" if kind == "tag" else "markup"
    if kind == "fence":
        form = "example" if label in EXAMPLE_FENCES else "fence"
    if event.name in mcp_tools:
        # The tag has room for one text, which for such a tool is its arguments.
        given = _json(event.arguments.get("code", "")) if kind == "tag" else event.arguments
        call = _mcp_call(event.name, given, "markup", f"{event.name}({json.dumps(event.arguments)})")
        return replace(call, complete=isinstance(event, events.Found))
    if isinstance(event, events.Found):
        match _json(str(event.arguments.get("code"))) if mcp_tools else None:  # A call, in a block of code.
            case {"name": str(name), "arguments": given} if name in mcp_tools:
                return _mcp_call(name, given, "markup", f"{name}({json.dumps(given)})")
        return _read(event.name, event.arguments, form, f"{event.name}({json.dumps(event.arguments)})")
    code = str(event.arguments.get("code") or event.raw)[:MAX_CODE]
    return replace(_call(LANGUAGES.get(event.name, "python"), code, form), complete=False)


def _json(text: str) -> object:
    try:
        return read_json(text)
    except BadLiteral:
        return None


def _mcp_call(name: str, arguments: object, form: Form, raw: str) -> Call:
    try:
        return Call(new_id(), 0, 0, 0, name, checked_arguments(arguments), form)
    except Refusal as refusal:
        return _unreadable(raw, form, str(refusal))


def _read(name: str, arguments: dict[str, object], form: Form, raw: str) -> Call:
    if name not in LANGUAGES:
        return _unreadable(raw, form, f"There is no tool called {name[:80]}; use code_interpreter or run_js.")
    code = arguments.get("code", next(iter(arguments.values())) if len(arguments) == 1 else None)
    if not isinstance(code, str) or not code.strip():
        return _unreadable(raw, form, 'The call has no code; it needs one text argument, "code".')
    if len(code) > MAX_CODE:
        return _unreadable(raw, form, f"The code is longer than the limit of {MAX_CODE:,} characters.")
    return _call(LANGUAGES[name], code.replace("\r\n", "\n").strip("\n"), form)


def _unreadable(raw: str, form: Form, problem: str) -> Call:
    shortened = raw if len(raw) <= 2000 else raw[:2000] + " [...]"
    return replace(
        _call("python", shortened, form), state="unreadable", result=Result(notes=(Note(encodable(problem)),))
    )


def _call(language: Language, code: str, form: Form) -> Call:
    return Call(new_id(), 0, 0, 0, TOOL_NAMES[language], {"code": encodable(code)}, form)


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which cannot be stored or sent on."""
    return text if text.isascii() else text.encode(errors="replace").decode()
