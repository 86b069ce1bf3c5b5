"""The branch in view as Markdown. A notebook's text cells are made of the same pieces."""

import base64
import re
from collections.abc import Iterator

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.export.files import ExportFiles
from mayirun.export.json_export import settled
from mayirun.export.json_format import MAX_DATA
from mayirun.messages import SVG, Call, Message, Result, image_type
from mayirun.prompting.wording import fenced

SPEAKERS = {"user": "You", "assistant": "Model"}
ENDINGS = {
    "failed": "This run failed.",
    "timed_out": "This run timed out.",
    "stopped": "This run was stopped.",
    "interrupted": "This run was interrupted.",
    "cancelled": "Cancelled, not run.",
    "edited": "Replaced by an edit, not run.",
    "shown": "Shown, not run.",
    "skipped": "Not run.",
    "unreadable": "This call could not be read, and was not run.",
}
_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&$]|^[-+=]|(?<=\d)[.)](?= )")
_FENCE = re.compile(r"^( {0,3})(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)


def as_markdown(chat: OpenChat, files: ChatFiles) -> bytes:
    export_files = ExportFiles(chat, files, MAX_DATA)
    blocks = [f"# {literal(export_files.masked(chat.repo.info()).title or 'Chat')}"]
    for message in export_files.masked(chat.history()):
        blocks += said(message)
        for call in map(settled, message.calls):
            blocks += [*quoted(call, export_files), remarks(call)]
        blocks += notes(message)
    if export_files.left_out:
        blocks.append(literal(f"Left out: {', '.join(export_files.left_out)}."))
    return ("\n\n".join(block for block in blocks if block) + "\n").encode(errors="replace")


def literal(text: str) -> str:
    """One line that means no more than it says."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def said(message: Message) -> Iterator[str]:
    if message.role in SPEAKERS:
        yield f"## {SPEAKERS[message.role]}"
    if thinking := message.thinking.strip():
        yield f"<details><summary>Thinking</summary>\n\n{fenced(thinking)}\n\n</details>"
    if text := message.text.strip("\n"):
        yield (
            _closed(text)
            if message.role != "user"
            else fenced(text.rstrip())
            if "\n" in text
            else literal(text)
        )
    for written, printed in message.slips:
        yield literal(f"The reply says {written}, but the run printed {printed}.")
    if file := message.file:
        tables = ", ".join(f"`{table.variable}` ({table.rows:,} rows)" for table in file.tables)
        variables = f"`{file.variable}`" if file.document else tables
        yield f"Attached {literal(file.name)}{variables and f', read as {variables}'}."
    if sources := dict.fromkeys(one.file if one.whole else one.source for one in message.passages):
        yield f"> The model was given: {literal('; '.join(sources))}."


def notes(message: Message) -> list[str]:
    """Not what the model was told of the person's tools and tables, which have no part in this chat."""
    return [f"> {literal(note.text)}" for note in message.notes if note.kind not in ("inventory", "guide")]


def quoted(call: Call, export_files: ExportFiles) -> Iterator[str]:
    """A call's code and all that it showed."""
    if call.is_mcp:
        yield literal(f"A call of the MCP tool {call.tool}:")
    yield fenced(call.code.rstrip(), "text" if call.state == "unreadable" else call.language)
    for output in (call.result or Result()).outputs:
        name = output.image or (output.file if output.file_type == SVG else "")
        if name and (image := export_files.record(call, name)):
            address = f"data:{image_type(name) or SVG};base64,{base64.b64encode(image).decode()}"
            yield f"![{literal(output.text)}]({address})"
        elif markdown := output.data.get("text/markdown"):
            yield _closed(markdown.strip("\n"))
        elif output.text.strip():
            yield fenced(output.text.rstrip())


def remarks(call: Call, *more: str) -> str:
    result = call.result or Result()
    changes = ", ".join(f"{change.kind} {change.path}" for change in result.changes)
    effects = "; ".join(result.told_effects)
    sentences = [
        ENDINGS.get(call.state, ""),
        call.package and f"It needs the package {call.package}.",
        result.reason and f"Reason: {result.reason}",
        *(note.text for note in result.notes),
        changes and f"Files: {changes}.",
        effects and f"Changes: {effects}.",
        "It was undone later." * result.undone,
        *more,
    ]
    text = literal(" ".join(filter(None, sentences)))
    return text and f"> {text}"


def _closed(text: str) -> str:
    """A reply that broke off inside a fence must not swallow the rest of the document."""
    indent = opened = ""
    for found in _FENCE.finditer(text):
        if not opened:
            indent, opened = found[1], found[2]
        elif found[2].startswith(opened) and not found[3].strip():
            opened = ""
    return f"{text}\n{indent}{opened}" if opened else text
