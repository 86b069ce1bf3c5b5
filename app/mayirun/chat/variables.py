"""A chat's saved Python variables: where they are kept, which of them are lost, and starting afresh.

The chat names the snapshot that its variables are in, and a worker takes that up at the next run. So Undo and a
restart only change a name here, and nothing that a worker saved is loaded outside an approved run.
"""

import json
import math
import os
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from pydantic import ValidationError

from mayirun.chat.effects import listed
from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Refusal
from mayirun.execution.interface import Executor
from mayirun.messages import ChatInfo, Note, SavedVariables, Variable, blobs_of
from mayirun.store import codec
from mayirun.workspace.snapshots import Snapshots

LOST = "lost"  # It names no snapshot.
NO_ROOM = "saving it would pass the limit on disk for Undo"
ALL_LOST = Note(
    "Python was restarted, so variables from earlier runs are gone. Files are kept.", "variables_lost"
)


def read(snapshots: Snapshots, snapshot: str) -> SavedVariables | None:
    if not snapshot:
        return SavedVariables()
    try:
        return replace(codec.build(SavedVariables, json.loads(snapshots.text(snapshot))), id=snapshot)
    except Refusal:
        return None


def _write(snapshots: Snapshots, saved: SavedVariables) -> str:
    return snapshots.keep(blobs_of(saved.variables), codec.dump(replace(saved, id="")))


class RunVariables:
    """The `VariableStore` of one run. What the worker says and sends is untrusted."""

    def __init__(self, snapshots: Snapshots, snapshot: str, sealed: bool, limit: int) -> None:
        self._snapshots, self._sealed = snapshots, sealed
        self._limit = self._room = limit
        self.wanted = read(snapshots, snapshot) or SavedVariables(id=snapshot)

    def has_blob(self, digest: str) -> bool:
        return bool(self._snapshots.blob_size(digest))

    def add_blob(self, file: BinaryIO) -> None:
        if (size := max(file.seek(0, os.SEEK_END), 4096)) > self._room:
            raise Refusal(NO_ROOM)
        self._room -= size
        self._snapshots.add_blob(file)

    def open_blob(self, digest: str) -> BinaryIO:
        return self._snapshots.open_blob(digest)

    def commit(self, description: bytes, worker: str) -> str:
        try:
            variables = codec.build(tuple[Variable, ...], json.loads(description))
            variables = self._within_limit(variables)
            holder = worker if any(variable.problem for variable in variables) else ""
            return _write(self._snapshots, SavedVariables(variables, self._sealed, holder))
        except (Refusal, ValidationError, ValueError, RecursionError):
            return ""

    def _within_limit(self, variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
        """The smallest are saved first. One that lacks a blob is left out too."""
        sizes = {digest: self._snapshots.blob_size(digest) or math.inf for digest in blobs_of(variables)}
        room, left_out = float(self._limit), set()
        for each in sorted(variables, key=lambda each: sum(sizes[digest] for digest in blobs_of([each]))):
            if (needed := sum(sizes[digest] for digest in blobs_of([each]))) > room:
                left_out.add(each.group)
            else:
                room -= needed
                sizes |= dict.fromkeys(blobs_of([each]), 0)
        unsaved = partial(replace, group="", parts=(), problem=NO_ROOM)
        return tuple(unsaved(each) if each.group in left_out else each for each in variables)


class ChatVariables:
    def __init__(self, files: ChatFiles, executor: Executor) -> None:
        self._files, self._executor = files, executor

    def current(self, chat: OpenChat, info: ChatInfo) -> SavedVariables | None:
        return read(self._files.snapshots(chat), info.variables) if info.variables else SavedVariables()

    def shown(self, chat: OpenChat, saved: SavedVariables | None) -> list[Variable]:
        """With the attached tables and texts that no run has loaded yet. Modules come last."""
        found = {each.name: each for each in (saved.variables if saved else ()) if each.is_shown}
        for file in chat.repo.files().values():
            if file.document:
                found.setdefault(
                    file.variable, Variable(file.variable, "str", "", preview=file.document.opening[:80])
                )
            for table in file.tables:
                shape, preview = (
                    (table.rows, len(table.columns)),
                    "  ".join(c.name for c in table.columns[:6]),
                )
                kind = "DuckDBPyRelation" if table.is_relation else "DataFrame"
                found.setdefault(table.variable, Variable(table.variable, kind, "", shape, "row", preview))
        return sorted(found.values(), key=lambda each: (each.type == "module", each.name))

    def losses(self, chat: OpenChat, info: ChatInfo) -> tuple[Note | None, SavedVariables | None]:
        """What the next run will lack, if anything, and what it will have."""
        saved = self.current(chat, info)
        if not (info.variables and (path := self._files.path(info))):
            return None, saved
        worker, held = self._executor.worker_id(path), self._executor.variables_held(path)
        if saved is None:
            return (None, None) if held == info.variables else (ALL_LOST, SavedVariables())
        if saved.sealed and not self._executor.sandbox.confined:
            return ALL_LOST, SavedVariables()
        gone = [each for each in saved.variables if each.problem and saved.worker != worker]
        cause = "could not be saved"
        if saved.sealed and info.network:
            gone += [each for each in saved.variables if not (each.plain or each in gone)]
            cause = "cannot come along when the network is switched on"
        if not (names := [each.name for each in gone if each.is_shown]):
            return None, saved
        text = f"Python was restarted. Its variables are kept, except those that {cause}: {listed(names)}."
        left = tuple(each for each in saved.variables if each not in gone)
        return Note(text, "variables_missing"), replace(saved, variables=left)

    def take_losses(self, chat: OpenChat) -> list[Note]:
        """Inside `chat.change()`. Each loss is returned once, for the caller to tell of."""
        note, left = self.losses(chat, chat.repo.info())
        if not (note and left):
            return []
        try:
            snapshot = _write(self._files.snapshots(chat), left) if left.id else ""
        except Refusal:
            note, snapshot = ALL_LOST, ""
        chat.repo.update(variables=snapshot)
        return [note]

    def announce_losses(self, chat: OpenChat) -> None:
        if notes := self.take_losses(chat):
            chat.repo.append("app", *notes)

    def restart(self, chat: OpenChat) -> None:
        with self._files.between_runs(chat, alone=True):
            self._files.retire_worker(chat)
            with chat.change():
                chat.repo.update(variables=chat.repo.info().variables and LOST)
