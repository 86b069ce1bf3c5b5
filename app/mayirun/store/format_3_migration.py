"""Converts records of formats 1 and 2, in databases and in exports. Like a shipped migration, it never changes.

Those formats told notes apart by their English words, and this is the only place that still reads them.
"""

import json
from typing import Any

Json = dict[str, Any]

_KINDS = {
    "Hint: ": "hint",
    "Not run: it was sent back to the model.": "sent_back",
    "Not run: this is the same code as last time.": "repeated",
    "The model was not shown ": "unseen_image",
    "Undo put the files back ": "undo",
    "This chat was imported. ": "imported",
    "Python was restarted, so the variables of this branch": "branch_restart",
}


def note_kind(text: str, stored: str = "plain") -> str:
    return next((kind for start, kind in _KINDS.items() if text.startswith(start)), stored)


def part(old: Json) -> Json:
    return old | {"kind": note_kind(old["text"], old["kind"])} if old["type"] == "note" else old


def result(old: Json) -> Json:
    notes = [{"text": text, "kind": note_kind(text)} for text in old["notes"]]
    return old | {"outputs": [_output(output) for output in old["outputs"]], "notes": notes}


def _output(old: Json) -> Json:
    data = {"text/plain": old["text"]}
    if old["html"]:
        data["text/html"] = old["html"]
    if name := old["image"]:
        data["image/" + name.rpartition(".")[2].replace("jpg", "jpeg")] = name
    is_password = old["kind"] == "input" and old["text"].endswith("(hidden)")
    return {"kind": "password" if is_password else old["kind"], "data": data}


SQL_FUNCTIONS = {
    "format_3_tool": lambda language: "run_js" if language == "javascript" else "code_interpreter",
    "format_3_arguments": lambda code: json.dumps({"code": code}),
    "format_3_parts": lambda parts: json.dumps([part(old) for old in json.loads(parts)]),
    "format_3_result": lambda old: old and json.dumps(result(json.loads(old))),
}
