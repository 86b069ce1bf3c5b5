"""One host's chat. Each of its calls is a card there, and it hears how that card ended."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from mayirun.chat import states, undo
from mayirun.chat.checkpoints import in_effect, recorded_runs
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.service import ChatService
from mayirun.chat.steps import RunStep
from mayirun.errors import Conflict, NotFound, Refusal, TooLarge
from mayirun.mcp_server.working_folder import WorkingFolder
from mayirun.messages import GRID, Call, Language, Result
from mayirun.prompting import prompt, wording
from mayirun.settings import MB
from mayirun.workspace.folder import Entry, Folder

APPROVAL_SECONDS = 600
MAX_TEXT = 16_000  # characters of a result
MAX_IMAGES, MAX_LINKS = 8, 50
MAX_RESOURCE = 10 * MB
POLL_SECONDS = 0.1
NO_INPUT = "Nobody can give input here. Put the values in the code."
NO_INSTALL = "Nothing can be installed from here. The owner can start `mayirun mcp` with --python."
NOT_SHOWN = (
    "An interactive figure or a sound cannot be shown here. Draw with matplotlib, or write it to a file."
)


@dataclass
class HostRequest:
    """What the thread that does a call shares with the protocol."""

    cancelled: bool = False
    status: str = ""


@dataclass(frozen=True)
class Answer:
    text: str
    is_error: bool = False
    images: list[tuple[str, bytes]] = field(default_factory=list)  # With their names.
    files: list[Entry] = field(default_factory=list)


class HostSession:
    def __init__(
        self,
        service: ChatService,
        chat: OpenChat,
        title: str,
        *,
        approves: bool,
        folder: WorkingFolder | None = None,
    ) -> None:
        """With `approves`, a call is its own approval. Otherwise it waits for the person whose chat this is."""
        self._service, self._chat, self._title, self.approves = service, chat, title, approves
        self._folder, self._lock = folder, threading.Lock()
        self._described: set[str] = set()  # Readings of attached files.

    def tables(self, seconds: float) -> str:
        """For the tool's description. What is not read by then comes with the next result."""
        if not self._lock.acquire(timeout=seconds):
            return ""
        try:
            self._described.clear()
            return self._news()
        finally:
            self._lock.release()

    def read_folder(self) -> None:
        with self._lock:
            self._follow_folder()

    def run(self, language: Language, code: str, request: HostRequest) -> Answer:
        with self._in_turn(request):
            self._follow_folder()
            news = self._news()
            call = self._offer(language, code)
            remark = self._follow(call, request)
            if request.cancelled:  # The host will not read the news.
                self._described.clear()
            if self._folder:
                self._folder.note_own_changes()
            return self._answer(self._chat.repo.message(call.message).calls, news, remark)

    def undo(self, request: HostRequest) -> Answer:
        chat, checkpoints = self._chat, self._service.checkpoints
        with self._in_turn(request):
            self._follow_folder()
            runs = [run for run in in_effect(recorded_runs(chat)) if run.result.has_effects]
            if not runs:
                raise Conflict("No run has changed anything that is left to undo.")
            last = runs[-1]
            if chat.repo.message(last.call.message).calls[0].form != "host":
                raise Conflict("The latest change was the person's own; they can undo it in the browser.")
            if self._folder:
                self._folder.limit_undo_to_own_changes(last)
            if warnings := undo.undo_run(chat, checkpoints, last.call.id):
                undo.undo_run(chat, checkpoints, last.call.id, accepted=warnings)
            if self._folder:
                self._folder.note_undo()
            return Answer(" ".join([*(note.text for note in chat.history()[-1].notes), *warnings]))

    def files(self) -> list[Entry]:
        return folder.entries()[0] if (folder := self._files()) else []

    def read(self, path: str) -> bytes:
        if not (folder := self._files()):
            raise NotFound("There are no files yet.")
        with folder.open(path) as file:
            content = file.read(MAX_RESOURCE + 1)
        if len(content) > MAX_RESOURCE:
            raise TooLarge(f"A resource may have {MAX_RESOURCE // MB} MB; have code write a smaller file.")
        if self._service.files.secrets.masker(self._chat.owner).is_in(content):
            raise Refusal("That file holds a secret, so it is not given out.")
        return content

    def _files(self) -> Folder | None:
        info = self._chat.repo.find_info()
        return self._service.files.folder(info) if info else None

    @contextmanager
    def _in_turn(self, request: HostRequest) -> Iterator[None]:
        request.status = "Waiting for an earlier call"
        while not self._lock.acquire(timeout=POLL_SECONDS):
            if request.cancelled:
                raise Conflict("The call was cancelled.")
        try:
            if request.cancelled:
                raise Conflict("The call was cancelled.")
            yield
        finally:
            self._lock.release()

    def _follow_folder(self) -> None:
        if self._folder:
            self._folder.read_tables()

    def _news(self) -> str:
        files = [
            file
            for file in self._chat.repo.files().values()
            if file.name + file.reading not in self._described
        ]
        self._described |= {file.name + file.reading for file in files}
        said = []
        for file in files:
            said.append(text := wording.attachment(file, "sample" if len(files) < 4 else "columns"))
            said += [
                each for table in file.tables for each in (*table.notes, *table.doubts) if each not in text
            ]
        return self._service.files.secrets.masker(self._chat.owner).mask(wording.lines(*said))[:MAX_TEXT]

    def _offer(self, language: Language, code: str) -> Call:
        service, chat = self._service, self._chat
        service.files.quota.check(chat.owner, len(code))
        service.files.quota.add(chat.owner, len(code))
        with chat.change():
            if not chat.repo.create().title:
                chat.repo.update(title=self._title)
            if waiting := chat.repo.offered():
                if chat.step or chat.repo.message(waiting.message).calls[0].form != "host":
                    raise Conflict(
                        "Another card is waiting in this chat; try again when it has been answered."
                    )
                service.stop(chat)  # Its call ended when mayirun did.
            service.offer(chat, language, code, "host", quiet=True)
            chat.update_sidebar()
            (call,) = chat.repo.calls_of_turn()
            if self.approves:
                service.turns.start_run(chat, call, chat.owner)
        return call

    def _follow(self, call: Call, request: HostRequest) -> str:
        """Until its turn is over. Gives why it was ended from here, if it was."""
        chat, wake, remark = self._chat, threading.Event(), ""
        deadline = time.monotonic() + APPROVAL_SECONDS
        with chat.viewers.subscribe(wake):
            while True:
                wake.wait(POLL_SECONDS)
                with chat.lock:
                    wake.clear()
                    turn, step = chat.repo.turn(), chat.step
                    if not (turn and turn.id == call.turn and (step or turn.state == "awaiting")):
                        return remark
                    if isinstance(step, RunStep) and step.call.message != call.message:
                        continue  # The person's own run.
                    if isinstance(step, RunStep):
                        deadline = time.monotonic() + APPROVAL_SECONDS
                        printed = "".join(output.text for output in step.progress.outputs[-1:])
                        request.status = printed.rstrip().rpartition("\n")[2][-200:] or "Running"
                        remark = remark or NO_INPUT * (self.approves and step.progress.prompt is not None)
                    elif self.approves:
                        remark = NO_INSTALL
                    else:
                        request.status = f"Waiting for approval in mayirun, in the chat “{self._title}”"
                        if time.monotonic() > deadline:
                            remark = f"Nobody approved it within {APPROVAL_SECONDS // 60} minutes."
                    if (remark or request.cancelled) and states.is_active(turn):
                        self._service.stop(chat)

    def _answer(self, chain: tuple[Call, ...], news: str, remark: str) -> Answer:
        call = prompt.call_that_counts(chain)
        result, images = call.result or Result(), []
        record = Folder(self._service.files.record(self._chat, call.id))
        for name in [output.image for output in result.outputs if output.image][:MAX_IMAGES]:
            with suppress(NotFound), record.open(name) as image:
                images.append((name, image.read()))
        is_unshown = any(
            output.file_type not in ("", GRID) and not (output.image or output.html)
            for output in result.outputs
        )
        text = wording.lines(news, prompt.result(chain, MAX_TEXT), NOT_SHOWN * is_unshown, remark)
        made = [Entry(change.path, change.size) for change in result.changes if change.digest]
        return Answer(text, call.state != "finished", images, made[:MAX_LINKS])
