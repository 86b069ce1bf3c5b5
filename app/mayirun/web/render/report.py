"""The branch in view as one HTML file: questions, answers and results, with all that they need inside it."""

import base64
import time
from dataclasses import dataclass

from flask import render_template

from mayirun.chat import figure_sources
from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import PAGE, OpenChat
from mayirun.export.files import ExportFiles
from mayirun.messages import Call, Message, Output
from mayirun.settings import MB
from mayirun.web.render import frames
from mayirun.web.render.sanitising import without_script
from mayirun.web.routes.files import is_image, media_type

MAX_DATA = 50 * MB  # of pictures, figures and sounds
STYLES = ("page.css", "thread.css", "card.css", "outputs.css", "report.css")


@dataclass(frozen=True)
class Shown:
    """An output, with its file's content if it has one."""

    output: Output
    kind: str = ""  # "image", "audio", or the kind of its frame.
    content: str = ""


@dataclass(frozen=True)
class Step:
    call: Call
    shown: list[Shown]


@dataclass(frozen=True)
class Entry:
    message: Message
    steps: list[Step]
    lacks_run: bool


def as_report(chat: OpenChat, files: ChatFiles) -> bytes:
    export_files = ExportFiles(chat, files, MAX_DATA)
    history, entries = export_files.masked(chat.history()), []
    for at, message in enumerate(history):
        steps = [Step(call, _results(call, export_files)) for call in message.calls if _counts(call)]
        if steps or not message.calls:  # The words around an attempt that failed go with it.
            is_answer = message.role == "assistant" and not message.calls
            lacks_run = (
                is_answer and figure_sources.find(message.text, history[max(0, at - PAGE) : at]).lacks_run
            )
            entries.append(Entry(message, steps, lacks_run))
    used = {shown.kind for entry in entries for step in entry.steps for shown in step.shown}
    kinds = sorted(used & set(frames.KINDS.values()))
    script = frames.static_text("output_frames.js") if kinds else ""
    sources = [frames.hash_source(script), *map(frames.script_sources, kinds)] if kinds else ["'none'"]
    return render_template(
        "report.html",
        title=export_files.masked(chat.repo.info()).title or "Chat",
        date=time.strftime("%Y-%m-%d"),
        entries=entries,
        left_out=export_files.left_out,
        policy=frames.policy(" ".join(sources)),
        style="\n".join(map(frames.static_text, STYLES)),
        documents={kind: frames.document(kind) for kind in kinds},
        script=script,
    ).encode(errors="replace")


def _counts(call: Call) -> bool:
    """An answer may rest on what a run showed or did before it failed."""
    if not call.result or call.result.undone:
        return False
    has_shown = any(output.kind not in ("stderr", "error") for output in call.result.outputs)
    return call.state == "finished" or has_shown or bool(call.result.changes or call.result.told_effects)


def _results(call: Call, export_files: ExportFiles) -> list[Shown]:
    assert call.result
    shown = [_shown(call, output, export_files) for output in call.result.outputs if output.kind != "stderr"]
    for change in call.result.changes:
        is_unseen_picture = (
            change.digest and is_image(change.path) and change.path not in call.result.shown_files
        )
        if is_unseen_picture and (data := export_files.version(change.path, change.digest)):
            shown.append(Shown(Output.plain("display", change.path), "image", _data_url(change.path, data)))
    return shown


def _shown(call: Call, output: Output, export_files: ExportFiles) -> Shown:
    name = output.image or output.file
    if not name or name.endswith(".csv") or not (data := export_files.record(call, name)):
        return Shown(output)
    if not (kind := frames.KINDS.get(output.file_type)):
        return Shown(output, "image" if is_image(name) else "audio", _data_url(name, data))
    text = data.decode(errors="replace")
    # A report is passed on to people who never saw the code, so no page runs in it.
    return (
        Shown(output, "styled", without_script(text)) if name.endswith(".html") else Shown(output, kind, text)
    )


def _data_url(name: str, data: bytes) -> str:
    return f"data:{media_type(name)};base64,{base64.b64encode(data).decode()}"
