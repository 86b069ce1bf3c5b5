"""The branch in view as one Jupyter notebook that runs from top to bottom without mayirun.

Files follow the chat: an attachment appears where it was attached, as it then was. What a repeated run writes is not
packed. What any other run wrote is put in place after it.
"""

import base64
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import nh3

from mayirun.attached_files import File
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.errors import Refusal
from mayirun.export import markdown
from mayirun.export.files import ExportFiles
from mayirun.export.json_export import settled
from mayirun.export.json_format import MAX_DATA, MAX_FILES
from mayirun.export.notebook_bundle import NotebookBundle
from mayirun.export.notebook_cells import Cell, cell_for
from mayirun.messages import PLOTLY, SVG, VEGA_LITE, Call, Change, Message, Note, Output, Result, image_type

Json = dict[str, Any]

MAX_TABLES = 20
INTRODUCTION = (
    "Exported from mayirun. Run it from the top: the first cell unpacks the chat's data into a new folder beside this "
    "notebook. **The code runs here without a sandbox**, so read it first."
)
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_CREATED = re.compile(r"""create\s+(?:table|view)\s+(?:if\s+not\s+exists\s+)?["'`\[]?(\w+)""", re.IGNORECASE)


def as_notebook(chat: OpenChat, chat_service: ChatService) -> bytes:
    document = {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": KERNEL, "language_info": {"name": "python"}},
        "cells": [cell | {"id": f"cell-{n}"} for n, cell in enumerate(_Writer(chat, chat_service).cells())],
    }
    return json.dumps(document, ensure_ascii=False, indent=1).encode(errors="replace")


