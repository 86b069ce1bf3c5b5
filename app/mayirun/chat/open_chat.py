"""A chat while someone is looking at it or working on it.

Every write happens inside `Room.change()` and every look takes the same lock, so a viewer gets the
current state and then each change, with nothing missed or doubled. Viewers are told only *what* changed
and fetch it when they are ready: a slow one sees fewer frames, and nothing piles up for it.
"""

import secrets
import string
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

from mayirun.chat import states
from mayirun.chat.steps import Draft, ReplyStep, RunStep, Step
from mayirun.errors import NotFound
from mayirun.execution.jobs import Progress
from mayirun.messages import Call, CallState, ChatInfo, Message, Note, Part, Result, Role, Turn, TurnState
from mayirun.store.chats import ChatStore

CHAT_ID_LENGTH = 16
PAGE = 20  # messages
MAX_PAGE = 2000
LONG_CHAT = 200  # messages; a shorter history is quick enough to read each time
GONE = "This chat no longer exists; start a new one."


def new_id(length: int) -> str:
    return "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(length))


@dataclass(frozen=True)
class ChatState:
    info: ChatInfo
    turn: Turn | None
    offered: Call | None  # The one call that may be approved now.
    messages: list[Message]
    whole: bool  # Whether `messages` is the end of the branch, or only those that changed.
    revision: str


@dataclass(frozen=True)
class View:
    stored: ChatState | None  # None if nothing stored has changed since the last look.
    draft: Draft | None
    progress: tuple[Call, Progress] | None
    chats_changed: bool
    status: str  # What a reply is waiting for, or how fast it is coming.


class Viewer:
    def __init__(self, wake: threading.Event, revision: str, since: int) -> None:
        self.since = since  # A message that the page reaches back to.
        self.wake = wake
        self.revision: str | None = revision  # What it showed before its first look.
        self.whole = False
        self.changed = threading.Event()  # Something stored has changed, and not only a step's progress.
        self.changed.set()
        self.chats_changed = False
        self.messages: set[int] = set()


