"""Gives out the one `OpenChat` of each chat, and forgets those that nobody holds."""

import threading
from collections import Counter
from collections.abc import Callable
from weakref import WeakValueDictionary

from mayirun.chat.open_chat import OpenChat
from mayirun.messages import new_id
from mayirun.store.chat_list import ChatList

CHAT_ID_LENGTH = 16


class ChatRegistry:
    def __init__(self, chat_list: ChatList) -> None:
        self.chat_list = chat_list
        # Called under a chat's lock, after each change.
        self.observers: list[Callable[[OpenChat], None]] = []
        self._lock = threading.Lock()
        self._chats: WeakValueDictionary[tuple[int, str], OpenChat] = WeakValueDictionary()
        self._boot = new_id(8)
        self._changes: Counter[int] = Counter()

    def open(self, owner: int, chat_id: str = "") -> OpenChat:
        """Without an id, a new chat, which is stored only once something happens in it."""
        key = owner, chat_id or new_id(CHAT_ID_LENGTH)
        with self._lock:
            return self._chats.get(key) or self._chats.setdefault(key, OpenChat(self, *key))

    def chats(self, owner: int | None = None) -> list[OpenChat]:
        with self._lock:
            return [chat for chat in self._chats.values() if owner in (None, chat.owner)]

    def with_active_turn(self) -> list[OpenChat]:
        return [self.open(info.owner, info.id) for info in self.chat_list.with_active_turn()]

    def revision(self, owner: int) -> str:
        """Differs once anything of this owner's has changed, and after a restart."""
        return f"{self._boot}-{self._changes[owner]}"

    def notify(self, chat: OpenChat) -> None:
        with chat.lock:
            self._count_change(chat.owner)
            for viewer in chat.viewers:
                viewer.changed.set()
            chat.viewers.wake()
            for observe in self.observers:
                observe(chat)

    def notify_owner(self, owner: int) -> None:
        """Of a change outside any chat that waiting cards show. Not to be called under a chat's lock."""
        self._count_change(owner)
        for chat in self.chats(owner):
            self.notify(chat)

    def notify_everyone(self) -> None:
        for chat in {*self.with_active_turn(), *self.chats()}:
            self.notify(chat)

    def wake(self, owner: int, chats_changed: bool = False) -> None:
        for chat in self.chats(owner):
            for viewer in chat.viewers if chats_changed else ():
                viewer.chats_changed = True
            chat.viewers.wake()

    def _count_change(self, owner: int) -> None:
        with self._lock:
            self._changes[owner] += 1
