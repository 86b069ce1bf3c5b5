"""Which of the things that a model writes are calls of our tools, and each as a `Call` that is not yet stored."""

import json
from dataclasses import replace

from mayirun.chat.gate import MAX_CODE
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


def scanner(examples_halt: bool) -> Scanner:
    fences = RUN_FENCES | (EXAMPLE_FENCES if examples_halt else {})
    return Scanner(dict.fromkeys(LANGUAGES, CODE_SCHEMA), fences=fences, tag=True, json_anywhere=True)


def from_native(name: str, arguments: str) -> Call:
    if not name:
        return _unreadable(
            arguments, "native", "The call could not be read; its arguments must be valid JSON."
        )
    try:
        values = read_json(arguments)
    except BadLiteral:
        values = None
    return _read(name, values if isinstance(values, dict) else {}, "native", f"{name}({arguments})")


def from_text(event: events.Found | events.Incomplete | events.Malformed) -> Call:
    if isinstance(event, events.Malformed):
        return _unreadable(event.raw, "markup", event.problem)
    kind, _, label = event.dialect.partition(":")
    form: Form = "tag" if kind == "tag" else "markup"
    if kind == "fence":
        form = "example" if label in EXAMPLE_FENCES else "fence"
    if isinstance(event, events.Found):
        return _read(event.name, event.arguments, form, f"{event.name}({json.dumps(event.arguments)})")
    code = str(event.arguments.get("code") or event.raw)[:MAX_CODE]
    return replace(_call(LANGUAGES.get(event.name, "python"), code, form), complete=False)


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