class OpenChat:
    def __init__(self, registry: "ChatRegistry", owner: int, chat_id: str) -> None:
        self.registry, self.store = registry, registry.store
        self.owner, self.id = owner, chat_id
        self.lock = threading.RLock()
        self.step: Step | None = None
        self.files_busy = 0  # Uploads, undos and the like that are under way; no run starts meanwhile.
        self.unsaved_failure = ""  # Why the last step's end could not be stored, such as a full disk.
        self.viewers: list[Viewer] = []
        self._known: dict[int, Message] = {}  # A long history's messages, each until it is touched.
        self._afterwards: list[Callable[[], None]] | None = None

    # Reading

    def find_info(self) -> ChatInfo | None:
        return self.store.chat(self.owner, self.id)

    def info(self) -> ChatInfo:
        if info := self.find_info():
            return info
        raise NotFound(GONE)

    def turn(self) -> Turn | None:
        return self.store.last_turn(self.id) if self.find_info() else None

    def history(self) -> list[Message]:
        with self.lock:
            branch, known = self.store.branch(self.info()), self._known
            known |= {m.id: m for m in self.store.messages(self.id, [n for n in branch if n not in known])}
            history = [known[number] for number in branch]
            if len(branch) < LONG_CHAT:
                known.clear()
            for message in history[-PAGE:]:  # A step saves its progress without telling anyone.
                known.pop(message.id, None)
            return history

    def message(self, message: int) -> Message:
        if found := self.store.message(self.info().id, message):
            return found
        raise NotFound("That message no longer exists; reload the page.")

    def call(self, call: str) -> Call:
        if found := self.store.call(self.info().id, call):
            return found
        raise NotFound("That card no longer exists; reload the page.")

    def calls_of_turn(self) -> list[Call]:
        turn = self.turn()
        return self.store.calls_of_turn(turn.id) if turn else []

    def waiting(self) -> list[Call]:
        """In the order in which they are offered: a card that the person opened goes before older ones."""
        calls = [call for call in self.calls_of_turn() if call.state == "waiting"]
        return sorted(calls, key=lambda call: -call.message)

    def offered(self) -> Call | None:
        turn = self.turn()
        return next(iter(self.waiting()), None) if turn and turn.state == "awaiting" else None

    # Writing

    @contextmanager
    def change(self) -> Iterator[None]:
        with self.lock:
            if self._afterwards is not None:
                yield
                return
            actions: list[Callable[[], None]] = []
            self._afterwards = actions
            try:
                with self.store.transaction():
                    yield
            except BaseException:
                self._known.clear()
                raise
            finally:
                self._afterwards = None
            for action in actions:
                action()
            self.redraw()

    def afterwards(self, action: Callable[[], None]) -> None:
        """Do this once the change is committed, and not at all if it fails."""
        assert self._afterwards is not None
        self._afterwards.append(action)

    def create(self) -> ChatInfo:
        if not self.find_info() and not self.store.add_chat(self.owner, self.id):
            raise NotFound(GONE)
        return self.info()

    def update(self, **values: Any) -> None:
        self.store.update_chat(self.id, **values)

    def append(self, role: Role, *parts: Part, model: str = "") -> int:
        message = self.store.append(self.id, role, parts, model)
        self.touch(message)
        return message

    def note(self, note: Note) -> None:
        self.append("app", note)

    def add_call(self, call: Call) -> None:
        self.store.add_call(self.id, call)
        self.touch(call.message)

    def settle(self, call: Call, state: CallState, result: Result) -> None:
        self.store.settle_call(call.id, state, result)
        self.touch(call.message)

    def move(self, state: TurnState, notice: str = "") -> None:
        turn = self.turn()
        assert turn
        states.check(turn.state, state)
        self.store.set_turn(turn.id, state, notice)

    # Telling viewers

    def touch(self, message: int) -> None:
        self._known.pop(message, None)
        for viewer in self.viewers:
            viewer.messages.add(message)

    def touch_all(self) -> None:
        self._known.clear()
        for viewer in self.viewers:
            viewer.whole = True

    def touch_list(self) -> None:
        self.afterwards(lambda: self.registry.chats_changed(self.owner))

    def redraw(self) -> None:
        with self.lock:
            self.registry.advance(self.owner)
            for viewer in self.viewers:
                viewer.changed.set()
            self.tick()
            for observe in self.registry.observers:
                observe(self)

    def tell(self, step: ReplyStep, status: str) -> None:
        step.status = status
        self.tick()

    def tick(self) -> None:
        for viewer in self.viewers:
            viewer.wake.set()

    @contextmanager
    def watched(self, wake: threading.Event, revision: str = "", since: int = 0) -> Iterator[Viewer]:
        """Subscribe. A viewer that already shows `revision` is spared the first whole view."""
        viewer = Viewer(wake, revision, since)
        with self.lock:
            # Replaced, never changed in place: other rooms' threads read it without this lock.
            self.viewers = [*self.viewers, viewer]
            viewer.wake.set()
        try:
            yield viewer
        finally:
            with self.lock:
                self.viewers = [other for other in self.viewers if other is not viewer]

    def look(self, viewer: Viewer) -> View:
        with self.lock:
            viewer.wake.clear()
            if viewer.revision not in (None, self.registry.revision(self.owner)):
                viewer.whole = viewer.chats_changed = True
            viewer.revision = None
            if chats_changed := viewer.chats_changed:
                viewer.chats_changed = False
            only = None if viewer.whole else viewer.messages
            stored = self.stored(only, viewer.since) if viewer.changed.is_set() else None
            viewer.changed.clear()
            viewer.whole = False
            viewer.messages = set()
            step = self.step
            draft = step.draft() if isinstance(step, ReplyStep) and step.message else None
            progress = (step.call, step.progress) if isinstance(step, RunStep) else None
            return View(
                stored, draft, progress, chats_changed, step.status if isinstance(step, ReplyStep) else ""
            )

    def stored(self, only: set[int] | None = None, since: int = 0) -> ChatState:
        with self.lock:
            revision = self.registry.revision(self.owner)
            info = self.find_info()
            if info is None:
                return ChatState(ChatInfo(self.id, self.owner), None, None, [], only is None, revision)
            if only is None:
                wanted = self.store.branch(info, MAX_PAGE if since else PAGE)
                wanted = wanted[wanted.index(since) if since in wanted[:-PAGE] else -PAGE :]
            else:
                # A waiting card shows the chat's policy and its place in line, which change without it.
                changed = only | {call.message for call in self.waiting()}
                in_view = self.store.branch(info, start=min(changed)) if changed else []
                wanted = [message for message in in_view if message in changed]
            messages = self.store.messages(self.id, wanted) if wanted else []
            turn = self.turn()
            if turn and states.is_busy(turn) and self.step is None:
                turn = replace(turn, state="failed", notice=self.unsaved_failure)
            return ChatState(info, turn, self.offered(), messages, only is None, revision)


class ChatRegistry:
    """Gives out the one `Room` of each chat. A room that nobody holds is forgotten."""

    def __init__(self, store: ChatStore) -> None:
        self.store = store
        self.observers: list[
            Callable[[OpenChat], None]
        ] = []  # Called under a room's lock, after each change.
        self._lock = threading.Lock()
        self._chats: WeakValueDictionary[tuple[int, str], OpenChat] = WeakValueDictionary()
        self._boot = new_id(8)
        self._changes: Counter[int] = Counter()

    def open(self, owner: int, chat_id: str) -> OpenChat:
        with self._lock:
            chat = self._chats.get((owner, chat_id))
            if chat is None:
                chat = self._chats[owner, chat_id] = OpenChat(self, owner, chat_id)
            return chat

    def chats(self) -> list[OpenChat]:
        with self._lock:
            return list(self._chats.values())

    def revision(self, owner: int) -> str:
        """Differs once anything of this owner's has changed, and after a restart."""
        return f"{self._boot}-{self._changes[owner]}"

    def advance(self, owner: int) -> None:
        with self._lock:
            self._changes[owner] += 1

    def redraw(self, owner: int) -> None:
        """For a change outside any chat that waiting cards show. Not to be called under a room's lock."""
        self.advance(owner)
        for chat in self.chats():
            if chat.owner == owner:
                chat.redraw()

    def wake(self, owner: int) -> None:
        for chat in self.chats():
            if chat.owner == owner:
                chat.tick()

    def chats_changed(self, owner: int) -> None:
        for chat in self.chats():
            for viewer in chat.viewers if chat.owner == owner else ():
                viewer.chats_changed = True
                viewer.wake.set()
