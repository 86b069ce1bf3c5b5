"""A chat's folder: where it is, attaching files to it, and reading their tables."""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from mayirun.chat.quota import Quota
from mayirun.chat.room import Room
from mayirun.chat.steps import Running
from mayirun.errors import Conflict, NotFound, Refusal, TooLarge
from mayirun.messages import Chat, File, Note, ReadOptions
from mayirun.runtimes.jobs import Place, TableSource
from mayirun.runtimes.pool import Runtimes
from mayirun.settings import MB, Settings
from mayirun.store.data_dir import DataDir
from mayirun.workspace import descent
from mayirun.workspace.folder import Entry, Folder, remove_tree
from mayirun.workspace.snapshots import Snapshots

MAX_ATTACHMENTS = 200  # in one chat
TABLE_SUFFIXES = {
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".json",
    ".jsonl",
    ".ndjson",
}
_TAKEN_NAMES = {*dir(builtins), *keyword.kwlist, "df", "pd", "np", "plt", "sql", "math", "os", "re", "json"}


def variable_for(name: str, taken: Collection[str]) -> str:
    """`costs.csv` gives `costs`; empty for a file that is not a table."""
    path = PurePosixPath(name)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return ""
    letters = (c if f"_{c}".isidentifier() else " " for c in unicodedata.normalize("NFKC", path.stem).lower())
    stem = re.sub(r"[ _]+", "_", "".join(letters)).strip("_")[:40] or "table"
    if not stem.isidentifier():
        stem = f"table_{stem}"
    elif stem in _TAKEN_NAMES:
        stem += "_table"
    return next(v for n in range(1, len(taken) + 2) if (v := stem if n == 1 else f"{stem}_{n}") not in taken)