class _Writer:
    def __init__(self, chat: OpenChat, chat_service: ChatService) -> None:
        self._export_files, self._bundle = ExportFiles(chat, chat_service.files, MAX_DATA), NotebookBundle()
        self._chat, self._chat_service = chat, chat_service
        self._history = self._export_files.masked(chat.history())
        self._calls = [settled(call) for message in self._history for call in message.calls]
        self._plans = {call.id: cell_for(call) for call in self._calls}
        self._cells: list[Json] = []
        replays = [call for call in self._calls if call.form == "replay" and call.state == "finished"]
        self._last_replay = max((call.message for call in replays), default=0)
        self._own_df = False

    def cells(self) -> list[Json]:
        self._database()
        early = len(self._cells)
        for message in self._history:
            self._message(message)
        # Packed last, since they matter least, but in place before any run.
        story, self._cells = self._cells[early:], self._cells[:early]
        self._other_files()
        missing = ", ".join(self._export_files.left_out)
        warning = missing and f"Left out, as too large or no longer kept: {missing}."
        title = f"# {markdown.literal(self._export_files.masked(self._chat.repo.info()).title or 'Chat')}"
        setup = _code_cell(self._bundle.cell(), {"jupyter": {"source_hidden": True}})
        return [_text_cell([title, INTRODUCTION, markdown.literal(warning)]), setup, *self._cells, *story]

    def _say(self, *blocks: str) -> None:
        if any(blocks):
            self._cells.append(_text_cell(blocks))

    def _do(self, lines: Iterable[str]) -> None:
        if source := "\n".join(lines):
            self._cells.append(_code_cell(source, {}))

    def _message(self, message: Message) -> None:
        self._say(*markdown.said(message))
        if message.file:
            self._attachment(message.id, message.file)
        for call in map(settled, message.calls):
            self._call(call, self._plans[call.id])
        self._say(*markdown.notes(message))
        self._restart_if_told(message.id, message.notes)

    def _attachment(self, message: int, file: File) -> None:
        lines = [self._as_found(file.name, [call for call in self._calls if call.message > message])]
        if file.has_variables:
            options = {name: value for name, value in asdict(file.options).items() if value}
            options["guessed"] = file.guessed
            options |= {"as_relation": True} if file.is_relation else {}
            options |= {"keep_df": True} if self._own_df else {}
            more = "".join(f", {name}={value!r}" for name, value in options.items())
            lines.append(f"_chat.read({file.name!r}, {file.variable!r}{more})")
        self._do(lines)

    def _call(self, call: Call, plan: Cell) -> None:
        result = call.result or Result()
        self._restart_if_told(call.message, result.notes)
        if plan.source:
            lines = [self._output(call, output) for output in result.outputs]
            # IPython takes even a clean exit for an error.
            tags = {"tags": ["raises-exception"]} if plan.reads & {"exit", "quit", "SystemExit"} else {}
            self._cells.append(_code_cell(plan.source, tags) | {"outputs": lines})
            self._own_df = self._own_df or "df" in plan.assigns
            self._say(markdown.remarks(call, plan.remark))
        else:
            self._say(*markdown.quoted(call, self._export_files), markdown.remarks(call, plan.remark))
        if not (plan.whole or result.undone):
            self._apply(result.changes)

    def _restart_if_told(self, message: int, notes: Iterable[Note]) -> None:
        """Not where running the earlier steps again has brought the variables back."""
        if message > self._last_replay and any(note.kind in ("variables_lost", "imported") for note in notes):
            self._own_df = False
            self._do(["_chat.restart()"])

    # Files

    def _put(self, path: str, content: bytes | None) -> str:
        if content is None:
            return f"_chat.put({path!r})  # Not packed: it is copied from beside this notebook."
        return f"_chat.put({path!r}, {self._bundle.add(content)!r})"

    def _apply(self, changes: Sequence[Change]) -> None:
        lines = []
        for change in changes:
            if change.kind == "deleted":
                lines.append(f"_chat.remove({change.path!r})")
            elif change.digest:
                lines.append(self._put(change.path, self._export_files.version(change.path, change.digest)))
        self._do(lines)

    def _reversal(self, result: Result) -> tuple[Change, ...]:
        if result.snapshot and result.after:
            with suppress(Refusal):
                return self._chat_service.files.snapshots(self._chat).changes(result.after, result.snapshot)
        return ()

    def _as_found(self, path: str, later: Sequence[Call]) -> str:
        """A file as it was before any of these runs changed it."""
        for result in (call.result for call in later if call.result and not call.result.undone):
            if any(change.path == path for change in result.changes):
                digest = next((each.digest for each in self._reversal(result) if each.path == path), "")
                # Today's file would give other results without a word.
                return self._put(path, self._export_files.version(path, digest))
        return self._put(path, self._export_files.file(path))

    def _other_files(self) -> None:
        """Those that this branch neither attached nor made, such as another branch's."""
        first: dict[str, str] = {}
        for message in self._history:
            if message.file:
                first.setdefault(message.file.name, "created")
            for result in (call.result for call in message.calls if call.result):
                for change in result.changes:
                    first.setdefault(change.path, change.kind)
        lines = [self._as_found(path, self._calls) for path, kind in first.items() if kind != "created"]
        for path in self._export_files.paths([], MAX_FILES):
            if path not in first and (content := self._export_files.file(path)) is not None:
                lines.append(self._put(path, content))
        self._do(lines)

    def _database(self) -> None:
        if not any("sql" in plan.reads - plan.assigns for plan in self._plans.values()):
            return
        code = "\n".join(plan.source for plan in self._plans.values()).lower()
        # A table that the chat made and filled would get its rows twice.
        made = set(_CREATED.findall(code))
        lines: list[str] = []
        for name in self._chat_service.user_data.tables(self._chat.owner):
            if name.lower() not in made and re.search(rf"\b{re.escape(name.lower())}\b", code):
                fits = len(lines) < MAX_TABLES and self._bundle.size < MAX_DATA
                if member := fits and self._bundle.add_table(
                    self._chat_service.user_data, self._chat.owner, name
                ):
                    lines.append(f"_chat.table({member!r})  # {name!r}")
                else:
                    self._export_files.left_out.append(f"the database table {name}")
        self._say(
            "> `sql` works on a scratch database here. Tables that the code creates start empty, and others that it "
            "names are as they were at the export, so its results can differ from the chat's."
        )
        self._do(lines)

    def _figure(self, call: Call, output: Output) -> Json:
        is_wanted = output.file_type in (PLOTLY, VEGA_LITE, SVG) and not output.image
        if is_wanted and (content := self._export_files.record(call, output.file)):
            with suppress(ValueError, RecursionError):
                return {
                    output.file_type: content.decode() if output.file_type == SVG else json.loads(content)
                }
        return {}

    def _output(self, call: Call, output: Output) -> Json:
        if output.kind == "error":
            name, _, value = output.text.rpartition("\n")[2].partition(": ")
            return {"output_type": "error", "ename": name, "evalue": value, "traceback": [output.text]}
        if output.kind in ("value", "display"):
            data = {"text/plain": output.text} | self._figure(call, output)
            if text := output.data.get("text/markdown"):
                data["text/markdown"] = text
            if output.html:
                data["text/html"] = nh3.clean(output.html)
            if output.image and (image := self._export_files.record(call, output.image)):
                data[image_type(output.image)] = base64.b64encode(image).decode()
            return {"output_type": "display_data", "data": data, "metadata": {}}
        text = output.text if output.kind in ("stdout", "stderr") else output.text.rstrip("\n") + "\n"
        return {
            "output_type": "stream",
            "name": "stderr" if output.kind == "stderr" else "stdout",
            "text": text,
        }


def _text_cell(blocks: Iterable[str]) -> Json:
    return {"cell_type": "markdown", "metadata": {}, "source": "\n\n".join(filter(None, blocks))}


def _code_cell(source: str, metadata: Json) -> Json:
    return {
        "cell_type": "code",
        "metadata": metadata,
        "source": source,
        "execution_count": None,
        "outputs": [],
    }
