"""Finding chats. `chat_repository.py` reads and writes what is in one."""

from dataclasses import dataclass

from mayirun.messages import ChatInfo
from mayirun.store import codec
from mayirun.store.database import Database


@dataclass(frozen=True)
class ListedChat:
    id: str
    title: str
    pinned: bool
    updated: float  # When it last got a message.


class ChatList:
    def __init__(self, database: Database) -> None:
        self.database = database

    def shared(self, secret: str) -> ChatInfo | None:
        return next(iter(self._chats("shared = ? AND shared != ''", secret)), None)

    def read_by_owner(self, chat: str) -> ChatInfo | None:
        return next(iter(self._chats("id = ? AND owner_reads", chat)), None)

    def recent(self, owner: int, limit: int) -> list[ChatInfo]:
        return self._chats("owner = ? ORDER BY updated DESC LIMIT ?", owner, limit)

    def listed(self, owner: int, limit: int, offset: int) -> list[ListedChat]:
        """In the sidebar's order."""
        query = "SELECT * FROM chats WHERE owner = ? ORDER BY pinned DESC, updated DESC LIMIT ? OFFSET ?"
        return [codec.build(ListedChat, row) for row in self.database.rows(query, owner, limit, offset)]

    def with_active_turn(self) -> list[ChatInfo]:
        """In the order of their newest calls, as their cards stood in the inbox."""
        return self._chats(
            "id IN (SELECT chat FROM turns WHERE state IN ('queued', 'streaming', 'awaiting', 'running'))"
            " ORDER BY (SELECT max(rowid) FROM calls WHERE chat = chats.id)"
        )

    def restoring(self) -> list[ChatInfo]:
        return self._chats("restoring")

    def _chats(self, condition: str, *values: object) -> list[ChatInfo]:
        rows = self.database.rows(f"SELECT * FROM chats WHERE {condition}", *values)
        return [codec.build(ChatInfo, row) for row in rows]