class Files:
    def __init__(self, data: DataDir, runtimes: Runtimes, quota: Quota, settings: Settings) -> None:
        self._data, self._runtimes, self._settings = data, runtimes, settings
        self.quota = quota

    # Where things are

    def path(self, chat: Chat) -> Path | None:
        return self._data.folders(chat.owner) / chat.folder if chat.folder else None

    def folder(self, chat: Chat) -> Folder | None:
        return Folder(path) if (path := self.path(chat)) else None

    def place(self, room: Room) -> Place:
        """The chat's folder is made on first need, so that it can be a ready worker's."""
        parent, site = self._data.folders(room.owner), self._data.site(room.owner)
        try:
            with room.lock:
                if not room.chat().folder:
                    name = self._runtimes.new_folder(parent, site).name
                    with room.change():
                        room.update(folder=name)
                chat = room.chat()
            (parent / chat.folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"This chat's folder cannot be made: {descent.cause(error)}") from error
        return Place(parent / chat.folder, site, chat.network)

    def prepare(self, owner: int) -> None:
        """Have a worker ready for the next chat that needs one."""
        self._runtimes.prepare(self._data.folders(owner), self._data.site(owner))

    def record(self, room: Room, call: str) -> Path:
        return self._data.records(room.owner, room.id) / "runs" / call

    def snapshots(self, room: Room) -> Snapshots:
        return Snapshots(self.place(room).folder, self._data.records(room.owner, room.id) / "snapshots")

    def prune(self, room: Room) -> None:
        self.snapshots(room).prune(2 * self._settings.disk_limit * MB)

    def tables(self, room: Room, but: str = "") -> tuple[TableSource, ...]:
        latest = {file.name: file for file in room.store.files(room.id).values()}
        return tuple(_source(file) for file in latest.values() if file.tables and file.name != but)

    def delete(self, chat: Chat) -> None:
        if path := self.path(chat):
            self._runtimes.retire(path)
            remove_tree(path)
        remove_tree(self._data.records(chat.owner, chat.id))
        self.quota.measure(chat.owner)

    # Python's variables

    def retire_worker(self, room: Room) -> None:
        if path := self.path(room.chat()):
            self._runtimes.retire(path)

    def retire_workers(self, owner: int) -> None:
        self._runtimes.retire_all(self._data.folders(owner))

    def check_variables(self, room: Room) -> None:
        """Tell person and model, once, if the worker that ran the earlier steps is gone."""
        with room.change():
            chat = room.chat()
            path = self.path(chat)
            if path and chat.worker and self._runtimes.worker_id(path) != chat.worker:
                room.update(worker="")
                text = "Python was restarted, so variables from earlier runs are gone. Files are kept."
                room.note(Note(text, "variables_lost"))

    # The person's actions

    def check_size(self, size: int) -> None:
        if size > self._settings.upload_limit * MB:
            raise TooLarge(
                f"The file is larger than the limit of {self._settings.upload_limit:,} MB; "
                "attach a part of it, or raise upload_limit."
            )

    def check_room(self, owner: int, size: int) -> None:
        """Before `size` bytes are written for this person."""
        self.quota.reserve(owner, size)

    def attach(self, room: Room, name: str, stream: BinaryIO, size: int) -> File:
        self.check_size(size)
        self.check_room(room.owner, size)
        try:
            return self._attach(room, name, stream, size)
        finally:
            self.quota.measure(room.owner)

    def _attach(self, room: Room, name: str, stream: BinaryIO, size: int) -> File:
        with room.change():
            room.create()
        with self.between_runs(room):
            if len(room.store.files(room.id)) >= MAX_ATTACHMENTS:
                raise TooLarge(
                    f"A chat takes at most {MAX_ATTACHMENTS} files; attach a zip, or start a new chat."
                )
            folder = Folder(self.place(room).folder)
            if folder.size() + size > self._settings.disk_limit * MB:
                raise TooLarge(
                    f"The chat's folder would pass its limit of {self._settings.disk_limit:,} MB; "
                    "start a new chat, or raise disk_limit."
                )
            entry = folder.save(name, stream, size, least=size)
            try:
                message, file = _announce(room, entry)
            except Refusal:
                folder.remove(entry.path)  # Or the next attempt would find its name taken.
                raise
            file = self._read(room, message, file)
            with suppress(Refusal):  # Only a head start for the next run, which reports any trouble.
                self.snapshots(room).take()
            return file

    def reread(self, room: Room, message: int, options: ReadOptions) -> None:
        file = room.message(message).file
        if file is None or not file.variable:
            raise NotFound("That message has no table; reload the page.")
        with self.between_runs(room):
            self._read(room, message, replace(file, options=options))
            with room.change():
                if room.chat().head != message:
                    room.note(
                        Note(f"{file.name} was read again with other settings, which replaced its table.")
                    )

    def finish_reading(self, room: Room) -> None:
        """Read the tables that a crash or a full disk left unread."""
        with room.lock:
            files = {} if room.files_busy else room.store.files(room.id)
        for message, file in files.items():
            if file.variable and not (file.tables or file.problem):
                with self.between_runs(room):
                    self._read(room, message, file)

    def _read(self, room: Room, message: int, file: File) -> File:
        if not file.variable:
            return file
        try:
            tables = self._runtimes.load_table(
                self.place(room), _source(file), self.tables(room, but=file.name)
            )
            file = replace(file, tables=tables, problem="" if tables else "It holds none.")
        except Refusal as refusal:
            file = replace(file, tables=(), problem=str(refusal))
        with room.change():
            room.store.save_file(room.chat().id, message, file)
            room.touch(message)
        return file

    @contextmanager
    def between_runs(self, room: Room, alone: bool = False) -> Iterator[None]:
        """A change made during a run would be taken for the run's own, and undone with it."""
        with room.lock:
            if isinstance(room.step, Running) or (alone and room.files_busy):
                raise Conflict("The chat's files are in use; wait for the run to end, or press Stop.")
            room.files_busy += 1
        try:
            yield
        finally:
            with room.lock:
                room.files_busy -= 1


def _announce(room: Room, entry: Entry) -> tuple[int, File]:
    with room.change():
        others = [file for file in room.store.files(room.id).values() if file.name != entry.path]
        taken = {table.variable for file in others for table in file.tables} | {f.variable for f in others}
        file = File(entry.path, entry.size, variable_for(entry.path, taken))
        message = room.append("app")
        room.store.save_file(room.id, message, file)
        room.update(title=room.chat().title or entry.path)
        room.touch_list()
    return message, file


def _source(file: File) -> TableSource:
    return TableSource(file.name, file.variable, file.options)
