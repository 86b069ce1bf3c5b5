"""What a person can do with a project. Only its owner changes it, and only the server's owner shares one."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from mayirun.accounts.guests import checked_name
from mayirun.attached_files import File, ReadOptions
from mayirun.chat import file_reading, options, project_files
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.errors import Conflict, Forbidden, NotFound, Refusal, TooLarge
from mayirun.execution.interface import Executor
from mayirun.execution.jobs import RunEnvironment
from mayirun.messages import new_id
from mayirun.prompting.passage_index import PassageIndex
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.store.projects import Project
from mayirun.workspace import safe_paths
from mayirun.workspace.folder import Folder, remove_tree

MAX_PROJECTS = 100  # of one person
MAX_FILES = 50
GONE = "There is no such project, or it is no longer shared with you."


class Projects:
    def __init__(self, chats: ChatService, executor: Executor, data: DataDir) -> None:
        self._chats, self._files, self._executor, self._data = chats, chats.files, executor, data
        self.store = chats.files.projects
        self._file_locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)

    def open(self, person: int, project: str) -> Project:
        found = self.store.get(project)
        if not (found and (person == found.owner or person in self.store.members(project))):
            raise NotFound(GONE)
        return found

    def own(self, person: int, project: str) -> Project:
        if (found := self.open(person, project)).owner != person:
            raise Forbidden("Only the owner can change this project; ask them.")
        return found

    def create(self, person: int, name: str) -> Project:
        with self.store.transaction():
            if sum(each.owner == person for each in self.store.open_to(person)) >= MAX_PROJECTS:
                raise TooLarge(f"You have {MAX_PROJECTS} projects, which is the limit; delete one first.")
            self.store.add(project := Project(new_id(16), person, self._free_name(person, name)))
        return project

    def describe(self, project: Project, name: str, instructions: str, model: str) -> None:
        model = options.checked(model, "model's name", options.MAX_NAME, "pick one from the list")
        with self.store.transaction():
            name = self._free_name(project.owner, name, project.id)
            self.store.describe(project.id, name, options.checked_instructions(instructions), model)

    def _free_name(self, person: int, name: str, project: str = "") -> str:
        if not (name := checked_name(name, "project's name", "")):
            raise Refusal("Type a name for the project.")
        if any(
            (each.owner, each.name) == (person, name) and each.id != project
            for each in self.store.open_to(person)
        ):
            raise Conflict(f"You have a project called {name} already; choose another name.")
        return name

    def delete(self, project: Project) -> None:
        """Its chats are kept."""
        with self._file_locks[project.owner], self._leaving(project):
            remove_tree(
                self._data.project(project.owner, project.id)
            )  # First, as a full disk has no other room.
            self.store.delete(project.id)
        self._files.quota.measure(project.owner)

    # Files

    def folder(self, project: Project) -> Folder:
        path = self._data.project_files(project.owner, project.id)
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"The project's folder cannot be made: {safe_paths.cause(error)}") from error
        return Folder(path)

    def file(self, project: Project, name: str) -> File:
        if not (file := self.store.files(project.id).get(name)):
            raise NotFound("The project has no such file; reload the page.")
        return file

    def add_file(self, project: Project, name: str, content: BinaryIO, size: int) -> None:
        self._files.check_size(size)
        with self._changing_files(project), self._files.quota.reserved(project.owner, size):
            present, folder = self.store.files(project.id), self.folder(project)
            if len(present) >= MAX_FILES:
                raise TooLarge(f"A project holds at most {MAX_FILES} files; add a zip, or remove some.")
            if name in present:
                raise Conflict(
                    f"The project has a file called {name}; remove that first, or rename this one."
                )
            self._files.check_room(folder, project.owner, size, "project")
            entry = folder.save(name, content, size, least=size)
            variable = file_reading.variable_for(entry.path, file_reading.variables_of(present.values()))
            try:
                self._read(project, File(entry.path, entry.size, variable, reading=new_id()))
            except BaseException:
                folder.remove(entry.path)
                raise

    def reread_file(self, project: Project, name: str, choices: ReadOptions) -> None:
        with self._changing_files(project):
            self._read(project, (file := self.file(project, name)).corrected(choices))
            self._index(project, file.reading).delete()

    def remove_file(self, project: Project, name: str) -> None:
        with self._changing_files(project):
            self._index(project, self.file(project, name).reading).delete()
            with suppress(NotFound):
                self.folder(project).remove(name)
            self.store.remove_file(project.id, name)
        self._files.quota.measure(project.owner)

    @contextmanager
    def _changing_files(self, project: Project) -> Iterator[None]:
        """One change at a time for each person, since each takes a worker."""
        with self._file_locks[project.owner]:
            self.open(project.owner, project.id)
            yield

    def _read(self, project: Project, file: File) -> None:
        env = RunEnvironment(self.folder(project).root, self._data.site(project.owner))
        if file_reading.is_readable(file):
            try:
                file = file_reading.read(
                    self._executor, env, file, lambda reading: self._index(project, reading)
                )
            finally:
                self._executor.retire(env.folder)
        self.store.save_file(project.id, file)

    def _index(self, project: Project, reading: str) -> PassageIndex:
        return PassageIndex(self._data.project_document(project.owner, project.id, reading))

    # Chats

    def start_chat(self, person: int, project: Project) -> OpenChat:
        """A new one, which is the only kind that the owner may come to read."""
        self.folder(project)
        chat = self._chats.registry.open(person)
        with chat.change():
            project = self.open(person, project.id)  # As it is within this transaction.
            chat.repo.create()
            chat.repo.update(project=project.id, model=project.model, owner_reads=_is_read(project, person))
            chat.update_sidebar()
        return chat

    def empty_chat(self, person: int, project: Project) -> OpenChat:
        """With the project's files. One in which nothing has happened yet is used again."""
        start = (person, "", project.model, _is_read(project, person))
        unused = (
            c for c in self.store.chats(project.id) if (c.owner, c.title, c.model, c.owner_reads) == start
        )
        found = next(unused, None)
        chat = self._chats.registry.open(person, found.id) if found else self.start_chat(person, project)
        with chat.change():
            project_files.update(chat, self._files)
        return chat

    def move(self, chat: OpenChat, project: str) -> None:
        """Into a project, or with none out of its own."""
        with chat.lock:
            if chat.step or chat.files_busy:
                raise Conflict("This chat is still working; wait for it, or press Stop.")
            with chat.change():
                if project:
                    self.folder(self.open(chat.owner, project))
                if chat.repo.create().project == project:
                    return
                chat.repo.update(project=project, owner_reads=False, standing_approval=False)
                project_files.update(chat, self._files)
                chat.update_sidebar()
            self._files.retire_worker(chat)  # A sandbox is built with the project's folder.
            chat.registry.notify(chat)

    # Sharing

    def share(self, project: Project, add: Collection[int], remove: Collection[int]) -> None:
        with self._leaving(project), self.store.transaction():
            for person in add:
                self.store.add_member(project.id, person)
            for person in remove:
                self.store.remove_member(project.id, person)

    def set_owner_reads(self, project: Project, on: bool) -> None:
        self.store.set_owner_reads(project.id, on)
        self._chats.registry.notify_everyone()

    @contextmanager
    def _leaving(self, project: Project) -> Iterator[None]:
        """Ends the workers, and so the runs, of the chats that are no longer in the project afterwards."""
        before = self.store.chats(project.id)
        yield
        staying = {info.id for info in self.store.chats(project.id)}
        for info in (info for info in before if info.id not in staying):
            with suppress(NotFound):
                self._files.retire_worker(self._chats.registry.open(info.owner, info.id))
        self._chats.registry.notify_everyone()


def _is_read(project: Project, person: int) -> bool:
    return project.owner_reads and person != OWNER
