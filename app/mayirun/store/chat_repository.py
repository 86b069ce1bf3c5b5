"""One chat in the database: its messages, turns, calls and attached files.

Messages are only ever appended; the one that is streaming has its parts saved over and over. `info` is what checks
who owns the chat. The reads that take an id from a request call it; the rest trust that the caller has.
"""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

from mayirun.attached_files import File
from mayirun.errors import NotFound
from mayirun.messages import Call, CallState, ChatInfo, Message, Note, Part, Result, Role, Turn, TurnState
from mayirun.store import codec
from mayirun.store.database import Database
from mayirun.store.read_cache import ReadCache

GONE = "This chat no longer exists; start a new one."
_CHAT_FIELDS = {field.name for field in fields(ChatInfo)} - {"id", "owner"}


class ChatRepository:
    def __init__(
        self,
        database: Database,
        owner: int,
        chat_id: str,
        changed: Callable[[int | None], None] = lambda _: None,
    ) -> None:
        """`changed` is told of each message that a write changes, or of None if that may be any."""
        self._rows, self.transaction = database.rows, database.transaction
        cache = ReadCache(database)  # A chat is written through one repository at a time.
        self._cached, self._write = cache.get, cache.write
        self._owner, self._id, self._changed = owner, chat_id, changed

    # The chat

    def find_info(self) -> ChatInfo | None:
        return self._cached("info", self._read_info)

    def _read_info(self) -> ChatInfo | None:
        rows = self._rows("SELECT * FROM chats WHERE id = ? AND owner = ?", self._id, self._owner)
        return codec.build(ChatInfo, rows[0]) if rows else None

    def info(self) -> ChatInfo:
        if info := self.find_info():
            return info
        raise NotFound(GONE)

    def create(self) -> ChatInfo:
        """Unless it exists. Another person's chat of the same id stays theirs, and is not found."""
        query = "INSERT OR IGNORE INTO chats (id, owner, created, updated) VALUES (?, ?, ?, ?)"
        self._write(query, self._id, self._owner, time.time(), time.time())
        return self.info()

    def update(self, **values: Any) -> None:
        assert values.keys() <= _CHAT_FIELDS
        assignments = ", ".join(f"{name} = ?" for name in values)
        query = f"UPDATE chats SET {assignments} WHERE id = ? AND owner = ?"
        self._write(query, *values.values(), self._id, self._owner)
        if "head" in values:
            self._changed(None)

    def delete(self) -> None:
        self._write("DELETE FROM chats WHERE id = ? AND owner = ?", self._id, self._owner)
        self._changed(None)

    # Messages

    def append(self, role: Role, *parts: Part, model: str = "", created: float = 0) -> int:
        with self.transaction():
            (row,) = self._write(
                "INSERT INTO messages (chat, parent, role, parts, model, created)"
                " SELECT id, head, ?, ?, ?, ? FROM chats WHERE id = ? RETURNING id",
                *(role, codec.dump(parts), model, created or time.time(), self._id),
            )
            self._write(
                "UPDATE chats SET head = ?, updated = ? WHERE id = ?", row["id"], time.time(), self._id
            )
        self._changed(row["id"])
        return int(row["id"])

    def save_parts(self, message: int, parts: tuple[Part, ...], *, notify: bool = True) -> None:
        self._write("UPDATE messages SET parts = ? WHERE id = ?", codec.dump(parts), message)
        if notify:
            self._changed(message)

    def message(self, message: int) -> Message:
        self.info()
        if found := self.messages([message]):
            return found[0]
        raise NotFound("That message no longer exists; reload the page.")

    def messages(self, ids: Sequence[int] | None = None) -> list[Message]:
        """Those of them that belong to the chat, or all of every branch. Oldest first."""
        among = "TRUE" if ids is None else "{} IN (SELECT value FROM json_each(?))"
        values = () if ids is None else (json.dumps(ids),)
        calls = defaultdict(list)
        for call in self._calls(among.format("message"), *values):
            calls[call.message].append(call)
        files = self._files(among.format("message"), *values)
        query = f"SELECT * FROM messages WHERE chat = ? AND {among.format('id')} ORDER BY id"
        return [
            codec.build(
                Message,
                row
                | {
                    "parts": json.loads(row["parts"]),
                    "calls": [call for call in calls[row["id"]] if call.form != "inner"],
                    "inner_calls": [call for call in calls[row["id"]] if call.form == "inner"],
                    "file": files.get(row["id"]),
                },
            )
            for row in self._rows(query, self._id, *values)
        ]

    def branch(self, limit: int = -1, end: int | None = None, start: int = 0) -> list[int]:
        """The ids of the last `limit` messages from `start` up to `end`, or up to the chat's head; oldest first."""
        head = self.info().head
        rows = self._rows(
            "WITH RECURSIVE up (id, parent) AS (SELECT id, parent FROM messages WHERE id = ? AND chat = ?"
            " UNION ALL SELECT above.id, above.parent FROM up JOIN messages AS above ON above.id = up.parent"
            " WHERE above.id >= ? LIMIT ?)"
            " SELECT json_group_array(id) AS ids FROM up",
            *(end or head, self._id, start, limit),
        )
        return sorted(json.loads(rows[0]["ids"]))

    def newest_below(self, message: int) -> int:
        """The newest message that follows from this one, or itself."""
        rows = self._rows(
            "WITH RECURSIVE down (id) AS (SELECT ? UNION ALL"
            " SELECT below.id FROM down JOIN messages AS below ON below.chat = ? AND below.parent = down.id)"
            " SELECT max(id) AS id FROM down",
            *(message, self._id),
        )
        return int(rows[0]["id"])

    def children(self, parent: int | None) -> list[int]:
        query = "SELECT id FROM messages WHERE chat = ? AND parent IS ? ORDER BY id"
        return [row["id"] for row in self._rows(query, self._id, parent)]

    def import_messages(self, messages: Sequence[Message], head: int | None) -> None:
        """They get new ids. Their turns are over, and no call enters the log of approvals."""
        ids: dict[int | None, int | None] = {None: None}
        for message in messages:
            self.update(head=ids[message.parent])
            ids[message.id] = new = self.append(
                message.role, *message.parts, model=message.model, created=message.created
            )
            if message.file:
                self.save_file(new, message.file)
            turn = self.add_turn(quiet=True, state="done") if message.calls else 0
            for call in message.calls:
                self.add_call(replace(call, message=new, turn=turn))
        self.update(head=ids[head])

    # Turns

    def add_turn(self, quiet: bool, state: TurnState = "queued") -> int:
        query = "INSERT INTO turns (chat, state, quiet) VALUES (?, ?, ?) RETURNING id"
        return int(self._write(query, self._id, state, quiet)[0]["id"])

    def turn(self) -> Turn | None:
        return self._cached("turn", self._read_turn)

    def _read_turn(self) -> Turn | None:
        rows = self._rows(
            "SELECT turns.* FROM turns JOIN chats ON chats.id = chat WHERE chat = ? AND owner = ?"
            " ORDER BY turns.id DESC LIMIT 1",
            *(self._id, self._owner),
        )
        return codec.build(Turn, rows[0]) if rows else None

    def reopen_turn(self, turn: int) -> None:
        """Its cards wait again, in a new turn, since only the newest can be under way."""
        (row,) = self._write(
            "INSERT INTO turns (chat, state, quiet)"
            " SELECT chat, 'awaiting', quiet FROM turns WHERE id = ? RETURNING id",
            turn,
        )
        self._write("UPDATE calls SET turn = ? WHERE turn = ?", row["id"], turn)

    def set_turn(self, turn: int, state: TurnState, notice: str) -> None:
        self._write("UPDATE turns SET state = ?, notice = ? WHERE id = ?", state, notice, turn)

    # Calls

    def add_call(self, call: Call) -> None:
        encoded = {"arguments": codec.dump(call.arguments), "result": call.result and codec.dump(call.result)}
        row = vars(call) | encoded | {"chat": self._id}
        self._write(
            f"INSERT INTO calls ({', '.join(row)}, sequence)"
            f" VALUES ({'?, ' * len(row)} (SELECT count(*) FROM calls WHERE turn = ?))",
            *(*row.values(), call.turn),
        )
        self._changed(call.message)

    def call(self, call_id: str) -> Call:
        self.info()
        if found := self._calls("id = ?", call_id):
            return found[0]
        raise NotFound("That card no longer exists; reload the page.")

    def calls_of_turn(self) -> list[Call]:
        def read() -> list[Call]:
            turn = self.turn()
            return self._calls("turn = ? AND form != 'inner'", turn.id) if turn else []

        return list(self._cached("calls", read))

    def open_inner_calls(self, turn: int) -> list[Call]:
        condition = "turn = ? AND form = 'inner' AND state IN ('waiting', 'running')"
        return list(self._cached(("inner", turn), lambda: self._calls(condition, turn)))

    def waiting(self) -> list[Call]:
        """In the order in which they are offered: a card that the person opened goes before older ones."""
        calls = [call for call in self.calls_of_turn() if call.state == "waiting"]
        return sorted(calls, key=lambda call: -call.message)

    def offered(self) -> Call | None:
        """The one call that may be approved now."""
        turn = self.turn()
        if turn and turn.state == "running":
            return next((call for call in self.open_inner_calls(turn.id) if call.state == "waiting"), None)
        return next(iter(self.waiting()), None) if turn and turn.state == "awaiting" else None

    def calls_that_ran(self) -> list[Call]:
        """Of code, in that order, on every branch. Imported ones ran elsewhere, and are left out."""
        return [
            call for call in self._calls("approved_at IS NOT NULL", order="approved_at") if not call.is_mcp
        ]

    def has_run(self, tool: str) -> bool:
        query = "SELECT 1 FROM calls WHERE chat = ? AND tool = ? AND state = 'finished' LIMIT 1"
        return self._cached(("has run", tool), lambda: bool(self._rows(query, self._id, tool)))

    def claim_call(self, call: Call, policy: str, approver: int, standing: bool) -> bool:
        """Use up a call's one approval. False if it was no longer waiting."""
        claimed = self._write(
            "UPDATE calls SET state = 'running', approved = TRUE, policy = ?, approved_by = ?, standing = ?,"
            " approved_at = ? WHERE id = ? AND state = 'waiting' RETURNING id",
            *(policy, approver, standing, time.time(), call.id),
        )
        self._changed(call.message)
        return bool(claimed)

    def save_result(self, call: Call, state: CallState, result: Result, *, notify: bool = True) -> None:
        self._write("UPDATE calls SET state = ?, result = ? WHERE id = ?", state, codec.dump(result), call.id)
        if notify:
            self._changed(call.message)

    def _calls(self, condition: str, *values: Any, order: str = "message, position, sequence") -> list[Call]:
        query = f"SELECT * FROM calls WHERE chat = ? AND {condition} ORDER BY {order}"
        return [
            codec.build(
                Call,
                row
                | {"result": json.loads(row["result"] or "null"), "arguments": json.loads(row["arguments"])},
            )
            for row in self._rows(query, self._id, *values)
        ]

    # Attached files

    def save_file(self, message: int, file: File) -> None:
        self._write("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", message, self._id, codec.dump(file))
        self._changed(message)

    def remove_file(self, message: int, note: Note) -> None:
        self._write("DELETE FROM files WHERE message = ? AND chat = ?", message, self._id)
        self.save_parts(message, (note,))

    def files(self) -> dict[int, File]:
        """By the message that attached each, oldest first."""
        condition = "chat IN (SELECT id FROM chats WHERE id = chat AND owner = ?)"
        return dict(self._cached("files", lambda: self._files(condition, self._owner)))

    def _files(self, condition: str, *values: Any) -> dict[int, File]:
        query = f"SELECT * FROM files WHERE chat = ? AND {condition} ORDER BY message"
        return {
            row["message"]: codec.build(File, json.loads(row["file"]))
            for row in self._rows(query, self._id, *values)
        }
