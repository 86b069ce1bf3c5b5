"""A chat's folder: where it is, attaching files to it, and having them read."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from mayirun.accounts.quota import Quota
from mayirun.attached_files import File, ReadOptions
from mayirun.chat.file_reading import is_readable, read, source_of, variable_for, variables_of
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.steps import RunStep
from mayirun.errors import Conflict, Forbidden, NotFound, Refusal, TooLarge
from mayirun.execution.interface import Executor
from mayirun.execution.jobs import RunEnvironment, TableSource
from mayirun.messages import ChatInfo, Note, Passage
from mayirun.prompting.code_checks import assigned_names
from mayirun.prompting.passage_index import PassageIndex
from mayirun.settings import MB, Settings
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.store.projects import ProjectStore
from mayirun.userdata.secrets import Secrets
from mayirun.workspace import safe_paths
from mayirun.workspace.folder import Entry, Folder, LinkingFolder, remove_tree
from mayirun.workspace.snapshots import Snapshots

MAX_ATTACHMENTS = 200  # in one chat
MIN_GUEST_FOLDER = 2048  # MB, where `disk_limit` allows that


@dataclass
class ReadingProgress:
    started: float = field(default_factory=time.monotonic)
    share: float | None = None  # From 0 to 1, where the reader can tell.

    @property
    def seconds(self) -> int:
        return int(time.monotonic() - self.started)

    def set(self, share: float) -> None:
        self.share = share


class ChatFiles:
    def __init__(
        self,
        data: DataDir,
        executor: Executor,
        quota: Quota,
        settings: Settings,
        secrets: Secrets,
        projects: ProjectStore,
    ) -> None:
        self._data, self._executor, self._settings = data, executor, settings
        self.quota, self.secrets, self.projects = quota, secrets, projects
        self.being_read: dict[tuple[str, int], ReadingProgress] = {}  # By chat and message.

    # Where things are

    def path(self, info: ChatInfo) -> Path | None:
        return self._data.folders(info.owner) / info.folder if info.folder else None

    def folder(self, info: ChatInfo) -> Folder | None:
        if not (path := self.path(info)):
            return None
        return LinkingFolder(path, Folder(linked)) if (linked := self.project_folder(info)) else Folder(path)

    def project_folder(self, info: ChatInfo) -> Path | None:
        project = self.projects.get(info.project)
        return self._data.project_files(project.owner, project.id) if project else None

    def run_env(self, chat: OpenChat) -> RunEnvironment:
        """The chat's folder is made on first need, so that it can be a ready worker's."""
        parent, site = self._data.folders(chat.owner), self._data.site(chat.owner)
        try:
            with chat.lock:
                if not chat.repo.info().folder:
                    name = self._executor.new_folder(parent, site).name
                    with chat.change(notify=False):
                        chat.repo.update(folder=name)
                info = chat.repo.info()
            (parent / info.folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"This chat's folder cannot be made: {safe_paths.cause(error)}") from error
        limit = self.folder_limit(chat.owner)
        return RunEnvironment(parent / info.folder, site, info.network, limit, self.project_folder(info))

    def folder_limit(self, owner: int) -> int:
        """In MB. A guest's quota is checked only between runs, and Undo keeps a copy of every file."""
        for_guest = max(MIN_GUEST_FOLDER, self._settings.guest_disk // 2)
        return self._settings.disk_limit if owner == OWNER else min(self._settings.disk_limit, for_guest)

    def modules(self, owner: int) -> set[str]:
        return self._executor.modules(self._data.site(owner))

    def prepare(self, owner: int) -> None:
        """Have a worker ready for the next chat that needs one."""
        self._executor.prepare(self._data.folders(owner), self._data.site(owner))

    def record(self, chat: OpenChat, call: str) -> Path:
        return self._data.records(chat.owner, chat.id) / "runs" / call

    def passage_index(self, chat: OpenChat, message: int, file: File) -> PassageIndex:
        if file.from_project and (project := self.projects.get(chat.repo.info().project)):
            return PassageIndex(self._data.project_document(project.owner, project.id, file.reading))
        return PassageIndex(self._data.records(chat.owner, chat.id) / "documents" / f"{message}.db")

    def snapshots(self, chat: OpenChat) -> Snapshots:
        folder = self.path(chat.repo.info()) or self.run_env(chat).folder
        return Snapshots(folder, self._data.records(chat.owner, chat.id) / "snapshots")

    def undo_limit(self, chat: OpenChat) -> int:
        """Bytes for a chat's snapshots. A guest's leave half of the room that the guest would otherwise have."""
        limit = 2 * self._settings.disk_limit * MB
        if (free := self.quota.free(chat.owner)) is None:
            return limit
        return min(limit, (free + self.snapshots(chat).size()) // 2)

    def prune(self, chat: OpenChat, keep: Collection[str]) -> None:
        self.quota.measure(chat.owner)
        if self.snapshots(chat).prune(self.undo_limit(chat), keep):
            with chat.lock:
                chat.viewers.mark_changed(None)  # Some cards can no longer be undone.

    def tables(self, chat: OpenChat) -> tuple[TableSource, ...]:
        """For the run that is starting, whose install may have brought the library that a file was waiting for."""
        for message, file in self._unread(chat).items():
            self._read(chat, message, file)
        return _sources(chat)

    def delete(self, info: ChatInfo) -> None:
        """It writes nothing, and leaves room for deleting the chat's rows."""
        if path := self.path(info):
            self._executor.retire(path)
            remove_tree(path)
        remove_tree(self._data.records(info.owner, info.id))
        self._data.make_room()

    # Python's worker

    def retire_worker(self, chat: OpenChat) -> None:
        if path := self.path(chat.repo.info()):
            self._executor.retire(path)

    def retire_workers(self, owner: int) -> None:
        self._executor.retire_all(self._data.folders(owner))

    # The person's actions

    def check_size(self, size: int) -> None:
        if size > self._settings.upload_limit * MB:
            raise TooLarge(
                f"The file is larger than the limit of {self._settings.upload_limit:,} MB; "
                "attach a part of it, or raise upload_limit."
            )

    def check_room(self, folder: Folder, owner: int, size: int, what: str) -> None:
        if folder.size() + size > (limit := self.folder_limit(owner)) * MB:
            setting = "disk_limit" if limit == self._settings.disk_limit else "guest_disk"
            raise TooLarge(
                f"The {what}'s folder would pass its limit of {limit:,} MB; start a new {what}, or raise {setting}."
            )

    def attach(
        self, chat: OpenChat, name: str, stream: BinaryIO, size: int, options: ReadOptions | None = None
    ) -> File:
        self.check_size(size)
        with self.quota.reserved(chat.owner, size):
            return self._attach(chat, name, stream, size, options or ReadOptions())

    def _attach(self, chat: OpenChat, name: str, stream: BinaryIO, size: int, options: ReadOptions) -> File:
        with chat.change():
            chat.repo.create()
        with self.between_runs(chat):
            if len(chat.repo.files()) >= MAX_ATTACHMENTS:
                raise TooLarge(
                    f"A chat takes at most {MAX_ATTACHMENTS} files; attach a zip, or start a new chat."
                )
            folder = Folder(self.run_env(chat).folder)
            self.check_room(folder, chat.owner, size, "chat")
            entry = folder.save(name, stream, size, least=size)
            try:
                message, file = _announce(chat, entry, options)
            except Refusal:
                folder.remove(entry.path)  # Or the next attempt would find its name taken.
                raise
            file = self._read(chat, message, file)
            with suppress(Refusal):  # Only a head start for the next run, which reports any trouble.
                self.snapshots(chat).take()
            return file

    def adopt(self, chat: OpenChat, entry: Entry) -> None:
        """Attaches a file that is in the folder already."""
        with self.between_runs(chat):
            self._read(chat, *_announce(chat, entry, ReadOptions()))

    def remove(self, chat: OpenChat, message: int) -> None:
        """The file goes from the folder, and the model is told nothing more of it."""
        with self.between_runs(chat, alone=True), chat.change():
            if (file := chat.repo.message(message).file) is None:
                raise NotFound("That file has been removed already.")
            _check_own(file)
            if chat.repo.info().title == file.name:
                chat.repo.update(title="")
                chat.update_sidebar()
            if drop_attachment(
                chat, message, file, Note(f"{file.name} was attached here, and has been removed.")
            ):
                with suppress(NotFound):
                    Folder(self.run_env(chat).folder).remove(file.name)
            self.passage_index(chat, message, file).delete()
        self.quota.measure(chat.owner)

    def reread(self, chat: OpenChat, message: int, options: ReadOptions) -> None:
        file = chat.repo.message(message).file
        if file is None or not file.variable:
            raise NotFound("That message has no table; reload the page.")
        _check_own(file)
        with self.between_runs(chat):
            self._read(chat, message, file.corrected(options))
            with chat.change():
                if chat.repo.info().head != message:
                    kind = "text" if file.document else "table"
                    text = (
                        f"{file.name} was read again with other settings, which replaced its {kind}. "
                        "Whatever earlier runs made from it still holds the old reading."
                    )
                    chat.repo.append("app", Note(text))

    def finish_reading(self, chat: OpenChat) -> None:
        """Read the files that a crash, a full disk, an import or a missing library left unread."""
        for message, file in self._unread(chat).items():
            with self.between_runs(chat):
                self._read(chat, message, file)

    def _unread(self, chat: OpenChat) -> dict[int, File]:
        with chat.lock:
            files = {} if chat.files_busy else chat.repo.files()

        def is_unread(message: int, file: File) -> bool:
            if file.from_project:
                return False
            if file.missing_module:
                return file.missing_module in self.modules(chat.owner)
            if file.document:
                return not self.passage_index(chat, message, file).exists()
            return is_readable(file) and not (file.tables or file.contents or file.problem)

        return {message: file for message, file in files.items() if is_unread(message, file)}

    def _read(self, chat: OpenChat, message: int, file: File) -> File:
        if not is_readable(file):
            return file
        env, index = self.run_env(chat), self.passage_index(chat, message, file)
        with self._shown_as_being_read(chat, message) as progress:
            file = read(
                self._executor, env, file, lambda _: index, _sources(chat, but=file.name), progress.set
            )
        with chat.change():
            chat.repo.save_file(message, file)
        return file

    @contextmanager
    def _shown_as_being_read(self, chat: OpenChat, message: int) -> Iterator[ReadingProgress]:
        with chat.lock:
            progress = self.being_read[chat.id, message] = ReadingProgress()
            chat.viewers.mark_changed(message)
            chat.registry.notify(chat)
        try:
            yield progress
        finally:
            self.being_read.pop((chat.id, message), None)

    @contextmanager
    def between_runs(self, chat: OpenChat, alone: bool = False) -> Iterator[None]:
        """A change made during a run would be taken for the run's own, and undone with it."""
        with chat.lock:
            if isinstance(chat.step, RunStep) or (alone and chat.files_busy):
                raise Conflict("The chat's files are in use; wait for the run to end, or press Stop.")
            chat.files_busy += 1
        try:
            yield
        finally:
            with chat.lock:
                chat.files_busy -= 1


def _check_own(file: File) -> None:
    if file.from_project:
        raise Forbidden(f"{file.name} is the project's, and can be changed only on the project's page.")


def free_variable(chat: OpenChat, name: str) -> str:
    taken = variables_of(file for file in chat.repo.files().values() if file.name != name)
    for call in chat.repo.calls_that_ran():
        taken |= assigned_names(call.code) if call.language == "python" else set()
    return variable_for(name, taken)


def _announce(chat: OpenChat, entry: Entry, options: ReadOptions) -> tuple[int, File]:
    with chat.change():
        file = File(entry.path, entry.size, free_variable(chat, entry.path), options)
        message = chat.repo.append("app")
        chat.repo.save_file(message, file)
        chat.repo.update(title=chat.repo.info().title or entry.path)
        chat.update_sidebar()
    return message, file


def drop_attachment(chat: OpenChat, message: int, file: File, note: Note) -> bool:
    """With its passages, unless another attachment has its name. True if none has."""
    chat.repo.remove_file(message, note)
    if any(other.name == file.name for other in chat.repo.files().values()):
        return False
    for each in chat.repo.messages():
        parts = tuple(
            part for part in each.parts if not (isinstance(part, Passage) and part.file == file.name)
        )
        if parts != each.parts:
            chat.repo.save_parts(each.id, parts)
    return True


def _sources(chat: OpenChat, but: str = "") -> tuple[TableSource, ...]:
    latest = {file.name: file for file in chat.repo.files().values()}
    return tuple(source_of(file) for file in latest.values() if file.has_variables and file.name != but)
