"""A chat while someone is looking at it or working on it.

Every write happens inside `OpenChat.change()`, and viewers read under the same lock, so each gets the current state
and then every change, with nothing missed or doubled.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mayirun import metrics
from mayirun.chat import states
from mayirun.chat.steps import Step
from mayirun.chat.viewers import Viewers
from mayirun.messages import Message, TurnState
from mayirun.store.chat_repository import ChatRepository

if TYPE_CHECKING:
    from mayirun.chat.registry import ChatRegistry

PAGE = 20  # messages
LONG_CHAT = 200  # messages; a shorter history is quick enough to read each time


class OpenChat:
    def __init__(self, registry: "ChatRegistry", owner: int, chat_id: str) -> None:
        self.registry, self.owner, self.id = registry, owner, chat_id
        self.lock = threading.RLock()
        self.viewers = viewers = Viewers(self.lock)
        self.step: Step | None = None
        self.files_busy = 0  # Uploads, undos and the like that are under way; no run starts meanwhile.
        self.unsaved_failure = ""  # Why the last step's end could not be stored, such as a full disk.
        self._after_commit: list[Callable[[], None]] | None = None
        cache: dict[int, Message] = {}  # A long history's messages, each until it changes.

        # Not a method: a cycle would keep the chat in memory after its last user has let go.
        def changed(message: int | None) -> None:
            cache.clear() if message is None else cache.pop(message, None)
            viewers.mark_changed(message)

        self._cache, self.repo = cache, ChatRepository(registry.chat_list.database, owner, chat_id, changed)

    def history(self) -> list[Message]:
        """The branch in view, oldest first."""
        with self.lock:
            branch, cache = self.repo.branch(), self._cache
            cache |= {m.id: m for m in self.repo.messages([n for n in branch if n not in cache])}
            history = [cache[number] for number in branch]
            if len(branch) < LONG_CHAT:
                cache.clear()
            for message in history[-PAGE:]:  # A step saves its progress without telling anyone.
                cache.pop(message.id, None)
            return history

    @contextmanager
    def change(self, notify: bool = True) -> Iterator[None]:
        """One transaction, of which viewers are told once it is committed, or else with the next. May be nested."""
        with self.lock:
            if self._after_commit is not None:
                yield
                return
            actions: list[Callable[[], None]] = []
            self._after_commit = actions
            try:
                with self.repo.transaction():
                    yield
            except BaseException:
                self._cache.clear()
                raise
            finally:
                self._after_commit = None
            for action in actions:
                action()
            if notify:
                self.registry.notify(self)

    def after_commit(self, action: Callable[[], None]) -> None:
        assert self._after_commit is not None
        self._after_commit.append(action)

    def update_sidebar(self) -> None:
        self.after_commit(lambda: self.registry.wake(self.owner, chats_changed=True))

    def set_state(self, state: TurnState, notice: str = "") -> None:
        turn = self.repo.turn()
        assert turn
        states.check(turn.state, state)
        self.repo.set_turn(turn.id, state, notice)
        if states.is_active(turn) and not states.TRANSITIONS[state]:
            self.after_commit(metrics.turns.labels(state).inc)
