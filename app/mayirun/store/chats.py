"""Chats with their messages, turns, calls and attached files.

Messages are only ever appended; the one that is streaming has its parts saved over and over. Apart from
`chat`, `shared` and `recent`, methods trust that the caller has checked who owns the chat.
"""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from mayirun.messages import Call, CallState, ChatInfo, File, Message, Part, Result, Role, Turn, TurnState
from mayirun.store import codec
from mayirun.store.database import Database

_CHAT_FIELDS = {field.name for field in fields(ChatInfo)} - {"id", "owner"}
_CALL_ORDER = "ORDER BY message, position, sequence"


class ChatStore:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows
        self.transaction = database.transaction

    def chat(self, owner: int, chat: str) -> ChatInfo | None:
        rows = self._rows("SELECT * FROM chats WHERE id = ? AND owner = ?", chat, owner)
        return codec.build(ChatInfo, rows[0]) if rows else None

    def shared(self, secret: str) -> ChatInfo | None:
        rows = self._rows("SELECT * FROM chats WHERE shared = ? AND shared != ''", secret)
        return codec.build(ChatInfo, rows[0]) if rows else None

    def recent(self, owner: int, limit: int, offset: int = 0) -> list[ChatInfo]:
        query = "SELECT * FROM chats WHERE owner = ? ORDER BY updated DESC LIMIT ? OFFSET ?"
        return [codec.build(ChatInfo, row) for row in self._rows(query, owner, limit, offset)]

    def add_chat(self, owner: int, chat: str) -> bool:
        """False if the id is taken."""
        query = "INSERT OR IGNORE INTO chats (id, owner, created, updated) VALUES (?, ?, ?, ?) RETURNING id"
        return bool(self._rows(query, chat, owner, time.time(), time.time()))

    def update_chat(self, chat: str, **values: Any) -> None:
        assert values.keys() <= _CHAT_FIELDS
        assignments = ", ".join(f"{name} = ?" for name in values)
        self._rows(f"UPDATE chats SET {assignments} WHERE id = ?", *values.values(), chat)

    def delete_chat(self, chat: str) -> None:
        self._rows("DELETE FROM chats WHERE id = ?", chat)

    def append(self, chat: str, role: Role, parts: tuple[Part, ...], model: str = "") -> int:
        with self.transaction():
            (row,) = self._rows(
                "INSERT INTO messages (chat, parent, role, parts, model, created)"
                " SELECT id, head, ?, ?, ?, ? FROM chats WHERE id = ? RETURNING id",
                *(role, codec.dump_parts(parts), model, time.time(), chat),
            )
            self._rows("UPDATE chats SET head = ?, updated = ? WHERE id = ?", row["id"], time.time(), chat)
        return int(row["id"])

    def save_parts(self, message: int, parts: tuple[Part, ...]) -> None:
        self._rows("UPDATE messages SET parts = ? WHERE id = ?", codec.dump_parts(parts), message)

    def message(self, chat: str, message: int) -> Message | None:
        return next(iter(self.messages(chat, [message])), None)

    def history(self, chat: ChatInfo) -> list[Message]:
        """The branch in view, oldest first."""
        return self.messages(chat.id, self.branch(chat))

    def branch(self, chat: ChatInfo, limit: int = -1, end: int | None = None, start: int = 0) -> list[int]:
        """The ids of the last `limit` messages from `start` up to `end`, or up to the chat's head; oldest first."""
        rows = self._rows(
            "WITH RECURSIVE up (id, parent) AS (SELECT id, parent FROM messages WHERE id = ? AND chat = ?"
            " UNION ALL SELECT above.id, above.parent FROM up JOIN messages AS above ON above.id = up.parent"
            " WHERE above.id >= ? LIMIT ?)"
            " SELECT json_group_array(id) AS ids FROM up",
            *(end or chat.head, chat.id, start, limit),
        )
        return sorted(json.loads(rows[0]["ids"]))

    def newest_below(self, chat: str, message: int) -> int:
        """The newest message that follows from this one, or itself."""
        rows = self._rows(
            "WITH RECURSIVE down (id) AS (SELECT ? UNION ALL"
            " SELECT below.id FROM down JOIN messages AS below ON below.chat = ? AND below.parent = down.id)"
            " SELECT max(id) AS id FROM down",
            *(message, chat),
        )
        return int(rows[0]["id"])

    def children(self, chat: str, parent: int | None) -> list[int]:
        query = "SELECT id FROM messages WHERE chat = ? AND parent IS ? ORDER BY id"
        return [row["id"] for row in self._rows(query, chat, parent)]

    def messages(self, chat: str, ids: Sequence[int]) -> list[Message]:
        """Those of them that belong to the chat, oldest first."""
        among, values = "chat = ? AND {} IN (SELECT value FROM json_each(?))", (chat, json.dumps(ids))
        calls = defaultdict(list)
        for call in self._calls(among.format("message"), *values):
            calls[call.message].append(call)
        files = self._files(among.format("message"), *values)
        return [
            Message(
                id=row["id"],
                parent=row["parent"],
                role=row["role"],
                parts=codec.load_parts(row["parts"]),
                calls=tuple(calls[row["id"]]),
                file=files.get(row["id"]),
            )
            for row in self._rows(f"SELECT * FROM messages WHERE {among.format('id')} ORDER BY id", *values)
        ]

    def add_turn(self, chat: str, quiet: bool) -> None:
        self._rows("INSERT INTO turns (chat, state, quiet) VALUES (?, 'queued', ?)", chat, quiet)

    def last_turn(self, chat: str) -> Turn | None:
        rows = self._rows("SELECT * FROM turns WHERE chat = ? ORDER BY id DESC LIMIT 1", chat)
        return codec.build(Turn, rows[0]) if rows else None

    def set_turn(self, turn: int, state: TurnState, notice: str) -> None:
        self._rows("UPDATE turns SET state = ?, notice = ? WHERE id = ?", state, notice, turn)

    def chats_with_active_turn(self) -> list[ChatInfo]:
        rows = self._rows(
            "SELECT * FROM chats WHERE id IN"
            " (SELECT chat FROM turns WHERE state IN ('queued', 'streaming', 'awaiting', 'running'))"
        )
        return [codec.build(ChatInfo, row) for row in rows]

    def add_call(self, chat: str, call: Call) -> None:
        self._rows(
            "INSERT INTO calls"
            " (id, chat, message, turn, position, language, code, form, complete, package, state, sequence)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'waiting', (SELECT count(*) FROM calls WHERE turn = ?))",
            *(call.id, chat, call.message, call.turn, call.position, call.language, call.code),
            *(call.form, call.complete, call.package, call.turn),
        )

    def call(self, chat: str, call: str) -> Call | None:
        return next(iter(self._calls("id = ? AND chat = ?", call, chat)), None)

    def calls_of_turn(self, turn: int) -> list[Call]:
        return self._calls("turn = ?", turn)

    def approved_calls(self, chat: str) -> list[Call]:
        """In the order in which they ran."""
        return self._calls("chat = ? AND approved_at IS NOT NULL", chat, order="ORDER BY approved_at")

    def claim_call(self, call: str, policy: str, approver: int, standing: bool) -> bool:
        """Use up a call's one approval. False if it was no longer waiting."""
        return bool(
            self._rows(
                "UPDATE calls SET state = 'running', policy = ?, approved_by = ?, standing = ?, approved_at = ?"
                " WHERE id = ? AND state = 'waiting' RETURNING id",
                *(policy, approver, standing, time.time(), call),
            )
        )

    def settle_call(self, call: str, state: CallState, result: Result) -> None:
        self._rows("UPDATE calls SET state = ?, result = ? WHERE id = ?", state, codec.dump(result), call)

    def _calls(self, condition: str, *values: Any, order: str = _CALL_ORDER) -> list[Call]:
        return [
            codec.build(Call, row | {"result": row["result"] and codec.load(Result, row["result"])})
            for row in self._rows(f"SELECT * FROM calls WHERE {condition} {order}", *values)
        ]

    def save_file(self, chat: str, message: int, file: File) -> None:
        self._rows("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", message, chat, codec.dump(file))

    def files(self, chat: str) -> dict[int, File]:
        """By the message that attached each, oldest first."""
        return self._files("chat = ?", chat)

    def _files(self, condition: str, *values: Any) -> dict[int, File]:
        rows = self._rows(f"SELECT * FROM files WHERE {condition} ORDER BY message", *values)
        return {row["message"]: codec.load(File, row["file"]) for row in rows}
